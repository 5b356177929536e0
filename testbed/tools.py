"""Installs the programs that the cluster runs, once for each user."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from testbed.shell import locked, sh

TOOLS = Path(os.environ.get("TESTBED_TOOLS", Path.home() / ".cache/template-reconciler"))
PATH = [TOOLS / folder for folder in ("kubernetes/bin", "trixie/usr/bin", "bookworm/usr/sbin")]

KUBERNETES = "1.34.3"
RCLONE = "1.73.3"
KUBECTL = f"kubernetes-client=={KUBERNETES}"
CONDA_PACKAGES = [
    KUBECTL,
    f"kubernetes-server=={KUBERNETES}",
    f"kubernetes-node=={KUBERNETES}",
    "coredns==1.8.4",
    f"rclone=={RCLONE}",
]
# From 4.12 to 4.20, an idle SeaweedFS keeps more than a core busy.
_S3_SERVER = "seaweedfs==4.09"
CLIENT_PACKAGES = ["kustomize", "kubernetes-helm", "actionlint", "lua", "openssh", "prometheus", _S3_SERVER]
# Each Debian release brings another etcd: 3.4.23 and 3.5.16.
DEBIAN_PACKAGES = {
    "bookworm": [
        "etcd-server",
        "etcd-client",
        "runc",
        "containernetworking-plugins",
        "busybox-static",
    ],
    "trixie": ["etcd-server", "etcd-client", "containerd", "promtool"],
}
SYSTEM_PACKAGES = {
    "ip": "iproute2",
    "iptables": "iptables",
    "openssl": "openssl",
    "git": "git",
    "buildah": "buildah",
    "debootstrap": "debootstrap",
}
DEBIAN_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def why_unavailable() -> str | None:
    if sys.platform != "linux":
        return "the test cluster needs Linux"
    if os.geteuid() != 0:
        return "the test cluster needs root, for namespaces and the kubelet"
    if not (shutil.which("apt-get") and DEBIAN_KEYRING.exists()):
        return "the test cluster is built from Debian packages, so it needs apt and debian-archive-keyring"
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        return "the test cluster needs to create namespaces, which this machine forbids"
    return None


def install() -> None:
    with locked(TOOLS / "lock"):
        _install_cluster_programs()
    install_testing_etcd()


def install_testing_etcd() -> Path:
    """Returns the folder of its programs. Delete `testing-installed` to get a newer one."""
    stamp = TOOLS / "testing-installed"
    with locked(TOOLS / "testing-lock"):
        if not stamp.exists():
            _unpack_debian("testing", ["etcd-server", "etcd-client"])
            stamp.touch()
    return TOOLS / "testing/usr/bin"


def install_registry() -> Path:
    """Returns Debian's docker-registry, which is only unpacked, so that no service starts."""
    stamp = TOOLS / "registry-installed"
    with locked(TOOLS / "registry-lock"):
        if not stamp.exists():
            _unpack_debian("bookworm", ["docker-registry"])
            stamp.touch()
    return TOOLS / "bookworm/usr/bin/docker-registry"


def _install_cluster_programs() -> None:
    missing = [package for program, package in SYSTEM_PACKAGES.items() if not shutil.which(program)]
    stamp, wanted = TOOLS / "installed", repr((CONDA_PACKAGES, DEBIAN_PACKAGES))
    if not missing and stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing Kubernetes {KUBERNETES} and etcd into {TOOLS}", file=sys.stderr)
    sh("apt-get update -qq")
    if missing:
        sh(f"DEBIAN_FRONTEND=noninteractive apt-get install -y -qq {' '.join(missing)}")
    install_conda("kubernetes", CONDA_PACKAGES)
    for suite, packages in DEBIAN_PACKAGES.items():
        _unpack_debian(suite, packages)
    stamp.write_text(wanted)


def install_clients() -> Path:
    """Programs that tests without a cluster use. They need no root."""
    stamp = TOOLS / "clients-installed"
    with locked(TOOLS / "clients-lock"):
        if not stamp.exists() or stamp.read_text() != repr(CLIENT_PACKAGES):
            install_conda("clients", CLIENT_PACKAGES)
            stamp.write_text(repr(CLIENT_PACKAGES))
    return TOOLS / "clients/bin"


def install_conda(folder: str, packages: list[str]) -> Path:
    """Returns the folder that holds the packages' programs."""
    import rattler

    async def solve_and_install() -> None:
        records = await rattler.solve(
            ["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, TOOLS / folder, show_progress=False)

    asyncio.run(solve_and_install())
    return TOOLS / folder / "bin"


def debian_mirror() -> str:
    query = "apt-get indextargets --format '$(REPO_URI)' 'Label: Debian'"
    # On a new machine, apt knows no labels until it has fetched its lists.
    configured = (sh(query) or sh(f"apt-get update -qq; {query}")).split()
    mirror = os.environ.get("TESTBED_DEBIAN_MIRROR") or next(iter(configured), None)
    if mirror is None:
        raise RuntimeError("apt knows no Debian mirror: set TESTBED_DEBIAN_MIRROR to the address of one")
    return mirror


def _unpack_debian(suite: str, packages: list[str]) -> None:
    """Uses a private apt state, so the machine's own sources and packages stay as they are."""
    with tempfile.TemporaryDirectory() as folder:
        state = Path(folder)
        (state / "lists/partial").mkdir(parents=True)
        (state / "cache/archives/partial").mkdir(parents=True)
        (state / "status").touch()
        (state / "sources").write_text(f"deb [signed-by={DEBIAN_KEYRING}] {debian_mirror()} {suite} main\n")
        options = {
            "APT::Sandbox::User": "root",
            "Dir::Etc::sourcelist": state / "sources",
            "Dir::Etc::sourceparts": "-",
            "Dir::State::lists": state / "lists",
            "Dir::State::status": state / "status",
            "Dir::Cache": state / "cache",
            # Testing's index expires within a week, which a mirror may lag by. Its signature is checked.
            "Acquire::Check-Valid-Until": "false" if suite == "testing" else "true",
        }
        apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "download", *packages], check=True, cwd=state)
        for package in state.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, TOOLS / suite], check=True)
