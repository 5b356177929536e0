"""Renders `_probes.yaml.j2` and `_steps.yaml.j2`, and checks what they give."""

import base64
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

from reconciler.manifests.objects import Json, Manifest, canonical, dig
from reconciler.manifests.paths import FieldPath
from reconciler.manifests.problems import InputError, Problem, did_you_mean, raise_errors
from reconciler.manifests.schemas.validation import validate, with_defaults
from reconciler.manifests.secrets import Redactor
from reconciler.packs.durations import seconds_in, why_not_within
from reconciler.packs.pack import PROBES_TEMPLATE, STEPS_TEMPLATE, Pack
from reconciler.packs.render.functions import PLACEHOLDER, file_of
from reconciler.packs.render.live import LiveObjects, Uses
from reconciler.packs.render.objects import Inputs, template_variables
from reconciler.packs.steps.application import Application, Probe
from reconciler.packs.steps.calls import call_in, check_call, logged_parts, schema_of
from reconciler.packs.steps.step import DueSteps, Hold, Step
from reconciler.packs.templating import budget, tracing
from reconciler.packs.templating.pending import LiveField, NotKnown
from reconciler.packs.templating.skeleton import Output

FUNCTIONS = ("file", "generated", "live")
MAX_PROBES = 20
# For a step's `expect` and `record`, which status keeps.
MAX_STORED_BYTES = 16 << 10
_ONLY_FOR_ACTIONS = ("expect", "record", "timeout", "retry", "evenIfUnready")


def render_probes(pack: Pack, inputs: Inputs, application: Application, seconds: float) -> Application:
    """The application with its probes. Raises InputError."""
    template = _Template(pack, inputs, replace(application, probes={}, probes_await=None), ())
    try:
        outputs = template.run(PROBES_TEMPLATE, seconds)
    except NotKnown as error:
        return replace(application, probes_await=error.awaited[0]._replace(is_certain=False))
    probes: dict[str, Probe] = {}
    for output in outputs:
        if not isinstance(output.value, dict):
            raise InputError(output.locate(Problem("must be a map from each probe's name to the probe")))
        for name, given in output.value.items():
            raise_errors(output.locate(_under(name, item)) for item in template.check_probe(name, given))
            probes[name] = _probe(name, with_defaults(given, schema_of("probe")), given)
        if len(probes) > MAX_PROBES:
            raise InputError(output.locate(Problem(f"has more than {MAX_PROBES} probes: combine some")))
    return replace(application, probes=probes, probes_await=None)


def render_steps(
    pack: Pack, inputs: Inputs, application: Application, generated: Iterable[str], seconds: float
) -> DueSteps:
    """Raises InputError."""
    template = _Template(pack, inputs, application, generated)
    try:
        outputs = template.run(STEPS_TEMPLATE, seconds)
    except NotKnown as error:
        return DueSteps(awaited=error.awaited)
    steps: list[Step | Hold] = []
    for output in outputs:
        if not isinstance(output.value, list):
            raise InputError(output.locate(Problem("must be a list of steps: start each with a dash")))
        for index, given in enumerate(output.value):
            raise_errors(output.locate(_under(index, item)) for item in template.check_step(given))
            steps.append(_step(with_defaults(given, schema_of("step")), given, application))
    return DueSteps(steps, skipped=template.skipped)


def _under(step: str | int, problem: Problem) -> Problem:
    return replace(problem, path=(step, *problem.path))


