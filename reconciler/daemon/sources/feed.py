"""Follows the sources, and passes on each new content."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from reconciler.daemon.sources.content import Content, combine
from reconciler.daemon.sources.folder_source import FolderSource
from reconciler.daemon.sources.folder_watch import watching
from reconciler.daemon.sources.git_remote import Checkout
from reconciler.daemon.sources.git_source import GitSource
from reconciler.daemon.sources.remote_packs import RemotePacks, with_remote_packs
from reconciler.daemon.waiting import first_of
from reconciler.manifests.problems import Problem
from reconciler.packs.loader import load_packs

# Some file systems report no changes.
_REREAD_SECONDS = 60
# How long the start waits for further remotes once one has been tried.
_SLOW_REMOTE_SECONDS = 5

# Decides which packs are served, and so which manifests are worth keeping.
ChoosePacks = Callable[[Content], Awaitable[Content]]


class Feed:
    def __init__(
        self,
        pack_folders: Sequence[Path],
        resources: Sequence[Path] | None,
        checkouts: Sequence[Checkout] | None,
        remote_packs: Sequence[RemotePacks] = (),
    ) -> None:
        self._remote_packs = remote_packs
        self._pack_folders, self._resources, self._checkouts = pack_folders, resources or (), checkouts or ()
        self._sources: list[FolderSource | GitSource] = [
            *map(FolderSource, self._resources),
            *(GitSource(checkout, self._checkouts) for checkout in self._checkouts),
        ]
        self._bundled_packs = cache(lambda: load_packs([]))
        self._library_folders: list[Path] = []
        self._changed = asyncio.Event()
        self._last: Content | None = None

    @property
    def has_resources(self) -> bool:
        return bool(self._sources)

    @property
    def is_remote(self) -> bool:
        return bool(self._checkouts or self._remote_packs)

    async def fetch(self, *, once: bool) -> None:
        """Runs until it is cancelled. Each remote has a task of its own, so a slow one delays no other."""
        async with asyncio.TaskGroup() as group:
            for checkout in self._checkouts:
                others = [other for other in self._checkouts if other is not checkout]
                group.create_task(checkout.update() if once else checkout.follow(self._changed, others))
            for remote in self._remote_packs:
                group.create_task(remote.follow(self._changed, once=once))
            await asyncio.Event().wait()

    async def first(self, choose: ChoosePacks, *, once: bool) -> Content:
        """`fetch` must be running."""
        remotes: list[Checkout | RemotePacks] = [*self._checkouts, *self._remote_packs]
        if remotes:
            await first_of(*(remote.has_been_tried.wait() for remote in remotes))
        with suppress(TimeoutError):
            async with asyncio.timeout(None if once else _SLOW_REMOTE_SECONDS):
                for remote in remotes:
                    await remote.has_been_tried.wait()
        self._last = await self._read(choose)
        return self._last

    async def follow(self, choose: ChoosePacks, publish: Callable[[Content], None]) -> None:
        while True:
            folders = self._folders()
            async with watching(folders, self._changed):
                self._changed.clear()
                content = await self._read(choose)
                if self._last is None or content.fingerprint() != self._last.fingerprint():
                    # Files that change while they are read give a mix of two versions.
                    if (await self._read(choose)).fingerprint() != content.fingerprint():
                        continue
                    self._last = content
                    publish(content)
                if folders == self._folders():
                    await first_of(self._changed.wait(), asyncio.sleep(_REREAD_SECONDS))

    def _folders(self) -> list[Path]:
        return [*self._pack_folders, *self._library_folders, *self._resources]

    async def _read(self, choose: ChoosePacks) -> Content:
        async with AsyncExitStack() as locks:
            for checkout in self._checkouts:
                await locks.enter_async_context(checkout.lock)
            content = await choose(await asyncio.to_thread(self._read_packs))
            return await asyncio.to_thread(self._with_manifests, content)

    def _read_packs(self) -> Content:
        sources = [source.read_packs() for source in self._sources]
        if self._pack_folders or self._remote_packs:
            packs, problems = load_packs(self._pack_folders) if self._pack_folders else ([], [])
            self._library_folders = [folder for pack in packs for folder in pack.library_folders]
            return with_remote_packs(packs, problems, [item.state for item in self._remote_packs], sources)
        if any(source.packs for source in sources):
            return combine([], [], sources)
        if all(source.has_no_packs for source in sources):
            return combine(*self._bundled_packs(), sources)
        # A source that failed may hold its own pack of a bundled kind, and ours would restart its pods.
        hint = (
            "no source has given a pack: to use a bundled one meanwhile, name it, as in --packs bundled:etcd"
        )
        return combine([], [Problem(hint, is_warning=True)], sources)

    def _with_manifests(self, content: Content) -> Content:
        kinds = frozenset(kind for pack in content.served_packs for kind in pack.kinds)
        pairs = zip(self._sources, content.sources, strict=True)
        return replace(content, sources=[source.with_manifests(read, kinds) for source, read in pairs])
