"""spec.auth.users, on pods."""

import subprocess

import pytest

from testbed.conda_images import PYTHON
from tests.support.api_server import ApiServer
from tests.support.etcd import NEVER, NEW, OLD, etcd_cluster
from tests.support.objects import secret
from tests.support.packs import ETCD
from tests.support.waiting import eventually

SHOP = {"name": "shop", "readWrite": ["/shop/"], "read": ["/config/"]}
ROLE = "template-reconciler:shop"


def run_as(etcd, user, *arguments):
    """With only what the user's Secret holds: its certificate if it has one, and otherwise its password."""
    entries = etcd.secret(f"demo-user-{user}")
    flags = [f"--endpoints={entries['endpoint'].replace('.svc', '.svc.cluster.local')}"]
    with etcd.client_files(entries) as folder:
        if "tls.crt" in entries:
            flags += [f"--cacert={folder}/ca.crt", f"--cert={folder}/tls.crt", f"--key={folder}/tls.key"]
        else:
            flags += [f"--user={entries['username']}:{entries['password']}"]
        command = ["etcdctl", "--dial-timeout=30s", "--command-timeout=30s", *flags, *arguments]
        cluster = etcd.kube.cluster
        result = subprocess.run(
            cluster.inside(*command), env=cluster.environment(), text=True, capture_output=True
        )
    return result.stdout + result.stderr


def has_rights_of_shop(etcd):
    assert run_as(etcd, "shop", "put", "/shop/cart", "full") == "OK\n"
    assert run_as(etcd, "shop", "get", "/config/", "--prefix") == ""
    for refused in (["del", "/config/a"], ["get", "/shop0"], ["get", "key1"]):
        assert "permission denied" in run_as(etcd, "shop", *refused)
    return True


def listed(etcd):
    return [sorted(etcd.etcdctl(kind, "list").split()) for kind in ("user", "role")]


def test_a_user_is_created_repaired_changed_and_deleted(kube, etcd, any_loop):
    spec = etcd.secure()
    etcd.create(size=1, tls=spec["tls"], auth=spec["auth"] | {"users": [SHOP]})
    eventually(lambda: has_rights_of_shop(etcd))
    eventually(lambda: etcd.status()["users"] == ["shop"])
    first = etcd.secret("demo-user-shop")
    assert first["endpoint"] == etcd.status()["endpoint"]

    def accepts_the_password():
        return etcd.etcdctl("get", "/shop/cart", user=f"shop:{first['password']}") == "/shop/cart\nfull\n"

    eventually(accepts_the_password)
    etcd.etcdctl("user", "add", "guest:by-hand")
    for drift in (
        ["user", "grant-role", "shop", "root"],
        ["role", "grant-permission", ROLE, "readwrite", "/config/", "--prefix"],
        ["role", "grant-permission", ROLE, "read", "", "--from-key"],
        ["role", "delete", ROLE],
        ["user", "delete", "shop"],
    ):
        etcd.etcdctl(*drift)
        eventually(lambda: has_rights_of_shop(etcd))
    etcd.etcdctl("user", "passwd", "shop", "--interactive=false", stdin="by-hand\n")
    eventually(accepts_the_password)

    etcd.change(auth={"users": [SHOP | {"readWrite": ["/config/"], "read": []}]})
    eventually(lambda: run_as(etcd, "shop", "put", "/config/a", "b") == "OK\n")
    assert "permission denied" in run_as(etcd, "shop", "get", "/shop/cart")
    assert etcd.secret("demo-user-shop") == first

    etcd.change(auth={"users": None})
    eventually(lambda: kube.get("Secret", "demo-user-shop") is None)
    assert listed(etcd) == [["guest", "root"], ["root"]]
    assert etcd.dump()[1]["/shop/cart"] == b"full"
    assert first["password"] not in any_loop.log + str(kube.events()) + str(etcd.status())


