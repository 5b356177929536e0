"""A cgroup for one cluster, so that its pods get a fair share of a busy machine's cores.

containerd puts all pods in one cgroup, which under cgroup v1 weighs no more than a single process.
Members of etcd then miss their deadlines. Under cgroup v2 nothing is done here.
"""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

_TREE = Path("/sys/fs/cgroup/cpu")
# In units of one process: the cluster beside the tests, and its pods beside its control plane.
_WEIGHTS = {".": 2, "k8s.io": 8}


def create(home: Path) -> list[str]:
    """Returns the words that put a command in the cgroup. It nests under the caller's, whose limits bind."""
    if not (_TREE / "cpu.shares").exists():
        return []
    [callers] = re.findall(r"[:,]cpu(?:,[^:]*)?:/(.*)", Path("/proc/self/cgroup").read_text())
    group = _TREE / callers / f"testbed-{hashlib.sha256(bytes(home)).hexdigest()[:12]}"
    for name, weight in _WEIGHTS.items():
        (group / name).mkdir(exist_ok=True)
        (group / name / "cpu.shares").write_text(str(weight * 1024))
    (home / "cgroup").symlink_to(group)
    return ["sh", "-ec", 'echo $$ > "$0/cgroup.procs"; exec "$@"', str(group)]


def remove(home: Path) -> bool:
    """False while a process of the cluster is still in it."""
    group = (home / "cgroup").resolve()
    with suppress(OSError):
        for each in sorted(group.glob("**/"), reverse=True):
            each.rmdir()
    return not group.exists()
