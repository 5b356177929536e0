"""The first process of the cluster's PID namespace. When it ends, every other one does."""

import asyncio
import contextlib
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

from testbed import control_plane, network, node, volumes
from testbed.node import Node
from testbed.shell import sh, start_daemon, wait_for


async def _copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    with contextlib.closing(target), contextlib.suppress(OSError):
        while data := await source.read(1 << 18):
            target.write(data)
            await target.drain()


async def _relay(listener: socket.socket) -> None:
    """The listener was opened outside, so it shows the API server there and nothing else, as kind does."""

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError):
            api_reader, api_writer = await asyncio.open_connection("127.0.0.1", control_plane.API_PORT)
            await asyncio.gather(_copy(reader, api_writer), _copy(api_reader, writer))

    server = await asyncio.start_server(connect, sock=listener)
    await server.serve_forever()


def _isolate() -> None:
    Path("resolv.conf").write_text(
        f"nameserver {network.CONTROL_PLANE_IP}\nsearch svc.cluster.local cluster.local\n"
    )
    sh("""
        mount --bind resolv.conf /etc/resolv.conf
        mount -t tmpfs none /run
        mount --make-rshared /
    """)
    # Mounted afresh, each cgroup tree is rooted at the caller's cgroup, so its limits still bind.
    for _, target, kind, options, *_ in map(str.split, Path("/proc/mounts").read_text().splitlines()):
        if kind in ("cgroup", "cgroup2"):
            sh(f"umount --lazy {target}; mount -t {kind} -o {options} {kind} {target}")


class Nodes:
    """Runs the nodes that are switched on, and what only a cluster with nodes needs."""

    def __init__(self, home: Path, count: int) -> None:
        self._home = home
        self._running: dict[Node, subprocess.Popen[bytes]] = {}
        self._proxy: subprocess.Popen[bytes] | None = None
        if not count:
            return
        start_daemon("kube-scheduler --kubeconfig kubeconfig-components --leader-elect=false --secure-port 0")
        network.start_dns(home)
        for number in range(1, count + 1):
            node.create(Node(home, f"node-{number}"))
        subprocess.Popen([sys.executable, "-m", "testbed.volumes", home])
        self.supervise()
        names = " ".join(each.name for each in self._running)
        wait_for(f"kubectl wait --for=condition=Ready --timeout=10s node {names}")

    def supervise(self) -> None:
        for each in node.nodes_in(self._home):
            if each.off_switch.exists():
                if each.pid_file.exists():
                    node.power_off(each, self._running.pop(each))
            elif each not in self._running:
                self._running[each] = node.power_on(each)
        if self._running and (self._proxy is None or self._proxy.poll() is not None):
            self._proxy = network.start_service_proxy(next(iter(self._running)).name)


def main(home: Path, listener: socket.socket, node_count: int, has_default_class: bool) -> None:
    os.chdir(home)
    _isolate()
    network.create()
    api_server = control_plane.start(home, listener.getsockname()[1], node_count)
    threading.Thread(target=asyncio.run, args=[_relay(listener)], daemon=True).start()
    volumes.create_classes(home, has_default=has_default_class)
    nodes = Nodes(home, node_count)
    wait_for("kubectl get serviceaccount default")
    Path("ready").touch()
    while True:
        time.sleep(0.2)
        if Path("restart-api-server").exists():
            api_server.kill()
            api_server.wait()
            api_server = control_plane.start_api_server()
            Path("restart-api-server").unlink()
        nodes.supervise()
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


if __name__ == "__main__":
    folder, descriptor, count, has_default = sys.argv[1:]
    main(Path(folder), socket.socket(fileno=int(descriptor)), int(count), has_default == "True")
