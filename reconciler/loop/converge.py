"""Brings the rendered objects to their desired state, wave by wave, and prunes the rest."""

from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto

from reconciler.driver import State
from reconciler.kube.errors import KindNotInstalled
from reconciler.loop import order
from reconciler.loop.findings import Finding, Obstacle, StaleRead, failure
from reconciler.loop.memory import ConflictBackoff, Memory
from reconciler.loop.objects import Objects
from reconciler.loop.once_only import OnceOnlyJobs
from reconciler.loop.planner import Planner, Step
from reconciler.loop.refusals import failure_to_apply, refusal
from reconciler.loop.status import owned_kinds
from reconciler.manifests import marks, names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.kinds import JOB
from reconciler.manifests.objects import Key, Kind, Manifest, ObjectId, dig
from reconciler.packs.render.rendered import Rendered
from reconciler.plan.changes import Change, Verb, record
from reconciler.plan.health import Phase, health
from reconciler.plan.ownership import may_prune

_ATTEMPTS = 4


class Pace(Enum):
    WAVE_BY_WAVE = auto()
    # A preview shows where all the waves lead.
    AT_ONCE = auto()


class Convergence:
    def __init__(self, cluster: Objects, planner: Planner, memory: Memory, pace: Pace) -> None:
        self._cluster, self._planner, self._memory, self._pace = cluster, planner, memory, pace
        self._resource = planner.resource
        self._is_paused = marks.is_set(self._resource.manifest, names.PAUSED)
        self._ids: set[ObjectId] = set()
        # Why the current wave has to wait, if it does.
        self._waiting_for = ""
        self.changes: list[Change] = []
        # What a pause or an earlier wave holds back.
        self.held: list[Change] = []
        self.is_only_drift = True
        self.has_waves = self.is_pruned = self.has_found_work = False
        self.obstacles: list[Finding] = []
        self.unready: list[Finding] = []
        self.failed: dict[ObjectId, str] = {}
        self.live: list[Manifest] = []
        # As "Kind/name", the objects that are as rendered.
        self.applied: set[str] = set()
        self.jobs = OnceOnlyJobs(cluster, self._resource, waits=pace is Pace.WAVE_BY_WAVE)

    async def run(self, objects: Sequence[Rendered]) -> None:
        self._ids = {rendered.id for rendered in objects}
        self._memory.keep_only(self._ids)
        if JOB in self._planner.pack.owns:
            await self.jobs.note_finished()
        first = order.before_all_waves(objects)
        for rendered in first:
            if not await self._attempt(rendered) or self.obstacles:
                return
        waves = order.in_waves([rendered for rendered in objects if rendered not in first])
        self.has_waves = len(waves) > 1
        for wave in waves:
            for rendered in wave:
                if not await self._attempt(rendered):
                    return
            if self.has_waves and self._pace is Pace.WAVE_BY_WAVE and not self._waiting_for:
                self._waiting_for = next((found.message for found in self.obstacles + self.unready), "")
        if all(obstacle.reason == "Paused" for obstacle in self.obstacles):
            await self._prune()
            self.is_pruned = not self.obstacles

    async def _attempt(self, rendered: Rendered) -> bool:
        """Whether to go on. One object's trouble does not keep the others from being repaired."""
        try:
            if live := await self._converge(rendered):
                self._note(live)
            self._memory.settled[rendered.id] = rendered.content_hash
            self.applied.add(rendered.id.short)
            return True
        except Obstacle as obstacle:
            self.obstacles.append(obstacle.finding)
        except KindNotInstalled as error:
            self.obstacles.append(Finding(State.WAITING, "KindNotInstalled", str(error)))
        except ApiError as error:
            if self._resource.namespace and any(
                cause.reason == "NamespaceTerminating" for cause in error.causes
            ):
                raise StaleRead from None
            plural = self._planner.client.discovery.known_plural(Kind.of(rendered.manifest))
            self.obstacles.append(failure_to_apply(rendered, plural, self._planner.pack, error))
            if error.code in (0, 401, 429):
                return False
        with suppress(ApiError):
            self.live += filter(None, [self._cluster.cached(Kind.of(rendered.manifest), *rendered.id.key)])
        return True

    async def _converge(self, rendered: Rendered) -> Manifest | None:
        kind, (_, _, namespace, name) = Kind.of(rendered.manifest), rendered.id
        live = self._cluster.cached(kind, namespace, name)
        if live and self._memory.compared.get(rendered.id) == self._state_of(rendered, live):
            return live
        attempts = 0
        while True:
            try:
                wanted = (
                    await self.jobs.to_apply(rendered, live, self._rendered_keys(JOB))
                    if marks.is_set(rendered.manifest, names.RUN_ONCE)
                    else rendered
                )
                step = wanted and await self._planner.plan(wanted, live)
                if live and wanted is rendered and step is None:
                    self._memory.compared[rendered.id] = self._state_of(rendered, live)
                return await self._take(rendered, step) if step else live
            except ApiError as error:
                attempts += 1
                if error.code != 409 or attempts == _ATTEMPTS:
                    raise refusal(rendered, error) from None
                # The object has changed, or exists without our label.
                live = await self._cluster.get(kind, name, namespace)

    def _state_of(self, rendered: Rendered, live: Manifest) -> int:
        metadata = live["metadata"]
        return hash(
            (rendered.content_hash, self._planner.pack.digest, metadata["uid"], metadata["resourceVersion"])
        )

    async def _take(self, rendered: Rendered, step: Step) -> Manifest:
        live, is_repair = step.live, self._memory.settled.get(rendered.id) == rendered.content_hash
        if any(dig(live, "data", key) for key in rendered.fresh_keys):
            raise StaleRead  # someone has stored a value since we looked
        self._require_go_ahead(step.change, is_repair=is_repair)
        contest = self._contest(rendered.id, step.change, is_repair=is_repair)
        if live and step.change.verb is Verb.RECREATE:
            await self._cluster.delete(live)
            # Told now, because a finalizer may hold the old object until a later pass.
            self.changes.append(step.change)
            live = None
        elif live and step.rewrite:
            live = await self._cluster.rewrite(live, step.rewrite)
        applied = await self._cluster.apply(step.body, live)
        contest.repaired()
        self._planner.remember(step, applied)
        if step.change.verb is not Verb.RECREATE:
            self.changes.append(step.change)
        return applied

    def _require_go_ahead(self, change: Change, *, is_repair: bool = False) -> None:
        """Waves order changes. What was already in place is repaired whatever the earlier ones do."""
        self.has_found_work = True
        if self._is_paused:
            self.held.append(change)
            raise Obstacle(State.WAITING, "Paused", f"paused, so {change.id.short} is not {change.verb}d")
        if self._waiting_for and not is_repair:
            self.held.append(change)
            raise Obstacle(State.WORKING, "WaitingForWave", f"later waves wait for {self._waiting_for}")

    def _contest(self, id_: ObjectId, change: Change, *, is_repair: bool) -> ConflictBackoff:
        if not is_repair:
            self._memory.contests.pop(id_, None)
            self.is_only_drift = self.is_only_drift and bool(change.managers)
            return ConflictBackoff()
        contest = self._memory.contests.setdefault(id_, ConflictBackoff())
        if seconds := contest.seconds_to_wait():
            rivals = ", ".join(change.managers) or "another client"
            message = f"{rivals} keeps undoing our changes to {id_.short}, so repairs are slowed down"
            raise Obstacle(
                State.WAITING, "Contested", f"{message}: stop it, or leave the field to it", seconds
            )
        return contest

    def _note(self, live: Manifest) -> None:
        self.live.append(live)
        if ObjectId.of(live).place in self.jobs.finished and marks.is_set(live, names.RUN_ONCE):
            return
        found = health(live, self._planner.pack.readiness)
        message = f"{ObjectId.of(live).short}: {found.detail}"
        if found.phase is Phase.FAILED:
            self.unready.append(Finding(State.STALLED, "ObjectFailed", message))
            self.failed[ObjectId.of(live)] = message
        elif found.phase is Phase.PROGRESSING:
            self.unready.append(Finding(State.WAITING, "Progressing", message))

    def _rendered_keys(self, kind: Kind) -> frozenset[Key]:
        return frozenset(id_.key for id_ in self._ids if id_.group_kind == kind.group_kind)

    async def _prune(self) -> None:
        recorded = owned_kinds(self._resource.manifest)
        for kind in dict.fromkeys([*self._planner.pack.owns, *recorded]):
            try:
                candidates = await self._cluster.labelled(kind, self._rendered_keys(kind))
            except ApiError as error:
                if kind in recorded and not isinstance(error, KindNotInstalled):
                    self.obstacles.append(failure(f"cannot list {kind} to prune it", error))
                continue
            for live in candidates:
                # Two versions of a kind show the same object.
                if may_prune(live, self._resource) and ObjectId.of(live) not in {
                    change.id for change in self.changes
                }:
                    await self._prune_one(live)

    async def _prune_one(self, live: Manifest) -> None:
        try:
            await self._delete(live)
        except Obstacle as obstacle:
            self.obstacles.append(obstacle.finding)
        except ApiError as error:
            self.obstacles.append(failure(f"cannot delete {ObjectId.of(live).short}", error))

    async def _delete(self, live: Manifest) -> None:
        change = record(Verb.DELETE, live, None, self._planner.redactor)
        self._require_go_ahead(change)
        self.jobs.require_ended(live)
        try:
            await self._cluster.delete(live)
        except ApiError as error:
            if error.code != 409:
                raise
            await self._cluster.get(Kind.of(live), change.id.name, change.id.namespace)
            raise StaleRead from None
        self.changes.append(change)
        self.is_only_drift = False
