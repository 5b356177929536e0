"""Runs `helm template`, confined and within limits."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO

MAX_SECONDS = 30
MAX_OUTPUT_BYTES = 16 << 20
MAX_MEMORY_BYTES = 448 << 20
MAX_PROCESSES = 2
_MAX_ERROR_BYTES = 1 << 20
_CHECK_EVERY_SECONDS = 0.01
_slots = threading.Semaphore(MAX_PROCESSES)


class HelmFailed(Exception):
    """The message may quote the values."""

    def __init__(self, message: str, *, may_pass: bool = False) -> None:
        """`may_pass` says that the cause may be the machine, and not the chart or its values."""
        super().__init__(message)
        self.may_pass = may_pass


def template(archive: bytes, release: str, flags: Sequence[str], values: bytes) -> bytes:
    """The chart's objects as YAML. Raises HelmFailed."""
    program = shutil.which("helm")
    if program is None:
        raise HelmFailed("needs helm, which is not on PATH: install Helm 3.16 or later", may_pass=True)
    try:
        with _slots, tempfile.TemporaryDirectory(prefix="reconciler-helm-") as home:
            Path(home, "chart.tgz").write_bytes(archive)
            arguments = ["template", "--values=-", *flags, "--", release, "./chart.tgz"]
            return _run([str(Path(program).absolute()), *arguments], home, values)
    except OSError as error:
        raise HelmFailed(f"helm cannot be run: {error.strerror}", may_pass=True) from None


def _run(command: list[str], home: str, values: bytes) -> bytes:
    # An empty home has no kubeconfig, registry login or plugin. Go collects garbage before it hits the limit.
    environment = {"HOME": home, "TZ": "UTC", "GOMAXPROCS": "2", "GOMEMLIMIT": str(MAX_MEMORY_BYTES // 2)}
    pipe = subprocess.PIPE
    with (
        subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, cwd=home, env=environment, start_new_session=True
        ) as process,
        ThreadPoolExecutor(3, "helm-pipe") as threads,
    ):
        try:
            # helm renders nothing before it has the values, so the limit is in time.
            _limit_memory(process)
            threads.submit(_write, process.stdin, values)
            output = threads.submit(_read, process, process.stdout, MAX_OUTPUT_BYTES)
            errors = threads.submit(_read, process, process.stderr, _MAX_ERROR_BYTES)
            status = _wait(process)
        finally:
            _kill(process)
    if len(output.result()) > MAX_OUTPUT_BYTES:
        raise HelmFailed(f"helm printed more than {MAX_OUTPUT_BYTES >> 20} MiB: look for a runaway loop")
    if status:
        raise _failure(status, errors.result().decode(errors="replace"))
    return output.result()


def _wait(process: subprocess.Popen[bytes]) -> int:
    """Watches the memory too: Go maps a large block over space that it has reserved, past any rlimit."""
    deadline = time.monotonic() + MAX_SECONDS
    while time.monotonic() < deadline:
        with suppress(subprocess.TimeoutExpired):
            return process.wait(_CHECK_EVERY_SECONDS)
        if _resident_bytes(process) > MAX_MEMORY_BYTES:
            raise _out_of_memory()
    raise HelmFailed(f"helm took more than {MAX_SECONDS} s: look for a runaway loop", may_pass=True)


def _resident_bytes(process: subprocess.Popen[bytes]) -> int:
    try:
        return int(Path(f"/proc/{process.pid}/statm").read_bytes().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        return 0  # only Linux has the file


def _out_of_memory() -> HelmFailed:
    return HelmFailed(f"helm needed more than {MAX_MEMORY_BYTES >> 20} MiB: look for a runaway loop")


def _limit_memory(process: subprocess.Popen[bytes]) -> None:
    if sys.platform == "linux":
        import resource

        with suppress(ProcessLookupError):
            resource.prlimit(process.pid, resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))


def _write(stream: IO[bytes] | None, data: bytes) -> None:
    assert stream is not None
    with suppress(BrokenPipeError), stream:
        stream.write(data)


def _read(process: subprocess.Popen[bytes], stream: IO[bytes] | None, limit: int) -> bytes:
    assert stream is not None
    if len(data := stream.read(limit + 1)) > limit:
        _kill(process)
    return data


def _kill(process: subprocess.Popen[bytes]) -> None:
    """The whole group, as `helm` may be a script whose child holds the pipes."""
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def _failure(status: int, errors: str) -> HelmFailed:
    _, has_error, message = f"\n{errors}".partition("\nError: ")
    if has_error:
        return HelmFailed(f"helm: {message.partition('Use --debug flag')[0].strip()}")
    if "out of memory" in errors or "cannot allocate memory" in errors:
        return _out_of_memory()
    how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
    first_line = errors.strip().partition("\n")[0]
    return HelmFailed(f"helm {how}" + f": {first_line}" * bool(first_line), may_pass=True)
