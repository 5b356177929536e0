"""Copies the merge base into a temporary folder. The work tree and the index are only read."""

import os
import subprocess
from collections import Counter
from functools import cached_property
from pathlib import Path

from reconciler.manifests.problems import InputError, Problem

_SUBMODULE_MODE = "160000"
_SETTINGS = (
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
)


def _run(folder: Path, *arguments: str, index: Path | None = None) -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"GIT_LFS_SKIP_SMUDGE": "1", "GIT_TERMINAL_PROMPT": "0"}
    environment |= {"GIT_INDEX_FILE": str(index)} if index else {}
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    try:
        return subprocess.run(
            ["git", *settings, *arguments],
            cwd=folder,
            env=environment,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
        )
    except FileNotFoundError:
        raise InputError(Problem("--base needs git: install it")) from None


def _git(folder: Path, *arguments: str, index: Path | None = None) -> str:
    result = _run(folder, *arguments, index=index)
    if result.returncode:
        raise InputError(Problem(f"git {arguments[0]} failed: {' '.join(result.stderr.split())}"))
    return result.stdout.removesuffix("\n")


class BaseTree:
    def __init__(self, ref: str, near: Path, scratch: Path) -> None:
        """`near` is a path in the repository, which need not exist."""
        folder = next(path for path in (near.absolute(), *near.absolute().parents) if path.is_dir())
        found = _run(folder, "rev-parse", "--show-toplevel")
        if found.returncode:
            why = " ".join(found.stderr.split())
            raise InputError(Problem(f"--base needs the files in a git repository: {why}", file=str(near)))
        self.work_tree = Path(found.stdout.removesuffix("\n")).resolve()
        self.commit = self._merge_base(ref)
        self.root = scratch / "base"
        self.missing_submodules: list[str] = []
        self._index = scratch / "index"
        self.root.mkdir()
        self._export(self.work_tree, self.commit, self.root)

    def contains(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.work_tree)

    def is_ignored(self, path: Path) -> bool:
        return _run(self.work_tree, "check-ignore", "--quiet", "--", str(path.resolve())).returncode == 0

    def same_place(self, path: Path) -> Path:
        return self.root / path.resolve().relative_to(self.work_tree)

    def files_under(self, folder: Path) -> set[Path]:
        """Those in the base or in the work tree, as the work tree's paths. Ignored files are left out."""
        now = _git(folder, "ls-files", "--cached", "--others", "--exclude-standard", "-z")
        earlier = _run(folder, "ls-tree", "-r", "--name-only", "-z", self.commit).stdout
        return {folder / name for name in f"{now}\0{earlier}".split("\0") if name}

    def find(self, path: Path) -> Path | None:
        """Where the file or folder was, also if it has been renamed since."""
        if self.same_place(path).exists():
            return self.same_place(path)
        new = path.resolve().relative_to(self.work_tree)
        origins = Counter(
            old.parents[len(inner.parts) - 1] if inner.parts else old
            for old, moved in self._renames
            if moved.is_relative_to(new) and len(old.parts) > len((inner := moved.relative_to(new)).parts)
        )
        # An old folder that still exists was not renamed: some files only moved out of it.
        return next(
            (self.root / old for old, _ in origins.most_common() if not (self.work_tree / old).exists()), None
        )

    @cached_property
    def _renames(self) -> list[tuple[Path, Path]]:
        """Renamed files, as (old, new). A temporary index makes untracked files count too."""
        _git(self.work_tree, "read-tree", self.commit, index=self._index)
        _git(self.work_tree, "add", "--all", "--intent-to-add", index=self._index)
        options = ("--find-renames=30%", "--diff-filter=R", "--name-status", "-z", "--no-ext-diff")
        fields = _git(self.work_tree, "diff", *options, self.commit, index=self._index).split("\0")
        return list(zip(map(Path, fields[1::3]), map(Path, fields[2::3]), strict=False))

    def _merge_base(self, ref: str) -> str:
        is_shallow = _git(self.work_tree, "rev-parse", "--is-shallow-repository") == "true"
        unshallow = "--unshallow " * is_shallow
        in_ci = " (in actions/checkout: fetch-depth: 0)" * is_shallow
        resolved = _run(
            self.work_tree, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}"
        )
        if resolved.returncode:
            branch = ref.removeprefix("origin/")
            fetch = f"git fetch {unshallow}origin {branch}:refs/remotes/origin/{branch}"
            raise InputError(Problem(f'git has no revision "{ref}": check the name, or run {fetch}{in_ci}'))
        common = _run(self.work_tree, "merge-base", resolved.stdout.strip(), "HEAD")
        if common.returncode:
            remedy = (
                f"the clone is shallow, so run git fetch --unshallow{in_ci}"
                if is_shallow
                else "choose another"
            )
            raise InputError(Problem(f'HEAD and "{ref}" have no commit in common: {remedy}'))
        return common.stdout.strip()

    def _export(self, repository: Path, commit: str, target: Path) -> None:
        self._index.unlink(missing_ok=True)
        _git(repository, "read-tree", commit, index=self._index)
        _git(repository, "checkout-index", "--all", f"--prefix={target}/", index=self._index)
        entries = _git(repository, "ls-files", "--stage", "-z", index=self._index).split("\0")
        self._index.unlink()
        for entry in entries:
            if entry.startswith(_SUBMODULE_MODE):
                pinned, name = entry.split()[1], entry.partition("\t")[2]
                module = repository / name
                if (module / ".git").exists() and not _run(module, "cat-file", "-e", pinned).returncode:
                    self._export(module, pinned, target / name)
                else:
                    self.missing_submodules.append(name)
