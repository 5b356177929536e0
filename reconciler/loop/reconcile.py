"""One pass over one resource. It reads current state, never the event, and never waits."""

import secrets
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from reconciler.driver import State
from reconciler.engine.apply import apply
from reconciler.engine.context import ApplyContext, Mode
from reconciler.engine.evaluate import Evaluation, Observed
from reconciler.engine.findings import Finding, Reason, StaleRead, crashed, render_failed, request_failed
from reconciler.engine.observe import observe_and_evaluate
from reconciler.engine.result import PassResult
from reconciler.engine.status import Status, status_after
from reconciler.engine.step import take_step
from reconciler.engine.stored_status import StoredStatus
from reconciler.loop.live_cluster import LiveCluster
from reconciler.loop.memory import Memory
from reconciler.loop.reading import ReadCache
from reconciler.loop.reporter import Reporter
from reconciler.loop.rollout import Rollout, Turn
from reconciler.loop.services import Services
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Manifest, ObjectId
from reconciler.manifests.schemas.validation import with_defaults
from reconciler.manifests.secrets import Redactor
from reconciler.packs.pack import Pack
from reconciler.packs.resources import admit_stored

_DEFERRAL_SECONDS = 0.1
# What another spec may not suffer from.
_FAULTS_OF_A_SPEC = (Reason.INVALID_RESOURCE, Reason.RENDER_FAILED, Reason.READ_MISSING)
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
        self, services: Services, pack: Pack, reads: ReadCache, live: Manifest, memory: Memory
    ) -> None:
        self._services, self._pack, self._reads, self._live, self._memory = (
            services,
            pack,
            reads,
            live,
            memory,
        )
        # What was read until now may still be in the objects that are about to change.
        self._redactor = Redactor(reads.contents_read_by(ObjectId.of(live).key))
        self._cluster = LiveCluster(services, reads, live)
        self._reporter = Reporter(services, pack, memory, self._redactor)
        self._resource, self._warnings = admit_stored(live, pack)

    async def run(self, rollout: Rollout | None, *, others_wait: bool) -> PassSummary:
        """Raises StaleRead, or ApiError if the status cannot be written."""
        stored = StoredStatus.of(self._live)
        stored = replace(stored, last_good_render=self._memory.unstored_render or stored.last_good_render)
        may_defer = self._may_defer_status(stored, others_wait=others_wait)

        turn = await self._take_turn(rollout, stored)
        if isinstance(turn, Finding):
            outcome, turn = PassResult(self._live, stored, blocker=turn), Turn(self._pack, stored.rollout)
        else:
            outcome = await self._reconcile_or_crash(turn.pack, stored)
        status = status_after(outcome, self._redactor)

        if may_defer and {finding.reason for finding in status.findings} == {Reason.PROGRESSING}:
            return self._defer(status)
        self._memory.has_deferred_status = False
        written = await self._reporter.write_status(self._live, status, turn, self._warnings)
        return self._summary(outcome, status, written)

    async def _reconcile_or_crash(self, pack: Pack, stored: StoredStatus) -> PassResult:
        try:
            return await self._reconcile(pack, stored)
        except StaleRead:
            raise
        except Exception as error:  # a fault of ours must still reach this resource's status
            return PassResult(self._live, stored, crashed("the pass", error))

    async def _reconcile(self, pack: Pack, stored: StoredStatus) -> PassResult:
        """Observes, evaluates, applies, and takes the driver's step."""
        await self._services.children.wait_until_tried(pack.owns + pack.observes)
        await self._services.readable.wait_until_tried(pack.read_kinds)
        evaluation, blocker, mode = await self._evaluate(pack), None, Mode.NORMAL
        if isinstance(evaluation, Finding):
            blocker, last_good = evaluation, stored.last_good_render
            if (
                not last_good
                or last_good.spec in (None, self._live.get("spec", {}))
                or blocker.reason not in _FAULTS_OF_A_SPEC
            ):
                return PassResult(self._live, stored, blocker)
            evaluation = await self._evaluate(pack, last_good.spec)
            if isinstance(evaluation, Finding):
                return PassResult(self._live, stored, blocker)
            mode = Mode.HEAL if last_good.was_ready else Mode.REPAIR_ONLY

        context = ApplyContext(self._cluster, evaluation, stored, self._memory.objects, mode)
        applied = await apply(context)
        outcome = PassResult(self._live, stored, blocker, applied)
        self._reporter.announce_changes(outcome, applied)
        if applied.is_stale:
            raise StaleRead

        step = await take_step(context, applied, self._cluster.confirm)
        self._reporter.announce_step(self._live, step)
        self._reads.follow(ObjectId.of(self._live).key, self._cluster.has_read)
        return replace(outcome, step=step)

    async def _evaluate(self, pack: Pack, other_spec: Manifest | None = None) -> Evaluation | Finding:
        """The newest schema admits the resource, whichever revision's templates then render it."""
        resource, problems = self._resource, self._warnings
        if other_spec is not None:
            resource, problems = admit_stored(self._live | {"spec": other_spec}, self._pack)
        if resource is None:
            return render_failed([item for item in problems if not item.is_warning], Reason.INVALID_RESOURCE)
        if pack is not self._pack:
            spec = with_defaults(resource.spec, pack.spec_schema)
            resource = replace(resource, manifest=resource.manifest | {"spec": spec})
        given = Observed(resource, self._services.settings, new_value=_random_text, redactor=self._redactor)
        return await observe_and_evaluate(self._cluster, pack, given)

    async def _take_turn(self, rollout: Rollout | None, stored: StoredStatus) -> Turn | Finding:
        """Chooses the pack's revision. A slot is recorded before any change, so a crash cannot free it."""
        try:
            turn = await rollout.turn_of(self._live) if rollout else Turn(self._pack)
            if turn.slot and turn.slot != stored.rollout:
                self._live = await self._reporter.write_slot(self._live, turn.slot)
        except ApiError as error:
            if error.code == 409:
                raise StaleRead from None
            return request_failed("the pass stopped", error)
        return turn

    def _may_defer_status(self, stored: StoredStatus, *, others_wait: bool) -> bool:
        """While others wait for their objects, a new resource's first status can follow in its next pass."""
        # Defer it only once. Set the flag early, because the events of the new objects read it.
        may_defer = (
            others_wait and stored.is_new and not (self._pack.driver or self._memory.has_deferred_status)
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
