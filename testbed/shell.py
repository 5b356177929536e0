"""Running programs, and waiting for them to be ready."""

import fcntl
import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def sh(script: str) -> str:
    return subprocess.run(["bash", "-ec", script], check=True, text=True, stdout=subprocess.PIPE).stdout


def wait_for(script: str, seconds: float = 180) -> None:
    deadline = time.monotonic() + seconds
    while subprocess.run(["bash", "-c", script], capture_output=True).returncode:
        if time.monotonic() > deadline:
            raise TimeoutError(f"still failing after {seconds} s: {script}")
        time.sleep(0.3)


def start_daemon(command: str) -> "subprocess.Popen[bytes]":
    words = command.split()
    with Path(f"logs/{words[0]}.log").open("a") as log:
        return subprocess.Popen(words, stdout=log, stderr=log)


@contextmanager
def locked(file: Path) -> Iterator[None]:
    """Parallel tests, and other work trees, share what is built once."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def write_json(path: str | Path, value: object) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(value))
