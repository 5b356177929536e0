"""Follows the sources, and passes on each new content."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path

from reconciler.daemon.sources.content import Content, from_checkout, from_folders
from reconciler.daemon.sources.folder_watch import watching
from reconciler.daemon.sources.git_remote import Checkout
from reconciler.daemon.waiting import first_of
from reconciler.manifests.problems import Problem

# Some file systems report no changes.
_REREAD_SECONDS = 60


class Feed:
    def __init__(
        self, pack_folders: Sequence[Path], resources: Path | None, checkout: Checkout | None
    ) -> None:
        self._pack_folders, self._resources, self._checkout = pack_folders, resources, checkout
        self._changed = asyncio.Event()
        self._last: Content | None = None

    @property
    def has_resources(self) -> bool:
        return bool(self._resources or self._checkout)

    @property
    def is_remote(self) -> bool:
        return self._checkout is not None

    async def first(self) -> Content:
        if self._checkout:
            await self._checkout.update()
        self._last = await self._read()
        return self._last

    async def follow(self, publish: Callable[[Content], Awaitable[None]]) -> None:
        remote = [self._checkout.follow(self._changed)] if self._checkout else []
        await first_of(self._reread(publish), *remote)

    async def _reread(self, publish: Callable[[Content], Awaitable[None]]) -> None:
        while True:
            folders = self._folders()
            async with watching(folders, self._changed):
                self._changed.clear()
                content = await self._read()
                if self._last is None or content.fingerprint() != self._last.fingerprint():
                    # Files that change while they are read give a mix of two versions.
                    if (await self._read()).fingerprint() != content.fingerprint():
                        continue
                    self._last = content
                    await publish(content)
                if folders == self._folders():
                    await first_of(self._changed.wait(), asyncio.sleep(_REREAD_SECONDS))

    def _folders(self) -> list[Path]:
        packs = self._last.packs if self._last and self._pack_folders else ()
        libraries = [folder for pack in packs for folder in pack.library_folders]
        return [*self._pack_folders, *libraries, *filter(None, [self._resources])]

    async def _read(self) -> Content:
        if (checkout := self._checkout) is None:
            return await asyncio.to_thread(from_folders, self._pack_folders, self._resources)
        async with checkout.lock:
            if checkout.commit is None:
                missing = [checkout.problem or Problem("has not been fetched", file=checkout.repository.url)]
                return Content(pack_problems=missing, document_problems=missing)
            content = await asyncio.to_thread(
                from_checkout, self._pack_folders, checkout.root, checkout.repository.path, checkout.commit
            )
        return replace(content, remote_problem=checkout.problem)
