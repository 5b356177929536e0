"""Proves a history of reads, writes and compare-and-swaps on etcd's keys linearizable.

In general that takes a search. Here etcd's revisions suggest an order, and it is enough to check that this
order obeys both the clock and the rules of a register. Keys are independent, so each is checked by itself.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from math import inf
from typing import NamedTuple


class Version(NamedTuple):
    """A key's value and its mod_revision. No value is written twice, and a missing key has ("", 0)."""

    value: str = ""
    revision: int = 0


@dataclass(frozen=True)
class Operation:
    key: str
    start: float
    # What it tried to write, or None for a read. With `expected`, only over that value.
    value: str | None = None
    expected: str | None = None
    # The rest is from the reply. Without one, the write may take effect at any later time, or never.
    end: float = inf
    # A recovery makes a cluster with another ID, which may have lost writes.
    cluster: str | None = None
    # What the key had before. A write without a reply that no operation saw can be left out.
    saw: Version | None = None
    # If it wrote.
    revision: int | None = None

    def as_json(self) -> str:
        """For a reader, or another checker. JSON has no infinity."""
        return json.dumps(asdict(self) | {"end": self.end if self.cluster else None})


class NotLinearizable(AssertionError):
    pass


def check(history: Iterable[Operation]) -> int:
    """Returns the number of clusters. Each may begin with any value that an earlier one had."""
    history = list(history)
    writes = {(item.key, item.value): item for item in history if item.value is not None}
    registers = defaultdict(list)
    for item in history:
        if item.cluster:
            registers[item.cluster, item.key].append(item)
    for (cluster, key), answered in registers.items():
        _check_register(sorted([*answered, *_implied(answered, writes)], key=_place), f"{key} in {cluster}")
    return len({cluster for cluster, _ in registers})


def _implied(answered: list[Operation], writes: dict) -> Iterator[Operation]:
    """The writes that this cluster's replies show, though it acknowledged none of them."""
    known = {Version(), *(Version(item.value, item.revision) for item in answered if item.revision)}
    first = min(item.saw.revision for item in answered)
    for version in {item.saw for item in answered} - known:
        write = writes.get((answered[0].key, version.value))
        is_inherited = version.revision == first
        if write is None or (write.cluster and not (write.revision == version.revision and is_inherited)):
            raise NotLinearizable(f"{answered[0].key} had {version}, which nobody wrote so")
        expected = None if is_inherited else write.expected
        yield replace(write, end=inf, saw=None, revision=version.revision, expected=expected)


def _place(item: Operation) -> tuple[int, bool, float]:
    return item.revision or item.saw.revision, item.revision is None, item.start


def _check_register(order: list[Operation], name: str) -> None:
    state, latest, seen_values = Version(), order[0], set()
    for item in order:
        if item.end < latest.start:
            raise NotLinearizable(f"{name}: {latest} began after {item} had ended, and saw an older state")
        latest = max(latest, item, key=lambda each: each.start)
        if item.saw not in (None, state):
            raise NotLinearizable(f"{name}: {item} did not see {state}")
        should_write = item.value is not None and item.expected in (None, state.value)
        if should_write != (item.revision is not None) or (should_write and item.value in seen_values):
            raise NotLinearizable(f"{name}: {item} is not what a register does at {state}")
        if should_write:
            state = Version(item.value, item.revision)
            seen_values.add(item.value)
