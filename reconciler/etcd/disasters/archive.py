"""Which cluster the archiver follows, and how it is doing. Its program is the pack's files/archive."""

from reconciler.driver import Condition, PlannedStep
from reconciler.etcd.disasters import backups
from reconciler.etcd.disasters.scheduled import Report
from reconciler.etcd.state.archiver import ArchiveReport
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState
from reconciler.etcd.state.pod_failures import seconds_of
from reconciler.manifests.objects import Manifest, dig

MAX_LAG_SECONDS = 10


def is_wanted(spec: Manifest) -> bool:
    return bool(dig(spec, "backup", "continuous"))


def _source(state: ClusterState) -> Manifest:
    """Changes only on a quorum's word, so that a disaster does not restart the pod with the last writes."""
    if state.phase is ClusterPhase.FORMED and state.leader is not None:
        source = {"lineage": backups.lineage(state), "clusterID": state.cluster_id}
        # Started before authentication is on, the archiver would have to restart for the password.
        if "auth" not in state.spec or state.answers[state.leader].is_auth_on:
            return source
    before = state.status.get("archive", {})
    return {key: before[key] for key in ("lineage", "clusterID") if key in before}


def for_templates(state: ClusterState) -> Manifest | None:
    if not is_wanted(state.spec) or not (source := _source(state)):
        return None
    return source | {"replicas": int(not _is_resting(state))}


def _is_resting(state: ClusterState) -> bool:
    return state.is_hibernating and not state.facts.pods


def pending_start(state: ClusterState) -> PlannedStep | None:
    if (
        not is_wanted(state.spec)
        or state.facts.archiver
        or not state.size
        or state.phase is not ClusterPhase.FORMED
    ):
        return None
    return PlannedStep(
        "Archiving", "start archiving every change, with a new backup unless one leads up to it"
    )


def report(state: ClusterState) -> Report:
    if not is_wanted(state.spec):
        # A recovery must still know that the archiver took a backup.
        last = dig(state.status, "archive", "lastSnapshot")
        return Report({"lastSnapshot": last} if last and "backup" in state.spec else None)
    said = (state.facts.archiver and state.facts.archiver.report) or ArchiveReport()
    # The store keeps what it had, whatever happens to the archiver.
    status = state.status.get("archive", {}) | said.extent | _source(state) | {"lagSeconds": said.lag_seconds}
    archived = _condition(state, said)
    gauges = {"etcd_archive_failing": float(archived.holds is False)}
    if said.lag_seconds is not None:
        gauges["etcd_archive_lag_seconds"] = said.lag_seconds
    for end in ("first", "last") if "lastRevision" in status else ():
        gauges[f"etcd_archive_{end}_revision"] = status[f"{end}Revision"]
        gauges[f"etcd_archive_{end}_timestamp_seconds"] = seconds_of(status[f"{end}Time"])
    return Report(status if "lineage" in status else None, archived, gauges)


def _condition(state: ClusterState, said: ArchiveReport) -> Condition:
    archiver = state.facts.archiver
    if _is_resting(state):
        return Condition("Archived", None, "Hibernating", "no member runs")
    if archiver and archiver.report:
        if said.lag_seconds is not None and said.lag_seconds > MAX_LAG_SECONDS:
            return Condition(
                "Archived", False, "ArchiveBehind", said.problem or "the archiver is catching up"
            )
        if said.extent:
            message = f"at most {MAX_LAG_SECONDS} s behind"
            return Condition(
                "Archived", True, "Archiving", f"{message}, but {said.problem}" if said.problem else message
            )
        if said.problem:
            return Condition("Archived", False, "ArchiveFailing", said.problem)
    elif archiver and (archiver.problem or "lastRevision" in state.status.get("archive", {})):
        problem = archiver.problem or ("does not answer" if archiver.pod else "is starting")
        return Condition("Archived", False, "ArchiverDown", f"the archiver {problem}")
    return Condition(
        "Archived", None, "NoArchiveYet", "it needs a running cluster, and a backup to start from"
    )
