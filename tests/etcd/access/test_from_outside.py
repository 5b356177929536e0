import json
import subprocess

import pytest

from testbed.network import CONTROL_PLANE_IP
from tests.support.etcd import etcd_cluster
from tests.support.packs import ETCD, cli
from tests.support.waiting import eventually

URLS = ["https://etcd.example.com:2379", "https://{member}.etcd.example.com:2379", "https://192.0.2.7:30379"]


def render(**spec):
    return cli("render", "-", "--output=json", stdin=json.dumps(etcd_cluster(**spec)))


def test_the_service_and_cert_managers_certificates_follow_the_spec():
    service = {"type": "LoadBalancer", "loadBalancerSourceRanges": ["192.0.2.0/24"]}
    result = render(
        tls={"provider": "cert-manager", "providerCfg": {"certManagerCfg": {"issuerName": "internal"}}},
        auth={"rootSecret": "root", "users": [{"name": "shop"}]},
        clientService=service | {"annotations": {"internal": "true"}},
        advertiseClientURLs=URLS,
    )
    objects = {
        f"{item['kind']}/{item['metadata']['name']}": item for item in json.loads(result.stdout)["items"]
    }
    assert service.items() <= objects["Service/demo-client"]["spec"].items()
    assert objects["Service/demo-client"]["metadata"]["annotations"] == {"internal": "true"}
    server, user = (objects[f"Certificate/demo-{role}"]["spec"] for role in ("server", "user-shop"))
    assert {"etcd.example.com", "demo-8.etcd.example.com"} < set(server["dnsNames"])
    assert server["ipAddresses"] == ["127.0.0.1", "192.0.2.7"]
    assert (user["commonName"], user["secretName"]) == ("shop", "demo-issued-user-shop")


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"clientService": {"type": "NodePort"}}, "spec.clientService: Without tls"),
        ({"clientService": {"loadBalancerSourceRanges": ["10.0.0.0/8"]}}, "Set type to LoadBalancer"),
        ({"advertiseClientURLs": URLS}, "spec.advertiseClientURLs: Use https with tls"),
        ({"advertiseClientURLs": ["http://etcd.example.com"]}, "spec.advertiseClientURLs[0]: must match"),
        ({"advertiseClientURLs": ["http://$(ETCD_NAME):1,http://b:2"]}, "must match"),
        ({"advertiseClientURLs": ["http://etcd.example.com:65536"]}, "Give a port up to 65535"),
        ({"advertiseClientURLs": ["http://999.1.1.1:2379"]}, "must be an IPv4 address"),
        ({"advertiseClientURLs": ["http://{member}.1.2.3.4:2379"]}, "must be an IPv4 address"),
        ({"advertiseClientURLs": [f"http://{'a' * 64}.example.com:2379"]}, "must match"),
        ({"auth": {"rootSecret": "a", "users": [{"name": "root"}]}}, "root comes from rootSecret"),
        ({"auth": {"rootSecret": "a", "users": [{"name": "a", "read": [""]}]}}, "spec.auth.users[0].read[0]"),
    ],
)
def test_what_is_unsafe_or_cannot_work_is_refused(spec, expected):
    assert expected in render(**spec).stderr


@pytest.mark.long
def test_a_client_reaches_a_node_port_at_an_advertised_address(kube, etcd, start_loop):
    start_loop(ETCD)
    etcd.create(size=1, tls={}, clientService={"type": "NodePort"})
    port = kube.get("Service", "demo-client")["spec"]["ports"][0]["nodePort"]
    url = f"https://{CONTROL_PLANE_IP}:{port}"  # where the only kube-proxy runs

    def members():
        with etcd.client_files() as tls:
            files = [f"--cacert={tls}/ca.crt", f"--cert={tls}/tls.crt", f"--key={tls}/tls.key"]
            command = kube.cluster.inside("etcdctl", f"--endpoints={url}", *files, "member", "list")
            result = subprocess.run(command, env=kube.cluster.environment(), text=True, capture_output=True)
        return result.stdout + result.stderr

    eventually(lambda: "certificate is valid for 127.0.0.1, not" in members())
    etcd.change(advertiseClientURLs=[url, URLS[1]])
    eventually(lambda: url in members() and "https://demo-0.etcd.example.com:2379" in members())
    etcd.assert_keys_are_there()
