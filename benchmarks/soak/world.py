"""What the soak runs: two replicas behind a proxy, widgets, two etcd clusters, and strangers' objects."""

import shutil
from pathlib import Path

from benchmarks import widgets
from testbed.conda_images import PYTHON
from tests.support.etcd import NEVER, Etcd
from tests.support.kube import Kube
from tests.support.loop import Loop, install_crds
from tests.support.objects import claim, manifest
from tests.support.packs import ETCD, WIDGET
from tests.support.proxy import Proxy
from tests.support.stores import S3Server, S3Store

WIDGETS = 200
_FLAGS = [
    "--leader-elect",
    "--installation=default/soak",
    "--lease-duration=10s",
    "--max-updating=20",
    "--relist=45s",
]


class World:
    def __init__(self, kube: Kube, folder: Path, proxy: Proxy, module: str) -> None:
        self.kube, self.folder, self.proxy, self._module = kube, folder, proxy, module
        self.pack = Path(shutil.copytree(WIDGET, folder / "widget"))
        self.pack_revision = "first"
        self.write_pack(self.pack_revision)
        install_crds(kube, ETCD)
        widgets.create_widgets(kube, WIDGETS)
        self.strangers = {
            (item["kind"], item["metadata"]["name"]): item for item in map(kube.create, self._strangers())
        }
        self.all_replicas: list[Loop] = []
        # The first is never killed, so that its memory can be followed.
        self.replicas = [self.start_replica(), self.start_replica()]
        self.clusters = [Etcd(kube, "plain"), Etcd(kube, "secure")]
        self.clusters[0].create()
        PYTHON.import_into(kube.cluster)
        (folder / "s3").mkdir()
        self._s3 = S3Server(kube.cluster, folder / "s3", 8300)
        backup = S3Store(kube, self._s3).spec | NEVER | {"continuous": True}
        self.clusters[1].create(**self.clusters[1].secure(), backup=backup)

    def _strangers(self) -> list[dict]:
        """They carry our labels, as other tools copy them."""
        ours = "template-reconciler.dev/owner-"
        widget = {ours + "kind": "widget.bench.test", ours + "name": "w1"}
        etcd = {ours + "kind": "etcdcluster.etcd.template-reconciler.dev", ours + "name": "plain"}
        return [
            manifest("v1", "ConfigMap") | {"metadata": {"name": "stranger", "labels": widget}},
            manifest("v1", "ServiceAccount") | {"metadata": {"name": "stranger", "labels": widget}},
            manifest("v1", "Secret") | {"metadata": {"name": "stranger", "labels": etcd}},
            claim() | {"metadata": {"name": "etcd-data-plain-old", "labels": etcd}},
        ]

    def write_pack(self, revision: str) -> None:
        text = (
            (WIDGET / "widget.yaml.j2")
            .read_text()
            .replace("data:\n  greeting", f"data:\n  pack: {revision}\n  greeting")
        )
        (self.folder / "next").write_text(text)
        (self.folder / "next").replace(self.pack / "widget.yaml.j2")

    def start_replica(self) -> Loop:
        log = self.folder / f"replica-{len(self.all_replicas)}.log"
        options = {"resync": "15s", "flags": _FLAGS, "inside": True, "install": False, "module": self._module}
        self.all_replicas.append(
            Loop(self.kube, [self.pack, ETCD], log, kubeconfig=self.proxy.kubeconfig, **options)
        )
        return self.all_replicas[-1]

    def leader(self) -> Loop:
        holder = self.kube.get("Lease", "soak")["spec"].get("holderIdentity") or "nobody"
        return next((item for item in self.replicas if f"leading as {holder}" in item.log), self.replicas[1])

    def stop(self) -> None:
        for replica in self.all_replicas:
            replica.kill()
        self._s3.stop()
