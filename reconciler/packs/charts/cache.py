"""Remembers what helm returned for each input, so that a resync or a repair starts no process."""

import math
import threading
import time
import zlib
from collections import OrderedDict
from typing import NamedTuple

import orjson

from reconciler.manifests.objects import digest
from reconciler.packs.charts.chart import Chart
from reconciler.packs.charts.helm import HelmFailed
from reconciler.packs.charts.output import ChartObject, Release, Unstable, run_helm
from reconciler.packs.templating import budget

MAX_BYTES = 64 << 20
# For failures that may be the machine's, such as a missing helm or a timeout.
RETRY_SECONDS = 60
_BYTES_PER_ENTRY = 400


class _Entry(NamedTuple):
    # Compressed JSON: the objects, or the message of a failure.
    data: bytes
    expires_at: float = math.inf

    @property
    def size(self) -> int:
        return len(self.data) + _BYTES_PER_ENTRY


class Cache:
    """Drops the entries that were used longest ago. Any thread may use it."""

    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._room = max_bytes
        self._lock = threading.Lock()

    def objects(self, chart: Chart, release: Release, owner_uid: str) -> list[ChartObject]:
        """Copies, for the caller to change. Raises HelmFailed, or MustWait where no process may start.

        The UID keeps a resource from getting the random values of an earlier one of its name.
        """
        key = digest([chart.digest, chart.rule.kube_version, chart.rule.api_versions, *release, owner_uid])
        if (entry := self._get(key)) is None:
            with budget.waiting():
                entry = _run(chart, release)
            self._put(key, entry)
        result = orjson.loads(zlib.decompress(entry.data))
        if isinstance(result, str):
            raise HelmFailed(result, may_pass=entry.expires_at < math.inf)
        return [
            ChartObject(manifest, source, [Unstable(tuple(path), other) for path, other in unstable], is_anew)
            for manifest, source, unstable, is_anew in result
        ]

    def _get(self, key: str) -> _Entry | None:
        with self._lock:
            entry = self._entries.get(key)
            if entry is None or entry.expires_at < time.monotonic():
                return None
            self._entries.move_to_end(key)
            return entry

    def _put(self, key: str, entry: _Entry) -> None:
        with self._lock:
            if replaced := self._entries.pop(key, None):
                self._room += replaced.size
            self._entries[key] = entry
            self._room -= entry.size
            while self._room < 0:
                self._room += self._entries.popitem(last=False)[1].size


def _run(chart: Chart, release: Release) -> _Entry:
    try:
        objects = run_helm(chart, release)
    except HelmFailed as error:
        expires_at = time.monotonic() + RETRY_SECONDS if error.may_pass else math.inf
        return _Entry(zlib.compress(orjson.dumps(str(error))), expires_at)
    rows = [[item.manifest, item.source, [*map(list, item.unstable)], item.is_named_anew] for item in objects]
    return _Entry(zlib.compress(orjson.dumps(rows)))


SHARED = Cache()
