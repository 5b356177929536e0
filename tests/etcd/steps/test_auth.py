import pytest

from tests.support.etcd import NEW, VERSIONS, etcd_cluster
from tests.support.objects import secret
from tests.support.packs import ETCD
from tests.support.waiting import eventually


@pytest.mark.parametrize("version", VERSIONS)
def test_it_is_turned_on_rotated_and_turned_off_for_a_running_cluster(kube, etcd, start_loop, version):
    loop = start_loop(ETCD)
    etcd.create(size=1, version=version)
    etcd.change(auth=etcd.secure("first password\n")["auth"])
    etcd.password = None
    with pytest.raises(AssertionError, match="user name is empty"):
        etcd.etcdctl("get", "key1")
    etcd.password = "first password"
    etcd.assert_keys_are_there()

    kube.patch("Secret", "root", {"stringData": {"password": "second password"}})
    etcd.password = "second password"
    etcd.assert_keys_are_there()
    etcd.change(size=2)

    etcd.change(auth=None)
    etcd.password = None
    etcd.assert_keys_are_there()
    assert kube.get("Secret", "demo-auth-in-use") is None
    told = loop.log + str(kube.events())
    assert "first password" not in told
    assert "second password" not in told


def test_no_cluster_starts_before_its_password_exists(kube, etcd, start_loop):
    start_loop(ETCD)
    kube.create(etcd_cluster(size=1, auth={"rootSecret": "root"}))
    assert "the Secret root to have the key password" in etcd.wait_for("PasswordMissing")
    assert kube.list("Pod") == []
    kube.create(secret("root", password="late password"))
    etcd.wait_for()
    assert eventually(lambda: etcd.steps("AuthEnabled"))


def test_authentication_that_was_turned_on_by_hand_is_left_on_and_asks_for_the_password(
    kube, etcd, start_loop
):
    start_loop(ETCD)
    etcd.create(size=1)
    for command in ("user add root:by-hand", "user grant-role root root", "auth enable"):
        etcd.etcdctl(*command.split())
    etcd.edit(size=2)
    # Current releases do not even tell their status without a login.
    reason = "StepWaiting" if NEW in ("3.4.23", "3.5.16") else "MembersUnhealthy"
    eventually(lambda: "spec.auth.rootSecret must give root's present password" in etcd.wait_for(reason))
    assert kube.condition("EtcdCluster", "demo", "Available")["status"] == "True"
    etcd.change(auth=etcd.secure("by-hand")["auth"])
    etcd.assert_keys_are_there("demo-1.demo")


def test_a_password_that_etcd_took_unnoticed_is_not_lost_to_the_next_change(kube, etcd, start_loop):
    loop = start_loop(ETCD, inside=True)
    etcd.create(size=1, auth=etcd.secure()["auth"])
    loop.stop()
    # As after a crash between the two halves of a change.
    kube.patch("Secret", "demo-auth-in-use", {"stringData": {"tried": '["second"]'}})
    etcd.etcdctl("user", "passwd", "root", "--interactive=false", stdin="second\n")
    kube.patch("Secret", "root", {"stringData": {"password": "third"}})
    start_loop(ETCD)
    etcd.password = "third"
    etcd.assert_keys_are_there()

    # A list that cannot be read proves nothing, so the password is set once more.
    kube.patch("Secret", "demo-auth-in-use", {"stringData": {"tried": '["cut sho'}})
    eventually(lambda: "tried" not in kube.get("Secret", "demo-auth-in-use")["data"])
    etcd.assert_keys_are_there()
