"""examples/dns-record, against a service on loopback."""

import json

import pytest

from tests.support.canary import assert_never_shown
from tests.support.dns_service import DnsService
from tests.support.objects import manifest, secret
from tests.support.packs import ROOT, cli
from tests.support.waiting import eventually

PACK = ROOT / "examples/dns-record"
HOSTNAME = "www.example.com"
STRANGERS = {"type": "A", "value": "192.0.2.99", "ttl": 60}


def record(value="192.0.2.1"):
    spec = {"hostname": HOSTNAME, "value": value, "checkSeconds": 1}
    return manifest("dns.example.com/v1", "DnsRecord", "www", spec=spec)


@pytest.fixture
def dns(kube, start_loop, tmp_path):
    with DnsService() as service:
        values = tmp_path / "values.yaml"
        values.write_text(f"dnsApi: http://{service.host}")
        service.flags = [f"--values={values}", f"--allow-host={service.host}"]
        kube.create(secret("dns-token", token=service.token))
        service.loop = start_loop(PACK, flags=service.flags)
        yield service
        assert_never_shown(service.token, kube, "DnsRecord", service.loop.log)


def wait_until_gone(kube):
    eventually(lambda: kube.get("DnsRecord", "www") is None)


@pytest.mark.parametrize("command", [["lint", "--strict"], ["test"]])
def test_the_pack_passes_its_own_checks(command):
    result = cli(*command, PACK)
    assert result.exit_code == 0, result.output


def test_a_record_is_created_changed_repaired_and_removed(kube, dns):
    def wait_for(value):
        eventually(lambda: dns.records[HOSTNAME]["value"] == value)
        kube.wait_for("DnsRecord", "www")

    uid = kube.create(record())["metadata"]["uid"]
    wait_for("192.0.2.1")
    assert dns.records[HOSTNAME] == {
        "type": "A",
        "value": "192.0.2.1",
        "ttl": 300,
        "owner": uid,
        "version": 1,
    }

    flags = ["--live", "--run-probes", f"--packs={PACK}", *dns.flags, *kube.flags]
    preview = cli("diff", "-", *flags, stdin=json.dumps(record("192.0.2.2"))).output
    assert f"update {HOSTNAME}" in preview
    kube.patch("DnsRecord", "www", record("192.0.2.2"))
    wait_for("192.0.2.2")
    assert_never_shown(dns.token, kube, "DnsRecord", preview)

    dns.put(HOSTNAME, dns.records[HOSTNAME] | STRANGERS)
    wait_for("192.0.2.2")
    del dns.records[HOSTNAME]
    wait_for("192.0.2.2")

    kube.delete("DnsRecord", "www")
    wait_until_gone(kube)
    assert (dns.records, dns.writes) == ({}, ["PUT"] * 4 + ["DELETE"])


def test_a_strangers_record_is_neither_overwritten_nor_removed(kube, dns):
    dns.put(HOSTNAME, STRANGERS)
    kube.create(record())
    assert "did not create it" in kube.wait_for("DnsRecord", "www", "StepsStalled")["message"]
    kube.delete("DnsRecord", "www")
    wait_until_gone(kube)
    assert (dns.records[HOSTNAME], dns.writes) == (STRANGERS | {"version": 1}, [])


def test_a_stranger_who_writes_between_the_probe_and_the_step_keeps_the_record(kube, dns):
    dns.before_a_write = lambda: dns.put(HOSTNAME, STRANGERS)
    kube.create(record())
    kube.wait_for("DnsRecord", "www", "StepsStalled")
    dns.before_a_write = lambda: None
    del dns.records[HOSTNAME]
    kube.wait_for("DnsRecord", "www")

    dns.before_a_write = lambda: dns.put(HOSTNAME, STRANGERS)
    kube.delete("DnsRecord", "www")
    wait_until_gone(kube)
    assert dns.records[HOSTNAME]["value"] == STRANGERS["value"]
    assert dns.writes == ["refused PUT", "PUT", "refused DELETE"]


def test_a_deletion_waits_through_an_outage_and_a_refused_token(kube, dns):
    kube.create(record())
    kube.wait_for("DnsRecord", "www")
    dns.is_down = True
    kube.delete("DnsRecord", "www")
    kube.wait_for_message("DnsRecord", "www", "clean-up: the DNS service answers with status 503")
    old_token, dns.token, dns.is_down = dns.token, f"{dns.token[::-1]}-new", False
    kube.wait_for_message("DnsRecord", "www", "refuses the token")
    assert_never_shown(old_token, kube, "DnsRecord", dns.loop.log)

    kube.patch("Secret", "dns-token", {"stringData": {"token": dns.token}})
    wait_until_gone(kube)
    assert dns.records == {}
