"""Finds the whole sequence of steps with no cluster, by taking each `expect` as having happened. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from reconciler.engine.evaluate import Evaluation, Observed, evaluate
from reconciler.engine.findings import Finding, Reason
from reconciler.engine.steps import choice
from reconciler.engine.steps.expectations import as_if_met
from reconciler.engine.steps.operation import Operation
from reconciler.engine.steps.pods import assumed_pods, runs_pods
from reconciler.engine.steps.progress import Progress
from reconciler.manifests.objects import Json, ObjectId, canonical, dig, digest
from reconciler.manifests.problems import InputError, Problem
from reconciler.packs.pack import Pack
from reconciler.packs.steps.application import Answer, Application, Pod, Target
from reconciler.packs.steps.step import Step

MAX_STEPS = 500
# A workload may depend on its pods, which then depend on it.
_MAX_ROUNDS = 5
_LONGEST_VALUE = 80
_MAX_NAMED = 5


@dataclass(frozen=True)
class Start:
    """The application as a change finds it."""

    application: Application
    recorded: Mapping[str, Json] = field(default_factory=dict)
    # What each probe assumed before the change.
    assumed: Mapping[Target, Json] = field(default_factory=dict)
    # A digest of each workload's pod template. One that is left out counts as unchanged.
    templates: Mapping[ObjectId, str] = field(default_factory=dict)

    @classmethod
    def at(cls, evaluation: Evaluation) -> "Start":
        if (operation := evaluation.operation) is None:
            return cls(
                assumed_pods(evaluation.manifests, evaluation.resource), templates=_templates(evaluation)
            )
        application, questions = operation.application, operation.application.questions
        return cls(
            replace(
                application,
                answers={item.target: application.answer(item) for item in questions},
                is_assumed=True,
            ),
            operation.progress.recorded,
            {item.target: item.assumed for item in questions},
            _templates(evaluation),
        )


@dataclass(frozen=True)
class StepForecast:
    # The names of the steps, in order.
    steps: Sequence[str]
    # Why they do not come to rest after those.
    end: Finding | None
    # What was assumed, in words.
    start: str
    # After the last step.
    evaluation: Evaluation

    @property
    def is_endless(self) -> bool:
        return self.end is not None and self.end.reason is Reason.STEP_FAILED


def evaluate_as_new(pack: Pack, observed: Observed) -> Evaluation | Finding:
    """With the pods that its workloads would make, and what its probes assume."""
    return _Simulation(pack, observed, Start(Application(pods=[], is_assumed=True))).caught_up()


def forecast_steps(evaluation: Evaluation, start: Start | None = None) -> StepForecast:
    """Without a start, from the evaluation's own application. Raises InputError."""
    simulation = _Simulation(evaluation.pack, evaluation.observed, start or Start.at(evaluation))
    evaluation, done = _or_raise(simulation.caught_up()), list[str]()
    assumptions = _in_words(evaluation)
    while True:
        operation = operation_of(evaluation)
        if isinstance(operation.steps, Finding):
            raise InputError(*operation.steps.problems)
        step = choice.choose(evaluation.pack, operation.steps, operation.application)
        if step is None and operation.application.done and simulation.comes_to_rest():
            evaluation = _or_raise(simulation.caught_up())
            continue
        if not isinstance(step, Step):
            return StepForecast(done, step, assumptions, evaluation)
        if why := choice.why_endless(step, done):
            end = Reason.STEP_FAILED.finding(f'the steps never end, as with "{step.name}" {why}')
            return StepForecast(done, end, assumptions, evaluation)
        if len(done) == MAX_STEPS:
            return StepForecast(done, _too_many(operation.application), assumptions, evaluation)
        done.append(step.name)
        simulation.take(step, operation)
        evaluation = _or_raise(simulation.caught_up())


def _or_raise(evaluation: Evaluation | Finding) -> Evaluation:
    if isinstance(evaluation, Finding):
        raise InputError(*evaluation.problems or [Problem(evaluation.message)])
    return evaluation


def operation_of(evaluation: Evaluation) -> Operation:
    assert evaluation.operation is not None
    return evaluation.operation


def _too_many(application: Application) -> Finding:
    if len(application.pods) * choice.MAX_REPEATS < MAX_STEPS:
        return Reason.STEP_FAILED.finding(f"the steps never end: there are more than {MAX_STEPS}")
    return Reason.WAITING_FOR_VALUE.finding(f"a preview follows only the first {MAX_STEPS} steps")


def _workloads(evaluation: Evaluation) -> list[dict[str, Json]]:
    manifests = evaluation.deletion.objects if evaluation.deletion else evaluation.manifests
    return [manifest for manifest in manifests if runs_pods(manifest)]


def _templates(evaluation: Evaluation) -> dict[ObjectId, str]:
    return {ObjectId.of(item): digest(dig(item, "spec", "template")) for item in _workloads(evaluation)}


