"""When only a recovery helps: what a person is told, and whether they have asked for one."""

from collections.abc import Sequence

from reconciler.driver import State
from reconciler.etcd import diagnosis
from reconciler.etcd.diagnosis import Verdict
from reconciler.etcd.disasters import backups, recovery, trial
from reconciler.etcd.names import pod_name, pod_names
from reconciler.etcd.state.cluster import Phase, Survey
from reconciler.etcd.state.data_loss import evidence, is_quorum_lost, losses, stranded
from reconciler.etcd.state.evidence import DAMAGED, Empty
from reconciler.etcd.state.jobs import failure_of
from reconciler.etcd.state.records import PREFIX, Stage
from reconciler.manifests import marks, names
from reconciler.manifests.objects import Json, Manifest, annotation, condition, dig, timestamp

RECOVER = PREFIX + "recover"
_REMEMBERED_REQUESTS = 10


def _survivors(found: Survey) -> list[int]:
    return sorted(found.voters - losses(found).keys())


def candidates(found: Survey) -> list[int] | None:
    """The volumes that the new cluster may be made from. None if no recovery is called for."""
    volumes = found.facts.volumes
    is_serving = any(pod.is_ready for pod in found.facts.pods.values())
    if found.phase in (Phase.COPIED, Phase.UNSURE):
        return sorted(volumes) if volumes and not is_serving else None
    if found.phase is not Phase.FORMED:
        return None
    if diverged := [at for at in sorted(found.diverged) if not volumes[at].is_being_deleted]:
        return diverged
    # The records may count members that were removed since, so any loss without quorum is ground enough.
    is_down = found.leader is None and not is_serving
    if not (is_quorum_lost(found) or (is_down and losses(found))):
        return None
    # Also those that seem empty: only the recovery's own Jobs decide. etcd cannot replay a learner's log.
    return [at for at in sorted(found.voters or volumes) if evidence(found, at) != DAMAGED]


def _can_recover(found: Survey) -> bool:
    """Recovery stops every pod, which must not cost a survivor its data."""
    volumes, workload = found.facts.volumes, found.facts.workload
    at_risk = [at for at in _survivors(found) if at in volumes and volumes[at].dies_with_its_pod]
    return not at_risk and not (workload and workload.storage.is_ephemeral)


def how_to_ask(found: Survey, purpose: str) -> str:
    if not _can_recover(found):
        return "The volumes would not survive a recovery"
    if annotation(found.resource.manifest, RECOVER) in found.status.get("recoverRequests", ()):
        return f"The annotation {RECOVER} is from before this was known: give it a new value to {purpose}"
    return f"To {purpose}, set the annotation {RECOVER} to a new value"


def advice(found: Survey) -> str:
    """For a cluster whose quorum is lost."""
    lost, resource = losses(found), found.resource
    sentences = [
        f"{pod_names(resource, lost)} will not start: their data is gone, and quorum with it"
    ] * bool(lost)
    for at, data in stranded(found).items():
        where = (
            "in before-recovery/" if data.is_set_aside else f"of the cluster {data.owner or data.cluster_id}"
        )
        sentences.append(f"{pod_name(resource, at)} has data {where} on its volume")
    sentences.append(_what_is_left(found))
    return f"{'. '.join(sentences)}. {offer(found)}"


def offer(found: Survey) -> str:
    """What a recovery would give up, and how to ask for one."""
    used = {at for at, record in found.records.items() if record.stage is not Stage.RESERVED}
    given_up = {at for at in used - found.voters if not isinstance(evidence(found, at), Empty)}
    given_up |= {at for at in found.voters if evidence(found, at) == DAMAGED}
    whose = pod_names(found.resource, given_up)
    price = f"A recovery gives up the data of {whose}, which is damaged or had no vote. "
    return f"{price * bool(given_up and _survivors(found))}{how_to_ask(found, 'recover')}: {recovery.RUNBOOK}"


def _what_is_left(found: Survey) -> str:
    survivors, backed_up = _survivors(found), dig(found.status, "backup", "lastSuccessTime")
    if not survivors:
        return f"No member has data, so all that was written after {backed_up or 'the last backup'} is lost"
    revisions = {at: vitals.revision for at, vitals in found.facts.vitals.items()}
    revisions |= {at: answer.revision for at, answer in found.answers.items()}
    if revisions.keys() >= set(survivors):
        newest = max(survivors, key=lambda at: revisions[at])
        text = f"{pod_name(found.resource, newest)} has the newest, at revision {revisions[newest]}"
    elif stranded(found):
        return "A recovery takes the newest"
    else:
        text = f"{pod_names(found.resource, survivors)} may have data, but the revision is unknown"
    text += ". Writes that only the lost members had are lost"
    return text + f". If it fell behind before the backup of {backed_up}, restore that instead" * bool(
        backed_up
    )


def status_fields(found: Survey, desired: Sequence[Manifest], *, is_ready: bool) -> dict[str, Json]:
    """A request counts only in the pass that first sees it, so one that is left in git stays harmless."""
    request, seen = annotation(found.resource.manifest, RECOVER), found.status.get("recoverRequests", [])
    if marks.is_set(found.resource.manifest, names.PAUSED):
        return {"recoverRequests": seen or None, "recovery": found.recovery or None}
    is_new = bool(request) and request not in seen
    if is_new and _has_had_a_pass(found) and candidates(found) is not None and _can_recover(found):
        progress = _begun(found)
    elif found.recovery.get("phase") == "Checking":
        progress = found.recovery | {"phase": _after_checking(found, desired)}
    else:
        progress = recovery.advanced(found, is_ready)
    return {
        "recoverRequests": [*seen, *[request] * is_new][-_REMEMBERED_REQUESTS:] or None,
        "recovery": progress or None,
    }


def _has_had_a_pass(found: Survey) -> bool:
    """Or the annotation may have come with the resource, from git or from the original of a copy."""
    if found.phase is Phase.FORMED:
        return bool(found.status.get("bootstrapped"))
    return "bootstrapped" in found.status and not condition(found.resource.manifest, "Paused")


def _begun(found: Survey) -> Manifest:
    earlier = found.recovery
    return {
        "phase": "Checking" if any(pod.runs_etcd for pod in found.facts.pods.values()) else "Fencing",
        "startTime": timestamp(found.facts.now),
        "candidates": candidates(found),
        "lineages": backups.own_lineages(found),
        "lastDoneTime": earlier.get("startTime" if earlier.get("phase") == "Done" else "lastDoneTime"),
    }


def _after_checking(found: Survey, desired: Sequence[Manifest]) -> str:
    if not _can_recover(found) or (found.leader is not None and candidates(found) is None):
        return "Cancelled"
    return "Fencing" if trial.has_passed(found, desired) else "Checking"


def verdict(found: Survey) -> Verdict | None:
    for task in trial.tasks(found):
        run = found.facts.run_of(task.id)
        trouble = failure_of(run) if run.failure else diagnosis.job_trouble(found, run)
        if trouble:
            return State.STALLED, "RecoveryFailed", f"no member has been stopped. {trouble}"
        return State.WORKING, "Recovering", "checking that the recovery's pods would run"
    return None
