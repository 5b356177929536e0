"""Adds members, one learner at a time: a claim, the entry in etcd, a permit, a start, and then a vote."""

from collections.abc import Sequence
from dataclasses import replace

from reconciler.etcd.actions.claims import create_claims, new_record, write_records
from reconciler.etcd.actions.commands import AddLearner, Promote
from reconciler.etcd.actions.objects import ReplacePod, Step
from reconciler.etcd.names import peer_url, pod_name
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.data_loss import evidence
from reconciler.etcd.state.evidence import Empty
from reconciler.etcd.state.records import ClaimRecord, Stage
from reconciler.etcd.steps.leadership import leader_endpoint
from reconciler.etcd.steps.volumes import record_of_started
from reconciler.manifests.objects import Manifest


def missing(state: ClusterState) -> list[int]:
    return [at for at in range(state.size) if at not in state.ordinals]


def is_complete_and_healthy(state: ClusterState) -> bool:
    """No member is missing, joining or unhealthy. Only then may a healthy member be stopped."""
    return not missing(state) and state.listed.keys() == state.voters and state.are_voters_healthy


def join(state: ClusterState, desired: Sequence[Manifest]) -> Step | None:
    for at, member in sorted(state.listed.items()):
        if not member.has_started and state.stage(at) is not Stage.STARTED:
            return _prepare_volume(state, at, desired) or _let_start(state, at)
        if (
            at not in state.facts.volumes
            and state.facts.workload
            and state.facts.workload.storage.is_ephemeral
        ):
            return create_claims(state, desired, {at: record_of_started(state, at)}, "again")
        if member.is_learner:
            return None if at in state.behind else _promote(state, at)
    if not (missing(state) and state.are_voters_healthy):
        return None
    return _prepare_volume(state, missing(state)[0], desired) or _add(state, missing(state)[0])


def _record(state: ClusterState, stage: Stage, member_id: str | None = None) -> ClaimRecord:
    return replace(
        new_record(state, stage),
        token=state.token,
        cluster_id=state.cluster_id,
        member_id=member_id,
        join=state.join,
    )


def _prepare_volume(state: ClusterState, ordinal: int, desired: Sequence[Manifest]) -> Step | None:
    volume, pod = state.facts.volumes.get(ordinal), state.facts.pods.get(ordinal)
    reserved = {ordinal: _record(state, Stage.RESERVED)}
    if volume is None:
        return create_claims(state, desired, reserved, "for a new member")
    if (
        volume.record
        or volume.is_being_deleted
        or pod is None
        or pod.is_going_away
        or evidence(state, ordinal) != Empty()
    ):
        return None
    message = f"took the empty claim of {pod_name(state.resource, ordinal)} for a new member"
    return write_records(state, reserved, "VolumesReserved", message)


def _is_reserved(state: ClusterState, ordinal: int) -> bool:
    return state.stage(ordinal) is Stage.RESERVED and not state.facts.volumes[ordinal].is_being_deleted


def _add(state: ClusterState, ordinal: int) -> Step | None:
    if not _is_reserved(state, ordinal):
        return None
    return AddLearner(
        reason="LearnerAdded",
        message=f"added {pod_name(state.resource, ordinal)} as a learner",
        preview=f"add {pod_name(state.resource, ordinal)} as a learner",
        endpoint=leader_endpoint(state),
        ordinal=ordinal,
        peer_url=peer_url(state.resource, ordinal, state.is_tls),
    )


def _let_start(state: ClusterState, ordinal: int) -> Step | None:
    name, pod = pod_name(state.resource, ordinal), state.facts.pods.get(ordinal)
    if _is_reserved(state, ordinal):
        # With the version, in case this claim is the only one left for a recovery.
        record = _record(state, Stage.PERMITTED, state.listed[ordinal].id)
        permitted = {ordinal: replace(record, version=state.current_version)}
        return write_records(state, permitted, "JoinPermitted", f"{name} may start once with an empty volume")
    if (
        ordinal in state.permits
        and pod
        and (pod.volume == Empty() or pod.legacy_gate_refuses)
        and not pod.is_going_away
    ):
        message = f"replaced the pod {name}, so that it starts without waiting for its next retry"
        return ReplacePod(reason="StartRetried", message=message, ordinal=ordinal, pod=pod)
    return None


def _promote(state: ClusterState, ordinal: int) -> Step | None:
    """Promotes a learner once its permit is withdrawn. etcd itself refuses until it has caught up."""
    # Under authentication, the first learner of a join has no voter of ours to get a login from.
    metrics = state.facts.metrics.get(ordinal) if state.join else None
    is_following = metrics and metrics.has_leader and metrics.member_id == state.listed[ordinal].id
    if state.stage(ordinal) is not Stage.STARTED or not (ordinal in state.healthy or is_following):
        return None
    return Promote(
        reason="LearnerPromoted",
        message=f"promoted {pod_name(state.resource, ordinal)}",
        preview=f"promote {pod_name(state.resource, ordinal)}",
        endpoint=leader_endpoint(state),
        member_id=state.listed[ordinal].id,
        pods_relied_on=tuple(state.facts.pods[at] for at in sorted(state.healthy)),
    )