class _Template:
    """One render. It tracks the truly secret values apart, as an own Secret may hold a host's name too."""

    def __init__(
        self, pack: Pack, inputs: Inputs, application: Application, generated: Iterable[str]
    ) -> None:
        self._pack, self._inputs, self._application = (
            pack,
            replace(inputs, application=application),
            application,
        )
        self._secrets = Redactor(chain(*inputs.readings.values()))
        self._secrets.learn_texts(generated)
        self._uses = Uses(may_skip=True)
        self._live = LiveObjects(pack, inputs.resource, inputs.live_objects, (), self._uses)

    def run(self, name: str, seconds: float) -> list[Output]:
        """Raises NotKnown if anything in the output is pending."""
        functions = {
            "file": lambda name: file_of(self._pack, name),
            "generated": self._generated,
            "live": self._own,
        }
        variables = template_variables(self._pack, self._inputs, on_skip=self._uses.on_skip) | functions
        try:
            with budget.limited(seconds), tracing.traced_by(self._secrets):
                outputs = self._pack.engine.run(name, variables)
        finally:
            self._inputs.redactor.learn_from(self._secrets)
        if awaited := tuple(field for output in outputs for field in output.awaited):
            raise NotKnown(awaited)
        return outputs

    @property
    def skipped(self) -> tuple[LiveField, ...]:
        return tuple(chain(*self._uses.skipped.values()))

    def _generated(self, secret: str, key: str, length: int = 0) -> Any:
        if stored := dig(self._inputs.live_secrets.get(secret), "data", key):
            value = base64.b64decode(stored).decode()
        elif self._application.is_assumed:
            value = PLACEHOLDER
        else:
            return self._uses.at(LiveField("Secret", secret, None, ("data", key)))
        self._secrets.learn_texts([value])
        return value

    def _own(self, kind: Any, name: Any, namespace: Any = None) -> Any:
        view = self._live.live(kind, name, namespace)
        self._secrets.learn(
            live for id_, live in self._inputs.live_objects.items() if (id_.kind, id_.name) == (kind, name)
        )
        return view

    def check_probe(self, name: str, given: Json) -> Iterator[Problem]:
        if not re.fullmatch(r"[A-Za-z]\w{0,62}", name, re.ASCII):
            yield Problem("a probe's name is a letter, and then letters, digits and _: rename it")
        fields = with_defaults(given, schema_of("probe"))
        if mistakes := list(validate(fields, schema_of("probe"))):
            yield from mistakes
            return
        yield from check_call(fields, self._pack.definition.uses)
        yield from _check_durations(fields, {"every": "1d", "timeout": "1m"})
        yield from self._check_for_secrets(logged_parts(fields))
        if not dig(fields, "http", "url"):
            return
        for key in ("container", "labels", "assumeFor"):
            yield from [Problem("is only for a probe of pods: remove it", (key,))] * bool(fields.get(key))
        assume = fields.get("assume", {})
        if not (isinstance(assume, dict) and assume.keys() <= {"status", "body"}):
            yield Problem("must be a map of status and body, as the probe has a url", ("assume",))

    def check_step(self, given: Json) -> Iterator[Problem]:
        fields = with_defaults(given, schema_of("step"))
        if mistakes := list(validate(fields, schema_of("step"))):
            yield from mistakes
            return
        if "wait" in fields or "stall" in fields:
            message = "does not go with wait or stall: remove it"
            yield from (Problem(message, (key,)) for key in _ONLY_FOR_ACTIONS if key in given)
            return
        if "name" not in fields:
            yield Problem("is required: say what the step does, and to which pod", ("name",))
        yield from check_call(fields, self._pack.definition.uses)
        yield from _check_durations(fields, {"timeout": "1d"})
        stored: dict[FieldPath, Json] = {(key,): fields.get(key) for key in ("name", "expect", "record")}
        yield from self._check_for_secrets({**logged_parts(fields), **stored})
        for path in (path for path, value in stored.items() if len(canonical(value)) > MAX_STORED_BYTES):
            yield Problem(
                f"is larger than {MAX_STORED_BYTES >> 10} KiB, and status keeps it: shorten it", path
            )
        for path in (("restart",), ("exec", "pod"), ("http", "pod")):
            if (name := dig(fields, *path)) and (mistake := self._why_no_pod(name)):
                yield Problem(mistake, path)
        yield from self._check_expectations(fields.get("expect", {}))

    def _why_no_pod(self, name: str) -> str | None:
        pods, application = self._application.pods_called(name), self._application
        if len(pods) > 1:
            return f"the resource has a pod {name} in several namespaces: rename one"
        if application.why_no_pods:
            return f"the resource's pods are not known: {application.why_no_pods}"
        remedy = "a step reaches only those in pods, so render it only for one of them"
        return None if pods else f"{name} is not one of this resource's pods: {remedy}"

    def _check_expectations(self, expect: Mapping[str, Manifest]) -> Iterator[Problem]:
        """A misspelt name would only show as a time-out, after the step has been taken."""
        probes = self._application.probes
        for subject, values in expect.items():
            if self._application.probes_await:
                yield Problem(f"the probes wait for {self._application.probes_await}", ("expect",))
            elif subject in probes and probes[subject].has_url:
                for key in values.keys() - {"status", "body"}:
                    yield Problem("must be status or body", ("expect", subject, key))
            elif mistake := self._why_no_pod(subject):
                yield Problem(mistake, ("expect", subject))
            else:
                (pod,) = self._application.pods_called(subject)
                asked = [name for name, probe in probes.items() if probe.chooses(pod)]
                for name in values.keys() - asked:
                    message = f"no such probe is asked of {subject}{did_you_mean(name, asked)}"
                    yield Problem(message, ("expect", subject, name))

    def _check_for_secrets(self, parts: Mapping[FieldPath, Json]) -> Iterator[Problem]:
        resource = self._inputs.resource
        for path, value in parts.items():
            found = self._secrets.secrets_within(value)
            if not found:
                continue
            # A Secret may also hold a user's name, which anyone can read in the spec or the pack.
            public = [
                canonical([resource.name, resource.namespace, resource.spec]).decode(),
                *self._pack.texts.values(),
            ]
            if any(item == PLACEHOLDER or not any(item in text for text in public) for item in found):
                yield Problem(
                    "holds a Secret's value, which would be logged: pass it in stdin, headers or body", path
                )


def _check_durations(fields: Manifest, longest: Mapping[str, str]) -> Iterator[Problem]:
    for key, limit in longest.items():
        if mistake := why_not_within(fields[key], limit):
            yield Problem(mistake, (key,))


def _probe(name: str, fields: Manifest, given: Manifest) -> Probe:
    return Probe(
        name=name,
        call=call_in(fields, "GET"),
        parse=fields["parse"],
        every=seconds_in(fields["every"]),
        timeout=seconds_in(fields["timeout"]),
        container=fields.get("container") or dig(fields, "exec", "container"),
        labels=tuple(fields["labels"].items()),
        assume=given.get("assume"),
        assume_for=given.get("assumeFor") or {},
    )


def _step(fields: Manifest, given: Manifest, application: Application) -> Step | Hold:
    """`given` still has its nulls."""
    if why := fields.get("wait") or fields.get("stall"):
        return Hold(why, "stall" in fields)
    name = fields.get("restart") or dig(fields, "exec", "pod") or dig(fields, "http", "pod")
    return Step(
        name=fields["name"],
        call=None if "restart" in fields else call_in(fields, "POST"),
        pod=application.pods_called(name)[0] if name else None,
        timeout=seconds_in(fields["timeout"]),
        container=dig(fields, "exec", "container"),
        accepted=dig(fields, "http", "accept", default=()),
        expect=fields.get("expect", {}),
        record=given.get("record") or {},
        is_retried=fields["retry"],
        even_if_unready=fields["evenIfUnready"],
    )
