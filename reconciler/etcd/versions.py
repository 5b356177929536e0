"""Which changes of version etcd survives."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

from reconciler.driver import Resource

# By minor version: the oldest release from which an upgrade to it is safe.
_REQUIRED_BEFORE = {6: "3.5.32", 7: "3.6.11"}
# The experimental flags that 3.7 has as feature gates. Most others only lose their prefix.
_FEATURE_GATES = {
    "initial-corrupt-check": "InitialCorruptCheck",
    "compact-hash-check-enabled": "CompactHashCheck",
    "enable-lease-checkpoint": "LeaseCheckpoint",
    "enable-lease-checkpoint-persist": "LeaseCheckpointPersist",
    "stop-grpc-service-on-defrag": "StopGRPCServiceOnDefrag",
    "txn-mode-write-with-shared-buffer": "TxnModeWriteWithSharedBuffer",
}
_RENAMED = re.compile(
    r"(corrupt|compact-hash|downgrade)-check-time|compaction-(batch-limit|sleep-interval)|memory-mlock"
    r"|watch-progress-notify-interval|warning-(apply|unary-request)-duration|max-learners"
    r"|bootstrap-defrag-threshold-megabytes|snapshot-catchup-entries|peer-skip-client-san-verification"
    r"|enable-distributed-tracing|distributed-tracing-[a-z-]+"
)


def wanted_version(resource: Resource) -> str:
    return str(resource.spec["version"]).removeprefix("v")


@lru_cache(maxsize=256)
def parsed(version: str) -> tuple[int, ...]:
    return tuple(map(int, [*re.findall(r"\d+", version), 0, 0, 0][:3]))


def minor(version: str) -> int:
    return parsed(version)[1]


def newest(versions: Collection[str]) -> str | None:
    return max(versions, key=parsed, default=None)


def flag_name(option: str) -> str:
    return re.split("[= ]", option.lstrip("-"))[0]


def why_refused(wanted: str, running: Collection[str], options: Sequence[str]) -> str | None:
    """Why the cluster cannot move to `wanted`, or None if it can.

    The oldest member sets the cluster's version, so an upgrade can be undone until every member has it.
    """
    oldest = min(running, key=parsed, default=wanted)
    now, then = minor(oldest), minor(wanted)
    if then < now:
        return f"etcd cannot go back from {oldest} to {wanted}: set it to 3.{now} again, or restore a backup"
    if then == now:
        return None
    if then > now + 1:
        return f"etcd upgrades one minor version at a time: go from {oldest} to 3.{now + 1} first"
    if then in _REQUIRED_BEFORE and parsed(oldest) < parsed(required := _REQUIRED_BEFORE[then]):
        return f"etcd {oldest} cannot be upgraded to 3.{then} safely: go to {required} or later first"
    return why_flags_refused(wanted, options)


def why_flags_refused(version: str, options: Sequence[str]) -> str | None:
    """Names the first flag with which this version of etcd would not start, and its replacement."""
    for name in map(flag_name, options):
        is_v2 = name in ("enable-v2", "experimental-enable-v2v3")
        if minor(version) >= (6 if is_v2 else 7) and (is_v2 or name.startswith("experimental-")):
            return f"etcd 3.{minor(version)} does not start with --{name}: {_successor(name)}"
    return None


def _successor(flag: str) -> str:
    name = flag.removeprefix("experimental-")
    if name in _FEATURE_GATES:
        return f"use --feature-gates={_FEATURE_GATES[name]}=true in etcdOptions"
    return f"use --{name} in etcdOptions" if _RENAMED.fullmatch(name) else "remove it from etcdOptions"


def can_bump_revision(version: str) -> bool:
    return parsed(version) >= (3, 5, 10) or (3, 5, 0) > parsed(version) >= (3, 4, 27)
