"""What a process has used."""

import os
import re
from pathlib import Path


def mebibytes(pid: int, field: str = "VmHWM") -> float:
    """At the peak, unless another field of the process's status is named."""
    return int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
