"""Fetches an address through the cache. A tag or a branch is looked up each time, and a pin only once."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from reconciler.inputs.remote.addresses import Address, GitAddress, OciAddress
from reconciler.inputs.remote.archive import Snapshot, unpack
from reconciler.inputs.remote.cache import PackCache
from reconciler.inputs.remote.git_packs import snapshot_of
from reconciler.inputs.remote.work_tree import WorkTree
from reconciler.manifests.problems import InputError, Problem

Result = TypeVar("Result")

# For a whole push or pull.
_REGISTRY_SECONDS = 120


class Fetcher(ExitStack):
    """For one address. What it has put into temporary folders lasts until it is closed."""

    def __init__(self, address: Address, cache: PackCache, git_secret: Path | None = None) -> None:
        super().__init__()
        self.address, self._cache, self._git_secret = address, cache, git_secret
        self._tree: WorkTree | None = None
        self._last: Snapshot | None = None

    async def fetch(self) -> Snapshot:
        """Raises InputError. It never falls back on what a tag or branch held earlier."""
        address = self.address
        snapshot = await asyncio.to_thread(self._known, address.pin) if address.pin else None
        if snapshot is None:
            snapshot = await (
                self._from_git(address) if isinstance(address, GitAddress) else self._from_registry(address)
            )
        await asyncio.to_thread(self._cache.keep, address.at(snapshot.revision), snapshot)
        self._last = snapshot
        return snapshot

    def folders(self) -> list[Path]:
        """For a command, which fetches once and has no event loop."""
        return list(unpack(asyncio.run(self.fetch()).archive, self._scratch(), str(self.address)))

    def _scratch(self) -> Path:
        return Path(self.enter_context(scratch_folder()))

    def _known(self, revision: str) -> Snapshot | None:
        is_unchanged = self._last and self._last.revision == revision
        return self._last if is_unchanged else self._cache.get(self.address.at(revision))

    async def _from_git(self, address: GitAddress) -> Snapshot:
        tree = self._tree = self._tree or WorkTree(address.url, self._git_secret, self._scratch())
        commit = await tree.fetch(address.ref or "HEAD")
        if address.pin not in (None, commit):
            raise InputError(Problem(f"is not a commit's ID, but leads to {commit}", file=str(address)))
        if known := await asyncio.to_thread(self._known, commit):
            return known
        await tree.check_out(commit)
        return await asyncio.to_thread(snapshot_of, tree, address, commit)

    async def _from_registry(self, address: OciAddress) -> Snapshot:
        # oras is slow to import, so that happens only when a registry is asked, and beside the event loop.
        def pull() -> Snapshot:
            from reconciler.inputs.remote import artifact

            return artifact.pull(address, self._known)

        return await in_time(pull, address)


def scratch_folder() -> TemporaryDirectory[str]:
    try:
        return TemporaryDirectory(prefix="reconciler-")
    except OSError as error:
        message = f"remote packs need a temporary folder ({error.strerror}): mount one at /tmp, or set TMPDIR"
        raise InputError(Problem(message)) from None


async def in_time(work: Callable[[], Result], address: OciAddress) -> Result:
    """Unlike with `asyncio.to_thread`, a registry that hangs holds up neither the next try nor the exit."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        return await asyncio.wait_for(asyncio.wrap_future(future), _REGISTRY_SECONDS)
    except TimeoutError:
        message = f"the registry took over {_REGISTRY_SECONDS} s"
        raise InputError(Problem(message, file=str(address))) from None
