"""The one check that every step passes before it can cost data. Pure."""

from dataclasses import dataclass
from enum import Enum

from reconciler.etcd.actions import commands, objects
from reconciler.etcd.names import pod_names
from reconciler.etcd.state import recovery_source
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState
from reconciler.etcd.state.data_loss import evidence
from reconciler.etcd.state.evidence import DAMAGED, Empty
from reconciler.etcd.state.join_record import JoinRecord
from reconciler.etcd.state.records import Stage


class Risk(Enum):
    # Also deleting a pod whose volume goes with it.
    DELETE_VOLUME = "delete the volume of"
    REMOVE_MEMBER = "remove"
    # A recovery makes a new cluster on this volume in place of the old one, and later deletes the old data.
    REPLACE_DATA = "replace the data of"
    START_EMPTY = "permit an empty start to"
    # Only in a cluster that is being joined, whose quorum and data are someone else's too.
    ADD_MEMBER = "add"


@dataclass(frozen=True)
class Ruling:
    is_safe: bool
    reason: str
    # The members whose volumes hold the copies that make the step safe.
    copies: frozenset[int] = frozenset()


def judge(state: ClusterState, risk: Risk, ordinal: int) -> Ruling:
    """Allows a risk only if every committed write keeps a copy on a persistent volume.

    The exceptions: the cluster never formed, a person asked for a recovery, or storage is ephemeral.
    """
    if state.phase in (ClusterPhase.RESERVING, ClusterPhase.BOOTSTRAPPING, ClusterPhase.CHECKING_JOIN):
        return _never_formed(state, risk, ordinal)
    if state.phase is ClusterPhase.RECOVERING:
        return _recovery_was_requested(state, risk, ordinal)
    if not state.has_cluster:
        return Ruling(False, "it is not known whose data the volumes hold")
    if state.join and risk is not Risk.START_EMPTY:
        return _beside_old_members(state, state.join, risk, ordinal)
    if risk is Risk.START_EMPTY:
        return _joins_as_a_new_member(state, ordinal)
    volume = state.facts.volumes.get(ordinal)
    if risk is Risk.DELETE_VOLUME and _holds_nothing(state, ordinal):
        return Ruling(True, "its volume is empty")
    if state.leader is None:
        return Ruling(False, "no quorum confirms the list of members")
    is_alone_ahead = ordinal in state.diverged or any(
        ordinal in ahead and ahead & state.healthy <= {ordinal} for ahead in state.behind.values()
    )
    if is_alone_ahead and not (volume and volume.is_being_deleted):
        return Ruling(False, "it has writes that the others lack")
    if copies := lasting_copies(state) - ({ordinal} if risk is not Risk.REPLACE_DATA else set()):
        return Ruling(True, f"every committed write stays with {pod_names(state.resource, copies)}", copies)
    if risk is Risk.REMOVE_MEMBER and (_holds_nothing(state, ordinal) or ordinal not in state.voters):
        return Ruling(True, "no committed write depends on it")
    return _is_ephemeral_anyway(state, risk, ordinal)


def risks_of(state: ClusterState, step: objects.Step) -> list[tuple[Risk, int]]:
    """Derives the risks from the step's type, so that code which proposes a step cannot skip the check."""
    volumes = state.facts.volumes
    match step:
        case commands.MoveLeader(prepares=objects.Step() as later):
            return risks_of(state, later)
        case commands.RemoveMember():
            return [(Risk.REMOVE_MEMBER, step.ordinal)]
        case commands.AddLearner() if state.join:
            return [(Risk.ADD_MEMBER, step.ordinal)]
        case commands.Promote() if state.join:
            return [(Risk.ADD_MEMBER, at) for at, item in state.listed.items() if item.id == step.member_id]
        case objects.DiscardVolume():
            return [(Risk.DELETE_VOLUME, step.ordinal)]
        case objects.ReplacePod() if step.ordinal in volumes and volumes[step.ordinal].is_lost_with_pod:
            return [(Risk.DELETE_VOLUME, step.ordinal)]
        case objects.WriteRecords() if state.phase is ClusterPhase.RECOVERING:
            return [(Risk.REPLACE_DATA, state.recovery["ordinal"])]
        case objects.WriteRecords():
            permitted = (at for at, (_, record) in step.records.items() if record.stage is Stage.PERMITTED)
            return [(Risk.START_EMPTY, at) for at in permitted if state.stage(at) is not Stage.PERMITTED]
    return []


def lasting_copies(state: ClusterState) -> frozenset[int]:
    """The healthy voters that have applied the last change of members, on volumes that outlast pods."""
    volumes = state.facts.volumes
    return frozenset(
        at
        for at in state.healthy & state.membership.in_agreement & volumes.keys() - state.diverged
        if not (volumes[at].is_lost_with_pod or volumes[at].is_gone or at in state.behind)
        and evidence(state, at) != DAMAGED
    )


def _holds_nothing(state: ClusterState, ordinal: int) -> bool:
    volume = state.facts.volumes.get(ordinal)
    if (
        volume
        and volume.stage is Stage.RESERVED
        and volume.began_empty
        and not volume.record_names_a_snapshot
    ):
        return True
    # A member with a permit may start, and write to the empty volume, at any moment.
    return isinstance(evidence(state, ordinal), Empty) and ordinal not in state.permits


