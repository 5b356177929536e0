"""One flat network: the control plane's bridge, with each node's bridge plugged into it.

Every node's default route is the control plane, so a single kube-proxy there serves all Services.
"""

import subprocess
from pathlib import Path

from testbed.shell import sh, start_daemon

CONTROL_PLANE_IP = "10.244.0.1"
POD_NETWORK = "10.244.0.0/16"
SERVICE_NETWORK = "10.96.0.0/16"
BRIDGE = "cni0"
# Each node takes a sixteenth of the pod network, and the control plane the first.
MAX_NODES = 15

# Only routed packets need iptables. The setting belongs to the network namespace.
_UNFILTERED_BRIDGE = "echo 0 2>/dev/null >/proc/sys/net/bridge/bridge-nf-call-iptables || true"


def node_ip(number: int) -> str:
    return f"10.244.{16 * number}.1"


def cni_config(number: int) -> dict[str, object]:
    pods = {
        "subnet": POD_NETWORK,
        "rangeStart": f"10.244.{16 * number}.2",
        "rangeEnd": f"10.244.{16 * number + 15}.254",
        "gateway": CONTROL_PLANE_IP,
    }
    addresses = {"type": "host-local", "ranges": [[pods]], "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "bridge": BRIDGE, "ipam": addresses}
    return {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}


def create() -> None:
    sh(f"""
        ip link set lo up
        ip link add {BRIDGE} type bridge
        ip address add {CONTROL_PLANE_IP}/16 dev {BRIDGE}
        ip link set {BRIDGE} address 02:00:00:00:00:01 up
        ip route add {SERVICE_NETWORK} dev {BRIDGE}
        echo 1 >/proc/sys/net/ipv4/ip_forward
        {_UNFILTERED_BRIDGE}
    """)


def plug_in(name: str, number: int) -> Path:
    """Makes a node's network namespace. On the control plane's side, its link has the node's name."""
    sh(f"""
        ip netns add {name}
        ip link add {name} type veth peer name uplink netns {name}
        ip link set {name} master {BRIDGE} up
        nsenter --net=/run/netns/{name} sh -ec '
            ip link set lo up
            ip link add {BRIDGE} type bridge
            ip link set uplink master {BRIDGE} up
            ip address add {node_ip(number)}/16 dev {BRIDGE}
            ip link set {BRIDGE} address 02:00:00:00:{number:02x}:01 up
            ip route add default via {CONTROL_PLANE_IP}
            {_UNFILTERED_BRIDGE}
        '
    """)
    return Path("/run/netns", name)


def unplug(name: str) -> None:
    sh(f"ip link delete {name}; ip netns delete {name}")


def start_dns(home: Path) -> None:
    Path("Corefile").write_text(f""".:53 {{
        bind {CONTROL_PLANE_IP}
        kubernetes cluster.local in-addr.arpa {{
            kubeconfig {home}/kubeconfig-components testbed
            pods insecure
        }}
    }}""")
    start_daemon("coredns -conf Corefile")


def start_service_proxy(node: str) -> "subprocess.Popen[bytes]":
    """kube-proxy must be given a node's name, and exits when that node is deleted."""
    # Without masquerading, a reply would cross the bridges directly and keep the pod's address.
    return start_daemon(f"""
        kube-proxy --kubeconfig kubeconfig-components --hostname-override {node} --masquerade-all
        --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0
        --conntrack-tcp-timeout-close-wait 0 --oom-score-adj 0
    """)
