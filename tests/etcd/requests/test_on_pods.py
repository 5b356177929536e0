"""Requests through the command, also with the reconciler killed after each step."""

import re

import pytest

from tests.support.disasters import claim_uids
from tests.support.etcd import NEVER
from tests.support.packs import cli
from tests.support.waiting import DEADLINE
from tests.support.writer import Writer


def ask(kube, *words, status=0):
    """What the command prints. A request takes many steps, each of which may take the usual time."""
    flags = ["--kubeconfig", kube.cluster.kubeconfig, "--namespace", kube.namespace]
    result = cli("request", "etcd/demo", *words, *flags, f"--timeout={int(4 * DEADLINE)}s")
    assert result.exit_code == status, result.output
    return result.stdout


def steps_in(log, pattern):
    """A reconciler that dies after a step writes no Event, but does print the step."""
    return re.findall(rf"(?:/demo|dying after \w+): {pattern}", log)


def test_backup_restart_defragment_and_replace_member_each_happen_once(kube, etcd, store, any_loop):
    etcd.create(backup=store.spec | NEVER)
    everyone, pods, members, claims = (
        ["demo-0", "demo-1", "demo-2"],
        etcd.pods(),
        etcd.member_ids(),
        claim_uids(kube),
    )
    assert "no recovery is called for" in ask(kube, "recover", status=1)
    assert "name one of demo-0" in ask(kube, "restart", "member=demo-3", "--dry-run", status=1)
    assert sorted(re.findall(r"\d\. restart (demo-\d)", ask(kube, "restart", "--dry-run"))) == everyone
    with Writer(etcd):
        snapshot = ask(kube, "backup").split()[-1]
        assert etcd.status()["backup"]["lastSnapshot"] == snapshot

        assert re.findall(r"(demo-\d) from [\d,]+ to", ask(kube, "defragment")) == everyone
        assert [kube.kubectl("logs", name).count("finished defragmenting") for name in everyone] == [1, 1, 1]
        assert etcd.pods() == pods

        ask(kube, "restart", "id=monday")
        restarted = etcd.pods()
        assert [name for name in everyone if restarted[name][0] == pods[name][0]] == []
        assert (etcd.member_ids(), claim_uids(kube)) == (members, claims)
        ask(kube, "restart", "id=monday")

        leader = etcd.leader()
        answer = ask(kube, "replace-member", f"member={leader}")
        new_members = etcd.member_ids()
        assert f"it was the member {members[leader]}, and is now {new_members[leader]}" in answer
        assert [name for name in everyone if new_members[name] != members[name]] == [leader]
        assert [name for name, uid in claim_uids(kube).items() if uid != claims[name]] == [
            f"etcd-data-{leader}"
        ]
        assert [name for name, pod in etcd.pods().items() if pod[0] != restarted[name][0]] == [leader]
    etcd.wait_for()
    assert store.names() == [snapshot]
    assert sorted(steps_in(any_loop.log, r"restarted (demo-\d)")) == everyone


@pytest.mark.long
def test_recover_makes_a_cluster_of_the_survivor(kube, etcd, any_loop):
    etcd.create()
    keys, old_id = etcd.dump("demo-1.demo")[1], etcd.status()["clusterID"]
    etcd.lose(0, 2)
    etcd.wait_for("DataLost")
    assert "has no quorum" in ask(kube, "restart", status=1)
    assert "stop every member" in ask(kube, "recover", "--dry-run")
    assert "recovery" not in etcd.status()
    assert "made a new cluster from demo-1" in ask(kube, "recover")
    assert etcd.status()["clusterID"] != old_id
    assert [etcd.dump(f"demo-{ordinal}.demo")[1] for ordinal in range(3)] == [keys] * 3
    assert "no recovery is called for" in ask(kube, "recover", status=1)
    assert len(steps_in(any_loop.log, "made a new cluster")) == 1
