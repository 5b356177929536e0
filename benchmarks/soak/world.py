"""What the soak runs, and what it has asked of each workload."""

import shutil
import threading
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from benchmarks import widgets
from benchmarks.soak.ledger import Loss
from benchmarks.soak.replicas import Replicas
from testbed.conda_images import PYTHON, VALKEY
from tests.support import valkey
from tests.support.dns_service import DnsService
from tests.support.etcd import NEVER, NEW, Etcd, etcd_cluster
from tests.support.kube import Kube
from tests.support.loop import install_crds
from tests.support.network import socket_in
from tests.support.objects import claim, manifest, secret
from tests.support.packs import ETCD, ROOT, WIDGET
from tests.support.proxy import Proxy
from tests.support.stores import S3Server, S3Store
from tests.support.waiting import eventually

WIDGETS, DNS_RECORDS = 200, 5
# One is reloaded, and the other restarts the pods.
VALKEY_SETTINGS = ["maxclients", "tcp-backlog"]
_PACKS = [
    ETCD,
    valkey.PACK,
    ROOT / "templates/webapp",
    ROOT / "examples/platform/packs/environment",
    ROOT / "examples/dns-record",
]


class World:
    """`stack` ends what it starts."""

    def __init__(self, kube: Kube, folder: Path, module: str, stack: ExitStack) -> None:
        self.kube, self.folder, self._serials = kube, folder, count()
        # Held by a fault on members or Valkey while it strikes, so that a disaster knows what it destroys.
        self.striking = threading.RLock()
        self.proxy = stack.enter_context(Proxy(kube, folder / "proxied", socket_in(kube.cluster)))
        self.dns = stack.enter_context(DnsService(socket_in(kube.cluster)))
        self.pack = Path(shutil.copytree(WIDGET, folder / "widget"))
        self.write_pack("first")
        for image in (PYTHON, VALKEY["9.1.0"]):
            image.import_into(kube.cluster)
        install_crds(kube, *_PACKS)
        widgets.create_widgets(kube, WIDGETS)
        self.strangers = {
            (item["kind"], item["metadata"]["name"]): item for item in map(kube.create, _strangers())
        }
        (folder / "values.yaml").write_text(f"dnsApi: http://{self.dns.host}")
        flags = [f"--values={folder}/values.yaml", f"--allow-host={self.dns.host}"]
        self.replicas = Replicas(
            kube, folder, [self.pack, *_PACKS], flags, kubeconfig=self.proxy.kubeconfig, module=module
        )
        stack.callback(self.replicas.stop)
        (folder / "s3").mkdir()
        s3 = S3Server(kube.cluster, folder / "s3", 8300)
        stack.callback(s3.stop)

        kube.create(secret("dns-token", token=self.dns.token))
        self.dns_records: list[str] = []
        for _ in range(DNS_RECORDS):
            self.add_dns_record()
        self.release = "first"
        spec = {"image": "busybox:1.37", "command": shop_command(self.release), "etcdVersion": f"v{NEW}"}
        kube.create(manifest("platform.example.com/v1", "Environment", "shop", spec=spec))
        self.clusters = self.nested, self.secure = Etcd(kube, "shop-db"), Etcd(kube, "secure")
        backup = S3Store(kube, s3).spec | NEVER | {"continuous": True}
        storage = {"storageClassName": "small", "volumeSizeRequest": "384Mi"}
        kube.create(etcd_cluster("secure", **self.secure.secure(), backup=backup, storageSpec=storage))
        self.losses: dict[str, list[Loss]] = {etcd.name: [] for etcd in self.clusters}
        # For each group of clients, the IDs of the clusters that have answered it.
        self.answered: list[set[str]] = []
        self.valkey, self.valkey_keys = valkey.Valkey(kube, image=valkey.NEW, config={}), []
        kube.wait_for("Environment", "shop")
        self.secure.wait_for()
        self.note_start_of_archive(0)

    def write_pack(self, revision: str) -> None:
        """Each ConfigMap gets the revision, and a live value that changes when its Service is made anew."""
        added = f'pack: {revision}\n  service: {{{{ live("Service", name).metadata.uid }}}}'
        text = (
            (WIDGET / "widget.yaml.j2")
            .read_text()
            .replace("data:\n  greeting", f"data:\n  {added}\n  greeting")
        )
        (self.folder / "next").write_text(text)
        (self.folder / "next").replace(self.pack / "widget.yaml.j2")
        self.pack_revision = revision

    def add_dns_record(self) -> None:
        name = f"host{next(self._serials)}"
        spec = {"hostname": f"{name}.example.com", "value": "192.0.2.1", "checkSeconds": 10}
        # First, as a request that the API server's restart cuts short is sent again, and then refused.
        self.dns_records.append(name)
        self.kube.create(manifest("dns.example.com/v1", "DnsRecord", name, spec=spec))

    def write_to_valkey(self) -> None:
        """Replication is asynchronous, so only a key that both replicas have confirmed must last."""
        key = f"confirmed-{next(self._serials)}"
        with valkey.Connection(self.kube.cluster, self.valkey.address(), self.valkey.password) as connection:
            connection.call("SET", key, "x")
            assert connection.call("WAIT", 2, 3000) == 2
        self.valkey_keys.append(key)

    def note_start_of_archive(self, after: int) -> None:
        """Each recovery begins a new archive, above the revisions of the last."""
        eventually(lambda: self.secure.status()["archive"]["firstRevision"] > after)
        self.start_of_archive = self.secure.status()["archive"]["firstRevision"]


def shop_command(release: str) -> list[str]:
    """Serves its release, and the endpoint that it was given."""
    serve = f"echo {release} $ETCD_ENDPOINT > /dev/shm/index.html; httpd -p 8080 -h /dev/shm"
    return ["sh", "-c", f"trap exit TERM; {serve}; sleep 86400 & wait"]


def _strangers() -> list[dict]:
    """They carry our labels, as other tools copy them."""
    ours = "template-reconciler.dev/owner-"
    widget = {ours + "kind": "widget.bench.test", ours + "name": "w1"}
    etcd = {ours + "kind": "etcdcluster.etcd.template-reconciler.dev", ours + "name": "secure"}
    return [
        manifest("v1", "ConfigMap") | {"metadata": {"name": "stranger", "labels": widget}},
        manifest("v1", "ServiceAccount") | {"metadata": {"name": "stranger", "labels": widget}},
        manifest("v1", "Secret") | {"metadata": {"name": "stranger", "labels": etcd}},
        claim() | {"metadata": {"name": "etcd-data-secure-old", "labels": etcd}},
    ]
