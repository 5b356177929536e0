"""The Jobs that are marked `run-once`: which have succeeded, and which must wait for another."""

from contextlib import suppress
from dataclasses import replace

from reconciler.driver import Resource, State
from reconciler.loop.findings import Obstacle
from reconciler.loop.objects import Objects
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.kinds import JOB
from reconciler.manifests.objects import Key, Manifest, ObjectId, is_being_deleted
from reconciler.packs.render.rendered import Rendered
from reconciler.plan import jobs
from reconciler.plan.ownership import Ownership, ownership


class OnceOnlyJobs:
    def __init__(self, cluster: Objects, resource: Resource, *, waits: bool) -> None:
        """A preview does not wait."""
        self._cluster, self._resource, self._waits = cluster, resource, waits
        self._remembered = resource.status.get("finishedJobs", ())
        self.finished: list[str] = list(self._remembered)

    async def note_finished(self) -> None:
        # Where they cannot be listed, applying them fails and says why.
        with suppress(ApiError):
            self.finished = jobs.with_succeeded(self.finished, await self._owned(frozenset()))

    async def to_apply(
        self, job: Rendered, live: Manifest | None, rendered: frozenset[Key]
    ) -> Rendered | None:
        is_remembered = job.id.place in self._remembered
        if is_remembered and (live is None or is_being_deleted(live)):
            return None
        if live is None:
            for earlier in await self._owned(besides=rendered):
                self.require_ended(earlier)
        return replace(job, manifest=jobs.to_apply(job.manifest, live, is_remembered=is_remembered))

    def require_ended(self, live: Manifest) -> None:
        """A migration is never cut short, and those of two versions never overlap."""
        if self._waits and jobs.is_under_way(live):
            message = (
                f"waiting for the earlier {ObjectId.of(live).short} to finish: delete it if it never will"
            )
            raise Obstacle(State.WORKING, "WaitingForJob", message)

    async def _owned(self, besides: frozenset[Key]) -> list[Manifest]:
        found = await self._cluster.labelled(JOB, besides)
        return [job for job in found if ownership(job, self._resource) is Ownership.OURS]
