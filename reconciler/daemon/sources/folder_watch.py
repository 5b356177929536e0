"""Tells when folders change, also by the swap of a link, as a ConfigMap's mount and git-sync do it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

import watchfiles

log = logging.getLogger(__name__)

# A change counts once the files have been quiet for this long, so that a checkout is seen whole.
_QUIET_MILLISECONDS = 200
_LONGEST_MILLISECONDS = 10_000


@asynccontextmanager
async def watching(folders: Iterable[Path], changed: asyncio.Event) -> AsyncIterator[None]:
    """A watch follows a link only once, so after each change it must be made anew."""
    given = [folder.absolute() for folder in folders]
    targets = {folder.resolve() for folder in given if folder.is_dir()}
    # Replacing a folder or a link is reported only to a watch on its parent.
    replaceable = {*given, *(path for folder in given for path in folder.parents if path.is_symlink())}
    entries = {path.parent.resolve() / path.name for path in replaceable}
    watches = [
        _watch(targets, changed, None),
        _watch({entry.parent for entry in entries if entry.parent.is_dir()}, changed, set(map(str, entries))),
    ]
    tasks = list(map(asyncio.create_task, watches))
    try:
        await asyncio.sleep(0)  # each watch is in place after its task's first step
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def _watch(folders: set[Path], changed: asyncio.Event, only: set[str] | None) -> None:
    if not folders:
        return
    usual = watchfiles.DefaultFilter()
    try:
        async for _ in watchfiles.awatch(
            *folders,
            watch_filter=lambda change, path: usual(change, path) if only is None else path in only,
            recursive=only is None,
            step=_QUIET_MILLISECONDS,
            debounce=_LONGEST_MILLISECONDS,
            ignore_permission_denied=True,
        ):
            changed.set()
    except (OSError, RuntimeError) as error:
        log.warning("cannot watch for changed files, so they are read only now and then: %s", error)
