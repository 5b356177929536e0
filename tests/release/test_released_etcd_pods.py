"""Pods and claims that the release made, under the work tree's driver."""

import json

from tests.support import release
from tests.support.disasters import PREFIX, claim_uids
from tests.support.etcd import Etcd
from tests.support.loop import install_crds
from tests.support.packs import ETCD, cli
from tests.support.waiting import eventually


def test_the_released_gate_proves_nothing_and_the_new_one_comes_with_the_next_restart(kube, start_loop):
    install_crds(kube, ETCD)
    old, etcd = release.start(start_loop, "bundled:etcd"), Etcd(kube)
    etcd.create()
    old.stop()
    resource = json.dumps(kube.get("EtcdCluster", "demo"))
    preview = cli("diff", "-", "--live", *kube.flags, stdin=resource).stdout
    assert ("update StatefulSet/demo" in preview, "restart demo-" in preview) == (True, False)

    claims, members, pods = claim_uids(kube), etcd.member_ids(), etcd.pods()
    (etcd.volume(2) / "data").chmod(0)
    kube.delete("Pod", "demo-2")
    with_the_released_pack = start_loop(release.source() / "templates/etcd", install=False)
    assert "cannot tell apart" in etcd.wait_for("UnknownVolumes")
    with_the_released_pack.stop()

    start_loop(ETCD)
    eventually(lambda: "Permission denied" in etcd.wait_for("UnknownVolumes"))
    (etcd.volume(2) / "data").chmod(0o700)
    etcd.wait_for()
    assert (claim_uids(kube), etcd.member_ids()) == (claims, members)
    assert sorted(dict(etcd.pods().items() & pods.items())) == ["demo-0", "demo-1"]
    assert kube.get("Pod", "demo-2")["spec"]["initContainers"][0]["image"].endswith("busybox:1.35")
    owners = {
        item["metadata"]["annotations"][PREFIX + "owner"] for item in kube.list("PersistentVolumeClaim")
    }
    assert owners == {f"{kube.namespace}/demo"}
    kube.delete("EtcdCluster", "demo")
