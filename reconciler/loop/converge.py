"""Brings the rendered objects to their desired state, one by one, and prunes the rest."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Protocol

from reconciler.driver import State
from reconciler.kube.errors import KindNotInstalled
from reconciler.kube.store import Key
from reconciler.loop.findings import Finding, Obstacle, Superseded, failure
from reconciler.loop.memory import Contest, Memory
from reconciler.loop.planner import Planner, Step
from reconciler.loop.status import owned_kinds
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Kind, Manifest, ObjectId, canonical
from reconciler.manifests.secrets import SECRET
from reconciler.packs.rendered import Rendered
from reconciler.plan.changes import Change, Verb, record
from reconciler.plan.health import Phase, health
from reconciler.plan.ownership import may_prune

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
    async def get(self, kind: Kind, name: str, namespace: str | None = None) -> Manifest | None: ...
    async def apply(self, body: Manifest, seen: Manifest | None) -> Manifest: ...
    async def rewrite(self, seen: Manifest, replacement: Manifest) -> Manifest: ...
    async def delete(self, seen: Manifest) -> None: ...


def in_apply_order(objects: Iterable[Rendered]) -> list[Rendered]:
    rank = {kind: index for index, kind in enumerate(_APPLIED_FIRST)}
    return sorted(objects, key=lambda rendered: rank.get(rendered.manifest["kind"], len(rank)))


def _hash(rendered: Rendered) -> int:
    return hash(canonical(rendered.manifest))


class Convergence:
    def __init__(self, workspace: Objects, planner: Planner, memory: Memory, *, is_paused: bool) -> None:
        self._workspace, self._planner, self._memory, self._is_paused = workspace, planner, memory, is_paused
        self.changes: list[Change] = []
        # What a pause holds back.
        self.held: list[Change] = []
        self.is_only_drift = True
        self.obstacles: list[Finding] = []
        self.unready: list[Finding] = []

    async def run(self, objects: Sequence[Rendered]) -> None:
        ids = {rendered.id for rendered in objects}
        self._memory.keep_only(ids)
        if SECRET in self._planner.pack.owns:
            # Before any change is recorded: other objects may hold copies of the live values.
            with suppress(ApiError):
                self._planner.redactor.learn(await self._workspace.labelled(SECRET, frozenset()))
        await self._apply(objects)
        if all(obstacle.reason == "Paused" for obstacle in self.obstacles):
            await self._prune(ids)

    async def _apply(self, objects: Sequence[Rendered]) -> None:
        """One object's trouble does not keep the others from being repaired."""
        for rendered in in_apply_order(objects):
            try:
                self._note_health(await self._converge(rendered))
                self._memory.settled[rendered.id] = _hash(rendered)
            except Obstacle as obstacle:
                self.obstacles.append(obstacle.finding)
            except KindNotInstalled as error:
                self.obstacles.append(Finding(State.WAITING, "KindNotInstalled", str(error)))
            except ApiError as error:
                if any(cause.reason == "NamespaceTerminating" for cause in error.causes):
                    raise Superseded from None
                self.obstacles.append(failure(f"cannot apply {rendered.id.short}", error))
                if error.code in (0, 401, 429):
                    return

    async def _prune(self, ids: set[ObjectId]) -> None:
        resource = self._planner.resource
        recorded = owned_kinds(resource.manifest)
        for kind in dict.fromkeys([*self._planner.pack.owns, *recorded]):
            rendered = frozenset(id_[2:] for id_ in ids if id_[:2] == (kind.group, kind.name))
            try:
                candidates = await self._workspace.labelled(kind, besides=rendered)
            except ApiError as error:
                if kind in recorded and not isinstance(error, KindNotInstalled):
                    self.obstacles.append(failure(f"cannot list {kind} to prune it", error))
                continue
            for live in candidates:
                # Two versions of a kind show the same object.
                if may_prune(live, resource) and ObjectId.of(live) not in {
                    change.id for change in self.changes
                }:
                    await self._delete(live)

    async def _delete(self, live: Manifest) -> None:
        change = record(Verb.DELETE, live, None, self._planner.redactor)
        try:
            self._require_unpaused(change)
            await self._workspace.delete(live)
            self.changes.append(change)
            self.is_only_drift = False
        except Obstacle as obstacle:
            self.obstacles.append(obstacle.finding)
        except ApiError as error:
            if error.code == 409:
                await self._workspace.get(Kind.of(live), change.id.name, change.id.namespace)
                raise Superseded from None
            self.obstacles.append(failure(f"cannot delete {change.id.short}", error))

    async def _converge(self, rendered: Rendered) -> Manifest:
        kind, (_, _, namespace, name) = Kind.of(rendered.manifest), rendered.id
        live = self._workspace.cached(kind, namespace, name)
        attempts = 0
        while True:
            try:
                step = await self._planner.plan(rendered, live)
                return await self._take(rendered, step) if step else live or {}
            except ApiError as error:
                attempts += 1
                if error.code != 409 or attempts == _ATTEMPTS:
                    raise self._planner.refusal(rendered, error) from None
                # The object has changed, or exists without our label.
                live = await self._workspace.get(kind, name, namespace)

    async def _take(self, rendered: Rendered, step: Step) -> Manifest:
        self._require_unpaused(step.change)
        contest = self._contest(rendered, step.change)
        live = step.live
        if live and step.change.verb is Verb.RECREATE:
            await self._workspace.delete(live)
            # Told now, because a finalizer may hold the old object until a later pass.
            self.changes.append(step.change)
            live = None
        elif live and step.rewrite:
            live = await self._workspace.rewrite(live, step.rewrite)
        applied = await self._workspace.apply(step.body, live)
        contest.repaired()
        self._planner.remember(rendered, applied)
        if step.change.verb is not Verb.RECREATE:
            self.changes.append(step.change)
        return applied

    def _contest(self, rendered: Rendered, change: Change) -> Contest:
        if self._memory.settled.get(rendered.id) != _hash(rendered):
            self._memory.contests.pop(rendered.id, None)
            self.is_only_drift = self.is_only_drift and bool(change.managers)
            return Contest()
        contest = self._memory.contests.setdefault(rendered.id, Contest())
        if seconds := contest.seconds_to_wait():
            rivals = ", ".join(change.managers) or "another client"
            message = f"{rivals} keeps undoing our changes to {rendered.id.short}, so repairs are slowed down"
            raise Obstacle(
                State.WAITING, "Contested", f"{message}: stop it, or leave the field to it", seconds
            )
        return contest

    def _require_unpaused(self, change: Change) -> None:
        if self._is_paused:
            self.held.append(change)
            raise Obstacle(State.WAITING, "Paused", f"paused, so {change.id.short} is not {change.verb}d")

    def _note_health(self, live: Manifest) -> None:
        found = health(live)
        message = f"{ObjectId.of(live).short}: {found.detail}"
        if found.phase is Phase.FAILED:
            self.unready.append(Finding(State.STALLED, "ObjectFailed", message))
        elif found.phase is Phase.PROGRESSING:
            self.unready.append(Finding(State.WAITING, "Progressing", message))
