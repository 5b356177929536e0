"""Starts, enters and stops a cluster, from outside it."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from testbed import tools

NAMESPACES = ["--net", "--mount", "--uts", "--ipc", "--cgroup", "--pid", "--mount-proc"]


@dataclass(frozen=True)
class Cluster:
    home: Path

    @property
    def kubeconfig(self) -> Path:
        """Reaches the API server from this machine's own network, where pods cannot be reached."""
        return self.home / "kubeconfig"

    @property
    def audit_log(self) -> Path:
        return self.home / "logs/audit.jsonl"

    def volume(self, claim_uid: str) -> Path:
        return self.home / "volumes" / claim_uid

    def environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        path = os.pathsep.join([*map(str, tools.PATH), os.environ["PATH"]])
        return inherited | {"PATH": path, "KUBECONFIG": str(self.kubeconfig)}

    @property
    def network(self) -> Path:
        """Its network namespace."""
        pid = self._pid()
        if pid is None:
            raise RuntimeError(f"no cluster runs in {self.home}")
        return Path(f"/proc/{pid}/ns/net")

    def inside(self, *command: str) -> list[str]:
        """The command line that runs `command` on the pods' network, with the cluster's DNS."""
        enter = 'mount --bind "$0/resolv.conf" /etc/resolv.conf; KUBECONFIG="$0/kubeconfig-inside" exec "$@"'
        network = ["nsenter", f"--net={self.network}"]
        return [*network, "unshare", "--mount", "sh", "-ec", enter, str(self.home), *command]

    def import_image(self, archive: Path) -> None:
        """containerd's socket is in the cluster's own /run."""
        enter = ["nsenter", f"--mount=/proc/{self._pid()}/ns/mnt"]
        command = [*enter, "ctr", "--namespace", "k8s.io", "images", "import", str(archive)]
        subprocess.run(command, env=self.environment(), check=True, stdout=subprocess.DEVNULL)

    def is_up(self) -> bool:
        return (self.home / "ready").exists() and self._pid() is not None

    def up(self, *, has_node: bool = True) -> None:
        if self.home.exists() and any(self.home.iterdir()):
            raise RuntimeError(f"{self.home} is not empty: choose a new folder")
        tools.install()
        (self.home / "logs").mkdir(parents=True)
        log_path = self.home / "logs/init.log"
        with socket.create_server(("127.0.0.1", 0)) as listener, log_path.open("w") as log:
            init = [
                sys.executable,
                "-m",
                "testbed.init",
                str(self.home),
                str(listener.fileno()),
                str(has_node),
            ]
            process = subprocess.Popen(
                ["unshare", *NAMESPACES, "--fork", "--kill-child", *init],
                cwd=Path(__file__).parent.parent,
                env=self.environment() | {"KUBECONFIG": str(self.home / "kubeconfig-components")},
                pass_fds=[listener.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        (self.home / "pid").write_text(str(process.pid))
        while not (self.home / "ready").exists():
            if process.poll() is not None:
                raise RuntimeError(f"the cluster did not start:\n{log_path.read_text()}")
            time.sleep(0.2)

    def restart_api_server(self) -> None:
        """Kills it, and does not wait for the new one."""
        (self.home / "restart-api-server").touch()

    def down(self) -> None:
        if not (self.home / "pid").exists():
            return
        if pid := self._pid():
            os.kill(pid, signal.SIGKILL)
        # The processes take a moment to end, and write to the folder until then.
        for _ in range(50):
            time.sleep(0.2)
            shutil.rmtree(self.home, ignore_errors=True)
            if not self.home.exists():
                return

    def _pid(self) -> int | None:
        """Checks the command line, because the number may have gone to another process."""
        try:
            pid = int((self.home / "pid").read_text())
            return pid if bytes(self.home) in Path(f"/proc/{pid}/cmdline").read_bytes() else None
        except FileNotFoundError:
            return None
