"""Which changes of version etcd survives."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

from reconciler.driver import Resource

# For each minor version, what every member must run before it.
_STEPPING_STONES = {6: "3.5.32", 7: "3.6.11"}
# Flags that stop etcd from starting, from that minor version on.
_DROPPED_FLAGS = {6: "enable-v2", 7: "experimental-"}


def wanted_version(resource: Resource) -> str:
    return str(resource.spec["version"]).removeprefix("v")


@lru_cache(maxsize=256)
def parsed(version: str) -> tuple[int, ...]:
    return tuple(map(int, [*re.findall(r"\d+", version), 0, 0, 0][:3]))


def minor(version: str) -> int:
    return parsed(version)[1]


def flag_name(option: str) -> str:
    return re.split("[= ]", option.lstrip("-"))[0]


def why_refused(wanted: str, running: Collection[str], options: Sequence[str]) -> str | None:
    """The oldest member sets the cluster's version, so an upgrade can be undone until the last has it."""
    oldest = min(running, key=parsed, default=wanted)
    now, then = minor(oldest), minor(wanted)
    if then < now:
        return f"etcd cannot go back from {oldest} to {wanted}: set it to 3.{now} again, or restore a backup"
    if then == now:
        return None
    if then > now + 1:
        return f"etcd upgrades one minor version at a time: go from {oldest} to 3.{now + 1} first"
    if then in _STEPPING_STONES and parsed(oldest) < parsed(stone := _STEPPING_STONES[then]):
        return f"etcd {oldest} cannot be upgraded to 3.{then} safely: go to {stone} or later first"
    names = map(flag_name, options)
    if dropped := [name for name in names if name.startswith(_DROPPED_FLAGS.get(then, "="))]:
        return f"etcd 3.{then} does not start with --{dropped[0]}: remove it from etcdOptions"
    return None


def can_bump_revision(version: str) -> bool:
    return parsed(version) >= (3, 5, 10) or (3, 5, 0) > parsed(version) >= (3, 4, 27)
