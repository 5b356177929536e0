"""The situations in which the driver will not go on without a person, and what it tells them."""

from collections.abc import Iterator

from reconciler.etcd import diagnosis
from reconciler.etcd.diagnosis import START_OVER, Stall
from reconciler.etcd.disasters import recovery_requests
from reconciler.etcd.names import claim_name, pod_name, pod_names
from reconciler.etcd.quota import LOG_BYTES, quota
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState
from reconciler.etcd.state.data_loss import (
    evidence,
    inconsistent_members,
    is_quorum_lost,
    lost_volumes,
    unusable_data,
)
from reconciler.etcd.state.evidence import Empty, Unknown
from reconciler.etcd.state.records import FAILED
from reconciler.etcd.status.refusals import refused_changes
from reconciler.etcd.steps import space
from reconciler.etcd.steps.joining import missing
from reconciler.etcd.values import options

_TAKING_OVER = 'see "Copied and retained volumes" in docs/etcd-disasters.md'


def stalls(state: ClusterState, *, has_step: bool) -> Iterator[Stall]:
    """Every reason to stall, the most serious first."""
    yield from _unknown_ownership(state)
    if state.has_cluster or state.phase is ClusterPhase.BOOTSTRAPPING:
        yield from _diverged_members(state)
        yield from _deleted_claims(state)
        yield from () if state.join else _lost_data(state)
        yield from _obstacles_to_joining(state)
    if not has_step:
        yield from _members_behind(state)
        yield from _alarms(state)
        yield from _halted_rollout(state)
        yield from _unusable_volumes(state)
    yield from refused_changes(state)


def _recover_or_start_over(state: ClusterState) -> str:
    if not recovery_requests.candidates(state):
        return START_OVER
    return (
        f"{recovery_requests.how_to_ask(state, 'make a cluster of their data')}: {_TAKING_OVER}. {START_OVER}"
    )


def _unknown_ownership(state: ClusterState) -> Iterator[Stall]:
    if state.phase is ClusterPhase.UNSURE:
        remedy = _recover_or_start_over(state)
        yield "UnknownVolumes", f"no member may start empty, because {state.why_unsure}. {remedy}"
    owner = state.owner if state.phase is ClusterPhase.COPIED else None
    if state.phase is ClusterPhase.FORMED and is_quorum_lost(state):
        owner = next((data.owner for data in unusable_data(state).values() if data.owner), None)
    if owner:
        why = f"the volumes are those of {owner}, whose members they would call"
        yield "CopiedVolumes", f"no member starts, as {why}. {_recover_or_start_over(state)}"


def _diverged_members(state: ClusterState) -> Iterator[Stall]:
    for at in sorted(state.diverged):
        if (revisions := state.records[at].diverged) and not state.facts.volumes[at].is_being_deleted:
            name, claim = pod_name(state.resource, at), claim_name(state.resource, at)
            keep_its = recovery_requests.how_to_ask(state, f"keep the data of {name} and give up theirs")
            yield (
                "MembersDiverged",
                f"{name} was at revision {revisions[0]} when the others went on from {revisions[1]}, as "
                "happens when volumes are copied at different times. It is kept out. "
                f"To keep the others' data, delete the claim {claim}. {keep_its}",
            )


def _members_behind(state: ClusterState) -> Iterator[Stall]:
    if not state.behind or state.leader is None:
        return
    behind = pod_names(state.resource, state.behind)
    ahead = ", ".join(map(state.name_of, sorted(frozenset[int]().union(*state.behind.values()))))
    yield (
        "MembersDiverged",
        f"from the same log, {behind} reached a lower revision than {ahead}, so their keys differ. "
        'Backups are suspended. Choose whose data to keep: see "Members that lack writes" in docs/etcd.md',
    )


def _unusable_volumes(state: ClusterState) -> Iterator[Stall]:
    """Stalls for voters that cannot start, though their data is not known to be lost."""
    if not state.has_cluster:
        return
    lost, elsewhere = lost_volumes(state), unusable_data(state)
    for at in sorted(state.voters & state.facts.pods.keys() - lost.keys() - state.permits):
        holds, pod = evidence(state, at), state.facts.pods[at]
        if at in elsewhere:
            data = elsewhere[at]
            why = (
                "its data is in before-recovery/"
                if data.is_set_aside
                else f"its data is that of {data.owner or data.cluster_id}"
            )
        elif pod.legacy_gate_refuses and not isinstance(holds, Empty):
            why = "its volume is empty or unreadable, which this version of the pack cannot tell apart"
        elif isinstance(holds, Unknown) and pod.is_start_blocked and not pod.has_lost_its_log:
            why = holds.why
        else:
            continue
        if not pod.is_going_away:
            remedy = f"Mend that, or delete the claim {claim_name(state.resource, at)} to give its data up"
            yield "UnknownVolumes", f"{pod_name(state.resource, at)} does not start: {why}. {remedy}"


