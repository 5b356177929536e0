"""`diff --live`: runs the loop's own pass over each resource, with dry runs in place of writes."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from reconciler.driver import Action, Resource, State
from reconciler.kube.errors import KindNotInstalled
from reconciler.loop.converge import Convergence, Pace
from reconciler.loop.findings import Finding, Obstacle, Superseded
from reconciler.loop.memory import Memory
from reconciler.loop.rendering import gather_inputs, render_for_cluster
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Json, Manifest, condition, is_being_deleted
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.progress import progress
from reconciler.manifests.schema import with_defaults
from reconciler.manifests.secrets import Redactor
from reconciler.packs.inputs import Found
from reconciler.packs.render import render
from reconciler.packs.rendered import Rendered
from reconciler.packs.resources import admit_stored
from reconciler.packs.toolkit import Toolkit, about
from reconciler.preview import steps
from reconciler.preview.applied import applied_over
from reconciler.preview.consequences import consequences_of
from reconciler.preview.rehearsal import PreviewPlanner, Rehearsal, Snapshot, missing_permission
from reconciler.preview.report import Concern, Consequence, Environment, Report, ResourceDiff
from reconciler.preview.revisions import from_problems

_AT_A_TIME = 16


async def against_cluster(
    snapshot: Snapshot, toolkit: Toolkit, inputs: dict[str, tuple[Sequence[Found], list[Problem]]]
) -> Report:
    slots = asyncio.Semaphore(_AT_A_TIME)

    async def preview(found: Found, advance: Callable[[], None]) -> ResourceDiff:
        async with slots:
            diff = await LivePreview(snapshot, toolkit, found).run()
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
    def __init__(self, snapshot: Snapshot, toolkit: Toolkit, found: Found) -> None:
        self._snapshot, self._toolkit, self._found, self._pack = snapshot, toolkit, found, found.pack
        self._redactor = Redactor()
        self._consequences: list[Consequence] = []
        self.convergence: Convergence | None = None
        # What the driver of a resource that exists has found, and its next step.
        self._facts: Any = None
        self._action: Action | None = None

    async def run(self, stored: Resource | None = None) -> ResourceDiff:
        """With `stored`, the resource is taken as it is in the cluster."""
        try:
            if resource := stored or await self._as_applied():
                await self._rehearse(resource)
        except InputError as error:
            self._consequences += from_problems(error.problems)
        except Obstacle as obstacle:
            self._say(Concern.REFUSED, f"nothing is applied while {obstacle}")
        except Superseded:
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

    async def _as_applied(self) -> Resource | None:
        """The resource as the cluster would store it, or None if it would not."""
        given = self._found.resource
        listing = await self._snapshot.listing(self._pack.kind, given.namespace, selector="")
        if isinstance(listing, KindNotInstalled):
            self._say(Concern.NOTE, f"{listing}, with reconciler crd")
            return replace(given, manifest=_new(given.manifest))
        if isinstance(listing, ApiError):
            raise listing
        live = listing.by_key.get((given.namespace, given.name))
        if live and is_being_deleted(live):
            self._say(Concern.NOTE, "it is being deleted, so nothing is applied")
            return None
        wanted = _new(given.manifest)
        if live:
            await self._learn_what_it_reads(live)
            wanted = applied_over(live, self._found.document.value)
            wanted["spec"] = with_defaults(wanted.get("spec", {}), self._pack.spec_schema)
        accepted = wanted if wanted == live else await self._dry_run(wanted, live)
        if accepted is None:
            return None
        resource, problems = admit_stored(accepted, self._pack)
        self._consequences += from_problems(problem for problem in problems if not problem.is_warning)
        return resource

    async def _learn_what_it_reads(self, live: Manifest) -> None:
        """Its objects may hold what the stored spec made of Secrets that the new one no longer names."""
        stored, _ = admit_stored(live, self._pack) if self._pack.read_kinds else (None, [])
        with suppress(InputError, Obstacle):
            if stored:
                rehearsal = Rehearsal(self._snapshot, stored)
                values = (
                    driver.values(stored, driver.settled(stored)) if (driver := self._pack.driver) else {}
                )
                render(
                    self._pack,
                    await gather_inputs(
                        self._pack, stored, rehearsal, self._toolkit.settings, values, self._redactor
                    ),
                )

    async def _dry_run(self, wanted: Manifest, live: Manifest | None) -> Manifest | None:
        client = self._snapshot.client
        try:
            request = (
                client.rewrite(live, wanted, dry_run=True) if live else client.create(wanted, dry_run=True)
            )
            result = await self._snapshot.if_allowed(request)
        except ApiError as error:
            if "unknown field" in str(error):
                self._say(
                    Concern.NOTE,
                    "the installed CRD lacks fields of this resource: apply reconciler crd first",
                )
                return wanted
            if error.code == 409:
                raise Superseded from None
            if not error.is_invalid and error.code != 403:
                raise
            self._redactor.learn(item.manifest for item in self._toolkit.render(self._found))
            self._say(Concern.REFUSED, f"the API server will not accept the resource: {error}")
            return None
        # Admission may have changed the spec. A dry run's UID is not the one that it will get.
        return wanted | {"spec": result["spec"]} if result else wanted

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
        rehearsal = Rehearsal(snapshot, resource, self._found.neighbours)
        with about(self._found, self._redactor):
            objects = await self._render(resource, rehearsal)
            self._toolkit.check(objects)
        planner = PreviewPlanner(
            snapshot.client, pack, resource, self._redactor, {}, snapshot, self._toolkit.catalog
        )
        self.convergence = Convergence(rehearsal, planner, Memory(resource.uid), Pace.AT_ONCE)
        await self.convergence.run(objects)
        self._tell_steps(resource, objects, self.convergence)
        for obstacle in self.convergence.obstacles:
            self._say(*_explain(obstacle))
        changed = tuple(f"{change.id.short}:" for change in self.convergence.changes)
        for finding in self.convergence.unready if changed and self.convergence.has_waves else ():
            if finding.state is State.STALLED and not finding.message.startswith(changed):
                self._say(
                    Concern.REFUSED, f"later waves and pruning wait while this has failed: {finding.message}"
                )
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

    async def _render(self, resource: Resource, rehearsal: Rehearsal) -> list[Rendered]:
        async def render_with(values: Mapping[str, Json]) -> list[Rendered]:
            inputs = await gather_inputs(
                self._pack, resource, rehearsal, self._toolkit.settings, values, self._redactor
            )
            return await render_for_cluster(self._pack, inputs, rehearsal, self._redactor)

        if (driver := self._pack.driver) is None:
            return await render_with({})
        facts = await driver.observe(resource, rehearsal)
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


def _new(given: Manifest) -> Manifest:
    metadata = {
        key: value
        for key, value in given["metadata"].items()
        if key in ("name", "namespace", "labels", "annotations")
    }
    return {key: given[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": metadata}
