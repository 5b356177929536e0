"""The `Stage` of an example: the time, and the state of the application, that it is run in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from reconciler.engine.evaluate import Evaluation
from reconciler.engine.steps.forecast import Start, StepForecast, forecast_steps
from reconciler.inputs.pack_set import PackSet, about
from reconciler.inputs.resources import InputResource
from reconciler.manifests.objects import Kind, Manifest, Schema, dig
from reconciler.manifests.problems import InputError, Problem, did_you_mean, raise_errors
from reconciler.manifests.schemas.validation import PRESERVE_UNKNOWN, validate
from reconciler.manifests.secrets import Redactor
from reconciler.manifests.yaml.documents import Document
from reconciler.packs.pack import STEPS_TEMPLATE
from reconciler.packs.resources import admit
from reconciler.packs.steps.application import Answer, Application
from reconciler.packs.steps.requests import ID, parse_request, words_of
from reconciler.packs.windows import parse_time

STAGE = Kind("template-reconciler.dev/v1alpha1", "Stage")
_TEXT, _SWITCH, _MAP = {"type": "string"}, {"type": "boolean"}, {"type": "object", PRESERVE_UNKNOWN: True}
_POD: Schema = {"type": "object", "properties": {"ready": _SWITCH, "outdated": _SWITCH, "probes": _MAP}}
_SCHEMA: Schema = {
    "type": "object",
    "properties": dict.fromkeys(("apiVersion", "kind", "at", "request"), _TEXT)
    | dict.fromkeys(("previousSpec", "probes", "recorded"), _MAP)
    | {"deleting": _SWITCH, "onlyOutcome": _SWITCH, "pods": {"type": "object", "additionalProperties": _POD}},
}


@dataclass(frozen=True)
class Stage:
    document: Document
    now: float | None

    @property
    def fields(self) -> Manifest:
        return dict(self.document.value)


def find_stage(documents: Sequence[Document], problems: list[Problem]) -> Stage | None:
    stages = [item for item in documents if (dig(item.value, "apiVersion"), dig(item.value, "kind")) == STAGE]
    problems += [item.problem("an example has one Stage: remove this one", "kind") for item in stages[1:]]
    if not stages:
        return None
    stage = stages[0]
    if mistakes := list(validate(stage.value, _SCHEMA)):
        problems += map(stage.locate, mistakes)
        return None
    try:
        return Stage(stage, parse_time(stage.value["at"]) if "at" in stage.value else None)
    except ValueError as error:
        problems.append(stage.problem(str(error), "at"))
        return None


def play(item: InputResource, new: Evaluation, pack_set: PackSet, stage: Stage | None) -> StepForecast:
    """The steps of an example, whose resource evaluates to `new` when it is created. Raises InputError."""
    fields, redactor = stage.fields if stage else {}, Redactor()
    if stage is None or not fields.keys() & {
        "previousSpec",
        "pods",
        "probes",
        "recorded",
        "request",
        "deleting",
    }:
        with about(item, redactor):
            return forecast_steps(new)
    before = new
    if "previousSpec" in fields:
        resource, problems = admit(item.resource.manifest | {"spec": fields["previousSpec"]}, item.pack)
        raise_errors(
            stage.document.locate(replace(each, path=("previousSpec", *each.path[1:]))) for each in problems
        )
        assert resource is not None
        before = pack_set.evaluate(replace(item, resource=resource), redactor)
    if "request" in fields:
        if fields.get("deleting"):
            raise InputError(
                stage.document.problem("does not begin during a deletion: remove one", "request")
            )
        try:
            words = [*words_of(fields["request"]), f"{ID}=example"]
            request = parse_request(words, item.pack.definition.requests)
        except InputError as error:
            raise InputError(stage.document.problem(str(error), "request")) from None
        item = replace(item, resource=replace(item.resource, request=request))
    with about(item, redactor):
        start = Start.at(forecast_steps(before).evaluation)
    start = replace(
        start,
        application=_as_staged(start.application, stage),
        recorded=fields.get("recorded", start.recorded),
    )
    after = pack_set.evaluate(item, redactor, is_deleted=fields.get("deleting", False))
    with about(item, redactor):
        return forecast_steps(after, start)


def endless_sequences(item: InputResource, new: Evaluation, pack_set: PackSet) -> Iterator[Problem]:
    """For what happens to every resource sooner or later, whether or not an example stages it."""
    redactor = Redactor()
    with about(item, redactor):
        start = Start.at(forecast_steps(new).evaluation)
    scenes = {
        "when all pods are outdated": (new, replace(start, templates=dict.fromkeys(start.templates, "")))
    }
    if item.pack.always_cleans_up:
        scenes["on deletion"] = pack_set.evaluate(item, redactor, is_deleted=True), start
    for when, scene in scenes.items():
        with about(item, redactor):
            forecast = forecast_steps(*scene)
        if forecast.end and forecast.is_endless:
            yield Problem(f"{when}, {forecast.end.message}", file=item.pack.engine.label(STEPS_TEMPLATE))


def _as_staged(application: Application, stage: Stage) -> Application:
    staged, pods = stage.fields.get("pods", {}), {pod.name: pod for pod in application.pods}
    targets = {
        (item.pod.name if item.pod else None, item.probe.name): item.target for item in application.questions
    }
    given = {(None, name): value for name, value in stage.fields.get("probes", {}).items()}
    for name, fields in staged.items():
        if name not in pods:
            raise InputError(
                stage.document.problem(
                    f"the resource has no such pod{did_you_mean(name, pods)}", "pods", name
                )
            )
        is_ready = fields.get("ready", True)
        is_down = not is_ready and None in fields.get("probes", {}).values()
        pods[name] = replace(
            pods[name], is_ready=is_ready, is_outdated=fields.get("outdated", False), is_down=is_down
        )
        given |= {(name, probe): value for probe, value in fields.get("probes", {}).items()}
    answers = dict(application.answers)
    for (pod, probe), value in given.items():
        if (pod, probe) not in targets:
            path = ("pods", pod, "probes", probe) if pod else ("probes", probe)
            hint = did_you_mean(probe, (name for where, name in targets if where == pod))
            raise InputError(stage.document.problem(f"there is no such probe{hint}", *path))
        answers[targets[pod, probe]] = Answer(
            value, "the Stage gives it no answer" if value is None else None
        )
    return replace(application, pods=list(pods.values()), answers=answers)
