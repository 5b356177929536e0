"""Says what a member or a Job waits for: the cause as Kubernetes or etcd gives it, and the remedy."""

from collections.abc import Iterable

from reconciler.driver import State
from reconciler.etcd.names import claim_name, pod_name
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.facts import WarningEvent
from reconciler.etcd.state.jobs import JobRun
from reconciler.etcd.state.pod_failures import REFUSAL_REMEDY, why_not_gone
from reconciler.manifests.objects import dig

# Readiness, with the reason and the message for the resource's status.
Verdict = tuple[State, str, str]
# The reason and the message of a problem that only a person can solve.
Stall = tuple[str, str]
START_OVER = "To start empty, delete the resource and its claims, then create it again"


def problems(state: ClusterState) -> list[str]:
    """One sentence for each member that is not serving."""
    sentences = ((at, member_problem(state, at)) for at in ([] if state.is_hibernating else state.ordinals))
    return [f"{pod_name(state.resource, at)} {problem}" for at, problem in sentences if problem]


def member_problem(state: ClusterState, ordinal: int) -> str | None:
    facts = state.facts
    if (pod := facts.pods.get(ordinal)) is None:
        return _why_no_pod(state, ordinal)
    if pod.is_going_away:
        return why_not_gone(pod.manifest, facts.now) or "is stopping"
    if ordinal in facts.query_errors:
        return f"does not answer ({facts.query_errors[ordinal]})"
    if ordinal not in facts.answers:
        return _why_not_running(state, ordinal)
    if ordinal not in state.answers:
        return f"belongs to the cluster {facts.answers[ordinal].cluster_id}"
    if state.answers[ordinal].leader_id is None:
        return "has no leader"
    return None if pod.is_ready else "is not ready yet"


def pod_refusal(state: ClusterState) -> WarningEvent | None:
    """Why the StatefulSet cannot make its missing pods."""
    return state.facts.warnings.get(f"StatefulSet/{state.resource.name}")


def _why_no_pod(state: ClusterState, ordinal: int) -> str:
    volume = state.facts.volumes.get(ordinal)
    if volume and (held := why_not_gone(volume.claim, state.facts.now)):
        return f"has no pod, as its deleted claim {held}"
    return "has no pod" + _refused(pod_refusal(state))


def _refused(warning: WarningEvent | None) -> str:
    if warning is None:
        return ""
    return f": {warning.text}. {REFUSAL_REMEDY}" if warning.is_known else f": {warning.text}"


def _why_not_running(state: ClusterState, ordinal: int) -> str:
    pod = state.facts.pods[ordinal]
    if unbound := claim_problem(state, ordinal):
        return unbound if not pod.is_unschedulable else f"cannot be scheduled, as it {unbound}"
    warning = state.facts.warnings.get(f"Pod/{pod_name(state.resource, ordinal)}")
    return f"is not starting: {warning.text}" if warning and not pod.has_failed else pod.problem


def claim_problem(state: ClusterState, ordinal: int) -> str | None:
    volume, name = state.facts.volumes.get(ordinal), claim_name(state.resource, ordinal)
    if volume is None or volume.is_bound or volume.is_gone or volume.storage.is_ephemeral:
        return None
    if volume.storage.class_name is None and not volume.has_storage:
        return "gets no volume: there is no default storage class. Set spec.storageSpec.storageClassName"
    warning = state.facts.warnings.get(f"PersistentVolumeClaim/{name}")
    if warning and warning.is_known:
        return f"gets no volume for {name}: {warning.text}. Mend the storage class, or spec.storageSpec"
    return None


def job_problem(state: ClusterState, run: JobRun, ordinal: int | None = None) -> str:
    """Why a Job makes no progress, or "" if it is only slow."""
    warnings = state.facts.warnings
    if ordinal is not None and (unbound := claim_problem(state, ordinal)):
        return f"{run.name}: its pod {unbound}"
    if refusal := warnings.get(f"Job/{run.name}"):
        return f"{run.name} has no pod{_refused(refusal)}"
    if warning := warnings.get(f"Pod/{dig(run.pod, 'metadata', 'name')}"):
        return f"{run.name}: {run.problem or warning.text}"
    return f"{run.name}: {run.problem}" if run.problem else ""


def overdue(state: ClusterState, ordinals: Iterable[int]) -> list[str]:
    """One sentence for each of these members whose pod or claim is stuck terminating."""
    facts, sentences = state.facts, []
    for at in sorted(ordinals):
        if at in facts.pods:
            name, why = pod_name(state.resource, at), why_not_gone(facts.pods[at].manifest, facts.now)
        elif at in facts.volumes:
            name, why = claim_name(state.resource, at), why_not_gone(facts.volumes[at].claim, facts.now)
        else:
            continue
        sentences += [f"{name} {why}"] if why else []
    return sentences
