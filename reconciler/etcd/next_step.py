"""The order of the steps: protect the data, repair, change the members, restart them, and tidy up."""

from collections.abc import Sequence

from reconciler.etcd.actions import Step
from reconciler.etcd.disasters import recovery, restoring, tasks
from reconciler.etcd.steps import auth, bootstrap, joining, leaving, restarts, space, volumes
from reconciler.etcd.survey import Phase, Survey
from reconciler.etcd.tls import upkeep
from reconciler.manifests.objects import Manifest


def next_step(found: Survey, desired: Sequence[Manifest]) -> Step | None:
    if found.phase in (Phase.CLEARING, Phase.UNSURE):
        return None
    if found.phase is Phase.RECOVERING:
        return (
            upkeep.next_step(found, desired) or tasks.run_again(found) or recovery.next_step(found, desired)
        )
    if found.phase is Phase.RESERVING:
        return _found(found, desired) if found.size else None
    return (
        (volumes.keep_records(found) if found.phase is Phase.FORMED else None)
        or volumes.set_owners(found)
        or upkeep.next_step(found, desired)
        or (None if found.is_hibernating else _while_awake(found, desired))
        # Last, because a storage class that cannot grow refuses it for ever.
        or volumes.grow_claim(found)
    )


def _found(found: Survey, desired: Sequence[Manifest]) -> Step | None:
    step = upkeep.next_step(found, desired)
    if step or not upkeep.is_equipped(found) or auth.awaited_password(found):
        return step
    start = restoring.start_of(found)
    if start is restoring.Start.UNDECIDED:
        return tasks.run_again(found)
    if step := bootstrap.reserve(found, desired):
        return step
    return bootstrap.permit(found) if start is restoring.Start.EMPTY else restoring.finish(found)


def _while_awake(found: Survey, desired: Sequence[Manifest]) -> Step | None:
    if found.leader is None or found.membership.strangers or not found.size:
        return restarts.restart_sick(found)
    return (
        leaving.remove_lost(found)
        or leaving.discard_volume(found)
        or restarts.restart_sick(found)
        or auth.authenticate(found)
        or space.disarm(found)
        or leaving.remove_unwanted(found)
        or joining.join(found, desired)
        or restarts.restart_healthy(found)
        or space.defragment(found)
    )