class _Simulation:
    """Stands in for the application and for the workloads' controllers."""

    def __init__(self, pack: Pack, observed: Observed, start: Start) -> None:
        self._pack, self._observed, self._assumed = pack, observed, start.assumed
        self._application, self._templates = start.application, dict(start.templates)
        self._progress = Progress(recorded=start.recorded)

    def caught_up(self) -> Evaluation | Finding:
        """Evaluates until the pods are those of the rendered workloads."""
        for _ in range(_MAX_ROUNDS):
            observed = replace(self._observed, application=self._application, progress=self._progress)
            evaluation, before = evaluate(self._pack, observed), self._application
            # A deleted resource's workloads stay as they are.
            if (
                isinstance(evaluation, Finding)
                or not self._pack.pod_kinds
                or (observed.is_deleted and before.workloads)
            ):
                break
            self._follow(evaluation)
            if (before.pods, before.workloads) == (self._application.pods, self._application.workloads):
                break
        return evaluation

    def comes_to_rest(self) -> bool:
        """The loop then forgets what is done, so a step that only `done` holds back would be due again."""
        if self._observed.is_deleted or self._observed.resource.request:
            return False
        self._progress = replace(self._progress, done=())
        return True

    def take(self, step: Step, operation: Operation) -> None:
        application = operation.application
        if step.is_restart and step.pod:
            application = self._restarted(application, [step.pod])
        self._application = as_if_met(step.expect, application)
        self._progress = self._progress.after(step.name, step.record, operation.purpose)

    def _follow(self, evaluation: Evaluation) -> None:
        workloads, templates = _workloads(evaluation), _templates(evaluation)
        wanted = assumed_pods(workloads, evaluation.resource)
        changed = {id_ for id_, now in templates.items() if self._templates.get(id_, now) != now}
        self._templates = templates
        pods = []
        for id_ in sorted(wanted.workloads, key=lambda id_: id_.name):
            has = [
                replace(pod, is_outdated=bool(pod.is_outdated) or id_ in changed)
                for pod in self._application.pods
                if pod.workload == id_
            ]
            gets = [pod for pod in wanted.pods if pod.workload == id_]
            by_name = {pod.name: pod for pod in has}
            is_stable = any(pod.ordinal is not None for pod in gets)
            pods += (
                [by_name.get(pod.name, pod) for pod in gets]
                if is_stable
                else [*has, *gets[len(has) :]][: len(gets)]
            )
        application = replace(operation_of(evaluation).application, answers=self._application.answers)
        application = replace(application, pods=pods, workloads=wanted.workloads, missing_pods={})
        by_hand = {
            ObjectId.of(item)
            for item in workloads
            if dig(item, "spec", "updateStrategy", "type") == "OnDelete"
        }
        self._application = self._restarted(
            application, [pod for pod in pods if pod.workload in changed - by_hand]
        )

    def _restarted(self, application: Application, old: Sequence[Pod]) -> Application:
        answers = dict(application.answers)
        for question in (item for item in application.questions if item.pod in old):
            before = answers.pop(question.target, None)
            if before and before.why_not is None:
                earlier = self._assumed.get(question.target, question.assumed)
                answers[question.target] = Answer(_after_a_restart(before.value, earlier, question.assumed))
        new = [
            replace(pod, is_ready=True, is_outdated=False, is_down=False) if pod in old else pod
            for pod in application.pods
        ]
        return replace(application, pods=new, answers=answers)


def _after_a_restart(value: Json, assumed_before: Json, assumed_now: Json) -> Json:
    """A setting that the pod reads at its start follows the spec. A role does not."""
    if all(isinstance(item, dict) for item in (value, assumed_before, assumed_now)):
        changed = {key: item for key, item in assumed_now.items() if item != assumed_before.get(key)}
        return value | {
            key: _after_a_restart(value.get(key), assumed_before.get(key), item)
            for key, item in changed.items()
        }
    return value if assumed_now == assumed_before else assumed_now


def _in_words(evaluation: Evaluation) -> str:
    application = operation_of(evaluation).application
    subjects: dict[str, list[str]] = {}
    for pod in application.pods:
        subjects.setdefault("ready" if pod.is_ready else "not ready", []).append(pod.name)
    for question in application.questions:
        answer = application.answer(question)
        text = answer.value if isinstance(answer.value, str) else canonical(answer.value).decode()
        text = "unknown" if answer.why_not else evaluation.redactor.text(text)
        text = text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
        subjects.setdefault(f"{question.probe.name} is {text}", []).extend(
            [question.pod.name] if question.pod else []
        )
    return "; ".join(f"{_named(pods)}: {state}" if pods else state for state, pods in subjects.items())


def _named(pods: Sequence[str]) -> str:
    more = f" and {len(pods) - _MAX_NAMED} more" * (len(pods) > _MAX_NAMED)
    return ", ".join(pods[:_MAX_NAMED]) + more
