"""What goes on beside one resource's passes: its probes, and the step that is being sent."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from reconciler.engine.steps.operation import Operation
from reconciler.engine.steps.progress import STEP_REPEATED, STEP_STARTED, CurrentStep
from reconciler.engine.steps.sequence import RETRY_SECONDS, Delivery, Sending
from reconciler.loop.probing import Prober
from reconciler.loop.services import Services
from reconciler.manifests.objects import Manifest
from reconciler.manifests.secrets import Redactor
from reconciler.packs.steps.application import Pod
from reconciler.packs.steps.step import Step


class Operating:
    def __init__(self, services: Services, wake: Callable[[], None]) -> None:
        self._services, self._wake = services, wake
        self.prober = Prober(services.caller.ask, services.probe_slots, wake)
        self._task: asyncio.Task[None] | None = None
        self._deliveries: dict[tuple[str, str, int], Delivery] = {}
        self._purpose: str | None = None

    def turn_to(self, operation: Operation) -> Operation:
        """Answers from before a new spec, request or deletion are not fresh enough for its first step."""
        if operation.purpose == self._purpose:
            return operation
        self._purpose = operation.purpose
        self.prober.distrust()
        application = operation.application
        answers = {target: replace(answer, is_fresh=False) for target, answer in application.answers.items()}
        return replace(operation, application=replace(application, answers=answers))

    @property
    def is_sending(self) -> bool:
        return self._task is not None and not self._task.done()

    def delivery(self, current: CurrentStep | None) -> Delivery | None:
        return self._deliveries.get(current.sending) if current else None

    def send(
        self, live: Manifest, step: Step, current: CurrentStep, relied_on: Sequence[Pod], redactor: Redactor
    ) -> None:
        """`current` is in the resource's status. A step can take minutes, and must not hold up a repair."""
        earlier = next(iter(self._deliveries.values()), None) if current.attempt > 1 else None
        self._deliveries = {current.sending: Delivery(Sending.UNDER_WAY, earlier.why if earlier else "")}
        self.prober.distrust()

        async def deliver() -> None:
            # Written first, so that no crash leaves a step that was taken without its Event.
            if not (earlier and earlier.state is Sending.NOT_SENT):
                reason = STEP_STARTED if current.attempt == 1 else STEP_REPEATED
                await self._services.recorder.record_now(live, reason, redactor.text(step.name))
            try:
                delivery = await self._services.caller.send(step, relied_on)
            except Exception as error:  # a fault of ours must show in status
                why = f"sending failed with {type(error).__name__}"
                delivery = Delivery(Sending.UNKNOWN, why, time.time() + RETRY_SECONDS)
            self._deliveries = {current.sending: replace(delivery, why=redactor.text(delivery.why))}
            self.prober.distrust()
            self._wake()

        self._task = asyncio.create_task(deliver())

    def close(self) -> None:
        self.prober.close()
        if self._task:
            self._task.cancel()
