"""Tells what one pass did and found: in the resource's status, its Events and the log."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from reconciler.driver import Action, Condition, Decision, State
from reconciler.loop import status
from reconciler.loop.converge import Convergence
from reconciler.loop.findings import Finding, headline
from reconciler.loop.rollout import Turn
from reconciler.loop.services import Services
from reconciler.manifests import marks, names
from reconciler.manifests.objects import Kind, Manifest, ObjectId, condition, dig
from reconciler.manifests.problems import Problem
from reconciler.manifests.secrets import Redactor
from reconciler.packs.pack import Pack
from reconciler.packs.resources import IS_IGNORED
from reconciler.packs.schema.spec import IS_DEPRECATED
from reconciler.packs.schema.status import STATUS_FIELDS
from reconciler.plan import fieldsets

log = logging.getLogger(__name__)


class Reporter:
    def __init__(self, services: Services, pack: Pack, live: Manifest, redactor: Redactor) -> None:
        self._services, self._pack, self._live, self._redactor = services, pack, live, redactor
        self.fields, self._driver_conditions = status.carried_over(live)
        self._remarks: list[Condition] = []
        self._announced = ""
        self._slot: Manifest | None = dig(live, "status", "rollout")
        self.resource_version: str = live["metadata"]["resourceVersion"]

    def note_warnings(self, problems: Sequence[Problem]) -> None:
        for type_, reason, words in (
            ("Deprecated", "DeprecatedFields", IS_DEPRECATED),
            ("IgnoredFields", "UnknownToThePack", IS_IGNORED),
        ):
            if found := [str(item) for item in problems if item.message.startswith(words)]:
                self._remarks.append(Condition(type_, True, reason, "; ".join(found)))

    async def note_turn(self, turn: Turn) -> None:
        """A slot is on record before anything is applied, so that a crash cannot free it."""
        self._pack, self._slot = turn.pack, turn.slot
        self._remarks += filter(None, [turn.pinned])
        if turn.slot and turn.slot != dig(self._live, "status", "rollout"):
            self._live = (
                await self._write(status.as_written(self._live) | {"rollout": turn.slot}) or self._live
            )

    def note_render(self, manifests: Sequence[Manifest], decision: Decision | None) -> None:
        kinds = {*status.owned_kinds(self._live), *map(Kind.of, manifests)}
        self.fields = {
            key: self.fields[key] for key in ("lastReadySpec", "finishedJobs", "commit") if key in self.fields
        }
        self.fields |= {"packDigest": self._pack.digest, "ownedKinds": status.format_kinds(kinds)}
        self.fields |= decision.status if decision else {}
        # A driver may quote a program's last words.
        conditions = decision.conditions if decision else ()
        self._driver_conditions = [
            replace(item, message=self._redactor.text(item.message)) for item in conditions
        ]

    def note_convergence(self, convergence: Convergence, manifests: Sequence[Manifest]) -> None:
        if convergence.jobs.finished:
            self.fields["finishedJobs"] = convergence.jobs.finished
        if convergence.is_pruned:
            self.fields["ownedKinds"] = status.format_kinds(set(map(Kind.of, manifests)))
        if convergence.changes:
            reason, why = self._why_changed(convergence.is_only_drift)
            if reason == "DriftRepaired":
                self._services.metrics.count_repairs(self._pack, len(convergence.changes))
            self.announce(reason, f"{why}: " + "; ".join(change.summary() for change in convergence.changes))

    def note_step(self, action: Action) -> None:
        self._announced = action.reason
        if action.is_announced:
            self.announce(action.reason, action.message)

    def announce(self, reason: str, message: str, *, is_warning: bool = False) -> None:
        self._services.recorder.record(
            self._live, reason, self._redactor.text(message), is_warning=is_warning
        )
        self._announced = reason

    def _why_changed(self, is_only_drift: bool) -> tuple[str, str]:
        observed = dig(self._live, "status", "observedGeneration", default=-1)
        if observed < 0:
            return "Created", "new resource"
        if observed != self._live["metadata"]["generation"]:
            return "SpecChanged", "the spec changed"
        if dig(self._live, "status", "packDigest") != self._pack.digest:
            return "PackChanged", "the pack changed"
        if is_only_drift:
            return "DriftRepaired", "repaired drift"
        return "Applied", "the rendering differs from what is live"

    async def write_status(self, findings: Sequence[Finding]) -> None:
        found, conditions = headline(findings), [*self._driver_conditions, *self._remarks]
        if marks.is_set(self._live, names.PAUSED):
            conditions.append(Condition("Paused", True, "Annotated", f"remove {names.PAUSED} to go on"))
        self.fields["rollout"] = None if found.state is State.READY else self._slot
        self.fields["commit"] = self._commit()
        fields = {
            key: value if key in STATUS_FIELDS else self._redactor.value(value)
            for key, value in self.fields.items()
        }
        if not await self._write(status.build(self._live, found, fields, conditions)):
            return
        before = condition(self._live, "Ready")
        if (before.get("reason"), before.get("message")) == (found.reason, status.clip(found.message)):
            return
        if (
            found.state is State.STALLED
            or found.reason == "Contested"
            or any(item.is_failure for item in findings)
        ):
            self.announce(found.reason, found.message, is_warning=True)
        elif found.reason not in (before.get("reason"), self._announced):
            log.info("%s: %s: %s", ObjectId.of(self._live), found.reason, found.message)

    def _commit(self) -> str | None:
        if not fieldsets.our_fields(self._live, manager=names.SOURCE_MANAGER):
            return None
        return self._services.commits.get(ObjectId.of(self._live), self.fields.get("commit"))

    async def _write(self, new_status: Manifest) -> Manifest | None:
        """None if nothing had to be written."""
        body = status.body_if_changed(self._live, new_status)
        if body is None:
            return None
        written = await self._services.client.apply(body, self._live, subresource="status")
        self._services.resources.record(written)
        self.resource_version = written["metadata"]["resourceVersion"]
        return written
