"""The Jobs that are marked `run-once`: which have succeeded, and which must wait for another."""

from contextlib import suppress
from dataclasses import replace

from reconciler.engine.context import ApplyContext, Mode
from reconciler.engine.findings import Obstacle, Reason
from reconciler.manifests import marks, names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.kinds import JOB
from reconciler.manifests.objects import Key, Manifest, ObjectId, is_being_deleted
from reconciler.packs.render.rendered import Rendered
from reconciler.plan import jobs
from reconciler.plan.ownership import Ownership, ownership


async def finished_jobs(context: ApplyContext) -> tuple[str, ...]:
    remembered = context.stored.finished_jobs
    if JOB in context.evaluation.pack.owns:
        rendered = {JOB.object_id(*key).place for key in context.rendered_keys(JOB)}
        skipped = [item.id.place for item in context.evaluation.objects if item.is_skipped]
        remembered = tuple(dict.fromkeys([*remembered, *skipped]))
        # If Jobs cannot be listed, applying them fails too, and says why.
        with suppress(ApiError):
            return jobs.with_succeeded(remembered, await _owned(context, frozenset()), rendered)
    return remembered


async def to_apply(context: ApplyContext, rendered: Rendered, live: Manifest | None) -> Rendered | None:
    """None for a Job that has succeeded and been cleaned up. Any other object is returned as it is."""
    if not marks.is_set(rendered.manifest, names.RUN_ONCE):
        return rendered
    is_remembered = rendered.is_skipped or rendered.id.place in context.stored.finished_jobs
    if is_remembered and (live is None or is_being_deleted(live)):
        return None
    if live is None:
        await require_all_ended(context)
    return replace(rendered, manifest=jobs.to_apply(rendered.manifest, live, is_remembered=is_remembered))


async def require_all_ended(context: ApplyContext) -> None:
    """Of those that are no longer to be applied."""
    if JOB in context.evaluation.pack.owns:
        for earlier in await _owned(context, besides=context.rendered_keys(JOB)):
            require_ended(context, earlier)


def require_ended(context: ApplyContext, live: Manifest) -> None:
    """A migration is never cut short, and those of two versions never overlap."""
    if context.mode is not Mode.PREVIEW and jobs.is_under_way(live):
        message = f"waiting for the earlier {ObjectId.of(live).short} to finish: delete it if it never will"
        raise Obstacle(Reason.WAITING_FOR_JOB.finding(message))


async def _owned(context: ApplyContext, besides: frozenset[Key]) -> list[Manifest]:
    labelled = await context.cluster.labelled(JOB, besides)
    return [job for job in labelled if ownership(job, context.resource) is Ownership.OURS]
