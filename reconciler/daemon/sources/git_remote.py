"""Keeps a folder at the newest commit of a remote's ref."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from reconciler.daemon.waiting import first_of
from reconciler.inputs.remote.work_tree import WorkTree
from reconciler.kube.backoff import backoff
from reconciler.manifests.problems import InputError, Problem


@dataclass(frozen=True)
class Repository:
    url: str
    ref: str
    path: str
    interval: float
    secret: Path | None


class Checkout:
    def __init__(self, repository: Repository, scratch: Path) -> None:
        self.repository = repository
        self.tree = WorkTree(repository.url, repository.secret, scratch)
        self.root = self.tree.root
        # None while the folder holds no whole commit.
        self.commit: str | None = None
        self.problem: Problem | None = None
        self.has_been_tried = asyncio.Event()
        # Held while the folder changes or is read.
        self.lock = asyncio.Lock()
        # Set to fetch before the interval is over; `_is_hurried` lasts until that fetch has ended.
        self._is_due = asyncio.Event()
        self._is_hurried = False

    @property
    def is_catching_up(self) -> bool:
        """A fetch is awaited that may show what another source has just lost. A failing one is not."""
        return self.problem is None and (self._is_hurried or not self.has_been_tried.is_set())

    def hurry(self) -> None:
        self._is_hurried = True
        self._is_due.set()

    async def follow(self, changed: asyncio.Event, others: Sequence["Checkout"]) -> None:
        """A new commit hurries the `others`: a resource that it removes may have moved to one of them."""
        failures, interval = 0, self.repository.interval
        while True:
            before = (self.commit, self.problem, self.is_catching_up)
            self._is_due.clear()
            await self.update(others)
            async with self.lock:
                self._is_hurried = self._is_due.is_set()
            if before != (self.commit, self.problem, self.is_catching_up):
                changed.set()
            failures = failures + 1 if self.problem else 0
            delay = backoff(failures, 1, interval) if failures else interval
            await first_of(asyncio.sleep(delay), self._is_due.wait())

    async def update(self, others: Sequence["Checkout"] = ()) -> None:
        try:
            await self._update(others)
            self.problem = None
        except InputError as error:
            self.problem = error.problems[0]
        self.has_been_tried.set()

    async def _update(self, others: Sequence["Checkout"]) -> None:
        commit = await self.tree.fetch(self.repository.ref)
        if commit != self.commit:
            async with self.lock:
                self.commit = None
                await self.tree.check_out(commit)
                self.commit = commit
                for other in others:
                    other.hurry()
