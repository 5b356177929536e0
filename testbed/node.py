"""The one node: containerd, the kubelet, the scheduler, kube-proxy and DNS. Runs inside the namespaces."""

from pathlib import Path

from testbed import images
from testbed.control_plane import NODE_IP, POD_NETWORK
from testbed.shell import sh, start_daemon, wait_for, write_json
from testbed.tools import TOOLS

# The kubelet rewrites these machine-wide settings, so it is shown private copies.
KUBELET_SYSCTLS = [
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
    "kernel/keys/root_maxbytes",
]


def start(home: Path) -> None:
    _isolate()
    _configure_runtime(home)
    _configure_kubelet(home)
    Path("Corefile").write_text(f""".:53 {{
        bind {NODE_IP}
        kubernetes cluster.local in-addr.arpa {{
            kubeconfig {home}/kubeconfig-components testbed
            pods insecure
        }}
    }}""")
    start_daemon("containerd --config containerd.toml")
    start_daemon("kube-scheduler --kubeconfig kubeconfig-components --leader-elect=false --secure-port 0")
    start_daemon("coredns -conf Corefile")
    wait_for("ctr version")
    images.import_all()
    start_daemon(f"""
        kubelet --config kubelet.json --kubeconfig kubeconfig-components
        --node-ip {NODE_IP} --hostname-override node
    """)
    start_daemon(f"""
        kube-proxy --kubeconfig kubeconfig-components --cluster-cidr {POD_NETWORK} --hostname-override node
        --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0
        --conntrack-tcp-timeout-close-wait 0 --oom-score-adj 0
    """)
    wait_for("kubectl wait --for=condition=Ready node/node --timeout=1s")


def _isolate() -> None:
    sh("""
        mount --make-rshared /
        mount -t tmpfs none /run
        mount -t tmpfs none /var/log
        for state in cni kubelet; do
            mkdir -p /var/lib/$state var-$state
            mount --bind var-$state /var/lib/$state
        done
        hostname node
        echo 1 >/proc/sys/net/ipv4/ip_forward
        echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
    """)
    # Mounted afresh, each cgroup tree is rooted at the caller's cgroup, so its limits still bind.
    for _, target, kind, options, *_ in map(str.split, Path("/proc/mounts").read_text().splitlines()):
        if kind in ("cgroup", "cgroup2"):
            sh(f"umount --lazy {target}; mount -t {kind} -o {options} {kind} {target}")
    for name in KUBELET_SYSCTLS:
        setting, copy = Path("/proc/sys", name), Path("/run", name.replace("/", "."))
        if setting.exists():
            copy.write_text(setting.read_text())
            sh(f"mount --bind {copy} {setting}")
    Path("resolv.conf").write_text(f"nameserver {NODE_IP}\nsearch svc.cluster.local cluster.local\n")
    sh("mount --bind resolv.conf /etc/resolv.conf")


def _configure_runtime(home: Path) -> None:
    addresses = {"type": "host-local", "subnet": POD_NETWORK, "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "bridge": "cni0", "hairpinMode": True, "ipam": addresses}
    write_json("cni/10-bridge.conflist", {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]})
    Path("containerd.toml").write_text(f"""
        version = 2
        root = "{home}/containerd"
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{images.PAUSE_IMAGE}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        cni.bin_dir = "{TOOLS}/bookworm/usr/lib/cni"
        cni.conf_dir = "{home}/cni"
    """)


def _configure_kubelet(home: Path) -> None:
    Path("no-upstream-dns").touch()
    write_json(
        "kubelet.json",
        {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "failSwapOn": False,
            "oomScoreAdj": 0,
            "featureGates": {"KubeletInUserNamespace": True},
            "clusterDNS": [NODE_IP],
            "clusterDomain": "cluster.local",
            "resolvConf": f"{home}/no-upstream-dns",
            "syncFrequency": "5s",
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"nodefs.available": "0%"},
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        },
    )
