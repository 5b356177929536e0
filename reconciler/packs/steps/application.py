"""What is known of the running application: its pods, the probes' results, and what steps have done."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reconciler.manifests.objects import Json, Key, Manifest, ObjectId, dig, is_being_deleted
from reconciler.packs.steps.calls import Call, Http
from reconciler.packs.templating.pending import LiveField, PartialMap, PendingField, refuse_to_skip
from reconciler.packs.templating.sandbox import left_out

_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
# The kinds that a pending result names.
POD_KIND, PROBE_KIND = "Pod", "Probe"


@dataclass(frozen=True)
class Pod:
    # For a pod that a preview assumes, only its metadata and its spec.
    manifest: Manifest
    # The rendered object that made it.
    workload: ObjectId
    ordinal: int | None
    is_ready: bool = True
    # None while its workload's controller has not seen the last change.
    is_outdated: bool | None = False
    # It has never been Ready, or is not ready and has a container that does not run.
    is_down: bool = False

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def key(self) -> Key:
        return self.manifest["metadata"]["namespace"], self.name

    @property
    def uid(self) -> str:
        return str(self.manifest["metadata"].get("uid", ""))

    @property
    def is_being_deleted(self) -> bool:
        return is_being_deleted(self.manifest)

    @property
    def labels(self) -> Mapping[str, str]:
        return dict(sorted(dig(self.manifest, "metadata", "labels", default={}).items()))

    def container(self, wanted: str | None) -> str:
        default = dig(self.manifest, "metadata", "annotations", _DEFAULT_CONTAINER)
        return str(wanted or default or self.manifest["spec"]["containers"][0]["name"])


@dataclass(frozen=True)
class Probe:
    name: str
    call: Call
    parse: str
    every: int
    timeout: int
    container: str | None
    labels: tuple[tuple[str, str], ...]
    assume: Json = field(compare=False)
    assume_for: Mapping[str, Json] = field(compare=False)

    @property
    def has_url(self) -> bool:
        return isinstance(self.call, Http) and bool(self.call.url)

    def chooses(self, pod: Pod) -> bool:
        return not self.has_url and pod.labels.items() >= set(self.labels)


# A probe's name, and the pod that is asked. That is None for a probe with a URL.
Target = tuple[str, Key | None]


class Question(NamedTuple):
    probe: Probe
    pod: Pod | None

    @property
    def target(self) -> Target:
        return self.probe.name, self.pod.key if self.pod else None

    @property
    def identity(self) -> int:
        """A result holds only for the same probe, the same pod, and the same run of its container."""
        return hash((self.probe, self.pod and self.pod.uid, self.container_status.get("containerID")))

    @property
    def container_status(self) -> Manifest:
        if self.pod is None:
            return {}
        status, name = self.pod.manifest.get("status", {}), self.pod.container(self.probe.container)
        listed = [*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ())]
        return next((item for item in listed if item["name"] == name), {})

    @property
    def why_unaskable(self) -> str | None:
        if self.pod is None:
            return None
        if self.pod.is_being_deleted:
            return "the pod is being deleted"
        spec, container = self.pod.manifest["spec"], self.pod.container(self.probe.container)
        if all(item["name"] != container for item in [*spec["containers"], *spec.get("initContainers", ())]):
            return f"it has no container {container}"
        state = self.container_status.get("state", {})
        reason = dig(state, "waiting", "reason") or dig(state, "terminated", "reason")
        why = f"its container {container} does not run" + f": {reason}" * bool(reason)
        return None if "running" in state else why

    @property
    def assumed(self) -> Json:
        value = self.probe.assume_for.get(self.pod.name if self.pod else "", self.probe.assume)
        return {"status": 200, "body": ""} | value if self.pod is None and value is not None else value

    @property
    def field(self) -> LiveField:
        if self.pod is None:
            return LiveField(PROBE_KIND, self.probe.name, None, is_certain=False)
        return LiveField(POD_KIND, self.pod.name, None, ("probes", self.probe.name), is_certain=False)


@dataclass(frozen=True)
class Answer:
    value: Json = None
    # Why there is no value.
    why_not: str | None = None
    # The `Question.identity` that it answers.
    identity: int | None = None
    # It was asked for just now, and after the last step was sent.
    is_fresh: bool = True
    # Whether a template may go on without the value, as with `default`.
    is_skippable: bool = True


# The first answer is under way. A template cannot go on without it, or each restart would apply its default.
NOT_ASKED_YET = Answer(why_not="not asked yet", is_fresh=False, is_skippable=False)


@dataclass(frozen=True)
class Application:
    pods: Sequence[Pod] = ()
    # Why the pods are not known. An empty list then proves nothing.
    why_no_pods: str | None = None
    # How many pods each workload should have.
    workloads: Mapping[ObjectId, int] = field(default_factory=dict)
    # The names of the pods that a StatefulSet should have, and lacks.
    missing_pods: Mapping[ObjectId, Sequence[str]] = field(default_factory=dict)
    answers: Mapping[Target, Answer] = field(default_factory=dict)
    unasked: Answer = NOT_ASKED_YET
    # In a preview, a probe that has no answer gives its `assume`.
    is_assumed: bool = False
    recorded: Mapping[str, Json] = field(default_factory=dict)
    done: Sequence[str] = ()
    # As rendered. While their own template waits for a value, or fails, `probes_await` says for what.
    probes: Mapping[str, Probe] = field(default_factory=dict)
    probes_await: LiveField | None = None

    @property
    def questions(self) -> list[Question]:
        return [
            Question(probe, pod)
            for probe in self.probes.values()
            for pod in ([None] if probe.has_url else filter(probe.chooses, self.pods))
        ]

    @property
    def is_fresh(self) -> bool:
        return all(self.answer(question).is_fresh for question in self.questions)

    def answer(self, question: Question) -> Answer:
        answer = self.answers.get(question.target)
        if self.is_assumed:
            return answer or Answer(
                question.assumed, "it has no assume" if question.assumed is None else None
            )
        if why := question.why_unaskable:
            return Answer(why_not=why)
        return answer if answer and answer.identity == question.identity else self.unasked

    def may_have_again(self, name: str) -> bool:
        """False for a pod that has gone for good, or is going. A StatefulSet's returns under its name."""
        pods = [pod for pod in self.pods_called(name) if pod.ordinal is not None or not pod.is_being_deleted]
        return bool(pods or self.why_no_pods) or any(name in names for names in self.missing_pods.values())

    def pods_called(self, name: str) -> list[Pod]:
        return [pod for pod in self.pods if pod.name == name]

    @property
    def to_ask(self) -> list[Question]:
        """Leaves out the pods that cannot answer."""
        return [question for question in self.questions if not question.why_unaskable]


