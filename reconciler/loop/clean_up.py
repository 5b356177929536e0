"""One pass over a resource that is being deleted, and that our finalizer keeps."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from reconciler.driver import Finalizer, NotYet, Resource, State, Unreachable
from reconciler.engine import clean_up, run_once
from reconciler.engine.apply import apply
from reconciler.engine.clean_up import CLEAN_UP_SKIPPED, CLEAN_UP_STARTED, CLEANED_UP
from reconciler.engine.conditions import clip
from reconciler.engine.context import Mode
from reconciler.engine.evaluate import Evaluation, evaluate
from reconciler.engine.findings import Finding, Obstacle, Reason, StaleRead, crashed, headline
from reconciler.engine.observe import DRIVER_SECONDS
from reconciler.engine.result import PassResult, StepResult
from reconciler.engine.slow_renders import without_blocking
from reconciler.kube.errors import KindNotInstalled
from reconciler.loop import finalizer
from reconciler.loop.reconcile import Pass, PassSummary
from reconciler.loop.rollout import Rollout, Turn
from reconciler.manifests import marks, names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Kind, ObjectId, is_being_deleted
from reconciler.packs.steps.application import Application

_MAX_CAUSE_BYTES = 850
_SKIP = f"To let the resource go without it, annotate it with {names.SKIP_CLEAN_UP}=true"


class CleanedUp(Exception):
    """Nothing is left to wait for."""

    def __init__(self, message: str, *, is_skipped: bool = False) -> None:
        super().__init__(message)
        self.is_skipped = is_skipped


class CleanUpPass(Pass):
    async def run(self, rollout: Rollout | None, *, others_wait: bool) -> PassSummary:
        """It uses the newest revision of the pack, so that a fix reaches a deletion that is stuck."""
        turn = Turn(self._pack)
        try:
            outcome = await self._clean_up(turn)
        except CleanedUp as end:
            return await self._let_go(end, turn)
        except Exception as error:
            outcome = self._stopped_by(error)
        return await self._report(_as_a_deletion(outcome), turn)

    async def _let_go(self, end: CleanedUp, turn: Turn) -> PassSummary:
        if failure := await self._set_finalizer(is_wanted=False):
            return await self._report(self._blocked(failure), turn)
        reason = CLEAN_UP_SKIPPED if end.is_skipped else CLEANED_UP
        self._reporter.announce(self._live, reason, str(end), is_warning=end.is_skipped)
        return PassSummary(headline([]))

    async def _clean_up(self, turn: Turn) -> PassResult:
        """Raises CleanedUp, or says what it waits for."""
        await self._end_if_none_is_due()
        if marks.is_set(self._live, names.PAUSED):
            return self._blocked(Reason.PAUSED.finding("it is paused"))
        if finalizer.FOREGROUND in finalizer.of(self._live):
            return self._blocked(Reason.DELETING.finding("Kubernetes deletes its objects first", again_in=1))
        is_namespace_going = await finalizer.is_namespace_being_deleted(self._services.client, self._live)
        evaluation = await self._evaluate(turn.pack)
        if isinstance(evaluation, Finding) and (
            last_good := await self._evaluate_last_good(turn, evaluation)
        ):
            evaluation = last_good[0]
        if is_namespace_going and isinstance(evaluation, Evaluation):
            evaluation = await _without_pods(evaluation)
        self._stepping.keep_asking(evaluation)
        if isinstance(evaluation, Finding):
            if is_namespace_going and evaluation.reason is Reason.READ_MISSING:
                message = f"skipped the clean-up: its namespace is going, and it is {evaluation.message}"
                raise CleanedUp(message, is_skipped=True)
            return self._blocked(evaluation)
        left = clean_up.remainder(evaluation, self._gone(evaluation), can_create_jobs=not is_namespace_going)
        skipped = list(left.skipped)
        waits = await self._steps(left.evaluation) or await self._jobs(left.evaluation, skipped)
        if waits := waits or await self._finalize(left.evaluation):
            return PassResult(self._live, self._stored, step=StepResult(waits))
        if skipped:
            raise CleanedUp(f"skipped {'; '.join(skipped)}", is_skipped=True)
        raise CleanedUp("the clean-up is finished")

    async def _end_if_none_is_due(self) -> None:
        if marks.is_set(self._live, names.SKIP_CLEAN_UP):
            raise CleanedUp(f"skipped the clean-up, as {names.SKIP_CLEAN_UP} asks", is_skipped=True)
        if not clean_up.can_have_clean_up(self._pack):
            raise CleanedUp("the pack no longer has any clean-up")
        if (
            self._memory.is_orphaned
            or finalizer.ORPHAN in finalizer.of(self._live)
            or await self._was_orphaned()
        ):
            raise CleanedUp("an orphan deletion runs no clean-up")

    async def _was_orphaned(self) -> bool:
        """It asks the server, as the cache may not show yet what the garbage collector has done."""
        id_ = ObjectId.of(self._live)
        resource = Resource(self._live, names.owner_labels(id_.group, id_.kind, id_.name))
        labelled = []
        for kind in self._stored.owned_kinds or self._pack.owns:
            with suppress(KindNotInstalled):
                labelled += await self._cluster.list_labelled(kind)
        return clean_up.was_orphaned(resource, labelled)

    def _gone(self, evaluation: Evaluation) -> set[str]:
        assert evaluation.deletion is not None
        gone = set()
        for manifest in [*evaluation.deletion.objects, *evaluation.kept, *evaluation.manifests]:
            # A driver may name objects of kinds that are not watched, which are unknown and not gone.
            with suppress(ApiError):
                live = self._cluster.cached(Kind.of(manifest), *ObjectId.of(manifest).key)
                if live is None or is_being_deleted(live):
                    gone.add(ObjectId.of(manifest).short)
        return gone

    async def _steps(self, evaluation: Evaluation) -> Sequence[Finding]:
        """A Job that is still making something must end before that is removed."""
        try:
            await run_once.require_all_ended(self._context(evaluation, Mode.CLEAN_UP))
        except Obstacle as obstacle:
            return [obstacle.finding]
        return self._stepping.move_on(evaluation, None) if evaluation.pack.always_cleans_up else ()

    async def _jobs(self, evaluation: Evaluation, skipped: list[str]) -> Sequence[Finding]:
        applied = await apply(self._context(evaluation, Mode.CLEAN_UP))
        if applied.is_stale:
            raise StaleRead
        for change in applied.changes:
            self._reporter.announce(self._live, CLEAN_UP_STARTED, change.summary())
        failed = [finding for finding in applied.unready if finding.reason is Reason.OBJECT_FAILED]
        if failed and evaluation.operation and evaluation.operation.are_pods_gone:
            skipped += [f"{finding.message}, with the pods gone" for finding in failed]
            return [finding for finding in applied.unready if finding not in failed]
        again = [
            replace(finding, message=f"{finding.message}. Delete the Job to run it again")
            for finding in failed
        ]
        return [
            *again,
            *applied.obstacles,
            *(finding for finding in applied.unready if finding not in failed),
        ]

    async def _finalize(self, evaluation: Evaluation) -> Sequence[Finding]:
        if not isinstance(driver := evaluation.pack.driver, Finalizer):
            return ()
        await self._cluster.confirm()
        try:
            work = driver.finalize(evaluation.resource, evaluation.observed.facts, self._cluster)
            await asyncio.wait_for(work, DRIVER_SECONDS)
        except (NotYet, Unreachable) as error:
            return [Reason.DELETING.finding(str(error), again_in=1)]
        except (ApiError, StaleRead):
            raise
        except Exception as error:  # a driver's fault stays with this resource
            return [crashed("its driver's finalize", error)]
        return ()


async def _without_pods(evaluation: Evaluation) -> Evaluation | Finding:
    """A namespace loses its pods first. Its workloads may stay a while, and can make no new ones."""
    observed = evaluation.observed
    application = observed.application and Application(answers=observed.application.answers)
    return await without_blocking(
        partial(evaluate, evaluation.pack, replace(observed, application=application))
    )


def _as_a_deletion(outcome: PassResult) -> PassResult:
    """The headline says that this is about the clean-up, and how to skip it."""
    findings = [*filter(None, [outcome.blocker]), *outcome.step.findings]
    worst = headline(findings)
    reason = (
        worst.reason if worst.state is State.STALLED or worst.reason is Reason.PAUSED else Reason.DELETING
    )
    # So that `run --once` waits for a Job.
    state = State.WORKING if worst.reason is Reason.PROGRESSING else worst.state
    cause = clip(worst.message, _MAX_CAUSE_BYTES).removesuffix(".")
    message = f"the deletion waits for its clean-up: {cause}. {_SKIP}"
    return replace(outcome, blocker=Finding(state, reason, message), step=StepResult(findings))
