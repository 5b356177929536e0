"""Deletes the objects that the resource owns and no longer renders."""

from collections.abc import Collection

from reconciler.engine import run_once, waiting
from reconciler.engine.context import ApplyContext, Mode
from reconciler.engine.findings import Finding, Obstacle, StaleRead
from reconciler.engine.refusals import STALE_READ, request_failed
from reconciler.engine.result import ObjectResult
from reconciler.kube.errors import KindNotInstalled
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Kind, Manifest, ObjectId
from reconciler.plan.changes import Verb, record
from reconciler.plan.ownership import may_prune


async def prune(context: ApplyContext, wait: Finding | None) -> list[ObjectResult]:
    # By identity, because two versions of a kind show the same object.
    results: dict[ObjectId, ObjectResult] = {}
    recorded: Collection[Kind] = context.stored.owned_kinds or ()
    for kind in dict.fromkeys([*context.evaluation.pack.owns, *sorted(recorded)]):
        try:
            candidates = await context.cluster.labelled(kind, context.rendered_keys(kind))
        except ApiError as error:
            if kind in recorded and not isinstance(error, KindNotInstalled):
                id_ = kind.object_id("", "")
                results[id_] = ObjectResult(
                    id_, obstacle=request_failed(f"cannot list {kind} to prune it", error)
                )
            continue
        for live in candidates:
            if may_prune(live, context.resource) and (id_ := ObjectId.of(live)) not in results:
                results[id_] = await _delete(context, live, wait)
                if results[id_].obstacle is STALE_READ:
                    return list(results.values())
    return list(results.values())


async def _delete(context: ApplyContext, live: Manifest, wait: Finding | None) -> ObjectResult:
    change = record(Verb.DELETE, live, None, context.evaluation.redactor)
    id_ = change.id
    try:
        context.require_go_ahead(change, _while_pending(context, id_) or wait)
        run_once.require_ended(context, live)
        try:
            await context.cluster.delete(live)
        except ApiError as error:
            if error.code != 409:
                raise
            # Brings the cache up to date for the next pass.
            await context.cluster.get(Kind.of(live), id_.name, id_.namespace)
            raise StaleRead from None
    except Obstacle as obstacle:
        return ObjectResult(id_, obstacle=obstacle.finding, held=obstacle.held)
    except StaleRead:
        return ObjectResult(id_, obstacle=STALE_READ)
    except ApiError as error:
        return ObjectResult(id_, obstacle=request_failed(f"cannot delete {id_.short}", error))
    return ObjectResult(id_, change=change)


def _while_pending(context: ApplyContext, id_: ObjectId) -> Finding | None:
    """A preview shows where the values lead, so there only those count that may bring the object back."""
    rendering = context.evaluation.rendering
    awaited = rendering.awaited
    if context.mode is Mode.PREVIEW:
        awaited = [field for fields in rendering.unsettled.values() for field in fields]
    return waiting.left_over(id_, awaited) if awaited else None
