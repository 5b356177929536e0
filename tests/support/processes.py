"""Finds a process of the cluster, and reads what a process has used."""

import os
import re
from pathlib import Path


def only_process(cluster, command: bytes, file: str, text: bytes) -> int:
    """The one that runs `command`, with `text` in that file of /proc. Another cluster may have its twin."""
    pids = (int(folder.name) for folder in Path("/proc").glob("[0-9]*"))
    alike = [pid for pid in pids if _read(pid, "cmdline").startswith(command) and text in _read(pid, file)]
    found = [pid for pid in alike if _descends_from(pid, cluster.pid())]
    assert len(found) == 1, f"{len(found)} processes have {text}"
    return found[0]


def _descends_from(pid: int, ancestor: int) -> bool:
    parents = re.findall(rb"PPid:\s+(\d+)", _read(pid, "status"))
    return pid == ancestor or any(_descends_from(int(parent), ancestor) for parent in parents)


def _read(pid: int, file: str) -> bytes:
    try:
        return Path(f"/proc/{pid}/{file}").read_bytes()
    except OSError:
        return b""


def mebibytes(pid: int, field: str = "VmHWM") -> float:
    """At the peak, unless another field of the process's status is named."""
    return int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def cpu_seconds(pid: int, *, with_children: bool = False) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11 : 15 if with_children else 13])) / os.sysconf("SC_CLK_TCK")
