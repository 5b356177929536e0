"""One pass over one resource. It reads current state, never the event, and never waits."""

import math
import secrets
import string
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from reconciler.driver import State
from reconciler.engine.apply import apply
from reconciler.engine.clean_up import has_clean_up
from reconciler.engine.context import ApplyContext, Mode
from reconciler.engine.evaluate import Evaluation, Observed
from reconciler.engine.findings import Finding, Reason, StaleRead, crashed, render_failed
from reconciler.engine.observe import observe_and_evaluate
from reconciler.engine.patch_check import refused_patch
from reconciler.engine.refusals import request_failed
from reconciler.engine.result import PassResult, StepResult
from reconciler.engine.status import Status, status_after
from reconciler.engine.step import hindrance, take_step
from reconciler.engine.stored_status import StoredStatus
from reconciler.loop import finalizer
from reconciler.loop.early_repair import EarlyRepair
from reconciler.loop.live_cluster import LiveCluster
from reconciler.loop.memory import Memory
from reconciler.loop.reporter import Reporter, is_undeclared
from reconciler.loop.rollout import Rollout, Turn
from reconciler.loop.services import Services
from reconciler.loop.stepping import Stepping
from reconciler.manifests import marks, names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Manifest, ObjectId, is_being_deleted
from reconciler.manifests.problems import InputError
from reconciler.manifests.secrets import Redactor
from reconciler.packs.pack import Pack
from reconciler.packs.resources import admit_stored, is_read_whole
from reconciler.packs.schema.status import PROGRESS_FIELDS
from reconciler.packs.versions import for_revision, spec_for
from reconciler.packs.windows import windows_of

_DEFERRAL_SECONDS = 0.1
_OLD_CRD_SECONDS = 10
_ASKING = Reason.WAITING_FOR_VALUE.finding("asking its probes for the first time", again_in=1)
# The faults that an earlier spec, or an earlier revision of the pack, may be free of.
_FAULTS_OF_A_SPEC = (Reason.INVALID, Reason.INVALID_RESOURCE, Reason.RENDER_FAILED, Reason.READ_MISSING)
# Safe in URLs, shells and connection strings.
_ALPHABET = string.ascii_letters + string.digits


@dataclass(frozen=True)
class PassSummary:
    headline: Finding
    findings: Sequence[Finding] = ()
    gauges: Mapping[str, float] | None = None
    # The resource's version after the pass, if another pass over the same state would do nothing.
    version_at_rest: str | None = None


