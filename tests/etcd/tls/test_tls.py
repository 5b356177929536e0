import http.client
import ssl
import subprocess
from contextlib import closing

import pytest

from tests.support.cert_manager import certificate_crd
from tests.support.etcd import VERSIONS, Etcd, etcd_cluster
from tests.support.kube import Kube
from tests.support.network import socket_in
from tests.support.objects import secret
from tests.support.packs import ETCD
from tests.support.pki import Authority
from tests.support.runbook import run_commands_under
from tests.support.waiting import eventually, steadily
from tests.support.writer import Client, Writer


def presented(etcd, ordinal=0):
    with etcd.client_files() as tls, socket_in(etcd.kube.cluster) as plain:
        context = ssl.create_default_context(cafile=tls / "ca.crt")
        context.load_cert_chain(tls / "tls.crt", tls / "tls.key")
        plain.connect((etcd.kube.get("Pod", f"demo-{ordinal}")["status"]["podIP"], 2379))
        with context.wrap_socket(plain, server_hostname="demo-client") as secured:
            return ssl.DER_cert_to_PEM_cert(secured.getpeercert(binary_form=True))


def is_served(etcd, entries):
    with closing(Client(etcd)) as client:
        try:
            client.connect(entries)
            return bool(client.call("maintenance/status", {}, seconds=10))
        except (OSError, http.client.HTTPException):
            return False


def ask_peer_port(etcd, entries):
    with etcd.client_files(entries) as tls, socket_in(etcd.kube.cluster) as plain:
        context = ssl.create_default_context(cafile=tls / "ca.crt")
        context.load_cert_chain(tls / "tls.crt", tls / "tls.key")
        plain.connect((etcd.kube.get("Pod", "demo-0")["status"]["podIP"], 2380))
        with context.wrap_socket(plain, server_hostname="demo-client") as secured:
            secured.sendall(b"GET /version HTTP/1.0\r\n\r\n")
            return secured.recv(100)


@pytest.mark.parametrize("version", VERSIONS)
def test_plain_http_strangers_and_clients_posing_as_peers_are_refused(
    kube, etcd, start_loop, tmp_path, version
):
    start_loop(ETCD)
    etcd.create(size=2, version=version, tls={"provider": "auto"})
    ours = etcd.secret("demo-client-tls")
    eventually(lambda: is_served(etcd, ours))
    assert not is_served(etcd, {"ca.crt": ours["ca.crt"]})
    assert not is_served(etcd, Authority(tmp_path / "other").issue() | {"ca.crt": ours["ca.crt"]})
    address = etcd.status()["endpoint"].replace("https:", "http:")
    plain = kube.cluster.inside("etcdctl", f"--endpoints={address}", "--command-timeout=2s", "get", "key1")
    assert subprocess.run(plain, env=kube.cluster.environment(), capture_output=True).returncode
    with pytest.raises(ssl.SSLError, match="ALERT"):
        ask_peer_port(etcd, ours)
    assert "value1" in kube.kubectl("exec", "demo-0", "--", "etcdctl", "get", "key1")


def test_the_recipe_copies_a_working_client_secret(kube, etcd, start_loop, monkeypatch):
    start_loop(ETCD)
    etcd.create(size=1, tls={})
    other = Etcd(Kube(kube.cluster, f"{kube.namespace}-app"))
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": other.kube.namespace}})
    monkeypatch.setenv("APPLICATION_NAMESPACE", other.kube.namespace)
    run_commands_under("Applications", kube, page="etcd-tls.md")
    eventually(lambda: is_served(etcd, other.secret("etcd-client")))


def test_certificates_are_renewed_before_they_expire_with_no_restart(etcd, start_loop):
    start_loop(ETCD)
    etcd.create(size=1, tls={"providerCfg": {"autoCfg": {"validityDuration": "75s"}}})
    pods, first, client = etcd.pods(), presented(etcd), etcd.secret("demo-client-tls")
    with Writer(etcd) as writer:
        eventually(lambda: presented(etcd) != first)
    assert writer.failed == 0
    assert etcd.secret("demo-client-tls")["tls.crt"] != client["tls.crt"]
    assert etcd.pods() == pods


def test_a_client_that_loaded_its_files_once_works_until_the_overlap_ends(kube, etcd, start_loop):
    start_loop(ETCD)
    etcd.create(size=1, tls={})
    old, pods = etcd.secret("demo-client-tls"), etcd.pods()
    kube.delete("Secret", "demo-ca")
    etcd.wait_until_replaced(pods)
    etcd.wait_for("RotatingCA", "CertificatesReady")
    eventually(lambda: etcd.secret("demo-client-tls")["tls.crt"] != old["tls.crt"])
    both = etcd.secret("demo-client-tls")
    eventually(lambda: is_served(etcd, both))
    steadily(lambda: is_served(etcd, old), 8)

    etcd.edit(tls={"caOverlap": "1s"})
    etcd.wait_for("InUse", "CertificatesReady")
    etcd.wait_for()
    eventually(lambda: is_served(etcd, both))
    assert not is_served(etcd, old | {"ca.crt": both["ca.crt"]})


