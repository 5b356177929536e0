"""Moves a resource's steps on by one: follows the step under way, or begins the next. Pure."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from reconciler.driver import RequestProgress, RequestState, State
from reconciler.engine.conditions import clip
from reconciler.engine.evaluate import Evaluation
from reconciler.engine.findings import Finding, Reason
from reconciler.engine.steps import choice
from reconciler.engine.steps.expectations import awaits_an_answer, why_unmet
from reconciler.engine.steps.operation import Operation
from reconciler.engine.steps.progress import CurrentStep, Failure, Progress
from reconciler.engine.steps.requests import answered
from reconciler.manifests import names
from reconciler.manifests.objects import timestamp
from reconciler.packs.steps.calls import why_not_allowed
from reconciler.packs.steps.step import Step

# Nothing else would report a time-out.
_LOOK_AGAIN_SECONDS = 5
RETRY_SECONDS = 10


class Sending(Enum):
    UNDER_WAY = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    # It certainly had no effect, as when no connection was made.
    NOT_SENT = auto()
    # The connection broke, so it may have had its effect.
    UNKNOWN = auto()


@dataclass(frozen=True)
class Delivery:
    """What this process knows of sending the current step."""

    state: Sending
    why: str = ""
    # The earliest time to send it again.
    again_at: float = 0


@dataclass(frozen=True)
class Move:
    progress: Progress
    findings: Sequence[Finding] = ()
    # To be sent once `progress` is in status.
    send: Step | None = None
    # The probes are to be asked again now.
    needs_fresh_results: bool = False


@dataclass(frozen=True)
class Sequencer:
    evaluation: Evaluation
    operation: Operation
    # None after a restart or a failover.
    delivery: Delivery | None
    # Why no step may be sent in this pass.
    hindrance: Finding | None
    allowed_hosts: Collection[str]
    now: float

    def move(self) -> Move:
        progress = self.operation.progress
        if progress.failure and progress.failure.epoch != self.operation.epoch:
            progress = replace(progress, failure=None)
        if progress.current:
            move = self._follow(progress, progress.current)
        elif progress.failure and not progress.running:
            move = Move(progress, [_stopped(progress.failure)])
        else:
            move = self._begin(progress)
        return self._tell_the_request(move)

    @property
    def _is_fresh(self) -> bool:
        return self.operation.application.is_fresh

    def _next(self) -> Step | Finding | None:
        due = self.operation.steps
        return (
            due
            if isinstance(due, Finding)
            else choice.choose(self.evaluation.pack, due, self.operation.application)
        )

    def _begin(self, progress: Progress) -> Move:
        step, done = self._next(), progress.done_so_far(self.operation.purpose)
        has_an_end = bool(progress.running or self.evaluation.observed.is_deleted)
        if step is None and not has_an_end:
            return Move(replace(progress, done=()))
        if isinstance(step, Finding) and not (progress.running and step.state is State.STALLED):
            return Move(progress, [step], needs_fresh_results=has_an_end or bool(done))
        if self.hindrance:
            return Move(progress, [self.hindrance])
        if not self._is_fresh:
            about = f' before the step "{step.name}"' if isinstance(step, Step) else ""
            return Move(progress, [_under_way(f"asking the probes again{about}")], needs_fresh_results=True)
        if not isinstance(step, Step):
            return self._end_the_request(progress, step, done) if progress.running else Move(progress)
        if why := choice.why_endless(step, done):
            # Whoever lets the sequence go on must get three more tries.
            return self._fail(
                replace(progress, done=tuple(name for name in done if name != step.name)), step.name, why
            )
        return self._send(progress, step, attempt=1)

    def _end_the_request(self, progress: Progress, stall: Finding | None, done: Sequence[str]) -> Move:
        if stall:
            answer = RequestProgress(RequestState.FAILED if done else RequestState.REFUSED, stall.message)
        else:
            answer = RequestProgress(
                RequestState.SUCCEEDED, f"done: {'; '.join(done)}" if done else "no step was needed"
            )
        return _go_on(answered(progress, answer, self.now))

    def _send(self, progress: Progress, step: Step, attempt: int, since: str = "") -> Move:
        if why := why_not_allowed(step.call, self.allowed_hosts):
            if progress.running:
                return self._fail(progress, step.name, why)
            return Move(
                replace(progress, current=None),
                [Reason.HOST_NOT_ALLOWED.finding(f'the step "{step.name}" is refused: {why}')],
            )
        restarted = step.pod if step.is_restart else None
        current = CurrentStep(
            name=step.name,
            since=since or timestamp(self.now),
            timeout=step.timeout,
            epoch=self.operation.epoch,
            attempt=attempt,
            is_retried=step.is_retried,
            pod=step.pod.name if step.pod else "",
            old_uid=restarted.uid if restarted else "",
            workload=restarted.workload.short if restarted else "",
            expect=step.expect,
            record=step.record,
        )
        why = self.delivery.why if self.delivery and attempt > 1 else ""
        return Move(replace(progress, current=current), [_under_way(_sending(step.name, why))], send=step)

    def _follow(self, progress: Progress, current: CurrentStep) -> Move:
        state = self.delivery.state if self.delivery else Sending.UNKNOWN
        why = self.delivery.why if self.delivery else ""
        if state is Sending.UNDER_WAY:
            return Move(progress, [_under_way(_sending(current.name, why))])
        if state is Sending.SUCCEEDED:
            # What it has made must be cleaned up, whatever becomes of its `expect`.
            made = {key: value for key, value in current.record.items() if value is not None}
            progress = replace(progress, recorded={**progress.recorded, **made})
        if self._is_overtaken(current):
            return self._give_up(
                progress, current, is_in_doubt=state is Sending.UNKNOWN and not current.is_sent
            )
        if state is Sending.FAILED and not current.is_retried:
            return self._fail(progress, current.name, why, current)
        if state is Sending.SUCCEEDED or self._has_old_pod_gone(current):
            current = replace(current, is_sent=True)
            progress = replace(progress, current=current)
        if current.is_sent:
            return self._await_its_effect(progress, current)
        return self._send_again(progress, current, state)

    def _is_overtaken(self, current: CurrentStep) -> bool:
        """By the deletion, by the loss of its pod, or by a newer template for a pod that does not come up."""
        application = self.operation.application
        if self.evaluation.observed.is_deleted and current.epoch != self.operation.epoch:
            return True
        if current.old_uid:
            broken = choice.broken_and_outdated(application)
            return any(pod.name == current.pod and pod.uid != current.old_uid for pod in broken)
        return bool(current.pod) and not application.may_have_again(current.pod)

    def _give_up(self, progress: Progress, current: CurrentStep, *, is_in_doubt: bool) -> Move:
        """Unless the probes show that a step which was lost sight of has made something."""
        if is_in_doubt and current.record and current.expect:
            if not self._is_fresh or awaits_an_answer(current.expect, self.operation.application):
                return Move(progress, [_under_way(_finding_out(current.name))], needs_fresh_results=True)
            if not self._why_not_done(current):
                return self._finish(progress, current)
        return _go_on(replace(progress, current=None))

    def _has_old_pod_gone(self, current: CurrentStep) -> bool:
        application = self.operation.application
        old = [pod for pod in application.pods if pod.uid == current.old_uid and not pod.is_being_deleted]
        return bool(current.old_uid) and not (old or application.why_no_pods)

    def _await_its_effect(self, progress: Progress, current: CurrentStep) -> Move:
        unmet = self._why_not_done(current)
        if self._is_fresh and not unmet:
            return self._finish(progress, current)
        if self._is_fresh and self.now > current.deadline:
            return self._fail(progress, current.name, f"after {current.timeout} s, {unmet}", current)
        finding = _under_way(
            f'waiting for the step "{current.name}" to take effect' + f": {unmet}" * bool(unmet)
        )
        return Move(progress, [finding], needs_fresh_results=True)

    def _send_again(self, progress: Progress, current: CurrentStep, state: Sending) -> Move:
        """For a step that is not known to have succeeded."""
        delivery = self.delivery or Delivery(Sending.UNKNOWN)
        message = f'the step "{current.name}" is tried again: {delivery.why}'
        if not delivery.why:
            message = _finding_out(current.name)
        if self.now < delivery.again_at:
            return Move(progress, [Reason.STEP_WAITING.finding(message, delivery.again_at - self.now)])
        waiting = Move(
            progress, [Reason.STEP_WAITING.finding(message, _LOOK_AGAIN_SECONDS)], needs_fresh_results=True
        )
        if not self._is_fresh:
            return waiting
        # A restart whose pod is still there was not sent.
        may_have_worked = state is not Sending.NOT_SENT and not current.old_uid
        if may_have_worked and current.expect and not self._why_not_done(current):
            return self._finish(progress, current)
        step, is_in_doubt = self._next(), may_have_worked and state is Sending.UNKNOWN
        is_late = is_in_doubt and self.now > current.deadline
        if isinstance(step, Step) and step.name == current.name and not (is_late and self.delivery):
            if self.hindrance:
                return Move(progress, [self.hindrance])
            # A connection that breaks each time must not renew the time-out for ever.
            since = current.since if is_in_doubt and self.delivery else ""
            return self._send(progress, step, current.attempt + 1, since)
        if is_in_doubt and not current.expect and self._is_no_longer_due(current):
            return self._finish(progress, current)
        if is_late:
            why = self._why_not_done(current) or delivery.why or "it is not known whether it was sent"
            return self._fail(progress, current.name, f"after {current.timeout} s, {why}", current)
        is_undecided = bool(current.expect) or not isinstance(step, Step)
        return waiting if is_in_doubt and is_undecided else _go_on(replace(progress, current=None))

    def _is_no_longer_due(self, current: CurrentStep) -> bool:
        due = self.operation.steps
        if isinstance(due, Finding) or due.awaited or current.epoch != self.operation.epoch:
            return False
        return not any(isinstance(step, Step) and step.name == current.name for step in due.steps)

    def _why_not_done(self, current: CurrentStep) -> str | None:
        application = self.operation.application
        return (self._why_not_restarted(current) if current.old_uid else None) or why_unmet(
            current.expect, application
        )

    def _why_not_restarted(self, current: CurrentStep) -> str | None:
        application = self.operation.application
        pods = [pod for pod in application.pods if pod.workload.short == current.workload]
        if application.why_no_pods or any(pod.uid == current.old_uid for pod in pods):
            return application.why_no_pods or f"{current.pod} has not stopped"
        # Pods that need each other to become ready must all get the reverted template.
        if choice.broken_and_outdated(application):
            return None
        wanted = next(
            (count for id_, count in application.workloads.items() if id_.short == current.workload), 0
        )
        # Only a StatefulSet's new pod has the old one's name.
        pods, count = application.pods_called(current.pod) or pods, len(pods)
        if count < wanted and not application.pods_called(current.pod):
            return f"{current.pod} has not been replaced"
        for question in (item for item in application.questions if item.pod in pods):
            if why := application.answer(question).why_not:
                return f"there is no {question.field._replace(why=why)}"
        return next((f"{pod.name} is not ready" for pod in pods if not pod.is_ready), None)

    def _finish(self, progress: Progress, current: CurrentStep) -> Move:
        return _go_on(progress.after(current.name, current.record, self.operation.purpose))

    def _fail(self, progress: Progress, name: str, why: str, current: CurrentStep | None = None) -> Move:
        progress, why = replace(progress, current=None), clip(self.evaluation.redactor.text(why))
        if progress.running:
            answer = RequestProgress(RequestState.FAILED, f'the step "{name}" failed: {why}')
            return _go_on(answered(progress, answer, self.now))
        # What has changed since it was sent may be the remedy.
        if current and (current.is_retried or current.epoch != self.operation.epoch):
            return _go_on(progress)
        failure = Failure(name, why, self.operation.epoch)
        return Move(replace(progress, failure=failure), [_stopped(failure)])

    def _tell_the_request(self, move: Move) -> Move:
        if not (move.progress.running and move.findings):
            return move
        first, *others = move.findings
        answer = RequestProgress(RequestState.RUNNING, self.evaluation.redactor.text(first.message))
        first = first if first.again_in is not None else replace(first, again_in=_LOOK_AGAIN_SECONDS)
        return replace(move, progress=answered(move.progress, answer, self.now), findings=[first, *others])


def _sending(name: str, earlier_trouble: str) -> str:
    return (
        f'the step "{name}" is tried again: {earlier_trouble}'
        if earlier_trouble
        else f'the step "{name}" is under way'
    )


def _finding_out(name: str) -> str:
    return f'asking the probes whether the step "{name}" was sent'


def _under_way(message: str) -> Finding:
    return Reason.STEP_UNDER_WAY.finding(message, _LOOK_AGAIN_SECONDS)


def _go_on(progress: Progress) -> Move:
    """The templates see the progress, so they must be rendered again."""
    return Move(progress, [Reason.STEP_UNDER_WAY.finding("looking for the next step", again_in=0)])


def _stopped(failure: Failure) -> Finding:
    remedy = f"change the spec, or give the annotation {names.RETRY} a new value"
    return Reason.STEP_FAILED.finding(
        f'the step "{failure.step}" failed: {clip(failure.message, 600)}. To go on, {remedy}'
    )
