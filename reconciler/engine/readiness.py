"""Whether an applied object is ready, and if not, why. It asks the server where the object cannot tell."""

from reconciler.engine.context import ApplyContext, Mode
from reconciler.engine.findings import Finding, Reason
from reconciler.manifests import marks
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.kinds import CLAIM, POD, WORKLOADS
from reconciler.manifests.objects import (
    Json,
    Kind,
    Manifest,
    ObjectId,
    condition,
    dig,
    is_being_deleted,
    seconds_since,
)
from reconciler.manifests.schemas.catalog import is_builtin
from reconciler.packs.render.rendered import Rendered
from reconciler.plan import pod_causes
from reconciler.plan.health import Readiness, health, is_suspended, is_unobserved

# Pods usually start sooner than this, and then nobody needs a cause.
_PATIENCE_SECONDS = 5
_LONGEST_POLL_SECONDS = 120
# Some kinds declare conditions that nothing ever writes. After this long, such an object counts as ready.
_STATUS_SECONDS = 120
# The server publishes a new CRD's schema a moment after it begins to serve the kind.
_SCHEMA_SECONDS = 15
_WAITS_FOR_A_POD = ("WaitForFirstConsumer", "WaitForPodScheduled")
_SELECTED_NODE = "volume.kubernetes.io/selected-node"


async def why_unready(context: ApplyContext, rendered: Rendered, live: Manifest) -> Finding | None:
    pack, kind, name = context.evaluation.pack, Kind.of(live), rendered.id.short
    state, has_own_rule = health(live, pack.definition.readiness), kind in pack.definition.readiness
    if state.readiness is Readiness.FAILED:
        message = f"{name}: {state.detail}"
        return Reason.OBJECT_FAILED.finding(await _with_pod_cause(context, live, message))
    if context.mode is Mode.PREVIEW or (not has_own_rule and is_suspended(rendered.manifest)):
        return None
    if state.readiness is Readiness.READY:
        is_silent = not (has_own_rule or is_builtin(kind) or live.get("status"))
        return await _awaits_its_status(context, live) if is_silent else None
    message = f"{name}: {state.detail}"
    # No pod explains a controller that is behind, and each list of Events would add to the server's load.
    if has_own_rule or is_being_deleted(live) or is_unobserved(live):
        return Reason.PROGRESSING.finding(message)
    if kind == CLAIM:
        return await _why_unbound(context, live, message)
    if _needs_pod_cause(context, live):
        return await _why_pods_are_late(context, live, message)
    return Reason.PROGRESSING.finding(message)


async def _awaits_its_status(context: ApplyContext, live: Manifest) -> Finding | None:
    age = seconds_since(live["metadata"]["creationTimestamp"])
    is_awaited = any(marks.wave(later) > marks.wave(live) for later in context.evaluation.manifests)
    if age > _STATUS_SECONDS and not is_awaited:
        return None
    name = ObjectId.of(live).short
    try:
        has_conditions = await context.cluster.client.discovery.has_conditions(Kind.of(live))
    except ApiError:
        has_conditions = None
    if has_conditions is None and age < _SCHEMA_SECONDS:
        return Reason.PROGRESSING.finding(f"{name}: its kind's schema is not published yet", again_in=1)
    if not has_conditions:
        return None
    message = (
        f"{name}: it has no status yet. If it never gets one, give its kind a readiness rule in pack.yaml"
    )
    return Reason.PROGRESSING.finding(message, None if is_awaited else _STATUS_SECONDS - age + 1)


async def _why_unbound(context: ApplyContext, claim: Manifest, message: str) -> Finding | None:
    """A claim whose class waits for a pod is as ready as it can be. Only an Event says that it does."""
    id_, uid = ObjectId.of(claim), claim["metadata"]["uid"]
    has_pod = dig(claim, "metadata", "annotations", _SELECTED_NODE) is not None
    if not has_pod and context.memory.waiting_claims.get(id_) == uid:
        return None
    try:
        events = await context.cluster.events(claim)
    except ApiError as error:
        # Its pod would wait for it anyway, so letting that go ahead is better than a deadlock.
        if error.code == 403 and not has_pod and _mounts(context.evaluation.manifests, id_.name):
            return None
        return Reason.PROGRESSING.finding(
            f"{message} ({_see_for_yourself(claim)})", _LONGEST_POLL_SECONDS / 4
        )
    if not has_pod and pod_causes.newest_event(events).get("reason") in _WAITS_FOR_A_POD:
        context.memory.waiting_claims[id_] = uid
        return None
    cause = pod_causes.newest_warning(events) or pod_causes.newest_event(events).get("message")
    age = seconds_since(claim["metadata"]["creationTimestamp"])
    return Reason.PROGRESSING.finding(
        f"{message}: {cause}" if cause else message, _poll_seconds(age, least=0.5)
    )


def _mounts(value: Json, claim_name: str) -> bool:
    if isinstance(value, dict):
        return value.get("claimName") == claim_name or _mounts(list(value.values()), claim_name)
    return isinstance(value, list) and any(_mounts(item, claim_name) for item in value)


def _needs_pod_cause(context: ApplyContext, live: Manifest) -> bool:
    """A driver that observes pods gives their causes itself."""
    is_workload = Kind.of(live).group_kind in WORKLOADS
    return is_workload and POD not in context.evaluation.pack.observes and context.mode is not Mode.PREVIEW


async def _why_pods_are_late(context: ApplyContext, workload: Manifest, message: str) -> Finding:
    """Pods are not watched, so the pass is repeated, less often as the wait grows."""
    ready = condition(context.resource.manifest, "Ready")
    waited = seconds_since(ready["lastTransitionTime"]) if ready.get("status") == "False" else 0
    if waited >= _PATIENCE_SECONDS:
        message = await _with_pod_cause(context, workload, message)
    return Reason.PROGRESSING.finding(message, _poll_seconds(waited, least=_PATIENCE_SECONDS))


async def _with_pod_cause(context: ApplyContext, live: Manifest, message: str) -> str:
    try:
        cause = await _pod_cause(context, live) if _needs_pod_cause(context, live) else None
    except ApiError:
        return f"{message} ({_see_for_yourself(live)})"
    return f"{message.removesuffix('.')}: {cause}" if cause and cause not in message else message


async def _pod_cause(context: ApplyContext, workload: Manifest) -> str | None:
    cluster, namespace = context.cluster, workload["metadata"]["namespace"]
    pods = pod_causes.unready_pods(
        await cluster.client.list_all(POD, namespace, pod_causes.selector_of(workload))
    )
    for pod in pods:
        if cause := pod_causes.cause_in_status(pod):
            return f"{ObjectId.of(pod).short}: {cause}"
    # A failed mount or probe is an Event of the pod, and a refused pod is one of the workload.
    subject = pods[0] if pods else workload
    events = await cluster.events(subject)
    cause = pod_causes.newest_warning(events if pods else [pod_causes.newest_event(events)])
    return f"{ObjectId.of(subject).short}: {cause}" if cause and pods else cause


def _see_for_yourself(live: Manifest) -> str:
    command = f"kubectl describe {ObjectId.of(live).short.lower()}"
    return f"the cause cannot be read: see {command}, or apply the output of reconciler rbac"


def _poll_seconds(waited: float, least: float) -> float:
    return min(max(waited / 2, least), _LONGEST_POLL_SECONDS)
