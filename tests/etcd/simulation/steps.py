"""Takes the driver's steps in the simulated world, and checks what each may not do."""

from dataclasses import replace

from reconciler.etcd.actions import commands, objects
from reconciler.etcd.state.facts import Member
from reconciler.etcd.state.records import EXAMINED, ClaimRecord, Defragmentation, Stage


def attempt(world, step, size, *, is_cut_short=False):
    """Returns whether the step took effect."""
    if not _preconditions_hold(world, step):
        return False
    if isinstance(step, commands.Defragment):
        return _defragment(world, step, is_cut_short)
    if is_cut_short:
        step = _first_half(step)
    group = world.serving()
    voters = len(group.voters) if group else 0
    _check_beforehand(world, step, group, size)
    with world.losing_nothing(step.message):
        (_command if isinstance(step, commands.Command) else _change_objects)(world, step, group)
    world.elect()
    may_pause = voters < 3 and isinstance(step, objects.ReplacePod)
    assert world.serving() or not group or may_pause, f"{step.message}: it broke quorum"
    return True


def _defragment(world, step, is_cut_short):
    """A crash comes before the command is sent or after it, and leaves the attempt open either way."""
    at = next((at for at, data in world.running().items() if data.member_id == step.endpoint.member_id), None)
    if at is None or world.volumes[at] is not step.volume:
        return False
    noted = Defragmentation(step.attempt.time)
    if is_cut_short:
        noted = replace(step.volume.defragmentation, attempt=step.attempt)
    world.volumes[at] = replace(step.volume, defragmentation=noted)
    if is_cut_short and world.clock % 2:
        return False
    world.pods[at].defragment_seconds += world.clock
    world.defragmented.add(at)
    return True


def _check_beforehand(world, step, group, size):
    if not (group and isinstance(step, objects.DiscardVolume | commands.RemoveMember)):
        return
    at = step.ordinal
    data = world.disks[at].data if at in world.disks else None
    is_a_voters = (
        data and not data.is_damaged and at in group.voters and group.members[at].id == data.member_id
    )
    if isinstance(step, objects.DiscardVolume):
        assert not is_a_voters, f"{step.message}: a voter's data"
    elif is_a_voters and step.message.endswith(("is empty", "is corrupt")):
        raise AssertionError(f"{step.message}: its data is whole")


def _first_half(step):
    if isinstance(step, objects.WriteRecords):
        return replace(step, records=dict(list(step.records.items())[:1]))
    if isinstance(step, objects.CreateClaims):
        return replace(step, claims=dict(list(step.claims.items())[:1]))
    return replace(step, pod=None) if isinstance(step, objects.DiscardVolume) else step


def _preconditions_hold(world, step):
    volumes = dict(step.copies)
    if isinstance(step, objects.DiscardVolume | objects.Annotate):
        volumes[step.ordinal] = step.volume
    if isinstance(step, objects.WriteRecords):
        volumes |= {at: volume for at, (volume, _) in step.records.items()}
    if isinstance(step, commands.Command) and not isinstance(step, commands.Defragment):
        group = world.serving()
        if group is None or group.members[group.leader].id != step.endpoint.member_id:
            return False
    if pods := [*step.pods_relied_on, *filter(None, [getattr(step, "pod", None)])]:
        current = world.facts().pods.values()
        if not all(pod in current for pod in pods):
            return False
    return all(world.volumes.get(at) is volume for at, volume in volumes.items())


def _change_objects(world, step, _):
    if isinstance(step, objects.CreateClaims):
        for at, claim in step.claims.items():
            world.create_claim(at, ClaimRecord.read(claim))
    elif isinstance(step, objects.WriteRecords):
        for at, (volume, record) in step.records.items():
            world.volumes[at] = replace(volume, record=record)
            if record.stage is Stage.STARTED and (data := world.disks[at].data):
                world.known_ids.add(data.member_id)
    elif isinstance(step, objects.Annotate) and EXAMINED not in step.annotations:
        noted = Defragmentation.read({"metadata": {"annotations": step.annotations}})
        world.volumes[step.ordinal] = replace(step.volume, defragmentation=noted)
    elif isinstance(step, objects.Annotate):
        task, _, report = step.annotations[EXAMINED].partition(" ")
        world.volumes[step.ordinal] = replace(step.volume, reports={task: report})
    elif isinstance(step, objects.DiscardVolume):
        world.delete_claim(step.ordinal)
        if step.pod:
            world.delete_pod(step.ordinal)
    elif isinstance(step, objects.ReplacePod):
        world.delete_pod(step.ordinal)
    else:
        assert isinstance(step, objects.DeleteJob | objects.SetOwners), step


def _command(world, step, group):
    if isinstance(step, commands.AddLearner):
        if group.members.keys() == group.voters:
            learner = Member(world.new_id(), "", step.peer_url, is_learner=True, has_started=False)
            group.members.setdefault(step.ordinal, learner)
        return
    at = next((at for at, member in group.members.items() if member.id == step.member_id), None)
    if at is None:
        return
    if isinstance(step, commands.RemoveMember):
        del group.members[at]
    elif at in world.running():
        if isinstance(step, commands.MoveLeader):
            group.leader = at
        else:
            group.members[at] = replace(group.members[at], is_learner=False)