@pytest.mark.long
@pytest.mark.parametrize("version", [OLD, NEW])
def test_what_others_made_is_left_alone_and_a_password_can_be_changed(kube, etcd, start_loop, version):
    loop = start_loop(ETCD)
    etcd.create(size=1, version=version, auth=etcd.secure()["auth"])
    etcd.etcdctl("user", "add", "shop:by-hand")
    kube.create(secret("demo-user-shop", password="someone else's"))
    etcd.edit(auth={"users": [SHOP]})
    assert "the Secret demo-user-shop is not this resource's" in etcd.wait_for("UserConflict")
    assert etcd.secret("demo-user-shop") == {"password": "someone else's"}
    kube.delete("Secret", "demo-user-shop")
    eventually(lambda: "etcd has a user shop that was made by hand" in etcd.wait_for("UserConflict"))
    etcd.change(auth={"users": None})
    assert listed(etcd) == [["root", "shop"], ["root"]]

    etcd.etcdctl("user", "delete", "shop")
    etcd.change(auth={"users": [SHOP]})
    eventually(lambda: has_rights_of_shop(etcd))
    kube.patch("Secret", "demo-user-shop", {"stringData": {"password": "chosen"}})
    eventually(lambda: has_rights_of_shop(etcd))
    assert etcd.secret("demo-user-shop")["password"] == "chosen"

    # Neither a password that etcd would refuse, nor a role that is named after root, holds anything up.
    etcd.etcdctl("role", "add", "template-reconciler:root")
    kube.patch("Secret", "demo-user-shop", {"stringData": {"password": "x" * 73}})
    assert "Secret demo-user-shop has over 72 bytes" in etcd.wait_for("PasswordInvalid")
    etcd.edit(auth={"users": [SHOP | {"read": ["key"]}]})
    eventually(lambda: etcd.etcdctl("get", "key1", user="shop:chosen"))
    etcd.etcdctl("role", "delete", "template-reconciler:root")

    # With neither the spec nor the Secret, status still knows of the user.
    eventually(lambda: etcd.status()["users"] == ["shop"])
    loop.stop()
    kube.delete("Secret", "demo-user-shop")
    etcd.edit(auth={"users": None})
    start_loop(ETCD)
    eventually(lambda: listed(etcd) == [["root"], ["root"]])


@pytest.mark.long
@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_an_api_server_keeps_its_data_as_a_user_through_a_scale_a_restart_and_a_restore(
    kube, etcd, start_loop, store, tmp_path
):
    start_loop(ETCD, inside=True)
    PYTHON.import_into(kube.cluster)
    spec = etcd.secure() | {"backup": store.spec | NEVER | {"continuous": True}}
    spec["auth"]["users"] = [{"name": "apiserver", "readWrite": ["/registry/", "compact_rev_key"]}]
    etcd.create(size=1, **spec)
    with ApiServer(etcd, tmp_path / "first") as server:
        server.kubectl("create", "configmap", "before", "--from-literal=a=1")
        etcd.change(size=3)
        server.kubectl("create", "configmap", "scaled", "--from-literal=a=2")
        etcd.assert_hashes_agree()
        pods = etcd.pods()
        etcd.edit(etcdOptions=["--log-level=warn"])
        etcd.wait_until_replaced(pods)
        etcd.assert_hashes_agree()
        etcd.back_up()
        # Only the archive has this one.
        server.kubectl("create", "configmap", "restarted", "--from-literal=a=3")
        stored = server.config_maps()
    revision = etcd.dump()[0]
    eventually(lambda: etcd.status()["archive"]["lastRevision"] >= revision)
    assert stored.keys() == {"before", "scaled", "restarted"}
    assert "/registry/configmaps/default/scaled" in etcd.dump()[1]

    etcd.change(storageSpec={"whenDeleted": "Delete"})
    eventually(lambda: kube.get("Secret", "demo-user-apiserver")["metadata"]["ownerReferences"])
    kube.delete("EtcdCluster", "demo")
    eventually(
        lambda: not kube.list("PersistentVolumeClaim") and not kube.get("Secret", "demo-user-apiserver")
    )
    kube.create(etcd_cluster(size=1, restore={}, **spec))
    etcd.wait_for()
    with ApiServer(etcd, tmp_path / "second") as server:
        assert server.config_maps() == stored
        server.kubectl("create", "configmap", "restored")
