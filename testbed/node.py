"""A node: containerd and the kubelet, in namespaces of their own inside the cluster's."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from testbed import images, network
from testbed.shell import sh, start_daemon, wait_for, write_json
from testbed.tools import TOOLS

ZONE_LABEL = "topology.kubernetes.io/zone"
# The kubelet rewrites these machine-wide settings, so it is shown private copies.
KUBELET_SYSCTLS = [
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
    "kernel/keys/root_maxbytes",
]
# As a slave, a node sees volumes that are mounted later, and keeps its own mounts to itself.
_NAMESPACES = ["--mount", "--propagation=slave", "--uts", "--ipc", "--pid", "--fork", "--kill-child"]


@dataclass(frozen=True)
class Node:
    home: Path
    name: str

    @property
    def number(self) -> int:
        return int(self.name.removeprefix("node-"))

    @property
    def zone(self) -> str:
        return f"zone-{self.number}"

    @property
    def folder(self) -> Path:
        """Its disk, which outlasts a stop."""
        return self.home / "nodes" / self.name

    @property
    def run_folder(self) -> Path:
        """Its /run, as the cluster's first process sees it."""
        return Path("/run/nodes", self.name)

    @property
    def off_switch(self) -> Path:
        """While this file exists, the cluster's first process keeps the node stopped."""
        return self.folder / "off"

    @property
    def pid_file(self) -> Path:
        """Exists while the node runs. The number is one of the cluster's PID namespace."""
        return self.folder / "pid"


def nodes_in(home: Path) -> list[Node]:
    """Those that are not lost."""
    return sorted((Node(home, folder.name) for folder in home.glob("nodes/*")), key=lambda node: node.number)


def create(node: Node) -> None:
    (node.folder / "logs").mkdir(parents=True)
    images.copy_store(node.folder / "containerd")
    _configure_runtime(node)
    _configure_kubelet(node)


def power_on(node: Node) -> "subprocess.Popen[bytes]":
    node.run_folder.mkdir(parents=True)
    enter = ["nsenter", f"--net={network.plug_in(node.name, node.number)}", "unshare", *_NAMESPACES]
    return subprocess.Popen([*enter, sys.executable, "-m", "testbed.node", node.home, node.name])


def power_off(node: Node, process: "subprocess.Popen[bytes]") -> None:
    """Returns once every process of the node has ended."""
    if process.poll() is None:
        os.kill(int(node.pid_file.read_text()), signal.SIGKILL)
    process.wait()
    network.unplug(node.name)
    _remove_cgroups(node)
    shutil.rmtree(node.run_folder)
    node.pid_file.unlink()


def _remove_cgroups(node: Node) -> None:
    """Those of killed containers would stay on the machine, and every later kubelet would watch them."""
    root = Path("/sys/fs/cgroup")
    for container in node.run_folder.glob("containerd/io.containerd.runtime.v2.task/k8s.io/*"):
        for tree in (root, *root.iterdir()):
            with suppress(OSError):
                (tree / "k8s.io" / container.name).rmdir()


def _boot(node: Node) -> None:
    """The first process of the node's PID namespace."""
    os.chdir(node.folder)
    # /proc is still the cluster's.
    pid = Path("/proc/self").readlink().name
    _isolate(node)
    start_daemon("containerd --config containerd.toml")
    wait_for("test -S /run/containerd/containerd.sock")
    # Nothing reads the containers' statistics, and collecting them costs processor time.
    start_daemon(f"""
        kubelet --config kubelet.json --kubeconfig {node.home}/kubeconfig-nodes --housekeeping-interval 1h
        --node-ip {network.node_ip(node.number)} --node-labels {ZONE_LABEL}={node.zone}
    """)
    Path("pid.new").write_text(pid)
    Path("pid.new").rename(node.pid_file)
    while True:
        os.wait()


def _isolate(node: Node) -> None:
    sh(f"""
        mount -t proc proc /proc
        mount --bind {node.run_folder} /run
        mount -t tmpfs none /var/log
        for state in cni kubelet; do
            mkdir -p /var/lib/$state var-$state
            mount --bind var-$state /var/lib/$state
        done
        mount --make-rshared /
        hostname {node.name}
    """)
    for name in KUBELET_SYSCTLS:
        setting, copy = Path("/proc/sys", name), Path("/run", name.replace("/", "."))
        if setting.exists():
            copy.write_text(setting.read_text())
            sh(f"mount --bind {copy} {setting}")


def _configure_runtime(node: Node) -> None:
    write_json(node.folder / "cni/10-bridge.conflist", network.cni_config(node.number))
    (node.folder / "containerd.toml").write_text(f"""
        version = 2
        root = "{node.folder}/containerd"
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{images.PAUSE_IMAGE}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        stats_collect_period = 3600
        cni.bin_dir = "{TOOLS}/bookworm/usr/lib/cni"
        cni.conf_dir = "{node.folder}/cni"
    """)


def _configure_kubelet(node: Node) -> None:
    (node.folder / "no-upstream-dns").touch()
    write_json(
        node.folder / "kubelet.json",
        {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "failSwapOn": False,
            "oomScoreAdj": 0,
            "featureGates": {
                "KubeletInUserNamespace": True,
                "KubeletCrashLoopBackOffMax": True,
                # Without cgroupsPerQOS a pod has no cgroup, and the kubelet panics on resizing it.
                "InPlacePodVerticalScaling": False,
            },
            "crashLoopBackOff": {"maxContainerRestartPeriod": "4s"},
            "nodeLeaseDurationSeconds": 12,
            "clusterDNS": [network.CONTROL_PLANE_IP],
            "clusterDomain": "cluster.local",
            "resolvConf": str(node.folder / "no-upstream-dns"),
            "syncFrequency": "5s",
            "makeIPTablesUtilChains": False,
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"nodefs.available": "0%"},
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        },
    )


if __name__ == "__main__":
    _boot(Node(Path(sys.argv[1]), sys.argv[2]))
