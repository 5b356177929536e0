"""The objects of a deleted resource whose name a new one has taken.

If that happens while the API server restarts, the garbage collector can leave them for many minutes, and
the new resource would wait as long.
"""

from reconciler.engine.context import ApplyContext, Mode
from reconciler.engine.findings import Finding, Obstacle, Reason, waiting_for_deletion
from reconciler.engine.result import ObjectResult
from reconciler.manifests.kinds import CLAIM
from reconciler.manifests.objects import Kind, Manifest, ObjectId, is_being_deleted, seconds_since
from reconciler.plan.changes import Verb, record
from reconciler.plan.ownership import Ownership, ownership

_COLLECTOR_SECONDS = 30


def is_left_behind(context: ApplyContext, live: Manifest) -> bool:
    resource = context.resource
    return (
        context.mode is not Mode.PREVIEW
        and ownership(live, resource) is Ownership.PREDECESSORS
        and not is_being_deleted(live)
        and seconds_since(resource.manifest["metadata"]["creationTimestamp"]) > _COLLECTOR_SECONDS
    )


async def collect(context: ApplyContext, live: Manifest, wait: Finding | None) -> ObjectResult:
    """Before it deletes, the cluster confirms that our resource has the name, so its namesake is gone."""
    id_ = ObjectId.of(live)
    if Kind.of(live) == CLAIM or len(live["metadata"]["ownerReferences"]) > 1:
        advice = "the garbage collector has left it, so delete it if nothing needs it"
        raise Obstacle(Reason.TERMINATING.finding(f"{waiting_for_deletion(id_).message}: {advice}"))
    change = record(Verb.DELETE, live, None, context.evaluation.redactor)
    context.require_go_ahead(change, wait)
    await context.cluster.delete(live)
    return ObjectResult(id_, change=change, obstacle=waiting_for_deletion(id_, again_in=0.2))
