"""Starts, enters and stops a cluster, from outside it."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from testbed import cpu_share, network, tools
from testbed.node import Node, create, nodes_in
from testbed.shell import wait_for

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

    @property
    def nodes(self) -> list[str]:
        """The names of those that are not lost: node-1 is in zone-1, and so on."""
        return [node.name for node in nodes_in(self.home)]

    def volume(self, claim_uid: str) -> Path:
        """Exists once the claim has a volume."""
        return self.home / "volumes" / claim_uid

    def environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        path = os.pathsep.join([*map(str, tools.PATH), os.environ["PATH"]])
        return inherited | {"PATH": path, "KUBECONFIG": str(self.kubeconfig)}

    @property
    def network(self) -> Path:
        """Its network namespace."""
        pid = self.pid()
        if pid is None:
            raise RuntimeError(f"no cluster runs in {self.home}")
        return Path(f"/proc/{pid}/ns/net")

    def inside(self, *command: str) -> list[str]:
        """The command line that runs `command` on the pods' network, with the cluster's DNS."""
        enter = 'mount --bind "$0/resolv.conf" /etc/resolv.conf; KUBECONFIG="$0/kubeconfig-inside" exec "$@"'
        join = ["nsenter", f"--net={self.network}"]
        return [*join, "unshare", "--mount", "sh", "-ec", enter, str(self.home), *command]

    def import_image(self, archive: Path) -> None:
        self.ctr("images", "import", str(archive.resolve()))

    def ctr(self, *arguments: str) -> None:
        """Runs on every node that is not stopped."""
        for node in nodes_in(self.home):
            if node.pid_file.exists():
                self._ctr_on(node, *arguments)

    def _ctr_on(self, node: Node, *arguments: str) -> str:
        """containerd's sockets are in the cluster's own /run."""
        enter = ["nsenter", f"--mount=/proc/{self.pid()}/ns/mnt"]
        socket_flag = f"--address={node.run_folder}/containerd/containerd.sock"
        command = [*enter, "ctr", socket_flag, "--namespace=k8s.io", *arguments]
        return subprocess.check_output(command, env=self.environment(), text=True)

    def is_up(self) -> bool:
        return (self.home / "ready").exists() and self.pid() is not None

    def up(self, nodes: int = 1, has_default_class: bool = True) -> None:
        if not 0 <= nodes <= network.MAX_NODES:
            raise ValueError(f"a cluster has 0 to {network.MAX_NODES} nodes")
        if self.home.exists() and any(self.home.iterdir()):
            raise RuntimeError(f"{self.home} is not empty: choose a new folder")
        tools.install()
        (self.home / "logs").mkdir(parents=True)
        log_path = self.home / "logs/init.log"
        settings = {
            "KUBECONFIG": str(self.home / "kubeconfig-components"),
            "KUBECACHEDIR": str(self.home / "kubectl-cache"),
            # Memory is plentiful and processor time is not, until 100,000 objects fill the API server.
            "GOGC": "400",
            "GOMEMLIMIT": str(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2),
            "PYTHONPATH": str(Path(__file__).parent.parent),
        }
        if extra_releases := os.environ.get("TESTBED_ETCD"):
            settings["TESTBED_ETCD"] = str(Path(extra_releases).resolve())
        with socket.create_server(("127.0.0.1", 0)) as listener, log_path.open("w") as log:
            init = [
                sys.executable,
                "-m",
                "testbed.init",
                str(self.home),
                str(listener.fileno()),
                str(nodes),
                str(has_default_class),
            ]
            process = subprocess.Popen(
                [*cpu_share.create(self.home), "unshare", *NAMESPACES, "--fork", "--kill-child", *init],
                cwd=self.home,
                env=self.environment() | settings,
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

    def stop_node(self, name: str) -> None:
        """As in a power cut: its processes end at once, and its disks stay."""
        node = self._node(name)
        node.off_switch.touch()
        wait_for(f"test ! -e {node.pid_file}")

    def start_node(self, name: str) -> None:
        """Returns when its kubelet has been started, which is before the node is Ready."""
        node = self._node(name)
        node.off_switch.unlink(missing_ok=True)
        wait_for(f"test -e {node.pid_file}")

    def cut_off_node(self, name: str) -> None:
        """It and its pods go on running, and every packet to or from them is dropped."""
        subprocess.run(self.inside("ip", "link", "set", self._node(name).name, "nomaster"), check=True)

    def reconnect_node(self, name: str) -> None:
        command = self.inside("ip", "link", "set", self._node(name).name, "master", network.BRIDGE)
        subprocess.run(command, check=True)

    def lose_node(self, name: str) -> None:
        """Its machine and its volumes' files go for good, and the Node is deleted, as a cloud does."""
        self.stop_node(name)
        # In one step, or the node would be started again once its off switch is deleted.
        lost = self._node(name).folder.rename(self.home / f"lost-{name}")
        shutil.rmtree(lost)
        # Keeps the name from a later node.
        lost.touch()
        for volume in json.loads(self._kubectl("get", "persistentvolumes", "--output=json"))["items"]:
            if json.dumps(name) in json.dumps(volume["spec"].get("nodeAffinity")):
                folder = self.volume(volume["metadata"]["name"].removeprefix("pvc-"))
                if folder.exists():
                    subprocess.run(["find", f"{folder}/", "-mindepth", "1", "-delete"], check=True)
        self._kubectl("delete", "node", name)

    def add_node(self) -> str:
        """Returns its name. It has the images of a running node, and may not be Ready yet."""
        node = Node(self.home, f"node-{len(self.nodes) + len(list(self.home.glob('lost-*'))) + 1}")
        if node.number > network.MAX_NODES:
            raise ValueError(f"a cluster has at most {network.MAX_NODES} nodes, with the lost ones")
        source = next(each for each in nodes_in(self.home) if each.pid_file.exists())
        # In one step with its off switch, or it would be started before it is configured.
        (self.home / "new-node").mkdir()
        (self.home / "new-node" / node.off_switch.name).touch()
        (self.home / "new-node").rename(node.folder)
        create(node)
        self.start_node(node.name)
        theirs, ours = (set(self._ctr_on(each, "images", "list", "-q").split()) for each in (source, node))
        if missing := [name for name in theirs - ours if not name.startswith("sha256:")]:
            archive = node.folder / "images.tar"
            self._ctr_on(source, "images", "export", str(archive), *missing)
            self._ctr_on(node, "images", "import", str(archive))
            archive.unlink()
        return node.name

    def down(self) -> None:
        if not (self.home / "pid").exists():
            return
        if self.is_up():
            # A node that is stopped first leaves no cgroup behind.
            for node in nodes_in(self.home):
                node.off_switch.touch()
            with suppress(TimeoutError):
                wait_for(f"! ls {self.home}/nodes/*/pid", seconds=15)
        if pid := self.pid():
            os.kill(pid, signal.SIGKILL)
        # The processes take a moment to end, and write to the folder until then.
        for _ in range(50):
            time.sleep(0.2)
            if cpu_share.remove(self.home):
                shutil.rmtree(self.home, ignore_errors=True)
            if not self.home.exists():
                return

    def _node(self, name: str) -> Node:
        if name not in self.nodes:
            raise ValueError(f"there is no node {name}, only {self.nodes}")
        return Node(self.home, name)

    def _kubectl(self, *arguments: str) -> bytes:
        command = ["kubectl", f"--cache-dir={self.home}/kubectl-cache", *arguments]
        return subprocess.run(command, env=self.environment(), check=True, stdout=subprocess.PIPE).stdout

    def pid(self) -> int | None:
        """Checks the command line, because the number may have gone to another process."""
        try:
            pid = int((self.home / "pid").read_text())
            return pid if bytes(self.home) in Path(f"/proc/{pid}/cmdline").read_bytes() else None
        except FileNotFoundError:
            return None