class Pass:
    def __init__(
        self, services: Services, pack: Pack, live: Manifest, memory: Memory, wake: Callable[[], None]
    ) -> None:
        """`wake` brings another pass, and is for what goes on beside this one."""
        self._services, self._pack = services, pack
        self._live, self._memory = live, memory
        stored = StoredStatus.of(live)
        self._stored = replace(stored, last_good_render=memory.unstored_render or stored.last_good_render)
        self._resource, self._problems = admit_stored(live, pack)
        # What was read until now may still be in the objects that are about to change.
        self._redactor = Redactor(services.reads.contents_read_by(ObjectId.of(live)))
        self._cluster = LiveCluster(services, live)
        self._reporter = Reporter(services, pack, memory, self._redactor)
        self._stepping = Stepping(services, pack, live, memory, wake)

    async def run(self, rollout: Rollout | None, *, others_wait: bool) -> PassSummary:
        """Raises StaleRead, or ApiError if the status cannot be written."""
        may_defer, turn = (
            self._may_defer_status(others_wait=others_wait),
            Turn(self._pack, self._stored.rollout),
        )
        try:
            turn = await self._take_turn(rollout)
            outcome = await self._reconcile(turn)
        except Exception as error:
            outcome = self._stopped_by(error)
        return await self._report(outcome, turn, may_defer=may_defer)

    async def _reconcile(self, turn: Turn) -> PassResult:
        """Observes, evaluates, applies, and takes the driver's step."""
        evaluation, blocker, mode = await self._evaluate_and_repair(turn.pack), None, Mode.NORMAL
        if isinstance(evaluation, Evaluation):
            evaluation = await refused_patch(self._context(evaluation, mode)) or evaluation
        if isinstance(evaluation, Finding):
            blocker = evaluation
            if (last_good := await self._evaluate_last_good(turn, blocker)) is None:
                self._memory.window_changes_at = self._next_window_change(turn.pack)
                self._stepping.keep_asking(blocker)
                return self._blocked(blocker)
            evaluation, mode = last_good
        self._stepping.keep_asking(evaluation)
        no_finalizer = await self._keep_the_finalizer(evaluation, mode)
        if no_finalizer and self._stored.last_good_render is None:
            return self._blocked(no_finalizer)

        self._memory.window_changes_at = min(
            (item.until for item in evaluation.inputs.windows), default=math.inf
        )
        context = self._context(evaluation, mode)
        applied = await apply(context)
        outcome = PassResult(self._live, self._stored, blocker, applied)
        self._reporter.announce_changes(outcome, applied)
        if applied.is_stale:
            raise StaleRead
        self._memory.early_repair = EarlyRepair.after(applied, self._memory.objects)

        step = await take_step(context, applied, self._cluster.confirm)
        self._reporter.announce_step(self._live, step)
        findings = self._stepping.move_on(evaluation, no_finalizer or hindrance(context, applied))
        step = replace(step, findings=[*filter(None, [no_finalizer]), *step.findings, *findings])
        self._services.reads.keep_only(ObjectId.of(self._live), self._cluster.has_read)
        return replace(outcome, step=step)

    async def _evaluate_and_repair(self, pack: Pack) -> Evaluation | Finding:
        early = self._memory.early_repair
        try:
            if not (early and early.holds_for(pack, self._live)):
                return await self._evaluate(pack)
            announce = partial(self._reporter.announce_changes, PassResult(self._live, self._stored))
            new_cluster = partial(LiveCluster, self._services, self._live)
            return await early.beside(self._evaluate(pack), new_cluster, self._stored, announce)
        finally:
            self._memory.early_repair = None

    async def _keep_the_finalizer(self, evaluation: Evaluation, mode: Mode) -> Finding | None:
        """It comes before anything that would need cleaning up, and goes only on a whole, current render."""
        is_wanted = has_clean_up(evaluation)
        if is_wanted in (None, finalizer.has_ours(self._live)) or marks.is_set(self._live, names.PAUSED):
            return None
        return (
            await self._set_finalizer(is_wanted=bool(is_wanted)) if is_wanted or mode is Mode.NORMAL else None
        )

    async def _set_finalizer(self, *, is_wanted: bool) -> Finding | None:
        try:
            self._live = await self._services.client.merge_patch(
                self._live, finalizer.patch(self._live, is_wanted=is_wanted)
            )
        except ApiError as error:
            if error.code in (404, 409):
                raise StaleRead from None
            return request_failed(
                f"cannot {'add' if is_wanted else 'remove'} the finalizer {names.FINALIZER}", error
            )
        # Without its last finalizer the resource has gone, and must not return to the cache.
        if not is_being_deleted(self._live):
            self._services.resources.record(self._live)
        return None

    def _blocked(self, blocker: Finding) -> PassResult:
        return PassResult(self._live, self._stored, blocker)

    def _stopped_by(self, error: Exception) -> PassResult:
        """A fault of ours must still reach this resource's status."""
        if isinstance(error, StaleRead):
            raise StaleRead
        return self._blocked(
            request_failed("the pass stopped", error)
            if isinstance(error, ApiError)
            else crashed("the pass", error)
        )

    async def _report(self, outcome: PassResult, turn: Turn, *, may_defer: bool = False) -> PassSummary:
        """Writes the status, and then sends the step that it names."""
        status, stepping = status_after(outcome, self._redactor), self._stepping
        if may_defer and {finding.reason for finding in status.findings} == {Reason.PROGRESSING}:
            return self._defer(status)
        self._memory.has_deferred_status = False
        # A new leader keeps the old status until it has asked, so that Ready does not flicker.
        if stepping.awaits_first_answers and self._is_as_status_says(outcome):
            return PassSummary(_ASKING, [_ASKING])
        try:
            written = await self._reporter.write_status(
                self._live, status, stepping.progress, turn, self._problems
            )
        except ApiError as error:
            lacking = [name for name in PROGRESS_FIELDS if is_undeclared(name, error)]
            if not (lacking and stepping.has_moved):
                raise
            stepping.undo()
            cause = f"no {lacking[0]} begin, as the CRD lacks status.{lacking[0]}"
            finding = Reason.CRD_OUTDATED.finding(
                f"{cause}: apply the output of reconciler crd", _OLD_CRD_SECONDS
            )
            return await self._report(replace(outcome, step=StepResult([finding])), turn)
        self._reporter.announce_requests(self._live, stepping.stored, stepping.progress)
        stepping.send(written, self._redactor)
        return self._summary(outcome, status, written)

    def _is_as_status_says(self, outcome: PassResult) -> bool:
        applied, stored = outcome.applied, self._stored
        if applied is None or applied.changes or self._stepping.has_moved:
            return False
        is_same_spec = stored.observed_generation == self._live["metadata"]["generation"]
        return is_same_spec and stored.pack_digest == applied.evaluation.pack.digest

    async def _evaluate_last_good(self, turn: Turn, blocker: Finding) -> tuple[Evaluation, Mode] | None:
        """The last spec that rendered, with the revision of the pack that rendered it if that is stored."""
        last_good, pack = self._stored.last_good_render, turn.last_used or turn.pack
        if last_good is None or last_good.spec is None or blocker.reason not in _FAULTS_OF_A_SPEC:
            return None
        if pack is turn.pack and last_good.spec == self._live.get("spec", {}):
            return None
        spec = last_good.spec if pack is self._pack else spec_for(self._pack, last_good.spec, pack)
        if isinstance(evaluation := await self._evaluate(pack, spec), Finding):
            return None
        is_as_it_was = last_good.was_ready and pack.digest == self._stored.pack_digest
        # The newest pack admits the spec, and drops a field that it no longer knows by that name.
        is_as_it_was &= pack is self._pack or is_read_whole(spec, self._pack)
        return evaluation, Mode.HEAL if is_as_it_was else Mode.REPAIR_ONLY

    async def _evaluate(self, pack: Pack, other_spec: Manifest | None = None) -> Evaluation | Finding:
        """The newest schema admits the resource, whichever revision's templates then render it."""
        resource, problems = self._resource, self._problems
        if other_spec is not None:
            resource, problems = admit_stored(self._live | {"spec": other_spec}, self._pack)
        if resource is None:
            return render_failed([item for item in problems if not item.is_warning], Reason.INVALID_RESOURCE)
        if pack is not self._pack:
            resource = for_revision(resource, self._pack, pack)
        await self._services.children.wait_until_tried(pack.watched_kinds)
        is_deleted = is_being_deleted(self._live)
        given = Observed(
            replace(resource, request=request) if (request := self._stepping.request) else resource,
            self._services.settings,
            now=time.time(),
            application=self._stepping.answers(),
            progress=self._stepping.progress,
            is_deleted=is_deleted,
            new_value=None if is_deleted else _random_text,
            redactor=self._redactor,
        )
        return await observe_and_evaluate(self._cluster, pack, given)

    def _next_window_change(self, pack: Pack) -> float:
        """For a resource that does not render, which may be so only inside or outside a window."""
        spec = spec_for(pack, self._live.get("spec", {}), self._pack)
        try:
            windows = windows_of(pack.definition.windows, self._live | {"spec": spec}, time.time(), {})
        except InputError:
            windows = []
        return min((window.until for window in windows), default=math.inf)

    def _context(self, evaluation: Evaluation, mode: Mode) -> ApplyContext:
        return ApplyContext(self._cluster, evaluation, self._stored, self._memory.objects, mode)

    async def _take_turn(self, rollout: Rollout | None) -> Turn:
        """Chooses the pack's revision. A slot is recorded before any change, so a crash cannot free it."""
        turn = await rollout.turn_of(self._live) if rollout else Turn(self._pack)
        if turn.slot and turn.slot != self._stored.rollout:
            try:
                self._live = await self._reporter.write_slot(self._live, turn.slot)
            except ApiError as error:
                raise StaleRead if error.code == 409 else error from None
        return turn

    def _may_defer_status(self, *, others_wait: bool) -> bool:
        """While others wait for their objects, a new resource's first status can follow in its next pass."""
        # Defer it only once. Set the flag early, because the events of the new objects read it.
        may_defer = (
            others_wait
            and self._stored.is_new
            and not (self._pack.driver or self._memory.has_deferred_status)
        )
        self._memory.has_deferred_status = may_defer
        return may_defer

    def _defer(self, status: Status) -> PassSummary:
        self._memory.unstored_render = status.stored.last_good_render
        soon = replace(status.headline, state=State.WORKING, again_in=_DEFERRAL_SECONDS)
        return PassSummary(soon, [soon])

    def _summary(self, outcome: PassResult, status: Status, written: Manifest) -> PassSummary:
        applied = outcome.applied
        decision = applied.evaluation.decision if applied else None
        # A driver sees more than the caches show, and a pinned resource's turn depends on the others.
        is_at_rest = (
            applied is not None
            and applied.evaluation.pack is self._pack
            and not (self._pack.driver or status.findings or applied.changes or applied.held)
        )
        version = written["metadata"]["resourceVersion"] if is_at_rest else None
        return PassSummary(status.headline, status.findings, decision.gauges if decision else None, version)


def _random_text(length: int) -> str:
    return "".join(secrets.choice(_ALPHABET) for _ in range(length))
