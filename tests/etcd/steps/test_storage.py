from tests.support.packs import ETCD
from tests.support.waiting import eventually
from tests.support.writer import Writer


def test_claims_grow_with_no_restart_and_a_new_member_gets_the_new_size(kube, etcd, loop):
    pods = etcd.pods()
    etcd.change(storageSpec={"volumeSizeRequest": "20Gi"})
    etcd.change(size=4)
    claims = kube.list("PersistentVolumeClaim")
    assert [claim["spec"]["resources"]["requests"]["storage"] for claim in claims] == ["20Gi"] * 4
    assert len(etcd.steps("ClaimGrown")) == 3
    assert etcd.pods().items() > pods.items()


def test_claims_and_secrets_go_with_the_resource_only_on_request(kube, etcd, start_loop):
    def owners():
        kept = kube.list("PersistentVolumeClaim") + kube.list("Secret")
        return [len(item["metadata"].get("ownerReferences", ())) for item in kept]

    start_loop(ETCD)
    etcd.create(size=1, tls={}, storageSpec={"whenDeleted": "Delete"})
    assert owners() == [1] * 6
    pods = etcd.pods()
    kube.delete("StatefulSet", "demo")
    etcd.wait_until_replaced(pods)
    etcd.assert_keys_are_there()
    etcd.change(storageSpec={"whenDeleted": "Retain"})
    assert owners() == [0] * 6
    etcd.change(storageSpec={"whenDeleted": "Delete"})
    kube.delete("EtcdCluster", "demo")
    eventually(lambda: owners() == [])


def test_ephemeral_members_are_replaced_where_others_would_restart(kube, etcd, start_loop):
    start_loop(ETCD)
    etcd.create(storageSpec={"ephemeral": True})
    members = etcd.member_ids()
    with Writer(etcd):
        kube.delete("Pod", "demo-1")
        etcd.wait_for_new_member(1, members)
        etcd.change(etcdOptions=["--log-level=warn"])
    assert not set(etcd.member_ids().values()) & set(members.values())
    assert kube.list("PersistentVolumeClaim") == []
    etcd.edit(size=0)
    assert "would lose the data" in etcd.wait_for("ChangeRefused")
    etcd.assert_keys_are_there()
