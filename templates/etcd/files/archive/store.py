"""The backups' destination, through rclone. Its settings come from the environment."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import IO

from . import Failure

_NO_SUCH_FOLDER = 3
_LOG_PREFIX = re.compile(r"^[\d/]+ [\d:]+ [A-Z]+ *: ")


def checksum_of(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


class Store:
    def __init__(self, root: str, rclone: str) -> None:
        self._root, self._rclone = root, rclone
        self._is_a_volume = root.startswith("/")

    def __str__(self) -> str:
        return self._root.rpartition(":")[2]

    @contextmanager
    def _run(self, purpose: str, *arguments: str, also_good: int = 0) -> Iterator[IO[bytes]]:
        """Gives the output as a stream, and raises Failure after it has been read."""
        command = [self._rclone, "--contimeout=10s", "--timeout=30s", *arguments]
        with tempfile.TemporaryFile("w+", errors="replace") as errors:
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as process:
                assert process.stdout
                yield process.stdout
                process.stdout.read()
            if process.returncode not in (0, also_good):
                errors.seek(0)
                last = errors.read().strip().rpartition("\n")[2] or f"exit status {process.returncode}"
                raise Failure(f"cannot {purpose}: {_LOG_PREFIX.sub('', last)[:300]}")

    def _do(self, purpose: str, *arguments: str) -> bytes:
        with self._run(purpose, *arguments) as output:
            return output.read()

    def list(self, folder: str = "", *flags: str) -> Iterator[tuple[str, int]]:
        """Paths below the folder, with sizes. On a volume, a folder that is not there yet is empty."""
        arguments = ["lsf", "--format=sp", *flags, f"{self._root}/{folder}"]
        also_good = _NO_SUCH_FOLDER if self._is_a_volume else 0
        with self._run(f"list {self}/{folder}", *arguments, also_good=also_good) as output:
            for line in output:
                size, _, path = line.decode(errors="replace").rstrip("\n").partition(";")
                yield path, int(size)

    def read(self, path: str, offset: int, count: int) -> bytes:
        part = [f"--offset={offset}", f"--count={count}"]
        return self._do(f"read {path}", "cat", *part, f"{self._root}/{path}")

    def download(self, paths: Iterable[str], target: Path) -> None:
        """Empties the target first. A file that is gone is left out."""
        shutil.rmtree(target, ignore_errors=True)
        with _only(paths) as flags:
            self._do(f"download from {self}", "copy", *flags, "--transfers=8", self._root, str(target))

    def upload(self, file: Path, path: str) -> None:
        """The file gets its name only when it is whole, and is then read back."""
        target = f"{self._root}/{path}"
        self._do(f"write to {self}", "copyto", "--no-check-dest", str(file), target)
        if self._is_a_volume:
            _flush(Path(target), Path(self._root))
        with self._run(f"read back from {self}", "cat", target) as output:
            stored = hashlib.file_digest(output, "sha256").hexdigest()  # type: ignore[call-overload]
        if stored != checksum_of(file):
            with suppress(Failure):
                self._do(f"delete {path}", "deletefile", target)
            raise Failure(f"what {self} gives back differs from what was written")

    def delete(self, folder: str, paths: Iterable[str]) -> None:
        target = f"{self._root}/{folder}"
        paths = iter(paths)
        if (first := next(paths, None)) is None:
            return
        with _only(chain([first], paths)) as flags:
            self._do(f"delete from {self}", "delete", *flags, target)
        if self._is_a_volume:
            self._do(f"delete from {self}", "rmdirs", "--leave-root", target)


@contextmanager
def _only(paths: Iterable[str]) -> Iterator[list[str]]:
    """rclone's flags for these files and no others."""
    with tempfile.NamedTemporaryFile("w") as listing:
        listing.writelines(f"{path}\n" for path in paths)
        listing.flush()
        yield [f"--files-from-raw={listing.name}", "--no-traverse"]


def _flush(file: Path, root: Path) -> None:
    """Puts the file and its new folders on the disk, which rclone does not."""
    for path in (file, *(folder for folder in file.parents if folder.is_relative_to(root))):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
