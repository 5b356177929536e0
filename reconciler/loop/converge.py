"""Brings the rendered objects to their desired state, one by one, and prunes the rest."""

from collections.abc import Iterable, Sequence

from reconciler.driver import State
from reconciler.kube.errors import KindNotInstalled
from reconciler.loop.findings import Finding, Obstacle, Superseded, failure
from reconciler.loop.memory import Contest, Memory
from reconciler.loop.planner import Planner, Step
from reconciler.loop.workspace import Workspace
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Kind, Manifest, ObjectId, canonical
from reconciler.packs.rendered import Rendered
from reconciler.plan.changes import Change, Verb, record
from reconciler.plan.health import Phase, health
from reconciler.plan.ownership import may_prune
from reconciler.plan.takeover import with_claims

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


def in_apply_order(objects: Iterable[Rendered]) -> list[Rendered]:
    rank = {kind: index for index, kind in enumerate(_APPLIED_FIRST)}
    return sorted(objects, key=lambda rendered: rank.get(rendered.manifest["kind"], len(rank)))


def _hash(rendered: Rendered) -> int:
    return hash(canonical(rendered.manifest))


class Convergence:
    def __init__(self, workspace: Workspace, planner: Planner, memory: Memory, *, is_paused: bool) -> None:
        self._workspace, self._planner, self._memory, self._is_paused = workspace, planner, memory, is_paused
        self.changes: list[Change] = []
        self.is_only_drift = True
        self.obstacles: list[Finding] = []
        self.unready: list[Finding] = []

    async def apply(self, objects: Sequence[Rendered]) -> None:
        """One object's trouble does not keep the others from being repaired."""
        self._memory.keep_only({rendered.id for rendered in objects})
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

    async def prune(self, candidates: Iterable[Manifest]) -> None:
        for live in candidates:
            if not may_prune(live, self._planner.resource):
                continue
            change = record(Verb.DELETE, live, None, self._planner.redactor)
            try:
                self._require_unpaused(change)
                await self._workspace.delete(live)
                self.changes.append(change)
                self.is_only_drift = False
            except Obstacle as obstacle:
                self.obstacles.append(obstacle.finding)
            except ApiError as error:
                self.obstacles.append(failure(f"cannot delete {change.id.short}", error))
                if error.code == 409:
                    await self._workspace.get(Kind.of(live), change.id.name, change.id.namespace)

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
            self.changes.append(step.change)
            raise Obstacle(State.WORKING, "Recreating", f"{rendered.id.short} is being recreated", again_in=0)
        if live and step.claims:
            live = await self._workspace.patch(
                live, {"metadata": {"managedFields": with_claims(live, step.claims)}}
            )
        applied = await self._workspace.apply(step.body, live)
        contest.repaired()
        self._planner.remember(rendered, applied)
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
            raise Obstacle(State.WAITING, "Paused", f"paused, so {change.id.short} is not {change.verb}d")

    def _note_health(self, live: Manifest) -> None:
        found = health(live)
        message = f"{ObjectId.of(live).short}: {found.detail}"
        if found.phase is Phase.FAILED:
            self.unready.append(Finding(State.STALLED, "ObjectFailed", message))
        elif found.phase is Phase.PROGRESSING:
            self.unready.append(Finding(State.WAITING, "Progressing", message))
