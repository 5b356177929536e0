"""`diff --live`: runs the loop's own pass over each resource, with dry runs in place of writes."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from reconciler.driver import Action, Resource, State
from reconciler.inputs.pack_set import PackSet, about
from reconciler.inputs.resources import InputResource
from reconciler.loop.converge import Convergence, Pace
from reconciler.loop.findings import Finding, Obstacle, StaleRead
from reconciler.loop.memory import Memory
from reconciler.loop.rendering import gather_inputs, render_for_cluster
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Json, condition
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.secrets import Redactor
from reconciler.packs.render.rendered import Rendered
from reconciler.preview import steps
from reconciler.preview.admission import Admission
from reconciler.preview.consequences import consequences_of
from reconciler.preview.dry_run import DryRunCluster, PreviewPlanner, Snapshot, missing_permission
from reconciler.preview.offline import from_problems
from reconciler.preview.progress import progress
from reconciler.preview.report import Concern, Consequence, Environment, Report, ResourceDiff

_AT_A_TIME = 16


async def against_cluster(
    snapshot: Snapshot, pack_set: PackSet, inputs: dict[str, tuple[Sequence[InputResource], list[Problem]]]
) -> Report:
    slots = asyncio.Semaphore(_AT_A_TIME)

    async def preview(found: InputResource, advance: Callable[[], None]) -> ResourceDiff:
        async with slots:
            diff = await LivePreview(snapshot, pack_set, found).run()
        advance()
        return diff

    report = Report(f"the cluster at {(await snapshot.client.transport.credentials.access()).server}")
    for path, (resources, problems) in inputs.items():
        with progress("comparing", resources) as advance:
            in_order = sorted(resources, key=lambda found: found.id)
            diffs = await asyncio.gather(*(preview(found, advance) for found in in_order))
        report.environments.append(Environment(path, list(diffs), from_problems(problems)))
    report.consequences += lacking_permissions(snapshot)
    return report


def lacking_permissions(snapshot: Snapshot) -> list[Consequence]:
    message = "without dry runs, changes are estimates and refusals go unseen. They need: "
    return (
        [Consequence(Concern.NOTE, message + "; ".join(sorted(snapshot.lacking)))] if snapshot.lacking else []
    )


class LivePreview:
    def __init__(self, snapshot: Snapshot, pack_set: PackSet, found: InputResource) -> None:
        self._snapshot, self._pack_set, self._found, self._pack = snapshot, pack_set, found, found.pack
        self._redactor = Redactor()
        self._consequences: list[Consequence] = []
        self.convergence: Convergence | None = None
        # What the driver of a resource that exists has found, and its next step.
        self._facts: Any = None
        self._action: Action | None = None

    async def run(self, stored: Resource | None = None) -> ResourceDiff:
        """With `stored`, the resource is taken as it is in the cluster."""
        try:
            admission = Admission(self._snapshot, self._pack_set, self._found, self._redactor, self._say)
            if resource := stored or await admission.as_stored():
                await self._rehearse(resource)
        except InputError as error:
            self._consequences += from_problems(error.problems)
        except Obstacle as obstacle:
            self._say(Concern.REFUSED, f"nothing is applied while {obstacle}")
        except StaleRead:
            self._say(Concern.ERROR, "it changed or was being deleted during the preview: run it again")
        except ApiError as error:
            self._say(Concern.ERROR, _cannot_tell(error))
        changes = self.convergence.changes if self.convergence else []
        has_steps = any(item.steps for item in self._consequences)
        found = [item for change in changes for item in consequences_of(change, has_steps=has_steps)]
        found = self._consequences + found
        return ResourceDiff(self._found.id, tuple(changes), tuple(dict.fromkeys(found)))

    def _say(self, concern: Concern, message: str) -> None:
        self._consequences.append(Consequence(concern, self._redactor.text(message)))

    async def _rehearse(self, resource: Resource) -> None:
        pack, snapshot, digest = self._pack, self._snapshot, resource.status.get("packDigest")
        if pinned := condition(resource.manifest, "Pinned"):
            self._say(
                Concern.NOTE,
                f"it is pinned, so what the pack changes waits for its turn ({pinned['message']})",
            )
        elif digest not in (None, pack.digest):
            self._say(
                Concern.NOTE,
                f"the loop last rendered it with the pack {digest}, and this preview uses {pack.digest}",
            )
        await asyncio.gather(
            *(snapshot.listing(kind, resource.namespace) for kind in pack.owns + pack.observes)
        )
        dry_run_cluster = DryRunCluster(snapshot, resource, self._found.neighbours)
        with about(self._found, self._redactor):
            objects = await self._render(resource, dry_run_cluster)
            self._pack_set.check(objects)
        planner = PreviewPlanner(
            snapshot.client, pack, resource, self._redactor, {}, snapshot, self._pack_set.catalog
        )
        self.convergence = Convergence(dry_run_cluster, planner, Memory(resource.uid), Pace.AT_ONCE)
        await self.convergence.run(objects)
        self._tell_steps(resource, objects, self.convergence)
        for obstacle in self.convergence.obstacles:
            self._say(*_explain(obstacle))
        changed = {change.id for change in self.convergence.changes}
        for id_, message in self.convergence.failed.items() if changed and self.convergence.has_waves else ():
            if id_ not in changed:
                self._say(Concern.REFUSED, f"later waves and pruning wait while this has failed: {message}")
        if self.convergence.changes and pack.uses_last_ready:
            self._say(Concern.NOTE, "its pack works in phases, so more may change once it is Ready")

    def _tell_steps(self, resource: Resource, objects: Sequence[Rendered], convergence: Convergence) -> None:
        if self._facts is None:
            return
        desired = [item.manifest for item in objects]
        found = steps.forecast(self._pack.driver, resource, self._facts, desired, convergence.changes)
        if planned := steps.as_consequences(found):
            self._consequences += planned
        elif self._action:
            reason = self._action.reason
            self._say(Concern.NOTE, f"its driver will take the step {reason}, which may change more")

    async def _render(self, resource: Resource, dry_run_cluster: DryRunCluster) -> list[Rendered]:
        async def render_with(values: Mapping[str, Json]) -> list[Rendered]:
            inputs = await gather_inputs(
                self._pack, resource, dry_run_cluster, self._pack_set.settings, values, self._redactor
            )
            return await render_for_cluster(self._pack, inputs, dry_run_cluster, self._redactor)

        if (driver := self._pack.driver) is None:
            return await render_with({})
        facts = await driver.observe(resource, dry_run_cluster)
        objects = await render_with(driver.values(resource, facts))
        decision = driver.decide(resource, facts, [item.manifest for item in objects])
        if decision.state is State.STALLED:
            self._say(Concern.REFUSED, decision.message)
        elif not resource.uid:
            self._say(Concern.NOTE, "it is shown as it will be once its driver has set it up")
            return await render_with(driver.values(resource, driver.settled(resource)))
        self._facts, self._action = facts if resource.uid else None, decision.action
        return objects


def _cannot_tell(error: Exception) -> str:
    permission = missing_permission(error)
    return (
        f"cannot be previewed without the permission {permission}"
        if permission
        else f"cannot be previewed: {error}"
    )


def _explain(obstacle: Finding) -> tuple[Concern, str]:
    if obstacle.state is State.STALLED:
        return Concern.REFUSED, obstacle.message
    if not obstacle.is_failure:
        return Concern.NOTE, obstacle.message
    error = ApiError(403 if obstacle.reason == "Forbidden" else 0, obstacle.message)
    is_admission = error.code == 403 and not missing_permission(error)
    return (Concern.REFUSED, obstacle.message) if is_admission else (Concern.ERROR, _cannot_tell(error))
