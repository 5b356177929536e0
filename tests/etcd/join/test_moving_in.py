"""Joining an etcd that the reconciler did not make, on real pods."""

import json
import re

import pytest

from tests.etcd.requests.test_on_pods import ask
from tests.support.etcd import NEVER, NEW, OLD, etcd_cluster
from tests.support.objects import secret, service
from tests.support.packs import ETCD, cli
from tests.support.plain_etcd import PlainEtcd
from tests.support.runbook import run_commands_under, spec_under
from tests.support.waiting import eventually
from tests.support.writer import Writer

PAGE = {"page": "etcd-moving-in.md"}
PASSWORD = "old-password"
OURS = ["demo-0", "demo-1", "demo-2"]


class OldWriter(Writer):
    def hand_over(self, etcd):
        """Stops writing. What was acknowledged is looked for in the new cluster."""
        self.stop()
        self._etcd = etcd


def secured_old_cluster(kube, etcd, **settings):
    kube.create(secret("root", password=PASSWORD + "\n"))
    etcd.password = PASSWORD
    return PlainEtcd(kube, password=PASSWORD, **settings)


def joining(old, store, **spec):
    return etcd_cluster(**{"join": {"endpoints": old.endpoints}, "backup": store.spec | NEVER} | spec)


def from_the_old_ca(old):
    namespace = old.kube.namespace
    hosts = [f"{name}.demo.{namespace}.svc" for name in OURS]
    old.certify("member", [*hosts, f"demo.{namespace}.svc", f"demo-client.{namespace}.svc", "demo-client"])
    old.certify("client")
    names = {"memberSecret": "member", "clientSecret": "client"}
    return {
        "tls": {"provider": "secrets", "providerCfg": {"secretsCfg": names}},
        "auth": {"rootSecret": "root"},
    }


def with_history(old):
    """A lease with a key, a key with an earlier value, and a user."""
    lease = old.etcdctl("lease", "grant", "7200").split()[1]
    old.etcdctl("put", "leased", "x", f"--lease={lease}")
    old.etcdctl("put", "key0", "changed")
    old.etcdctl("user", "add", "app:app-password")
    return lease, history_of(old, lease)


def history_of(etcd, lease):
    def read(*words):
        return json.loads(eventually(lambda: etcd.etcdctl(*words, "-w", "json")))

    now, alive = read("get", "key", "written"), read("lease", "timetolive", lease, "--keys")
    earlier = read("get", "key0", f"--rev={now['kvs'][0]['mod_revision'] - 1}")
    assert alive["ttl"] > 0
    return {
        "cluster": now["header"]["cluster_id"],
        "keys with their revisions and leases": now["kvs"],
        "earlier": earlier["kvs"],
        "lease": (alive["granted-ttl"], alive["keys"]),
        "users": read("user", "list")["users"],
    }


def wait_for_phase(etcd, phase):
    """Each step on the way gets the usual time."""
    for count in range(1, 4):
        eventually(lambda: etcd.status()["currentReplicas"] >= count)  # noqa: B023
    eventually(lambda: etcd.status()["join"]["phase"] == phase)


def flags_of(kube, pod):
    return " ".join(kube.get("Pod", pod)["spec"]["containers"][0]["args"])


@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_a_plain_stateful_set_is_moved_in_under_a_writing_client(kube, etcd, store, any_loop):
    old = secured_old_cluster(kube, etcd)
    (lease, history), pods, old_ids = with_history(old), old.pods(), old.member_ids()
    with OldWriter(old) as before:
        kube.create(joining(old, store, networkPolicy={}, **from_the_old_ca(old)))
        wait_for_phase(etcd, "Joined")
        assert "request retire-old-members" in etcd.wait_for()
        status = etcd.status()
        assert {item["name"]: item["id"] for item in status["join"]["oldMembers"]} == old_ids
        assert store.names() == [status["join"]["snapshot"]]
        assert (old.leader() in OURS, status["memberCount"], old.pods()) == (True, 6, pods)
        assert "allowed-hostname" not in flags_of(kube, "demo-0")
        assert "the join must end first" in ask(kube, "restart", status=1)
        preview = ask(kube, "retire-old-members", "--dry-run")
        assert sorted(re.findall(r"remove the old member (\S+)", preview)) == sorted(old_ids)
        with Writer(etcd) as after:
            before.hand_over(etcd)
            run_commands_under("Retiring the old members", kube, **PAGE)
            kube.delete("StatefulSet", "old")
            eventually(lambda: all("allowed-hostname" in flags_of(kube, name) for name in OURS))
            etcd.wait_for()
    print([(writer.writes, writer.failed, writer.longest_pause) for writer in (before, after)])
    assert (before.failed, after.failed) == (0, 0)
    assert sorted(etcd.member_ids()) == OURS
    assert history_of(etcd, lease) == history
    assert etcd.status()["requests"][-1]["state"] == "Succeeded"
    assert kube.get("StatefulSet", "demo")["metadata"]["ownerReferences"]
    assert "no join is under way" in ask(kube, "undo-join", status=1)


