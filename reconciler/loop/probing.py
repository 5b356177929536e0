"""Keeps asking one resource's probes, beside its passes."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from reconciler.kube.backoff import jittered
from reconciler.packs.steps.application import Answer, Question, Target

log = logging.getLogger(__name__)

AT_ONCE_IN_ALL = 256
# So that one resource's silent pods leave room for the other resources.
_AT_ONCE = 32
# How long a round of answers may be acted on, from when its last one arrived.
_FRESH_SECONDS = 5
_STALE_AFTER_ASKINGS = 3
# The pause between rounds grows while the steps do not move.
_FIRST_PAUSE_SECONDS, _PAUSE_GROWTH, _LONGEST_PAUSE_SECONDS = 0.1, 1.4, 5


@dataclass
class _Asking:
    question: Question
    task: "asyncio.Task[None] | None" = None
    ask_now: asyncio.Event = field(default_factory=asyncio.Event)
    answer: Answer | None = None
    asked_at: float = -math.inf


class Prober:
    """In a round, every question is asked again. Steps are decided on the answers of a round."""

    def __init__(
        self,
        ask: Callable[[Question], Awaitable[Answer]],
        all_slots: asyncio.Semaphore,
        wake: Callable[[], None],
    ) -> None:
        self._ask, self._all_slots, self._wake = ask, all_slots, wake
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._askings: dict[Target, _Asking] = {}
        self._round_timer: asyncio.TimerHandle | None = None
        self._round_began: float | None = None
        self._round_ended: float | None = None
        self._pause = 0.0
        self._has_heard_all = False

    @property
    def awaits_first_answers(self) -> bool:
        return bool(self._askings) and not self._has_heard_all

    def answers(self) -> dict[Target, Answer]:
        now = time.monotonic()
        is_fresh = self._round_ended is not None and now - self._round_ended < _FRESH_SECONDS
        answers = {}
        for target, asking in self._askings.items():
            if answer := asking.answer:
                probe = asking.question.probe
                if (
                    now - asking.asked_at > _STALE_AFTER_ASKINGS * probe.every + probe.timeout
                    and not is_fresh
                ):
                    answer = Answer(why_not="its last answer is too old", identity=answer.identity)
                answers[target] = replace(answer, is_fresh=is_fresh)
        return answers

    def keep_asking(self, questions: Iterable[Question]) -> None:
        wanted = {question.target: question for question in questions}
        for target, asking in list(self._askings.items()):
            if target in wanted and wanted[target].identity == asking.question.identity:
                asking.question = wanted.pop(target)
            elif task := self._askings.pop(target).task:
                task.cancel()
        for target, question in wanted.items():
            asking = self._askings[target] = _Asking(question)
            asking.task = asyncio.create_task(self._keep_asking(asking))
        self._end_the_round_if_complete()

    def begin_a_round(self) -> None:
        """It wakes the resource when all have answered."""
        is_running = self._round_began is not None and self._round_ended is None
        if self._askings and not (is_running or self._round_timer):
            self._round_timer = asyncio.get_running_loop().call_later(self._pause, self._begin)
            self._pause = min(max(self._pause * _PAUSE_GROWTH, _FIRST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)

    def distrust(self) -> None:
        """A step has been sent, so no answer so far, nor any that is on its way, is fresh."""
        if self._round_timer:
            self._round_timer.cancel()
        self._round_timer = self._round_began = self._round_ended = None
        self._pause = 0

    def close(self) -> None:
        self.distrust()
        self.keep_asking(())

    def _begin(self) -> None:
        self._round_timer, self._round_began, self._round_ended = None, time.monotonic(), None
        for asking in self._askings.values():
            asking.ask_now.set()
        self._end_the_round_if_complete()

    def _end_the_round_if_complete(self) -> None:
        askings, began = self._askings.values(), self._round_began
        # Also true of a resource that had nothing to ask at first, as its pods' answers are news.
        self._has_heard_all = self._has_heard_all or all(item.answer for item in askings)
        if (
            began is not None
            and self._round_ended is None
            and all(item.asked_at >= began for item in askings)
        ):
            self._round_ended = time.monotonic()
            self._wake()

    async def _keep_asking(self, asking: _Asking) -> None:
        while True:
            async with self._slots, self._all_slots:
                asking.ask_now.clear()
                asked_at, answer = time.monotonic(), await self._answer(asking.question)
            probe = asking.question.probe
            was_stale = (
                time.monotonic() - asking.asked_at > _STALE_AFTER_ASKINGS * probe.every + probe.timeout
            )
            has_changed = was_stale or answer != asking.answer
            asking.answer, asking.asked_at = answer, asked_at
            self._end_the_round_if_complete()
            if has_changed:
                self._wake()
            with suppress(TimeoutError):
                async with asyncio.timeout(jittered(probe.every)):
                    await asking.ask_now.wait()

    async def _answer(self, question: Question) -> Answer:
        try:
            return await self._ask(question)
        except Exception as error:  # a fault of ours must show in status, and not end the asking
            log.error("asking the probe %s failed with %s", question.probe.name, type(error).__name__)
            return Answer(why_not=f"asking failed with {type(error).__name__}", identity=question.identity)
