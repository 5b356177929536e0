"""Keeps a folder at the newest commit of a remote's ref."""

import asyncio
import os
import shutil
import signal
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from reconciler.daemon.sources import git_access
from reconciler.daemon.waiting import first_of
from reconciler.kube.backoff import backoff
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.secrets import Redactor

_COMMAND_SECONDS = 120
_SUBMODULE_MODE = "160000 "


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
        self.root = scratch.resolve() / "repository"
        # None while the folder holds no whole commit.
        self.commit: str | None = None
        # Their paths in that commit. They are not fetched.
        self.submodules: list[str] = []
        self.problem: Problem | None = None
        self.has_been_tried = asyncio.Event()
        # Held while the folder changes or is read.
        self.lock = asyncio.Lock()
        self._scratch = scratch.resolve()
        self._git_folder = self._scratch / "git"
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
            # A command that was cut short leaves locks behind.
            shutil.rmtree(self._git_folder, ignore_errors=True)
        self.has_been_tried.set()

    async def _update(self, others: Sequence["Checkout"]) -> None:
        self.root.mkdir(exist_ok=True)
        if not self._git_folder.exists():
            await self._git("init", "--quiet")
        source = (self.repository.url, f"+{self.repository.ref}:refs/wanted")
        await self._git("fetch", "--quiet", "--depth=1", "--no-tags", "--", *source)
        commit = await self._git("rev-parse", "refs/wanted^{commit}")
        if commit != self.commit:
            entries = (await self._git("ls-tree", "-r", "-z", commit)).split("\0")
            async with self.lock:
                self.commit = None
                await self._git("read-tree", "--reset", "-u", commit)
                await self._git("clean", "--quiet", "-ffdx")
                self.submodules = [
                    item.partition("\t")[2] for item in entries if item.startswith(_SUBMODULE_MODE)
                ]
                self.commit = commit
                for other in others:
                    other.hurry()

    async def _git(self, *arguments: str) -> str:
        redactor, url = Redactor(), self.repository.url
        variables = git_access.environment(url, self.repository.secret, self._scratch, redactor)
        try:
            process = await asyncio.create_subprocess_exec(
                "git",
                *arguments,
                cwd=self.root,
                env=variables | {"GIT_DIR": str(self._git_folder), "GIT_WORK_TREE": str(self.root)},
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise InputError(Problem(f"--git needs git, which cannot be run: {error.strerror}")) from None
        try:
            output, errors = await asyncio.wait_for(process.communicate(), _COMMAND_SECONDS)
        except TimeoutError:
            raise InputError(
                Problem(f"git {arguments[0]} took over {_COMMAND_SECONDS} s", file=url)
            ) from None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # with its ssh or HTTP helper
                await process.wait()
        if process.returncode:
            said = " ".join(redactor.text(errors.decode(errors="replace")).split())[:500]
            raise InputError(Problem(f"git {arguments[0]} failed: {said}", file=url))
        return os.fsdecode(output).strip()