@pytest.mark.long
@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_a_join_is_undone_halfway_with_the_reconciler_killed_after_each_step(kube, etcd, store, stepper):
    old = secured_old_cluster(kube, etcd)
    (lease, history), pods, members = with_history(old), old.pods(), old.member_ids()
    with Writer(old) as writer:
        kube.create(joining(old, store, **from_the_old_ca(old)))
        for reason in ("LearnerPromoted", "LearnerPromoted", "LearnerAdded"):
            stepper.step_until(reason)
        assert len(json.loads(old.etcdctl("member", "list", "-w", "json"))["members"]) == 6
        stepper.keep_going()
        run_commands_under("Undoing", kube, **PAGE)
        eventually(lambda: not etcd.pods())
    stepper.stop()
    assert (old.member_ids(), old.pods(), history_of(old, lease)) == (members, pods, history)
    assert writer.failed == 0
    assert not re.search("AuthEnabled|AuthDisabled|RootPasswordSet", stepper.log)


def test_a_join_outlives_its_resource_and_its_spec_and_is_undone(kube, etcd, store, start_loop):
    start_loop(ETCD, inside=True)
    old = PlainEtcd(kube, size=1)
    members, pods, settings = (
        old.member_ids(),
        old.pods(),
        {"size": 1, "storageSpec": {"whenDeleted": "Delete"}},
    )
    kube.create(joining(old, store, version=OLD, **settings))
    assert f"runs etcd {NEW}" in etcd.wait_for("JoinVersionMismatch")
    assert (old.member_ids(), store.names(), etcd.pods()) == (members, [], {})
    etcd.change(version=NEW)
    assert old.leader() == "demo-0"
    ours = etcd.pods()
    with Writer(old) as writer:
        kube.kubectl("delete", "etcdcluster", "demo", "--cascade=foreground")
        writer.wait_for_a_write()
        kube.create(etcd_cluster(**settings))
        assert "the old members (old-0) remain" in etcd.wait_for()
        assert etcd.pods() == ours
        assert "our members have left" in ask(kube, "undo-join")
        etcd.wait_for("JoinUndone")
    assert (old.member_ids(), old.pods()) == (members, pods)
    assert etcd.steps("LeadershipMoved")[-1] == "moved leadership from demo-0 to old-0"
    kube.delete("EtcdCluster", "demo")
    eventually(
        lambda: not (kube.get("StatefulSet", "demo") or kube.get("PersistentVolumeClaim", "etcd-data-demo-0"))
    )


@pytest.mark.long
@pytest.mark.parametrize("is_only_tls_13", [False, True])
def test_each_check_says_what_to_mend_and_nothing_changes_until_all_pass(
    kube, etcd, store, start_loop, tmp_path, is_only_tls_13
):
    # TLS 1.3 refuses a client's certificate only after the handshake.
    old = secured_old_cluster(kube, etcd, options=["--tls-min-version=TLS1.3"] * is_only_tls_13)
    members, spec = old.member_ids(), spec_under("By joining", **PAGE)
    spec["join"]["endpoints"] = [url.replace("default", kube.namespace) for url in spec["join"]["endpoints"]]
    manifest = joining(old, store, **spec)
    loop = start_loop(ETCD)
    (tmp_path / "etcd.json").write_text(json.dumps(manifest))
    preview = cli("diff", tmp_path / "etcd.json", "--live", *kube.flags)
    assert "move leadership from old-0 to demo-0" in preview.stdout, preview.output

    def stalls(reason, words, **change):
        etcd.edit(**change)
        kube.wait_for_message("EtcdCluster", "demo", words)
        print(etcd.wait_for(reason))
        assert (etcd.pods(), store.names()) == ({}, [])

    kube.create(joining(old, store, tls={}, join={"endpoints": [old.endpoints[0].replace("old-0", "old-7")]}))
    stalls("JoinUnreachable", "the pod old-7 does not exist")
    stalls("JoinNotTrusted", "Put its CA in caBundleSecret", join={"endpoints": old.endpoints[:2]})
    stalls("JoinNotTrusted", "members' --trusted-ca-file", tls=spec["tls"])
    run_commands_under("Trust", kube, **PAGE)
    eventually(lambda: etcd.secret("demo-client-tls")["ca.crt"].count("BEGIN") == 2)
    authorities = etcd.secret("demo-client-tls")["ca.crt"]
    old.trust(authorities, "ca.crt")
    kube.create(secret("wrong", password="not-the-password"))
    stalls("JoinAuthMismatch", "root's present password", auth={"rootSecret": "wrong"}, join=spec["join"])
    stalls("JoinUnhealthy", "old-2 answers at none", auth=spec["auth"], join={"endpoints": old.endpoints[:2]})
    stalls("JoinNotTrusted", "--peer-trusted-ca-file", join=spec["join"])
    store.root.chmod(0o555)
    old.trust(authorities, "peer-ca.crt")
    stalls("JoinSnapshotFailed", "the upload failed")
    assert old.member_ids() == members
    store.root.chmod(0o777)
    kube.delete_and_wait("Job", re.search(r"Delete the Job (\S+)", etcd.wait_for("JoinSnapshotFailed"))[1])
    etcd.wait_for()
    etcd.assert_keys_are_there("demo-2.demo")
    kube.patch("Secret", "root", {"stringData": {"password": "a new password"}})
    assert "root's new password must wait" in etcd.wait_for("OldMembersRemain")
    print(ask(kube, "retire-old-members"))
    etcd.password = "a new password"
    etcd.assert_keys_are_there()
    etcd.wait_for()
    assert PASSWORD not in loop.log


