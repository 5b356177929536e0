"""Says what a member or a Job waits for: the cause as Kubernetes or etcd gives it, and the remedy."""

from collections.abc import Iterable

from reconciler.driver import State
from reconciler.etcd.names import claim_name, pod_name
from reconciler.etcd.state.cluster import Survey
from reconciler.etcd.state.facts import Complaint
from reconciler.etcd.state.jobs import Run
from reconciler.etcd.state.pod_failures import REFUSAL_REMEDY, why_not_gone
from reconciler.manifests.objects import dig

Verdict = tuple[State, str, str]
# Reason and message.
Stall = tuple[str, str]
START_OVER = "To start empty, delete the resource and its claims, then create it again"


def troubles(found: Survey) -> list[str]:
    """One sentence for each member that is not serving."""
    sentences = ((at, member_trouble(found, at)) for at in ([] if found.is_hibernating else found.ordinals))
    return [f"{pod_name(found.resource, at)} {trouble}" for at, trouble in sentences if trouble]


def member_trouble(found: Survey, ordinal: int) -> str | None:
    facts = found.facts
    if (pod := facts.pods.get(ordinal)) is None:
        return _why_no_pod(found, ordinal)
    if pod.is_going:
        return why_not_gone(pod.manifest, facts.now) or "is stopping"
    if ordinal in facts.silences:
        return f"does not answer ({facts.silences[ordinal]})"
    if ordinal not in facts.answers:
        return _why_not_running(found, ordinal)
    if ordinal not in found.answers:
        return f"belongs to the cluster {facts.answers[ordinal].cluster_id}"
    if found.answers[ordinal].leader_id is None:
        return "has no leader"
    return None if pod.is_ready else "is not ready yet"


def pod_refusal(found: Survey) -> Complaint | None:
    """Why the StatefulSet cannot make its missing pods."""
    return found.facts.complaints.get(f"StatefulSet/{found.resource.name}")


def _why_no_pod(found: Survey, ordinal: int) -> str:
    volume = found.facts.volumes.get(ordinal)
    if volume and (held := why_not_gone(volume.claim, found.facts.now)):
        return f"has no pod, as its deleted claim {held}"
    return "has no pod" + _refused(pod_refusal(found))


def _refused(complaint: Complaint | None) -> str:
    if complaint is None:
        return ""
    return f": {complaint.text}. {REFUSAL_REMEDY}" if complaint.is_known else f": {complaint.text}"


def _why_not_running(found: Survey, ordinal: int) -> str:
    pod = found.facts.pods[ordinal]
    if unbound := claim_trouble(found, ordinal):
        return unbound if not pod.is_unschedulable else f"cannot be scheduled, as it {unbound}"
    complaint = found.facts.complaints.get(f"Pod/{pod_name(found.resource, ordinal)}")
    return f"is not starting: {complaint.text}" if complaint and not pod.has_failed else pod.trouble


def claim_trouble(found: Survey, ordinal: int) -> str | None:
    volume, name = found.facts.volumes.get(ordinal), claim_name(found.resource, ordinal)
    if volume is None or volume.is_bound or volume.is_gone or volume.storage.is_ephemeral:
        return None
    if volume.storage.class_name is None and not volume.has_storage:
        return "gets no volume: there is no default storage class. Set spec.storageSpec.storageClassName"
    complaint = found.facts.complaints.get(f"PersistentVolumeClaim/{name}")
    if complaint and complaint.is_known:
        return f"gets no volume for {name}: {complaint.text}. Mend the storage class, or spec.storageSpec"
    return None


def job_trouble(found: Survey, run: Run, ordinal: int | None = None) -> str:
    """Empty for a Job that is only taking its time."""
    complaints = found.facts.complaints
    if ordinal is not None and (unbound := claim_trouble(found, ordinal)):
        return f"{run.name}: its pod {unbound}"
    if refusal := complaints.get(f"Job/{run.name}"):
        return f"{run.name} has no pod{_refused(refusal)}"
    if complaint := complaints.get(f"Pod/{dig(run.pod, 'metadata', 'name')}"):
        return f"{run.name}: {run.trouble or complaint.text}"
    return f"{run.name}: {run.trouble}" if run.trouble else ""


def overdue(found: Survey, ordinals: Iterable[int]) -> list[str]:
    """A sentence for each of these members' pods, or else claims, that should have gone by now."""
    facts, sentences = found.facts, []
    for at in sorted(ordinals):
        if at in facts.pods:
            name, why = pod_name(found.resource, at), why_not_gone(facts.pods[at].manifest, facts.now)
        elif at in facts.volumes:
            name, why = claim_name(found.resource, at), why_not_gone(facts.volumes[at].claim, facts.now)
        else:
            continue
        sentences += [f"{name} {why}"] if why else []
    return sentences