OnSkip = Callable[[tuple[LiveField, ...]], None]


def for_templates(application: Application, on_skip: OnSkip | None) -> dict[str, Any]:
    """Without `on_skip`, as in the status template, what is not known is left out."""
    view = _View(application, on_skip)
    return {
        "pods": view.pods(),
        "probes": view.results(None),
        "recorded": _Recorded(application.recorded),
        "done": list(application.done),
    }


class _Recorded(dict[str, Any]):
    def __missing__(self, key: str) -> None:
        return None


class _AllPending(PartialMap):
    def __init__(self, pending: Any) -> None:
        super().__init__()
        self._pending = pending

    def __missing__(self, key: str) -> Any:
        return self._pending


class _IncompletePods(list[Any]):
    """A template that makes an object for each pod must not lose it while the pod is being replaced."""

    def __init__(self, pods: Sequence[Any], on_use: Callable[[], None]) -> None:
        super().__init__(pods)
        self._on_use = on_use

    def __iter__(self) -> Iterator[Any]:
        self._on_use()
        return super().__iter__()

    def __len__(self) -> int:
        self._on_use()
        return super().__len__()


class _View:
    def __init__(self, application: Application, on_skip: OnSkip | None) -> None:
        self._application, self._on_skip = application, on_skip

    def pods(self) -> Any:
        application, on_skip = self._application, self._on_skip
        if application.why_no_pods:
            field = LiveField(POD_KIND, "*", None, is_certain=False, why=application.why_no_pods)
            return self._pending(field, can_be_skipped=False) if on_skip else []
        pods = [self._pod(pod) for pod in application.pods]
        missing = _as_fields([name for names in application.missing_pods.values() for name in names])
        return _IncompletePods(pods, lambda: on_skip(missing)) if missing and on_skip else pods

    def results(self, pod: Pod | None) -> Any:
        application = self._application
        if application.probes_await:
            return _AllPending(self._pending(application.probes_await))
        return {
            name: self._result(Question(probe, pod)) if pod is None or probe.chooses(pod) else None
            for name, probe in application.probes.items()
            if probe.has_url == (pod is None)
        }

    def _pod(self, pod: Pod) -> dict[str, Any]:
        why = f"{pod.workload.short} has changed, and its controller has not seen that"
        unsure = LiveField(POD_KIND, pod.name, None, ("outdated",), is_certain=False, why=why)
        return {
            "name": pod.name,
            "ordinal": pod.ordinal,
            "workload": pod.workload.name,
            "labels": pod.labels,
            "node": dig(pod.manifest, "spec", "nodeName"),
            "ready": pod.is_ready,
            "outdated": self._pending(unsure) if pod.is_outdated is None else pod.is_outdated,
            "probes": self.results(pod),
        }

    def _result(self, question: Question) -> Any:
        answer = self._application.answer(question)
        if answer.why_not is None:
            return answer.value
        field = question.field._replace(why=answer.why_not)
        return self._pending(field, can_be_skipped=answer.is_skippable)

    def _pending(self, field: LiveField, *, can_be_skipped: bool = True) -> Any:
        if self._on_skip is None:
            return left_out(str(field))
        return PendingField.at(field, self._on_skip if can_be_skipped else refuse_to_skip)


def _as_fields(names: Collection[str]) -> tuple[LiveField, ...]:
    return tuple(LiveField(POD_KIND, name, None, is_certain=False, why="it does not exist") for name in names)
