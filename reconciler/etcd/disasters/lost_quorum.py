"""What a person is told when a majority's data is gone, and whether they have asked for a recovery."""

from reconciler.etcd.disasters import backups, recovery
from reconciler.etcd.losses import is_quorum_lost, losses
from reconciler.etcd.names import pod_name, pod_names
from reconciler.etcd.records import PREFIX
from reconciler.etcd.survey import Phase, Survey
from reconciler.manifests import marks, names
from reconciler.manifests.objects import Json, Manifest, annotation, dig, timestamp

RECOVER = PREFIX + "recover"
_REMEMBERED_REQUESTS = 10


def _survivors(found: Survey) -> list[int]:
    return sorted(found.voters - losses(found).keys())


def _can_recover(found: Survey) -> bool:
    """Recovery stops every pod, which must not cost a survivor its data."""
    volumes, workload = found.facts.volumes, found.facts.workload
    is_at_risk = any(volumes[at].dies_with_its_pod for at in _survivors(found) if at in volumes)
    return not is_at_risk and not (workload and workload.storage.is_ephemeral)


def advice(found: Survey) -> str:
    lost = (
        f"{pod_names(found.resource, losses(found))} will not start: their data is gone, and quorum with it"
    )
    if not _can_recover(found):
        remedy = "The volumes would not survive a recovery"
    elif annotation(found.resource.manifest, RECOVER) in found.status.get("recoverRequests", ()):
        remedy = f"The annotation {RECOVER} is from before this was known: give it a new value to recover"
    else:
        remedy = f"To recover, set the annotation {RECOVER} to a new value"
    return f"{lost}. {_what_is_left(found)}. {remedy}: {recovery.RUNBOOK}"


def _what_is_left(found: Survey) -> str:
    survivors, backed_up = _survivors(found), dig(found.status, "backup", "lastSuccessTime")
    if not survivors:
        return f"No member has data, so all that was written after {backed_up or 'the last backup'} is lost"
    revisions = {**found.facts.revisions, **{at: answer.revision for at, answer in found.answers.items()}}
    if revisions.keys() >= set(survivors):
        newest = max(survivors, key=lambda at: revisions[at])
        text = f"{pod_name(found.resource, newest)} has the newest, at revision {revisions[newest]}"
    else:
        text = f"{pod_names(found.resource, survivors)} may have data, but the revision is unknown"
    text += ". Writes that only the lost members had are lost"
    return text + f". If it fell behind before the backup of {backed_up}, restore that instead" * bool(
        backed_up
    )


def status_fields(found: Survey, *, is_ready: bool) -> dict[str, Json]:
    """A request counts only in the pass that first sees it, so one that is left in git stays harmless."""
    request, seen = annotation(found.resource.manifest, RECOVER), found.status.get("recoverRequests", [])
    if marks.is_set(found.resource.manifest, names.PAUSED):
        return {"recoverRequests": seen or None, "recovery": found.recovery or None}
    is_new = bool(request) and request not in seen
    was_running = found.phase is Phase.FORMED and found.status.get("bootstrapped")
    is_due = is_new and was_running and is_quorum_lost(found) and _can_recover(found)
    return {
        "recoverRequests": [*seen, *[request] * is_new][-_REMEMBERED_REQUESTS:] or None,
        "recovery": _begun(found) if is_due else recovery.advanced(found, is_ready) or None,
    }


def _begun(found: Survey) -> Manifest:
    corrupt = {at for at, loss in losses(found).items() if loss == "is corrupt"}
    earlier = found.recovery
    return {
        "phase": "Fencing",
        "startTime": timestamp(found.facts.now),
        # Also those that seem empty: their data may be set aside already.
        "candidates": sorted(found.voters - corrupt),
        "lineages": backups.own_lineages(found),
        "lastDoneTime": earlier.get("startTime" if earlier.get("phase") == "Done" else "lastDoneTime"),
    }
