"""Writes that are never overwritten, and the check that only a recovery loses any, and only its share."""

from collections.abc import Collection, Sequence
from itertools import count
from math import inf
from typing import NamedTuple

from tests.support.changes import b64


class Entry(NamedTuple):
    """An acknowledged write."""

    key: str
    cluster: str
    revision: int


class Loss(NamedTuple):
    """A lost quorum. The recovery must keep all that this cluster wrote up to `safe_revision`."""

    cluster: str
    safe_revision: int


class Ledger:
    def __init__(self, name: str, call) -> None:
        self._name, self._call, self._serials = name, call, count()
        self.history: list[Entry] = []

    def operate(self) -> None:
        key = f"ledger/{self._name}/{next(self._serials)}"
        header = self._call("kv/put", {"key": b64(key), "value": b64("x")})["header"]
        self.history.append(Entry(key, header["cluster_id"], int(header["revision"])))


def check(entries: Sequence[Entry], losses: Sequence[Loss], keys: Collection[str]) -> int:
    """Returns how many writes the recoveries lost."""
    safe, first_lost, ended = dict(losses), {}, set()
    for at, entry in enumerate(entries):
        assert entry.cluster not in ended, f"{entry} was acknowledged by a cluster that had been replaced"
        if at and entries[at - 1].cluster != entry.cluster:
            ended.add(entries[at - 1].cluster)
        if entry.key not in keys:
            assert entry.revision > safe.get(entry.cluster, inf), f"{entry} is lost, with {losses}"
            first_lost.setdefault(entry.cluster, entry)
        else:
            assert entry.cluster not in first_lost, f"{first_lost[entry.cluster]} is lost, but not {entry}"
    assert ended == safe.keys(), f"the clusters {ended} were replaced, with {losses}"
    return sum(entry.key not in keys for entry in entries)
