"""What the pack's Jobs do to the disks, and what they say."""

import re

from reconciler.etcd.state.facts import Member
from tests.etcd.simulation.etcd import Data, Group


class Failed(Exception):
    pass


def run(world, task):
    """Returns the Job's last words."""
    disk = world.disks.get(task.get("ordinal"))
    if task["kind"] not in ("tidy", "backup", "look", "trial"):
        assert task["ordinal"] not in world.running(), "a Job worked on the volume of a running member"
    if disk and disk.is_unreadable:
        # The first release's script takes a folder that it cannot list for an empty one.
        if task["kind"] == "compare" and world.has_released_pack:
            return "empty"
        raise Failed("permission denied")
    return _KINDS[task["kind"]](world, task, disk)


def _backup(world, task, disk):
    if (name := world.back_up()) is None:
        raise Failed("context deadline exceeded")
    return name


def _choose(world, task):
    if task["snapshot"] != "latest":
        return task["snapshot"] if task["snapshot"] in world.backups else None
    pattern = f"Z-({task.get('lineages', '[0-9a-f]+')})-"
    return max((name for name in world.backups if re.search(pattern, name)), default=None)


def _restore(world, task, disk):
    if (name := _choose(world, task)) is None:
        raise Failed("there is no snapshot")
    token = task["token"] + ("" if world.has_released_pack else task.get("sourceID", ""))
    writes, archived = (
        world.backups[name],
        task["snapshot"] == "latest" and world.archives.get(name.split("-")[1]),
    )
    if archived and "replay" not in task:
        raise Failed(f"an archive continues {name}, so another Job takes over")
    if archived:
        writes, name = writes | archived.writes, f"{name}+{archived.revision}"
    return _install(world, task, disk, writes, (token, name))


def _install(world, task, disk, writes, restored):
    if disk.data is None:
        at, member_id = task["ordinal"], world.new_id()
        member = Member(member_id, f"demo-{at}", task["peerURL"], has_started=False)
        group = Group(world.new_id(), world.namespace, {at: member}, first_revision=world.clock * 1000)
        disk.data = Data(group, member_id, writes, restored)
    if (disk.data.restored or [""])[0] not in (restored[0], restored[0].partition("@")[0]):
        raise Failed("the volume already holds data")
    return disk.data.restored[1]


def _fence(world, task, disk):
    if disk.data and task["startTime"] not in (disk.data.restored or [""])[0]:
        disk.set_aside[task["startTime"]], disk.data = disk.data, None
    return ""


def _survivor(world, task, disk):
    _fence(world, task, disk)
    newest = max(disk.set_aside, default="")
    data = disk.set_aside[newest] if newest > task["lastDoneTime"] else None
    if data and data.is_damaged:
        raise Failed(f"etcd cannot open a copy of etcd-data-demo-{task['ordinal']}")
    return data


def _compare(world, task, disk):
    data = _survivor(world, task, disk)
    if world.has_released_pack:
        return f"revision {data.revision}" if data else "empty"
    if disk.set_aside and not data:
        return "volume: set aside"
    return f"volume: revision {data.revision} cluster {data.group.id}" if data else "volume: empty"


def _rebuild(world, task, disk):
    if (data := _survivor(world, task, disk)) is None:
        raise Failed(f"etcd-data-demo-{task['ordinal']} is empty")
    return _install(world, task, disk, data.writes, (task["token"], "survivor"))


def _tidy(world, task, disk):
    if disk.data is None and not world.has_released_pack:
        raise Failed("the volume holds no running member's data")
    disk.set_aside = {}
    return ""


_KINDS = {
    "backup": _backup,
    "look": lambda world, task, _: _choose(world, task) or "nothing",
    "restore": _restore,
    "fence": _fence,
    "compare": _compare,
    "rebuild": _rebuild,
    "tidy": _tidy,
    "trial": lambda *_: "",
}