def test_losing_every_secret_locks_nobody_out(kube, etcd, start_loop):
    start_loop(ETCD)
    etcd.create(tls={"caOverlap": "1s"})
    members, pods = etcd.member_ids(), etcd.pods()
    loop_paused = "template-reconciler.dev/paused"
    kube.kubectl("annotate", "etcdcluster", "demo", f"{loop_paused}=true")
    etcd.wait_for("Annotated", "Paused")
    kube.kubectl("delete", "secret", "--all")
    kube.kubectl("annotate", "etcdcluster", "demo", f"{loop_paused}-")
    etcd.wait_until_replaced(pods)
    etcd.assert_keys_are_there()
    assert etcd.member_ids() == members


def test_the_users_own_secrets_are_checked_and_a_swapped_ca_causes_no_downtime(
    kube, etcd, start_loop, tmp_path
):
    domain = f"{kube.namespace}.svc"
    names = [f"demo.{domain}", *(f"demo-{at}.demo.{domain}" for at in range(3)), "demo-client"]
    names += [f"{name}.{domain}.cluster.local" for name in ("*.demo", "demo-client")]
    first, second = Authority(tmp_path / "first"), Authority(tmp_path / "second")
    loop = start_loop(ETCD)
    config = {"secretsCfg": {"memberSecret": "members", "clientSecret": "clients"}}
    kube.create(etcd_cluster(tls={"provider": "secrets", "caOverlap": "1s", "providerCfg": config}))
    assert "the Secret members to have tls.crt" in etcd.wait_for("CertificateMissing")
    kube.create(secret("clients", **first.issue(usages="clientAuth")))
    kube.create(secret("members", **first.issue(names[:2])))
    assert f"lacks names: add demo-1.demo.{domain}, demo-2" in etcd.wait_for("CertificateInvalid")
    for entries, words in [
        (first.issue(names, usages="serverAuth"), "give it server auth and client auth"),
        (first.issue(names) | {"tls.key": second.issue()["tls.key"]}, "tls.key is not its key"),
        (second.issue(names) | {"ca.crt": first.issue()["ca.crt"]}, "is not from any CA in ca.crt"),
    ]:
        kube.patch("Secret", "members", {"stringData": entries})
        eventually(lambda: words in etcd.wait_for("CertificateInvalid"))  # noqa: B023
    assert kube.list("Pod") == []
    kube.patch("Secret", "members", {"stringData": first.issue(names)})
    etcd.wait_for()

    with Writer(etcd) as writer:
        member = second.issue(names)
        kube.patch("Secret", "clients", {"stringData": second.issue(usages="clientAuth")})
        kube.patch("Secret", "members", {"stringData": member})
        eventually(lambda: etcd.secret("demo-tls-in-use")["tls.crt"] == member["tls.crt"])
        etcd.wait_for("InUse", "CertificatesReady")
        etcd.wait_for()
    assert writer.failed == 0
    assert [presented(etcd, at) for at in range(3)] == [member["tls.crt"]] * 3
    assert etcd.secret("demo-client-tls")["ca.crt"] == member["ca.crt"]
    assert "which" not in str(etcd.steps("MemberRestarted"))
    assert member["tls.key"].splitlines()[5] not in loop.log + str(kube.events()) + str(kube.list("Pod"))


def test_cert_manager_gets_certificates_that_its_crd_accepts_and_its_secrets_are_used(
    kube, etcd, start_loop, tmp_path
):
    kube.install(certificate_crd())
    start_loop(ETCD)
    config = {"certManagerCfg": {"issuerName": "internal", "validityDuration": "30d"}}
    auth = etcd.secure()["auth"]
    kube.create(etcd_cluster(size=2, auth=auth, tls={"provider": "cert-manager", "providerCfg": config}))
    etcd.wait_for("CertificateMissing", "CertificatesReady")
    authority = Authority(tmp_path / "issuer")
    for name in ("demo-server", "demo-client"):
        spec = eventually(lambda: kube.get("Certificate", name))["spec"]  # noqa: B023
        usages = ",".join(usage.replace(" auth", "Auth") for usage in spec["usages"] if "auth" in usage)
        assert "commonName" not in spec
        made = secret(spec["secretName"], **authority.issue(spec.get("dnsNames", ()), usages))
        kube.create(made | {"metadata": made["metadata"] | spec["secretTemplate"]})
    etcd.wait_for()
    etcd.write_keys()


def test_an_address_that_cannot_go_into_a_certificate_stalls_and_holds_up_nothing_else(etcd, start_loop):
    start_loop(ETCD)
    etcd.create(size=1, tls={})
    etcd.edit(size=2, tls={"providerCfg": {"autoCfg": {"altNames": {"ipAddresses": ["10.0.0.256"]}}}})
    assert "10.0.0.256 is no IP address" in etcd.wait_for("CertificateInvalid")
    eventually(lambda: len(etcd.member_ids()) == 2)
