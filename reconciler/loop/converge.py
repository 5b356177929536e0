"""Brings the rendered objects to their desired state, wave by wave, and prunes the rest."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from itertools import groupby
from typing import Protocol

from reconciler.driver import State
from reconciler.kube.errors import KindNotInstalled
from reconciler.kube.store import Key
from reconciler.loop.findings import Finding, Obstacle, Superseded, failure
from reconciler.loop.memory import Contest, Memory
from reconciler.loop.planner import Planner, Step
from reconciler.loop.status import owned_kinds
from reconciler.manifests import marks, names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Kind, Manifest, ObjectId, canonical, dig, is_being_deleted
from reconciler.packs.rendered import Rendered
from reconciler.plan import jobs
from reconciler.plan.changes import Change, Verb, record
from reconciler.plan.health import Phase, health
from reconciler.plan.ownership import Ownership, may_prune, ownership

_ATTEMPTS = 4
# Pods fail or restart if what they refer to comes after them.
_APPLIED_FIRST = (
    "Namespace",
    "CustomResourceDefinition",
    "ServiceAccount",
    "Secret",
    "ConfigMap",
    "Role",
    "RoleBinding",
)


class Objects(Protocol):
    """The cluster as one resource sees it. A preview's does dry runs where the loop's writes."""

    def cached(self, kind: Kind, namespace: str, name: str) -> Manifest | None: ...
    async def labelled(self, kind: Kind, besides: frozenset[Key]) -> list[Manifest]: ...
    async def read(self, kind: Kind, name: str) -> Manifest | None: ...
    async def get(self, kind: Kind, name: str, namespace: str | None = None) -> Manifest | None: ...
    async def apply(self, body: Manifest, seen: Manifest | None) -> Manifest: ...
    async def rewrite(self, seen: Manifest, replacement: Manifest) -> Manifest: ...
    async def delete(self, seen: Manifest) -> None: ...


class Pace(Enum):
    WAVE_BY_WAVE = auto()
    # A preview shows where all the waves lead.
    AT_ONCE = auto()


def _in_waves(objects: Sequence[Rendered]) -> list[list[Rendered]]:
    def order(rendered: Rendered) -> tuple[int, int]:
        kind = rendered.manifest["kind"]
        return marks.wave(rendered.manifest), _APPLIED_FIRST.index(kind) if kind in _APPLIED_FIRST else len(
            _APPLIED_FIRST
        )

    return [
        list(wave) for _, wave in groupby(sorted(objects, key=order), lambda item: marks.wave(item.manifest))
    ]


def _hash(rendered: Rendered) -> int:
    return hash(canonical(rendered.manifest))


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
        self.is_pruned = False
        self.obstacles: list[Finding] = []
        self.unready: list[Finding] = []
        self.live: list[Manifest] = []
        self.finished_jobs: list[str] = list(self._resource.status.get("finishedJobs", ()))

    async def run(self, objects: Sequence[Rendered]) -> None:
        self._ids, waves = {rendered.id for rendered in objects}, _in_waves(objects)
        self._memory.keep_only(self._ids)
        for wave in waves:
            for rendered in wave:
                if not await self._attempt(rendered):
                    return
            if len(waves) > 1 and self._pace is Pace.WAVE_BY_WAVE and not self._waiting_for:
                self._waiting_for = next((found.message for found in self.obstacles + self.unready), "")
        if all(obstacle.reason == "Paused" for obstacle in self.obstacles):
            await self._prune()
            self.is_pruned = not self.obstacles

    async def _attempt(self, rendered: Rendered) -> bool:
        """Whether to go on. One object's trouble does not keep the others from being repaired."""
        try:
            if live := await self._converge(rendered):
                self._note(live)
            self._memory.settled[rendered.id] = _hash(rendered)
            return True
        except Obstacle as obstacle:
            self.obstacles.append(obstacle.finding)
        except KindNotInstalled as error:
            self.obstacles.append(Finding(State.WAITING, "KindNotInstalled", str(error)))
        except ApiError as error:
            if self._resource.namespace and any(
                cause.reason == "NamespaceTerminating" for cause in error.causes
            ):
                raise Superseded from None
            self.obstacles.append(failure(f"cannot apply {rendered.id.short}", error))
            if error.code in (0, 401, 429):
                return False
        # No other object may get a generated value that has not been stored.
        return not rendered.fresh_keys

    async def _converge(self, rendered: Rendered) -> Manifest | None:
        kind, (_, _, namespace, name) = Kind.of(rendered.manifest), rendered.id
        live = self._cluster.cached(kind, namespace, name)
        attempts = 0
        while True:
            try:
                wanted = (
                    await self._run_once(rendered, live)
                    if marks.is_set(rendered.manifest, names.RUN_ONCE)
                    else rendered
                )
                step = wanted and await self._planner.plan(wanted, live)
                return await self._take(rendered, step) if step else live
            except ApiError as error:
                attempts += 1
                if error.code != 409 or attempts == _ATTEMPTS:
                    raise self._planner.refusal(rendered, error) from None
                # The object has changed, or exists without our label.
                live = await self._cluster.get(kind, name, namespace)

    async def _run_once(self, job: Rendered, live: Manifest | None) -> Rendered | None:
        is_remembered = job.id.place in self._resource.status.get("finishedJobs", ())
        if is_remembered and (live is None or is_being_deleted(live)):
            return None
        if (
            jobs.is_complete(live)
            and job.id.place not in self.finished_jobs
            and ownership(live or {}, self._resource) is Ownership.OURS
        ):
            self.finished_jobs = [*self.finished_jobs, job.id.place][-jobs.MAX_REMEMBERED :]
        return replace(job, manifest=jobs.to_apply(job.manifest, live, is_remembered=is_remembered))

    async def _take(self, rendered: Rendered, step: Step) -> Manifest:
        live, is_repair = step.live, self._memory.settled.get(rendered.id) == _hash(rendered)
        if any(dig(live, "data", key) for key in rendered.fresh_keys):
            raise Superseded  # someone has stored a value since we looked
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
        if self._is_paused:
            self.held.append(change)
            raise Obstacle(State.WAITING, "Paused", f"paused, so {change.id.short} is not {change.verb}d")
        if self._waiting_for and not is_repair:
            self.held.append(change)
            raise Obstacle(State.WORKING, "WaitingForWave", f"later waves wait for {self._waiting_for}")

    def _contest(self, id_: ObjectId, change: Change, *, is_repair: bool) -> Contest:
        if not is_repair:
            self._memory.contests.pop(id_, None)
            self.is_only_drift = self.is_only_drift and bool(change.managers)
            return Contest()
        contest = self._memory.contests.setdefault(id_, Contest())
        if seconds := contest.seconds_to_wait():
            rivals = ", ".join(change.managers) or "another client"
            message = f"{rivals} keeps undoing our changes to {id_.short}, so repairs are slowed down"
            raise Obstacle(
                State.WAITING, "Contested", f"{message}: stop it, or leave the field to it", seconds
            )
        return contest

    def _note(self, live: Manifest) -> None:
        self.live.append(live)
        if ObjectId.of(live).place in self.finished_jobs and marks.is_set(live, names.RUN_ONCE):
            return
        found = health(live, self._planner.pack.readiness)
        message = f"{ObjectId.of(live).short}: {found.detail}"
        if found.phase is Phase.FAILED:
            self.unready.append(Finding(State.STALLED, "ObjectFailed", message))
        elif found.phase is Phase.PROGRESSING:
            self.unready.append(Finding(State.WAITING, "Progressing", message))

    def _rendered_keys(self, kind: Kind) -> frozenset[Key]:
        return frozenset(id_[2:] for id_ in self._ids if id_[:2] == (kind.group, kind.name))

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
                    await self._delete(live)

    async def _delete(self, live: Manifest) -> None:
        change = record(Verb.DELETE, live, None, self._planner.redactor)
        try:
            self._require_go_ahead(change)
            await self._cluster.delete(live)
            self.changes.append(change)
            self.is_only_drift = False
        except Obstacle as obstacle:
            self.obstacles.append(obstacle.finding)
        except ApiError as error:
            if error.code == 409:
                await self._cluster.get(Kind.of(live), change.id.name, change.id.namespace)
                raise Superseded from None
            self.obstacles.append(failure(f"cannot delete {change.id.short}", error))
