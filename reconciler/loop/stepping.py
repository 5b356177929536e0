"""One pass's dealings with a resource's probes, steps and requests."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from reconciler.driver import Request, RequestProgress, RequestState, State
from reconciler.engine.evaluate import Evaluation
from reconciler.engine.findings import Finding, Reason
from reconciler.engine.steps import requests
from reconciler.engine.steps.choice import relied_on, why_no_probes
from reconciler.engine.steps.operation import Operation
from reconciler.engine.steps.progress import Progress
from reconciler.engine.steps.sequence import Sequencer
from reconciler.loop.memory import Memory
from reconciler.loop.operating import Operating
from reconciler.loop.services import Services
from reconciler.manifests.objects import Manifest
from reconciler.manifests.secrets import Redactor
from reconciler.packs.pack import Pack
from reconciler.packs.steps.application import Application, Pod
from reconciler.packs.steps.step import Step

_REQUEST_POLL_SECONDS = 1
_NO_ANSWER = RequestProgress(RequestState.FAILED, "the pack's driver does not know this request")


class Stepping:
    def __init__(
        self, services: Services, pack: Pack, live: Manifest, memory: Memory, wake: Callable[[], None]
    ) -> None:
        self._services, self._memory, self._wake = services, memory, wake
        self.stored = Progress.of(live, pack)
        self.progress = requests.with_new_requests(self.stored, live, pack, time.time())
        # The step to send once it is in status, and the pods that it relies on.
        self._to_send: tuple[Step, Sequence[Pod]] | None = None

    @property
    def request(self) -> Request | None:
        """Nothing is done for a request until status has it, or it could be done twice."""
        return self.progress.running.request if self.progress.running and self.stored.running else None

    @property
    def has_moved(self) -> bool:
        return self.progress is not self.stored and self.progress.as_fields() != self.stored.as_fields()

    @property
    def awaits_first_answers(self) -> bool:
        return bool(self._memory.operating and self._memory.operating.prober.awaits_first_answers)

    def answers(self) -> Application | None:
        return (
            Application(answers=self._memory.operating.prober.answers()) if self._memory.operating else None
        )

    def keep_asking(self, evaluation: Evaluation | Finding) -> None:
        operation = evaluation.operation if isinstance(evaluation, Evaluation) else None
        if operation and not self._memory.operating:
            self._memory.operating = Operating(self._services, self._wake)
        if self._memory.operating:
            self._memory.operating.prober.keep_asking(operation.application.to_ask if operation else ())

    def move_on(self, evaluation: Evaluation, hindrance: Finding | None) -> list[Finding]:
        """Brings the steps and the running request one move further."""
        operation = evaluation.operation
        findings = why_no_probes(operation, self._services.caller.allowed_hosts) if operation else []
        if evaluation.decision and self.progress.running:
            findings.append(self._hear_the_driver(evaluation.decision.request, evaluation.redactor))
        elif self.progress.running and not self.request:
            findings.append(Reason.STEP_UNDER_WAY.finding("a request has begun", again_in=0))
        elif operation and evaluation.pack.has_steps:
            findings += self._move_the_steps(evaluation, operation, hindrance)
        return findings

    def send(self, written: Manifest, redactor: Redactor) -> None:
        """Call this once the progress is in status."""
        if self._to_send and self._memory.operating and (current := self.progress.current):
            step, pods = self._to_send
            self._memory.operating.send(written, step, current, pods, redactor)

    def undo(self) -> None:
        """What status cannot hold is not begun."""
        self.progress, self._to_send = self.stored, None

    def _hear_the_driver(self, answer: RequestProgress | None, redactor: Redactor) -> Finding:
        """The finding only brings the next pass: the driver says whether the resource is Ready."""
        if self.request:
            answer = answer or _NO_ANSWER
            self.progress = requests.answered(
                self.progress, replace(answer, message=redactor.text(answer.message)), time.time()
            )
        return Finding(State.READY, "RequestUnderWay", "", 0 if self.has_moved else _REQUEST_POLL_SECONDS)

    def _move_the_steps(
        self, evaluation: Evaluation, operation: Operation, hindrance: Finding | None
    ) -> Sequence[Finding]:
        operating, allowed_hosts = self._memory.operating, self._services.caller.allowed_hosts
        assert operating is not None
        operation = operating.turn_to(operation)
        delivery = operating.delivery(operation.progress.current)
        move = Sequencer(evaluation, operation, delivery, hindrance, allowed_hosts, time.time()).move()
        self.progress = move.progress
        self._to_send = (move.send, relied_on(move.send, operation.application)) if move.send else None
        if move.needs_fresh_results:
            operating.prober.begin_a_round()
        return move.findings
