"""Adds members, one learner at a time: a claim, the entry in etcd, a permit, a start, and then a vote."""

from collections.abc import Sequence
from dataclasses import replace

from reconciler.etcd.actions.claims import create_claims, new_record, write_records
from reconciler.etcd.actions.commands import AddLearner, Promote
from reconciler.etcd.actions.objects import ReplacePod, Step
from reconciler.etcd.names import peer_url, pod_name
from reconciler.etcd.state.cluster import Survey
from reconciler.etcd.state.data_loss import evidence
from reconciler.etcd.state.evidence import Empty
from reconciler.etcd.state.records import Record, Stage
from reconciler.etcd.steps.leadership import leaders_door
from reconciler.etcd.steps.volumes import record_of_started
from reconciler.manifests.objects import Manifest


def missing(found: Survey) -> list[int]:
    return [at for at in range(found.size) if at not in found.ordinals]


def is_whole_and_healthy(found: Survey) -> bool:
    """Nobody is missing, joining or sick, which is when a healthy member may be stopped."""
    return not missing(found) and found.listed.keys() == found.voters and found.are_voters_healthy


def join(found: Survey, desired: Sequence[Manifest]) -> Step | None:
    for at, member in sorted(found.listed.items()):
        if not member.has_started and found.stage(at) is not Stage.STARTED:
            return _prepare_volume(found, at, desired) or _let_start(found, at)
        if (
            at not in found.facts.volumes
            and found.facts.workload
            and found.facts.workload.storage.is_ephemeral
        ):
            return create_claims(found, desired, {at: record_of_started(found, at)}, "again")
        if member.is_learner:
            return _promote(found, at)
    if not (missing(found) and found.are_voters_healthy):
        return None
    return _prepare_volume(found, missing(found)[0], desired) or _add(found, missing(found)[0])


def _record(found: Survey, stage: Stage, member_id: str | None = None) -> Record:
    return replace(
        new_record(found, stage), token=found.token, cluster_id=found.cluster_id, member_id=member_id
    )


def _prepare_volume(found: Survey, ordinal: int, desired: Sequence[Manifest]) -> Step | None:
    volume, pod = found.facts.volumes.get(ordinal), found.facts.pods.get(ordinal)
    reserved = {ordinal: _record(found, Stage.RESERVED)}
    if volume is None:
        return create_claims(found, desired, reserved, "for a new member")
    if (
        volume.record
        or volume.is_being_deleted
        or pod is None
        or pod.is_going
        or evidence(found, ordinal) != Empty()
    ):
        return None
    message = f"took the empty claim of {pod_name(found.resource, ordinal)} for a new member"
    return write_records(found, reserved, "VolumesReserved", message)


def _is_reserved(found: Survey, ordinal: int) -> bool:
    return found.stage(ordinal) is Stage.RESERVED and not found.facts.volumes[ordinal].is_being_deleted


def _add(found: Survey, ordinal: int) -> Step | None:
    if not _is_reserved(found, ordinal):
        return None
    return AddLearner(
        reason="LearnerAdded",
        message=f"added {pod_name(found.resource, ordinal)} as a learner",
        door=leaders_door(found),
        ordinal=ordinal,
        peer_url=peer_url(found.resource, ordinal, found.is_tls),
    )


def _let_start(found: Survey, ordinal: int) -> Step | None:
    name, pod = pod_name(found.resource, ordinal), found.facts.pods.get(ordinal)
    if _is_reserved(found, ordinal):
        permitted = {ordinal: _record(found, Stage.PERMITTED, found.listed[ordinal].id)}
        return write_records(found, permitted, "JoinPermitted", f"{name} may start once with an empty volume")
    if (
        ordinal in found.permits
        and pod
        and (pod.volume == Empty() or pod.released_gate_refuses)
        and not pod.is_going
    ):
        message = f"replaced the pod {name}, so that it starts without waiting for its next retry"
        return ReplacePod(reason="StartRetried", message=message, ordinal=ordinal, pod=pod)
    return None


def _promote(found: Survey, ordinal: int) -> Step | None:
    """Only once its permit is withdrawn. etcd itself refuses until it has caught up."""
    if found.stage(ordinal) is not Stage.STARTED or ordinal not in found.healthy:
        return None
    return Promote(
        reason="LearnerPromoted",
        message=f"promoted {pod_name(found.resource, ordinal)}",
        door=leaders_door(found),
        member_id=found.listed[ordinal].id,
        witnesses=tuple(found.facts.pods[at] for at in sorted(found.healthy)),
    )
