"""Follows one --packs in git or a registry, and holds on to its last good revision."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from reconciler.daemon.sources.content import Content, SourceContent, combine
from reconciler.inputs.remote.addresses import Address
from reconciler.inputs.remote.archive import Snapshot, unpack
from reconciler.inputs.remote.cache import PackCache
from reconciler.inputs.remote.fetch import Fetcher, scratch_folder
from reconciler.kube.backoff import backoff, jittered
from reconciler.manifests.problems import InputError, Problem, raise_errors
from reconciler.packs.loader import load_packs
from reconciler.packs.pack import Pack

log = logging.getLogger(__name__)


class RemoteState(NamedTuple):
    # Of the last revision that this process fetched, and in which every pack loaded.
    packs: Sequence[Pack]
    problems: Sequence[Problem] = ()
    # What an earlier process last served. It may be outdated, so it is only for when a fetch has failed.
    cached_packs: Sequence[Pack] = ()


class RemotePacks:
    def __init__(self, address: Address, interval: float, git_secret: Path | None = None) -> None:
        self._address, self._interval, self.git_secret = address, interval, git_secret
        self._cache = PackCache()
        self._last_good: Snapshot | None = None
        # Replaced whole, as another thread reads it.
        self.state = RemoteState(
            (), [Problem("has not been fetched yet", file=str(address), is_warning=True)]
        )
        self.has_been_tried = asyncio.Event()

    async def follow(self, changed: asyncio.Event, *, once: bool) -> None:
        """Returns when there is nothing more to learn: after one try if `once`, or when a pin has loaded."""
        failures = 0
        with Fetcher(self._address, self._cache, self.git_secret) as fetcher:
            while True:
                before, self.state = self.state, await self._next_state(fetcher)
                self.has_been_tried.set()
                if before != self.state:
                    changed.set()
                if once or (self._address.pin and not self.state.problems):
                    return
                failures = failures + 1 if self.state.problems else 0
                delay = backoff(failures, 1, self._interval) if failures else jittered(self._interval)
                await asyncio.sleep(delay)

    async def _next_state(self, fetcher: Fetcher) -> RemoteState:
        try:
            state = RemoteState(await self._take(await fetcher.fetch()))
        except InputError as error:
            state = await self._after_failure(error.problems)
        except Exception as error:  # whatever a source holds must not end the process
            state = await self._after_failure(
                [Problem(f"cannot be read: {error!r}", file=str(self._address))]
            )
        # Each time, so that the entry is neither evicted nor left damaged.
        if self._last_good and not self._address.pin:
            await asyncio.to_thread(self._cache.keep, self._address, self._last_good)
        return state

    async def _take(self, snapshot: Snapshot) -> Sequence[Pack]:
        if snapshot == self._last_good:
            return self.state.packs
        packs, self._last_good = await asyncio.to_thread(self._load, snapshot), snapshot
        for pack in packs:
            name = " ".join(filter(None, [pack.kind.name, pack.definition.version]))
            log.info("fetched the pack %s from %s, at %s", name, self._address, snapshot.revision)
        return packs

    async def _after_failure(self, problems: Sequence[Problem]) -> RemoteState:
        if self._last_good is None:
            return RemoteState(
                (), problems, self.state.cached_packs or await asyncio.to_thread(self._load_cached)
            )
        message = f"its last good revision keeps running, which is {self._last_good.revision}"
        return RemoteState(
            self.state.packs, [*problems, Problem(message, file=str(self._address), is_warning=True)]
        )

    def _load(self, snapshot: Snapshot) -> list[Pack]:
        with scratch_folder() as folder:
            packs, problems = load_packs(unpack(snapshot.archive, Path(folder), str(self._address)))
        raise_errors(problems)
        return packs

    def _load_cached(self) -> Sequence[Pack]:
        try:
            return self._load(snapshot) if (snapshot := self._cache.get(self._address)) else ()
        except InputError:
            return ()


def with_remote_packs(
    local: Sequence[Pack],
    problems: Sequence[Problem],
    remotes: Sequence[RemoteState],
    sources: Sequence[SourceContent],
) -> Content:
    """Where two --packs differ on a kind neither is taken, so the revision that is running goes on."""
    problems = [*problems, *(problem for remote in remotes for problem in remote.problems)]
    first, contested = {pack.kind.group_kind: pack for pack in local}, set()
    for pack in (pack for remote in remotes for pack in remote.packs):
        if (other := first.setdefault(pack.kind.group_kind, pack)).digest != pack.digest:
            message = f"{other.origin} also defines {pack.kind.name}: load only one of them"
            problems.append(Problem(message, file=pack.origin))
            contested.add(pack.kind.group_kind)
    content = combine([pack for kind, pack in first.items() if kind not in contested], problems, sources)
    return replace(content, cached_packs=[pack for remote in remotes for pack in remote.cached_packs])