@pytest.mark.long
def test_our_members_data_is_recovered_if_the_old_ones_are_deleted_too_soon(kube, etcd, store, start_loop):
    start_loop(ETCD, inside=True)
    old = PlainEtcd(kube)
    kube.create(joining(old, store))
    etcd.wait_for()
    etcd.etcdctl("put", "after", "the snapshot")
    kube.delete("StatefulSet", "old")
    kube.wait_for_message("EtcdCluster", "demo", "4 of 6 members, old ones included")
    assert "the join must end first" in ask(kube, "recover", status=1)
    etcd.edit(join=None)
    run_commands_under("If the old members are lost first", kube, **PAGE)
    eventually(
        lambda: "demo-2 keeps failing in gate" in kube.condition("EtcdCluster", "demo", "Degraded")["message"]
    )
    ask(kube, "recover")
    assert (etcd.dump()[1]["after"], sorted(etcd.member_ids())) == (b"the snapshot", OURS)


@pytest.mark.long
def test_the_old_member_goes_on_alone_if_our_volume_is_lost(kube, etcd, store, start_loop):
    start_loop(ETCD, inside=True)
    old = PlainEtcd(kube, size=1)
    kube.create(joining(old, store, size=1))
    etcd.wait_for()
    etcd.etcdctl("put", "after", "the snapshot")
    etcd.wipe(0)
    etcd.wait_for("DataLost")
    run_commands_under("If our volumes are lost first", kube, **PAGE)
    flag = {"op": "add", "path": "/spec/template/spec/containers/0/command/-", "value": "--force-new-cluster"}
    kube.kubectl("patch", "statefulset", "old", "--type=json", "--patch", json.dumps([flag]))
    kube.delete("Pod", "old-0")
    old.wait_until_whole()
    assert (old.dump()[1]["after"], list(old.member_ids())) == (b"the snapshot", ["old-0"])


@pytest.mark.long
def test_a_peer_url_that_pods_cannot_reach_stalls_until_it_is_corrected(kube, etcd, store, start_loop):
    start_loop(ETCD, inside=True)
    old = PlainEtcd(kube, size=1, version=OLD)
    members = old.member_ids()
    old.etcdctl("member", "update", members["old-0"], f"--peer-urls=http://{old.hosts[0]}:2390")
    kube.create(joining(old, store, size=1, version=OLD))
    assert f"a pod gets no connection to the peer {old.hosts[0]}:2390" in etcd.wait_for("JoinUnreachable")
    assert (old.member_ids(), store.names()) == (members, [])
    old.etcdctl("member", "update", members["old-0"], f"--peer-urls=http://{old.hosts[0]}:2380")
    etcd.wait_for()
    ask(kube, "retire-old-members")
    etcd.assert_keys_are_there()
    assert list(etcd.member_ids()) == ["demo-0"]


@pytest.mark.long
def test_a_learner_that_the_old_members_cannot_connect_to_gets_no_vote(kube, etcd, store, start_loop):
    start_loop(ETCD, inside=True)
    # A Service without pods refuses every connection.
    address = kube.create(service({"port": 2380}))["spec"]["clusterIP"]
    alias = {"ip": address, "hostnames": [f"demo-0.demo.{kube.namespace}.svc"]}
    old = PlainEtcd(kube, size=1, pod={"hostAliases": [alias]})
    kube.create(joining(old, store, size=1))
    assert "demo-0 gets no vote until old-0 can connect" in etcd.wait_for("JoinUnreachable")
    assert [member["isLearner"] for member in etcd.status()["members"]] == [True, False]
    ask(kube, "undo-join")
    assert list(old.member_ids()) == ["old-0"]
