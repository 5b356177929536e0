"""When only a recovery helps: what a person is told, and whether they have asked for one."""

from collections.abc import Sequence

from reconciler.driver import State
from reconciler.etcd import diagnosis
from reconciler.etcd.diagnosis import Verdict
from reconciler.etcd.disasters import backups, recovery, trial
from reconciler.etcd.names import pod_name, pod_names
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState, RecoveryPhase
from reconciler.etcd.state.data_loss import evidence, is_quorum_lost, lost_volumes, unusable_data
from reconciler.etcd.state.evidence import DAMAGED, Empty
from reconciler.etcd.state.jobs import failure_of
from reconciler.etcd.state.records import PREFIX, Stage
from reconciler.etcd.state.requested import RequestName, plan_of
from reconciler.manifests import marks, names
from reconciler.manifests.objects import Json, Manifest, annotation, condition, dig, timestamp

RECOVER = PREFIX + "recover"
_REMEMBERED_REQUESTS = 10


def _survivors(state: ClusterState) -> list[int]:
    return sorted(state.voters - lost_volumes(state).keys())


def candidates(state: ClusterState) -> list[int] | None:
    """The volumes that the new cluster may be made from. None if no recovery is called for."""
    volumes = state.facts.volumes
    is_serving = any(pod.is_ready for pod in state.facts.pods.values())
    if state.phase in (ClusterPhase.COPIED, ClusterPhase.UNSURE):
        return sorted(volumes) if volumes and not is_serving else None
    if state.phase is not ClusterPhase.FORMED:
        return None
    if diverged := [at for at in sorted(state.diverged) if not volumes[at].is_being_deleted]:
        return diverged
    # The records may count members that were removed since, so any loss without quorum is ground enough.
    is_down = state.leader is None and not is_serving
    if not (is_quorum_lost(state) or (is_down and lost_volumes(state))):
        return None
    # Volumes that seem empty count too, as only the recovery's own Jobs decide that.
    # Learners do not count, because etcd cannot replay a learner's log.
    return [at for at in sorted(state.voters or volumes) if evidence(state, at) != DAMAGED]


def _can_recover(state: ClusterState) -> bool:
    """Recovery stops every pod, which must not cost a survivor its data."""
    volumes, workload = state.facts.volumes, state.facts.workload
    at_risk = [at for at in _survivors(state) if at in volumes and volumes[at].is_lost_with_pod]
    return not at_risk and not (workload and workload.storage.is_ephemeral)


def how_to_ask(state: ClusterState, purpose: str) -> str:
    if not _can_recover(state):
        return "The volumes would not survive a recovery"
    if annotation(state.resource.manifest, RECOVER) in state.status.get("recoverRequests", ()):
        return f"The annotation {RECOVER} is from before this was known: give it a new value to {purpose}"
    return f"To {purpose}, set the annotation {RECOVER} to a new value"


def advice(state: ClusterState) -> str:
    """The status message for lost quorum: what is gone, what is left, and how to recover."""
    lost, resource = lost_volumes(state), state.resource
    sentences = [
        f"{pod_names(resource, lost)} will not start: their data is gone, and quorum with it"
    ] * bool(lost)
    for at, data in unusable_data(state).items():
        where = (
            "in before-recovery/" if data.is_set_aside else f"of the cluster {data.owner or data.cluster_id}"
        )
        sentences.append(f"{pod_name(resource, at)} has data {where} on its volume")
    sentences.append(_what_is_left(state))
    return f"{'. '.join(sentences)}. {offer(state)}"


def offer(state: ClusterState) -> str:
    """What a recovery would give up, and how to ask for one."""
    return f"{price(state)}{how_to_ask(state, 'recover')}: {recovery.RUNBOOK}"


def price(state: ClusterState) -> str:
    """A sentence on the data that a recovery would give up, or ""."""
    used = {at for at, record in state.records.items() if record.stage is not Stage.RESERVED}
    given_up = {at for at in used - state.voters if not isinstance(evidence(state, at), Empty)}
    given_up |= {at for at in state.voters if evidence(state, at) == DAMAGED}
    whose = pod_names(state.resource, given_up)
    sentence = f"A recovery gives up the data of {whose}, which is damaged or had no vote. "
    return sentence * bool(given_up and _survivors(state))


