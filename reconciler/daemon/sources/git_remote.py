"""Keeps a folder at the newest commit of a remote's ref."""

import asyncio
import os
import shutil
import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from reconciler.daemon.sources import git_access
from reconciler.kube.backoff import backoff
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.secrets import Redactor

_COMMAND_SECONDS = 120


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
        self.problem: Problem | None = None
        # Held while the folder changes or is read.
        self.lock = asyncio.Lock()
        self._scratch = scratch.resolve()
        self._git_folder = self._scratch / "git"

    async def follow(self, changed: asyncio.Event) -> None:
        failures, interval = 0, self.repository.interval
        while True:
            failures = failures + 1 if self.problem else 0
            await asyncio.sleep(backoff(failures, 1, interval) if failures else interval)
            before = (self.commit, self.problem)
            await self.update()
            if before != (self.commit, self.problem):
                changed.set()

    async def update(self) -> None:
        try:
            await self._update()
            self.problem = None
        except InputError as error:
            self.problem = error.problems[0]
            # A command that was cut short leaves locks behind.
            shutil.rmtree(self._git_folder, ignore_errors=True)

    async def _update(self) -> None:
        self.root.mkdir(exist_ok=True)
        if not self._git_folder.exists():
            await self._git("init", "--quiet")
        source = (self.repository.url, f"+{self.repository.ref}:refs/wanted")
        await self._git("fetch", "--quiet", "--depth=1", "--no-tags", "--", *source)
        commit = await self._git("rev-parse", "refs/wanted^{commit}")
        if commit != self.commit:
            async with self.lock:
                self.commit = None
                await self._git("read-tree", "--reset", "-u", commit)
                await self._git("clean", "--quiet", "-ffdx")
                self.commit = commit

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
        return output.decode().strip()