def _joins_as_a_new_member(state: ClusterState, ordinal: int) -> Ruling:
    member = state.listed.get(ordinal)
    if (
        state.leader is None
        or member is None
        or member.has_started
        or state.stage(ordinal) is not Stage.RESERVED
    ):
        return Ruling(False, "no quorum confirms that it is a member that has never started")
    return Ruling(True, f"it is a new member, and copies every write from {state.name_of(state.leader)}")


def _beside_old_members(state: ClusterState, join: JoinRecord, risk: Risk, ordinal: int) -> Ruling:
    """The old members count as copies, as their volumes are all that the data had before the join."""
    if state.leader is None:
        return Ruling(False, "no quorum confirms the list of members")
    if risk is Risk.ADD_MEMBER:
        if not join.snapshot or join.is_undoing or not state.are_voters_healthy:
            return Ruling(False, "that takes a snapshot of the old cluster, and every member healthy")
        return Ruling(True, f"the snapshot {join.snapshot} is stored, and every member is healthy")
    if ordinal < 0:
        return _retirement_was_requested(state, join, ordinal)
    volume, own = state.facts.volumes.get(ordinal), state.answers.get(ordinal)
    copies, old_copies = lasting_copies(state) - {ordinal}, state.old.healthy & state.membership.in_agreement
    if not (copies or old_copies):
        return Ruling(False, "no other healthy member has every write on a volume that lasts")
    if ordinal in state.diverged and not (volume and volume.is_being_deleted):
        return Ruling(False, "it has writes that the others lack")
    if risk is Risk.REMOVE_MEMBER:
        if ordinal in state.voters and state.healthy_votes({ordinal}) <= (state.votes - 1) // 2:
            return Ruling(False, "no healthy quorum would remain")
        return Ruling(True, "a healthy quorum remains, and has every committed write", copies)
    if not copies and own and own.revision > max(state.old.answers[at].revision for at in old_copies):
        return Ruling(False, "it has writes that the old members lack")
    if not (holders := set(state.join_holders) - {ordinal}):
        return Ruling(False, "no other claim records the join")
    return Ruling(True, "every committed write stays with the other members", copies | {min(holders)})


def _retirement_was_requested(state: ClusterState, join: JoinRecord, place: int) -> Ruling:
    old, copies = state.old, lasting_copies(state)
    if old.listed[place].id not in join.retiring:
        return Ruling(False, "nobody has requested that")
    if state.leader not in copies or copies != state.listed.keys():
        return Ruling(False, "one of ours must lead, and all must be healthy, on volumes that last")
    if old.listed.keys() - old.healthy - {place}:
        return Ruling(False, "another old member is not healthy")
    return Ruling(True, f"every committed write stays with {pod_names(state.resource, copies)}", copies)


def _is_ephemeral_anyway(state: ClusterState, risk: Risk, ordinal: int) -> Ruling:
    """Data that goes with its pod (emptyDir, or a deleted claim) may go if a healthy quorum remains."""
    volume, workload = state.facts.volumes.get(ordinal), state.facts.workload
    is_ephemeral = volume.is_lost_with_pod if volume else bool(workload and workload.storage.is_ephemeral)
    if risk is Risk.REPLACE_DATA or not is_ephemeral:
        return Ruling(False, "no other healthy member has every write on a volume that lasts")
    others = state.voters - {ordinal}
    is_staying = risk is Risk.DELETE_VOLUME and ordinal in state.voters
    if len(others & state.healthy) < (state.quorum if is_staying else len(others) // 2 + 1):
        return Ruling(False, "no healthy quorum would remain")
    return Ruling(True, "its storage is ephemeral, and a healthy quorum remains")


def _never_formed(state: ClusterState, risk: Risk, ordinal: int) -> Ruling:
    volumes, pod = state.facts.volumes, state.facts.pods.get(ordinal)
    volume, is_reserving = volumes.get(ordinal), state.phase is ClusterPhase.RESERVING
    is_idle = not (pod and (pod.runs_etcd or pod.is_ready))
    is_idle_and_ephemeral = is_idle and volume and volume.storage.is_ephemeral
    if risk is Risk.START_EMPTY and is_reserving:
        if any(item.is_being_deleted or item.record_names_a_snapshot for item in volumes.values()):
            return Ruling(False, "a claim is being deleted, or may hold a restored snapshot")
    elif risk is not Risk.DELETE_VOLUME or volume is None:
        return Ruling(False, "the cluster is still forming")
    elif volume.has_storage and not volume.began_empty:
        return Ruling(False, "its volume was not made new for it, so it may hold other data")
    elif volume.has_storage and volume.stage is not Stage.RESERVED and not is_idle_and_ephemeral:
        return Ruling(False, "it may have started")
    return Ruling(True, "the cluster never formed")


def _recovery_was_requested(state: ClusterState, risk: Risk, ordinal: int) -> Ruling:
    source = recovery_source.choose(state)
    if not isinstance(source, recovery_source.RecoverySource):
        return Ruling(False, source.why)
    if not source.is_in(state.recovery) or ordinal != source.ordinal:
        return Ruling(False, "the recovery has another source")
    if source.data is None and risk in (Risk.REPLACE_DATA, Risk.DELETE_VOLUME):
        return Ruling(True, "a recovery was requested, and every volume is proved empty or was given up")
    if risk is Risk.REPLACE_DATA:
        return Ruling(True, "it has the newest data, which stays until the new cluster is healthy")
    return Ruling(False, "a recovery is under way")
