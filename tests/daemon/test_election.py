import os
import signal
import threading

import pytest

from tests.support.network import fetch, free_port
from tests.support.packs import WIDGET, widget
from tests.support.waiting import DEADLINE, eventually, steadily

LEADS, STANDS_BY = "leading as", "standing by:"


@pytest.fixture
def replica(kube, start_loop):
    def start(*flags, lease="3s", **options):
        election = ["--leader-elect", f"--lease-duration={lease}", f"--installation={kube.namespace}/one"]
        return start_loop(WIDGET, flags=[*election, *flags], **options)

    return start


def writes_through(proxy):
    return [line for line in proxy.requests if not line.startswith("GET")]


def heals(kube):
    kube.delete("Service", "one")
    eventually(lambda: kube.get("Service", "one"))


def test_a_standby_is_warm_writes_nothing_and_takes_a_released_lease(kube, replica, proxy):
    leader = replica(lease="1h")
    leader.wait_for_line(LEADS)
    port = free_port()
    standby = replica(f"--listen=127.0.0.1:{port}", lease="1h", kubeconfig=proxy.kubeconfig)
    standby.wait_for_line(STANDS_BY)
    assert fetch(port, "/readyz").ok
    kube.create(widget())
    kube.wait_for("Widget", "one")
    heals(kube)
    assert writes_through(proxy) == []

    lists = proxy.count("/statefulsets.*limit=")
    leader.stop()
    heals(kube)
    assert LEADS in standby.log
    assert proxy.count("/statefulsets.*limit=") == lists == 1
    assert kube.get("Lease", "one")["spec"]["leaseTransitions"] == 1


def test_a_killed_leader_is_replaced(kube, replica):
    leader = replica()
    kube.create(widget())
    kube.wait_for("Widget", "one")
    replica().wait_for_line(STANDS_BY)
    leader.kill()
    heals(kube)


def test_a_frozen_leader_stops_on_waking_and_its_late_request_does_no_harm(kube, replica, proxy):
    old = replica(kubeconfig=proxy.kubeconfig)
    kube.create(widget())
    kube.wait_for("Widget", "one")
    new = replica()
    new.wait_for_line(STANDS_BY)
    release = threading.Event()
    held = proxy.add("PATCH .*/configmaps/one(?!.*dryRun)", before=lambda: release.wait(DEADLINE))
    kube.patch("Widget", "one", {"spec": {"greeting": "stale"}})
    eventually(lambda: held.hits)
    os.kill(old.process.pid, signal.SIGSTOP)
    try:
        kube.patch("Widget", "one", {"spec": {"greeting": "fresh"}})
        eventually(lambda: kube.get("ConfigMap", "one")["data"]["greeting"] == "fresh")
        audit, before = kube.audit(), writes_through(proxy)
        release.set()
        eventually(lambda: [item for item in audit.requests() if item["responseStatus"]["code"] == 409])
    finally:
        release.set()
        os.kill(old.process.pid, signal.SIGCONT)
    old.wait_for_line("lost the lease")
    heals(kube)
    assert [line for line in writes_through(proxy)[len(before) :] if "/leases" not in line] == []
    assert "patch configmaps/one" not in audit.writes()

    new.stop()
    heals(kube)


def test_a_leader_that_cannot_renew_stops_before_another_starts_and_stays_alive(kube, replica, proxy):
    port = free_port()
    old = replica(f"--listen=127.0.0.1:{port}", kubeconfig=proxy.kubeconfig)
    old.wait_for_line(LEADS)
    new = replica()
    new.wait_for_line(STANDS_BY)
    proxy.add(".", status=503)
    new.wait_for_line(LEADS)
    assert 'leader_election_master_status{name="one"} 0.0' in fetch(port, "/metrics").text
    assert "lost the lease" in old.log
    assert fetch(port, "/healthz").ok


def test_a_deleted_lease_makes_no_second_leader(kube, replica):
    replica(lease="10s").wait_for_line(LEADS)
    standby = replica(lease="10s")
    standby.wait_for_line(STANDS_BY)
    holder = kube.get("Lease", "one")["spec"]["holderIdentity"]
    kube.delete("Lease", "one")
    assert eventually(lambda: kube.get("Lease", "one"))["spec"]["holderIdentity"] == holder
    assert LEADS not in standby.log


def test_sigterm_finishes_the_pass_in_flight_and_only_then_releases(kube, replica, proxy):
    leader, release = replica(lease="1m", kubeconfig=proxy.kubeconfig), threading.Event()
    held = proxy.add("PATCH .*/configmaps/one", before=lambda: release.wait(DEADLINE))
    kube.create(widget())
    eventually(lambda: held.hits)
    leader.process.terminate()
    steadily(lambda: kube.get("Lease", "one")["spec"]["holderIdentity"], 0.5)
    release.set()
    assert leader.wait() == 0
    assert kube.get("StatefulSet", "one")
    assert "holderIdentity" not in kube.get("Lease", "one")["spec"]


def test_installations_side_by_side_have_their_own_leases_and_hand_a_resource_over(
    kube, start_loop, tmp_path
):
    newer = tmp_path / "newer"
    newer.mkdir()
    for file in WIDGET.iterdir():
        (newer / file.name).write_text(file.read_text() + "# another revision\n")
    loops = [
        start_loop(pack, flags=["--leader-elect", f"--selector=track={track}"])
        for pack, track in ((WIDGET, "stable"), (newer, "canary"))
    ]
    for loop in loops:
        loop.wait_for_line(LEADS)
    kube.create(widget() | {"metadata": {"name": "one", "labels": {"track": "stable"}}})
    kube.wait_for("Widget", "one")
    digest, audit = kube.get("Widget", "one")["status"]["packDigest"], kube.audit()
    kube.kubectl("label", "--overwrite", "widget", "one", "track=canary")
    eventually(lambda: kube.get("Widget", "one")["status"]["packDigest"] != digest)
    assert audit.object_writes() == []
    heals(kube)
    loops[1].wait_for_line("created Service/one")
    assert loops[0].log.count("created Service/one") == 1