def _what_is_left(state: ClusterState) -> str:
    survivors, status = _survivors(state), state.status
    backed_up = max(
        dig(status, "archive", "lastTime", default=""), dig(status, "backup", "lastSuccessTime", default="")
    )
    if not survivors:
        return f"No member has data, so all that was written after {backed_up or 'the last backup'} is lost"
    revisions = {at: metrics.revision for at, metrics in state.facts.metrics.items()}
    revisions |= {at: answer.revision for at, answer in state.answers.items()}
    if revisions.keys() >= set(survivors):
        newest = max(survivors, key=lambda at: revisions[at])
        text = f"{pod_name(state.resource, newest)} has the newest, at revision {revisions[newest]}"
    elif unusable_data(state):
        return "A recovery takes the newest"
    else:
        text = f"{pod_names(state.resource, survivors)} may have data, but the revision is unknown"
    text += ". Writes that only the lost members had are lost"
    return text + f". If it fell behind before the backup of {backed_up}, restore that instead" * bool(
        backed_up
    )


def status_fields(state: ClusterState, desired: Sequence[Manifest], *, is_ready: bool) -> dict[str, Json]:
    """Starts or advances a recovery in status.

    The annotation counts only in the pass that first sees it, so an annotation left in git stays harmless.
    """
    request, seen = annotation(state.resource.manifest, RECOVER), state.status.get("recoverRequests", [])
    if marks.is_set(state.resource.manifest, names.PAUSED):
        return {"recoverRequests": seen or None, "recovery": state.recovery or None}
    is_new = bool(request) and request not in seen
    if (is_new or is_requested(state)) and why_no_recovery(state) is None:
        progress = _new_recovery(state)
    elif state.recovery_phase is RecoveryPhase.CHECKING:
        progress = state.recovery | {"phase": _after_checking(state, desired).value}
    else:
        progress = recovery.advanced(state, is_ready)
    return {
        "recoverRequests": [*seen, *[request] * is_new][-_REMEMBERED_REQUESTS:] or None,
        "recovery": progress or None,
    }


def why_no_recovery(state: ClusterState) -> str | None:
    """The guards that the annotation and the request `recover` share."""
    if candidates(state) is None:
        return (
            "no recovery is called for: the cluster has quorum, or no volume is known to be lost. "
            f"If a node is gone for good, delete its member's claim and pod: {recovery.RUNBOOK}"
        )
    if not _can_recover(state):
        return f"a survivor's data would go with its pod. Take a snapshot from it now: {recovery.RUNBOOK}"
    if not _was_reconciled_before(state):
        return "the resource has not yet reported what it found: read its status, and ask again"
    return None


def plan(state: ClusterState) -> Manifest:
    """The notes of a request. It gets the first recovery that begins after the one that they name."""
    return {"after": state.recovery.get("startTime", "none")}


def is_requested(state: ClusterState) -> bool:
    """The request `recover` is running, and its recovery has yet to begin."""
    return plan_of(state, RequestName.RECOVER) == plan(state)


def _was_reconciled_before(state: ClusterState) -> bool:
    """On a first pass the annotation is no request: it came from git, or from the original of a copy."""
    if state.phase is ClusterPhase.FORMED:
        return bool(state.status.get("bootstrapped"))
    return "bootstrapped" in state.status and not condition(state.resource.manifest, "Paused")


def _new_recovery(state: ClusterState) -> Manifest:
    is_running = any(pod.runs_etcd for pod in state.facts.pods.values())
    phase = RecoveryPhase.CHECKING if is_running else RecoveryPhase.FENCING
    is_last_done = state.recovery_phase is RecoveryPhase.DONE
    return {
        "phase": phase.value,
        "startTime": timestamp(state.facts.now),
        "candidates": candidates(state),
        "lineages": backups.own_lineages(state),
        "lastDoneTime": state.recovery.get("startTime" if is_last_done else "lastDoneTime"),
    }


def _after_checking(state: ClusterState, desired: Sequence[Manifest]) -> RecoveryPhase:
    if not _can_recover(state) or (state.leader is not None and candidates(state) is None):
        return RecoveryPhase.CANCELLED
    return RecoveryPhase.FENCING if trial.has_passed(state, desired) else RecoveryPhase.CHECKING


def verdict(state: ClusterState) -> Verdict | None:
    for task in trial.tasks(state):
        run = state.facts.run_of(task.id)
        problem = failure_of(run) if run.failure else diagnosis.job_problem(state, run)
        if problem:
            return State.STALLED, "RecoveryFailed", f"no member has been stopped. {problem}"
        return State.WORKING, "Recovering", "checking that the recovery's pods would run"
    return None
