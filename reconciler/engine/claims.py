"""Grows a StatefulSet's claims to the size that its claim templates ask for. No pod restarts."""

from reconciler.engine.context import ApplyContext
from reconciler.engine.findings import Finding, Obstacle, Reason, StaleRead
from reconciler.engine.refusals import STALE_READ, request_failed
from reconciler.engine.result import ObjectResult
from reconciler.kube.errors import DENIED
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.kinds import CLAIM
from reconciler.manifests.objects import Json, Manifest, ObjectId, dig, is_being_deleted
from reconciler.packs.render.rendered import Rendered
from reconciler.plan import volumes
from reconciler.plan.changes import Verb, content, record

# Claims are not watched, so the pass is repeated while one grows, and while its class refuses.
_GROWING_SECONDS, _REFUSED_SECONDS = 2, 60


async def grow_claims(
    context: ApplyContext, rendered: Rendered, applied: ObjectResult, wait: Finding | None
) -> list[ObjectResult]:
    """Nothing, unless this is a StatefulSet that asks for more than its live claim templates do."""
    live = applied.live
    # Growing cannot be undone, so it waits while anything else about the StatefulSet is refused.
    if live is None or (applied.obstacle and not applied.held):
        return []
    if not (sizes := volumes.growth(live, rendered.manifest)):
        return []
    try:
        claims = await context.cluster.client.list_all(CLAIM, rendered.id.namespace)
    except ApiError as error:
        obstacle = request_failed(f"cannot grow the claims of {rendered.id.short}", error)
        return [ObjectResult(CLAIM.object_id(rendered.id.namespace, ""), obstacle=obstacle)]
    results = []
    for claim in claims:
        template, ordinal = volumes.template_and_ordinal(live, claim["metadata"]["name"]) or ("", 0)
        if template in sizes and not is_being_deleted(claim):
            is_mounted = ordinal in volumes.ordinals(live)
            results.append(await _grow(context, claim, sizes[template], wait, is_mounted=is_mounted))
    return results


async def _grow(
    context: ApplyContext, claim: Manifest, size: Json, wait: Finding | None, *, is_mounted: bool
) -> ObjectResult:
    id_, change = ObjectId.of(claim), None
    # Only a claim that has a volume can be resized.
    if volumes.is_smaller(volumes.size_of(claim), size) and dig(claim, "status", "phase") == "Bound":
        # Without its field managers, or the size that the claim was made with would be reported as drift.
        before = content(claim)
        change = record(Verb.UPDATE, before, volumes.with_size(before, size), context.evaluation.redactor)
        try:
            context.require_go_ahead(change, wait)
            await context.cluster.resize(claim, str(size))
        except Obstacle as obstacle:
            return ObjectResult(id_, obstacle=obstacle.finding, held=obstacle.held)
        except StaleRead:
            return ObjectResult(id_, obstacle=STALE_READ)
        except ApiError as error:
            return ObjectResult(id_, obstacle=_cannot_grow(claim, size, error))
    # A file system grows only while a pod mounts it, so a claim without a pod is not waited for.
    capacity = dig(claim, "status", "capacity", "storage", default=0)
    is_growing = is_mounted and volumes.is_smaller(capacity, size)
    return ObjectResult(id_, change=change, unready=_growing(claim, size) if is_growing else None)


def _cannot_grow(claim: Manifest, size: Json, error: ApiError) -> Finding:
    what = f"cannot grow {ObjectId.of(claim).short} to {size}"
    if error.code == 409:
        return STALE_READ
    # Admission answers 403 for a class that cannot grow and for a quota, as RBAC does for a missing rule.
    if error.is_invalid or (error.code == 403 and not DENIED.search(str(error))):
        remedy = f"mend that, or set the size back to {volumes.size_of(claim)}"
        return Reason.INVALID.finding(f"{what}: {error}: {remedy}", _REFUSED_SECONDS)
    return request_failed(what, error)


def _growing(claim: Manifest, size: Json) -> Finding:
    remarks = [item.get("message") for item in dig(claim, "status", "conditions", default=[])]
    message = "; ".join(filter(None, [f"{ObjectId.of(claim).short}: it is growing to {size}", *remarks]))
    return Reason.PROGRESSING.finding(message, _GROWING_SECONDS)
