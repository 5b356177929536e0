"""Removes members, and only then deletes their volumes."""

from collections.abc import Iterator

from reconciler.etcd.actions.commands import RemoveMember
from reconciler.etcd.actions.objects import DiscardVolume, Step
from reconciler.etcd.names import claim_name, pod_name
from reconciler.etcd.state.cluster import Survey
from reconciler.etcd.state.data_loss import losses
from reconciler.etcd.state.records import Stage
from reconciler.etcd.steps.joining import is_whole_and_healthy
from reconciler.etcd.steps.leadership import leaders_door, move_leader_from
from reconciler.etcd.values import replicas


def discard_volumes(found: Survey) -> Iterator[Step]:
    for at, volume in found.facts.volumes.items():
        is_unused = at not in found.listed or not found.listed[at].has_started
        is_spare = volume.stage is Stage.RESERVED and at >= found.size and at not in found.listed
        if not (found.has_left(at) or is_spare or (volume.is_being_deleted and is_unused)):
            continue
        is_in_the_set = at < replicas(found)
        # The StatefulSet would only make the claim again. It goes once the higher members have.
        if is_in_the_set and at >= found.size and at not in found.listed:
            continue
        pod = found.facts.pods.get(at) if is_in_the_set or volume.storage.is_ephemeral else None
        pod = None if pod and pod.is_being_deleted else pod
        if pod or not volume.is_being_deleted:
            message = f"deleted the claim {claim_name(found.resource, at)}, which no member uses"
            yield DiscardVolume(reason="VolumeDiscarded", message=message, ordinal=at, volume=volume, pod=pod)


def remove_lost(found: Survey) -> Iterator[Step | None]:
    lost = losses(found)
    if len((found.voters & found.healthy) - lost.keys()) >= found.quorum:
        yield from (_remove(found, at, f", whose volume {loss}") for at, loss in lost.items())


def remove_unwanted(found: Survey) -> Iterator[Step | None]:
    """The sick go first, and the leader last."""
    unwanted = {at: why for at in found.listed if (why := why_unwanted(found, at)) is not None}
    for at in sorted(
        unwanted, key=lambda at: (at in found.healthy and at in found.voters, at < found.size, -at)
    ):
        if _can_spare(found, at):
            yield _remove(found, at, unwanted[at])


def why_unwanted(found: Survey, ordinal: int) -> str | None:
    volume, pod = found.facts.volumes.get(ordinal), found.facts.pods.get(ordinal)
    if ordinal >= found.size:
        return ""
    if volume and volume.is_being_deleted and volume.stage is Stage.STARTED:
        return ", whose claim was deleted"
    if volume and volume.storage.is_ephemeral and volume.stage is Stage.STARTED and pod and pod.is_outdated:
        return ", whose data would not survive the restart that it needs"
    return None


def _can_spare(found: Survey, ordinal: int) -> bool:
    if ordinal not in found.voters:
        return True
    if ordinal not in found.healthy:
        return len(found.voters & found.healthy) >= found.quorum
    return is_whole_and_healthy(found) and len(found.voters) > 1


def _remove(found: Survey, ordinal: int, why: str) -> Step | None:
    pods = found.facts.pods
    step = RemoveMember(
        reason="MemberRemoved",
        message=f"removed {pod_name(found.resource, ordinal)}{why}",
        door=leaders_door(found),
        ordinal=ordinal,
        member_id=found.listed[ordinal].id,
        witnesses=tuple(pods[at] for at in sorted(found.healthy | {ordinal}) if at in pods),
        stops_a_healthy_member=ordinal in found.healthy,
    )
    return move_leader_from(found, ordinal, step) if ordinal == found.leader else step
