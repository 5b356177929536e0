"""Whether a live object is ready, read much as kstatus reads it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum

from reconciler.manifests import marks, names
from reconciler.manifests.objects import Kind, Manifest, ObjectId, condition, dig, is_being_deleted
from reconciler.manifests.schemas import cel
from reconciler.manifests.schemas.cel import ReadinessRule


class Readiness(StrEnum):
    READY = "ready"
    PROGRESSING = "progressing"
    FAILED = "failed"


@dataclass(frozen=True)
class Health:
    readiness: Readiness
    detail: str = ""


READY = Health(Readiness.READY)


def _progressing(detail: str) -> Health:
    return Health(Readiness.PROGRESSING, detail)


def _holds(live: Manifest, type_: str) -> bool:
    return condition(live, type_).get("status") == "True"


def _condition_message(live: Manifest, type_: str) -> str:
    entry = condition(live, type_)
    return str(
        entry.get("message") or entry.get("reason") or f"{type_} is {entry.get('status', 'not reported')}"
    )


def _counts(live: Manifest, wanted: int, **fields: str) -> Health:
    for adjective, field in fields.items():
        if (count := dig(live, "status", field, default=0)) < wanted:
            return _progressing(f"{count} of {wanted} pods are {adjective}")
    if (extra := dig(live, "status", "replicas", default=0) - wanted) > 0:
        return _progressing(f"{extra} of its pods must still stop")
    return READY


def _deployment(live: Manifest) -> Health:
    if condition(live, "Progressing").get("reason") == "ProgressDeadlineExceeded":
        return Health(Readiness.FAILED, _condition_message(live, "Progressing"))
    if _holds(live, "ReplicaFailure"):
        return _progressing(_condition_message(live, "ReplicaFailure"))
    return _counts(
        live,
        dig(live, "spec", "replicas", default=1),
        updated="updatedReplicas",
        available="availableReplicas",
    )


def _stateful_set(live: Manifest) -> Health:
    replicas, strategy = dig(live, "spec", "replicas", default=1), dig(live, "spec", "updateStrategy")
    # With OnDelete or a partition, it is someone's choice that old pods remain.
    to_update = (
        0
        if dig(strategy, "type") == "OnDelete"
        else replicas - dig(strategy, "rollingUpdate", "partition", default=0)
    )
    if (updated := dig(live, "status", "updatedReplicas", default=0)) < to_update:
        return _progressing(f"{updated} of {to_update} pods are updated")
    return _counts(live, replicas, ready="readyReplicas")


def _daemon_set(live: Manifest) -> Health:
    wanted = dig(live, "status", "desiredNumberScheduled", default=0)
    if dig(live, "spec", "updateStrategy", "type") == "OnDelete":
        return _counts(live, wanted, available="numberAvailable")
    return _counts(live, wanted, updated="updatedNumberScheduled", available="numberAvailable")


def _replica_set(live: Manifest) -> Health:
    return _counts(live, dig(live, "spec", "replicas", default=1), available="availableReplicas")


def _job(live: Manifest) -> Health:
    if _holds(live, "Failed"):
        return Health(Readiness.FAILED, _condition_message(live, "Failed"))
    return READY if _holds(live, "Complete") else _progressing("it has not finished")


def _pod(live: Manifest) -> Health:
    phase = dig(live, "status", "phase")
    if phase == "Succeeded" or _holds(live, "Ready"):
        return READY
    containers = [
        container
        for key in ("initContainerStatuses", "containerStatuses")
        for container in dig(live, "status", key, default=[])
    ]
    waiting = next(
        filter(None, (dig(container, "state", "waiting", "reason") for container in containers)), None
    )
    if phase == "Failed":
        return Health(Readiness.FAILED, dig(live, "status", "reason", default="it failed"))
    return _progressing(waiting or condition(live, "PodScheduled").get("reason") or "it is not ready")


def _claim(live: Manifest) -> Health:
    phase = dig(live, "status", "phase")
    if phase == "Lost":
        return Health(Readiness.FAILED, "its volume is lost")
    return READY if phase == "Bound" else _progressing("it has no volume yet")


def _definition(live: Manifest) -> Health:
    return READY if _holds(live, "Established") else _progressing("it is not established")


def _by_conditions(live: Manifest) -> Health:
    if _holds(live, "Stalled"):
        return Health(Readiness.FAILED, _condition_message(live, "Stalled"))
    if _holds(live, "Reconciling"):
        return _progressing(_condition_message(live, "Reconciling"))
    ready = condition(live, "Ready")
    if ready and ready.get("observedGeneration") not in (None, live["metadata"].get("generation")):
        return _progressing("its controller has not seen the change")
    return READY if not ready or _holds(live, "Ready") else _progressing(_condition_message(live, "Ready"))


_BY_KIND: dict[tuple[str, str], Callable[[Manifest], Health]] = {
    ("", "Pod"): _pod,
    ("", "PersistentVolumeClaim"): _claim,
    ("apps", "DaemonSet"): _daemon_set,
    ("apps", "Deployment"): _deployment,
    ("apps", "ReplicaSet"): _replica_set,
    ("apps", "StatefulSet"): _stateful_set,
    ("batch", "Job"): _job,
    ("apiextensions.k8s.io", "CustomResourceDefinition"): _definition,
}


def _by_rule(live: Manifest, rule: ReadinessRule) -> Health:
    def value(expression: str | None) -> object:
        return cel.value_of(expression, live) if expression else None

    if value(rule.failed) is True:
        return Health(Readiness.FAILED, str(value(rule.message) or "it has failed"))
    return READY if value(rule.ready) is True else _progressing(str(value(rule.message) or "it is not ready"))


def is_suspended(rendered: Manifest) -> bool:
    """Whether the template suspends or pauses it. Never for a run-once Job, which must finish."""
    is_stopped = True in (dig(rendered, "spec", "suspend"), dig(rendered, "spec", "paused"))
    return is_stopped and not marks.is_set(rendered, names.RUN_ONCE)


def is_unobserved(live: Manifest) -> bool:
    """Whether its status is still that of an earlier generation."""
    group, kind, *_ = ObjectId.of(live)
    # A workload that no controller has seen has no observedGeneration at all.
    observed = dig(live, "status", "observedGeneration", default=0 if group == "apps" else None)
    return isinstance(observed, int) and observed < live["metadata"].get("generation", 0) and kind != "Pod"


def health(live: Manifest, rules: Mapping[Kind, ReadinessRule] | None = None) -> Health:
    """`rules` are a pack's own, which replace the built-in ones."""
    if is_being_deleted(live):
        return _progressing("it is being deleted")
    if is_unobserved(live):
        # A Deployment's controller reports this without taking note of the generation.
        if condition(live, "Progressing").get("reason") == "ReplicaSetCreateError":
            return _progressing(_condition_message(live, "Progressing"))
        return _progressing("its controller has not seen the change")
    if rules and Kind.of(live) in rules:
        return _by_rule(live, rules[Kind.of(live)])
    return _BY_KIND.get(Kind.of(live).group_kind, _by_conditions)(live)
