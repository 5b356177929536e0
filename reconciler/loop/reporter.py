"""Tells what a pass did and found: in the resource's status, its Events and the log."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from reconciler.driver import RequestState, State
from reconciler.engine import conditions
from reconciler.engine.causes import EventReason, explain
from reconciler.engine.findings import Reason
from reconciler.engine.result import PassResult, Result, StepResult
from reconciler.engine.status import Status, as_written
from reconciler.engine.steps.progress import Progress, is_ours
from reconciler.engine.stored_status import LAST_GOOD_RENDER, LastGoodRender, RolloutSlot
from reconciler.loop.memory import Memory
from reconciler.loop.rollout import Turn
from reconciler.loop.services import Services
from reconciler.manifests import names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Manifest, ObjectId, canonical, condition, timestamp
from reconciler.manifests.problems import Problem
from reconciler.manifests.secrets import Redactor
from reconciler.packs.pack import Pack
from reconciler.packs.schema.status import PACK_VERSION, PROGRESS_FIELDS
from reconciler.plan import fieldsets
from reconciler.plan.compare import doubts

log = logging.getLogger(__name__)

# The API server stores at most 1.5 MiB for a resource, with its spec and its status.
_MAX_STORED_BYTES = 128 << 10
_OLD_CRD_RETRY_SECONDS = 600
# The fields that are left out while the installed CRD lacks them, each with what is then lost.
_DISPENSABLE = {
    LAST_GOOD_RENDER: "after a restart a resource whose spec does not render is not healed",
    PACK_VERSION: "resources do not show their pack's version",
}


def is_undeclared(field: str, error: ApiError) -> bool:
    """Whether the installed CRD lacks this field of the status."""
    return f".status.{field}: field not declared in schema" in str(error)


class Reporter:
    """For one pass."""

    def __init__(self, services: Services, pack: Pack, memory: Memory, redactor: Redactor) -> None:
        self._services, self._pack, self._memory, self._redactor = services, pack, memory, redactor
        self._step_reason: str | None = None

    def announce_changes(self, outcome: PassResult, applied: Result) -> None:
        if applied.changes:
            explanation = explain(outcome, applied)
            if explanation.reason is EventReason.DRIFT_REPAIRED:
                self._services.metrics.count_repairs(self._pack, len(applied.changes))
            self.announce(outcome.live, explanation.reason, explanation.message)

    def announce_step(self, live: Manifest, step: StepResult) -> None:
        if step.taken:
            self._step_reason = step.taken.reason
            if step.taken.is_announced:
                self.announce(live, step.taken.reason, step.taken.message)

    def announce_requests(self, live: Manifest, before: Progress, after: Progress) -> None:
        states = {item.request.id: item.state for item in before.requests}
        for item in after.requests:
            if states.get(item.request.id) is not item.state:
                title = f"the request {item.request.name}".strip() + f" with the id {item.request.id}"
                is_warning = item.state in (RequestState.FAILED, RequestState.REFUSED)
                self.announce(live, f"Request{item.state}", f"{title}: {item.message}", is_warning=is_warning)

    async def write_slot(self, live: Manifest, slot: RolloutSlot) -> Manifest:
        return await self._write(live, as_written(live) | {"rollout": slot.as_field()})

    async def write_status(
        self, live: Manifest, status: Status, progress: Progress, turn: Turn, warnings: Sequence[Problem]
    ) -> Manifest:
        """Returns the resource as it then is."""
        for finding in status.findings:
            if finding.reason is Reason.INTERNAL_ERROR:
                log.error("%s: %s", ObjectId.of(live), finding.message, exc_info=finding.error)
        render = status.stored.last_good_render
        self._memory.unstored_render = render
        stored = replace(
            status.stored,
            rollout=None if status.headline.state is State.READY else turn.slot,
            commit=self._commit(live, status.stored.commit),
            last_good_render=render and self._storable(render),
        )
        listed = conditions.of(live, status, warnings, turn.pinned, timestamp())
        ours = [name for name in PROGRESS_FIELDS if is_ours(name, self._pack)]
        fields = {name: value for name, value in status.pack_fields.items() if name not in ours}
        fields |= stored.as_fields() | progress.as_fields() | {"conditions": listed}
        # The version goes with the digest, which stays while a new revision does not render the resource.
        if stored.pack_digest != turn.pack.digest:
            fields |= {name: value for name, value in as_written(live).items() if name == PACK_VERSION}
        elif turn.pack.definition.version:
            fields[PACK_VERSION] = turn.pack.definition.version
        written = await self._write_what_the_crd_allows(live, fields)
        if stored.last_good_render is render and LAST_GOOD_RENDER in written["status"]:
            self._memory.unstored_render = None
        if written is not live:
            self._announce_headline(live, status)
        return written

    def _storable(self, render: LastGoodRender) -> LastGoodRender | None:
        if len(canonical(render.spec)) > _MAX_STORED_BYTES or self._redactor.holds_a_secret(render.spec):
            render = replace(render, spec=None)
        return render if len(canonical(render.objects)) <= _MAX_STORED_BYTES else None

    def _crd_lacks(self, field: str) -> bool:
        return time.monotonic() < self._services.old_crds.get((self._pack.kind, field), 0)

    async def _write_what_the_crd_allows(self, live: Manifest, fields: Manifest) -> Manifest:
        fields = {name: value for name, value in fields.items() if not self._crd_lacks(name)}
        try:
            return await self._write(live, fields)
        except ApiError as error:
            lacking = [name for name in _DISPENSABLE if name in fields and is_undeclared(name, error)]
            if not lacking:
                raise
        for name in lacking:
            if (self._pack.kind, name) not in self._services.old_crds:
                message = "the CRD of %s lacks status.%s, so %s: apply the output of reconciler crd"
                log.warning(message, self._pack.kind.name, name, _DISPENSABLE[name])
            self._services.old_crds[self._pack.kind, name] = time.monotonic() + _OLD_CRD_RETRY_SECONDS
        return await self._write_what_the_crd_allows(live, fields)

    async def _write(self, live: Manifest, fields: Manifest) -> Manifest:
        """Returns `live` itself if nothing had to be written."""
        identity = {key: live["metadata"][key] for key in ("name", "namespace") if key in live["metadata"]}
        body = {
            "apiVersion": live["apiVersion"],
            "kind": live["kind"],
            "metadata": identity,
            "status": fields,
        }
        if not doubts(body, live, fieldsets.our_fields(live, "status")):
            return live
        written = await self._services.client.apply(body, live, subresource="status")
        self._services.resources.record(written)
        return written

    def _commit(self, live: Manifest, stored: str | None) -> str | None:
        if not fieldsets.our_fields(live, manager=names.SOURCE_MANAGER, any_version=True):
            return None
        return self._services.commits.get(ObjectId.of(live), stored)

    def _announce_headline(self, live: Manifest, status: Status) -> None:
        headline, before = status.headline, condition(live, "Ready")
        reason = str(headline.reason)
        if (before.get("reason"), before.get("message")) == (reason, conditions.clip(headline.message)):
            return
        has_failed = any(finding.error for finding in status.findings)
        if headline.state is State.STALLED or headline.reason is Reason.CONTESTED or has_failed:
            self.announce(live, reason, headline.message, is_warning=True)
        elif reason not in (before.get("reason"), self._step_reason):
            log.info("%s: %s: %s", ObjectId.of(live), reason, conditions.clip(headline.message))

    def announce(self, live: Manifest, reason: str, message: str, *, is_warning: bool = False) -> None:
        self._services.recorder.record(live, str(reason), self._redactor.text(message), is_warning=is_warning)