def failed_defragmentation(state: ClusterState) -> Iterator[Stall]:
    if (at := space.failed_member(state)) is None:
        return
    failure = state.facts.volumes[at].defragmentation.failure
    needed = -(-(2 * space.largest_file(state) + LOG_BYTES) // (1 << 20))
    yield (
        "DefragmentationFailed",
        f"no member is defragmented any more, as that failed on {pod_name(state.resource, at)}: {failure}. "
        f"Raise spec.storageSpec.volumeSizeRequest to {needed}Mi or more. If room was not the cause, "
        f"remove the annotation {FAILED} from {claim_name(state.resource, at)}",
    )


def _deleted_claims(state: ClusterState) -> Iterator[Stall]:
    """Stalls for deleted claims whose members cannot be replaced while they still run."""
    volumes = state.facts.volumes
    deleted = [at for at in sorted(state.voters & volumes.keys()) if volumes[at].is_being_deleted]
    if deleted and (
        state.leader is None or len(state.voters) == 1 == len(range(state.size)) or not state.size
    ):
        names = ", ".join(claim_name(state.resource, at) for at in deleted)
        remedy = "Raise spec.size, so that it is copied"
        if state.leader is None:
            remedy = "Take a snapshot now, or delete the pod to give the data up"
        yield (
            "ClaimDeleted",
            f"{names}: the claim was deleted, and its data goes when its pod stops. {remedy}",
        )


def _lost_data(state: ClusterState) -> Iterator[Stall]:
    if state.voters and is_quorum_lost(state):
        yield "DataLost", recovery_requests.advice(state)
    elif state.leader is None and not state.is_hibernating and not (state.voters and state.facts.volumes):
        remedy = _recover_or_start_over(state)
        yield "DataLost", f"the cluster has run, but its claims or their records are gone. {remedy}"


def _obstacles_to_joining(state: ClusterState) -> Iterator[Stall]:
    if not state.join and (foreign_members := state.membership.foreign_members):
        sentences = ", ".join(f"remove {member.peer_url}" for member in foreign_members)
        yield "MembershipChanged", f"etcd's members were changed from outside: {sentences}"
    for at in missing(state) if state.leader is not None else ():
        volume, pod = state.facts.volumes.get(at), state.facts.pods.get(at)
        holds_data = (
            pod
            and (pod.runs_etcd or pod.has_failed)
            and not (pod.is_going_away or pod.has_lost_its_log or isinstance(evidence(state, at), Empty))
        )
        if volume and not (volume.record or volume.is_being_deleted) and (volume.is_foreign or holds_data):
            name = claim_name(state.resource, at)
            yield (
                "UnknownVolumes",
                f"the claim {name} has no record, and may hold data: delete it and its pod",
            )


def _alarms(state: ClusterState) -> Iterator[Stall]:
    if not state.are_voters_healthy or inconsistent_members(state):
        return
    if state.join and state.alarms:
        remedy = "Clear it with etcdctl, as the driver does not while there are old members"
        if "NOSPACE" in state.alarms:
            remedy = f"Check that spec.etcdOptions has the old members' --quota-backend-bytes. {remedy}"
        yield "Alarm", f"etcd refuses writes ({', '.join(state.alarms)}). {remedy}"
    yield from failed_defragmentation(state)
    if "CORRUPT" in state.alarms:
        yield (
            "Alarm",
            "etcd has raised CORRUPT, and no quorum of members agrees on the keys: restore a backup",
        )
    elif "NOSPACE" in state.alarms:
        used = f"{space.largest_file(state):,} of {quota(options(state)):,} bytes"
        remedy = (
            "Delete keys, or raise --quota-backend-bytes in etcdOptions, and volumeSizeRequest to twice that"
        )
        yield "Alarm", f"etcd refuses writes (NOSPACE): {used} are taken, even after compacting. {remedy}"


def _halted_rollout(state: ClusterState) -> Iterator[Stall]:
    stuck = [at for at in sorted(state.voters - lost_volumes(state).keys()) if _has_not_come_back(state, at)]
    if stuck:
        problems = "; ".join(
            f"{pod_name(state.resource, at)} {diagnosis.member_problem(state, at)}" for at in stuck
        )
        yield "RolloutHalted", f"{problems}. No other member is restarted: correct or revert the spec"


def _has_not_come_back(state: ClusterState, ordinal: int) -> bool:
    """The member fails to start with a pod template that it has never served with."""
    pod, record, workload = state.facts.pods.get(ordinal), state.records.get(ordinal), state.facts.workload
    served_with = record.template if record else None
    is_changed = bool(
        served_with
        and workload
        and workload.current_revisions
        and served_with not in workload.current_revisions
    )
    if not (state.has_outdated_pods or is_changed):
        return False
    if pod is None:
        return (refusal := diagnosis.pod_refusal(state)) is not None and refusal.is_known
    # In these cases the new template is not the cause: the pod is an old one, or its volume is at fault.
    if pod.is_outdated or pod.has_lost_its_log or not isinstance(evidence(state, ordinal), Unknown):
        return False
    return pod.has_failed or pod.is_unschedulable
