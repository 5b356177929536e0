"""A shallow copy of one commit of a remote repository, and what may be missing from it."""

import asyncio
import os
import re
import shutil
import signal
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from reconciler.inputs import unread
from reconciler.inputs.remote import git_access
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.secrets import Redactor
from reconciler.packs.pack import Pack

_COMMAND_SECONDS = 120
_SUBMODULE_MODE = "160000 "


class WorkTree:
    def __init__(self, url: str, secret: Path | None, scratch: Path) -> None:
        self.root = scratch.resolve() / "repository"
        self._url, self._secret, self._scratch = url, secret, scratch.resolve()
        self._git_folder = self._scratch / "git"
        # Their paths in the commit that is checked out. They are not fetched.
        self._submodules: list[str] = []

    async def fetch(self, ref: str) -> str:
        """Returns the ref's commit, and leaves the files as they are."""
        self.root.mkdir(exist_ok=True)
        if not self._git_folder.exists():
            await self._git("init", "--quiet")
        wanted = f"+{ref}:refs/wanted"
        try:
            await self._git("fetch", "--quiet", "--depth=1", "--no-tags", "--", self._url, wanted)
        except InputError as error:
            problem = error.problems[0]
            if re.fullmatch("[0-9a-f]{7,39}", ref) and "couldn't find remote ref" in problem.message:
                message = f"{problem.message}: if that is a commit, give its whole ID"
                raise InputError(replace(problem, message=message)) from None
            raise
        return await self._git("rev-parse", "refs/wanted^{commit}")

    async def check_out(self, commit: str) -> None:
        entries = (await self._git("ls-tree", "-r", "-z", commit)).split("\0")
        await self._git("read-tree", "--reset", "-u", commit)
        await self._git("clean", "--quiet", "-ffdx")
        self._submodules = [item.partition("\t")[2] for item in entries if item.startswith(_SUBMODULE_MODE)]

    def problem(self, message: str, path: Path) -> Problem:
        return Problem(message, file=os.path.relpath(path, self.root))

    def contains(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self.root)

    def links_that_leave(self, folder: Path) -> Iterator[Problem]:
        """A commit must not be able to read this machine's files."""
        links = filter(Path.is_symlink, folder.rglob("*")) if self.contains(folder) else [folder]
        for path in links:
            if not self.contains(path):
                yield self.problem("is a link that leaves the repository: remove it", path)

    def submodules_in(self, folder: Path) -> Iterator[Problem]:
        """Also one that the folder itself is in."""
        folder = Path(os.path.realpath(folder))
        for path in map(self.root.joinpath, self._submodules):
            if folder.is_relative_to(path) or (path.is_relative_to(folder) and is_visible(path, folder)):
                yield self.problem(unread.IS_SUBMODULE, path)

    def gaps_under(self, folder: Path) -> Iterator[Problem]:
        yield from self.submodules_in(folder)
        for path in folder.rglob("*"):
            if is_visible(path, folder) and not os.path.exists(path):  # noqa: PTH110
                yield self.problem(unread.IS_DANGLING, path)

    def gaps_in(self, pack: Pack) -> Iterator[Problem]:
        """A pack that lacks some of its templates would prune the objects that those render."""
        for place in [Path(pack.origin), *pack.library_folders]:
            yield from self.gaps_under(self.root / place)
        pointers = [name for name, text in pack.texts.items() if text.startswith(unread.LFS_POINTER)]
        start = unread.LFS_POINTER.encode()
        pointers += [name for name, data in pack.chart_files.items() if data.startswith(start)]
        for name in pointers:
            yield self.problem(unread.IS_LFS_POINTER, self.root / pack.origin / name)

    async def _git(self, *arguments: str) -> str:
        try:
            return await self._run(*arguments)
        except InputError:
            # A command that was cut short leaves locks behind.
            shutil.rmtree(self._git_folder, ignore_errors=True)
            raise

    async def _run(self, *arguments: str) -> str:
        redactor, url = Redactor(), self._url
        variables = git_access.environment(url, self._secret, self._scratch, redactor)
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
            raise InputError(Problem(f"needs git, which cannot be run: {error.strerror}", file=url)) from None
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


def is_visible(path: Path, folder: Path) -> bool:
    return not any(part.startswith(".") for part in path.relative_to(folder).parts)
