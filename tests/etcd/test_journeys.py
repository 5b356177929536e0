"""Every kind of change in a row, under a writing client, also with the reconciler killed after each step."""

from tests.support.etcd import NEW, OLD
from tests.support.waiting import eventually
from tests.support.writer import Writer


def test_scaling_upgrading_changing_and_repairing(kube, etcd, any_loop):
    etcd.create(size=1, version=OLD)
    with Writer(etcd):
        first = etcd.pods()
        etcd.change(size=3)
        three = etcd.pods()
        etcd.change(size=5)
        assert len(etcd.member_ids()) == 5
        assert kube.get("PodDisruptionBudget", "demo")["spec"]["minAvailable"] == 3
        etcd.change(size=3)
        assert etcd.pods() == three
        assert three["demo-0"] == first["demo-0"]
        assert len(kube.list("PersistentVolumeClaim")) == 3

        members = etcd.member_ids()
        etcd.change(version=NEW)
        assert [member["version"] for member in etcd.status()["members"]] == [NEW] * 3
        etcd.change(etcdOptions=["--snapshot-count=500"])
        assert all("--snapshot-count=500" in pod["spec"]["containers"][0]["args"] for pod in kube.list("Pod"))
        assert etcd.member_ids() == members
        etcd.lose_and_wait_for_new_member(0)
    etcd.assert_keys_are_there("demo-0.demo")


def test_the_same_with_tls_and_authentication(kube, etcd, any_loop):
    etcd.create(size=1, **etcd.secure() | {"tls": {"caOverlap": "1s"}})
    with Writer(etcd):
        etcd.change(size=3)
        pods, first = etcd.pods(), etcd.secret("demo-tls-in-use")
        etcd.change(tls={"providerCfg": {"autoCfg": {"altNames": {"dnsNames": ["etcd.example.com"]}}}})
        assert etcd.secret("demo-tls-in-use")["tls.crt"] != first["tls.crt"]
        assert etcd.pods() == pods

        kube.delete("Secret", "demo-ca")
        eventually(lambda: etcd.secret("demo-ca")["tls.crt"] == etcd.secret("demo-client-tls")["ca.crt"])
        eventually(lambda: first["ca.crt"].splitlines()[3] not in str(kube.list("Pod")))
        etcd.wait_for()
        etcd.lose_and_wait_for_new_member(1)
        etcd.change(size=2)
        assert len(etcd.member_ids()) == 2
    assert etcd.password not in any_loop.log + str(kube.events()) + str(etcd.status())
