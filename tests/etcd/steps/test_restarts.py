from dataclasses import replace

import pytest

from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.facts import MemberMetrics
from reconciler.etcd.steps.restarts import restart_unhealthy
from tests.etcd.simulation.history import RESOURCE, History
from tests.support.etcd import NEW
from tests.support.packs import ETCD
from tests.support.waiting import eventually, steadily
from tests.support.writer import Writer


def test_the_sick_member_goes_first_and_the_leader_last(kube, etcd, loop):
    leader = etcd.leader()
    sick, other = sorted({"demo-0", "demo-1", "demo-2"} - {leader})
    with Writer(etcd), etcd.frozen(int(sick[-1])):
        eventually(lambda: etcd.status()["readyReplicas"] == 2)
        pods = etcd.pods()
        etcd.edit(podTemplate={"metadata": {"labels": {"team": "a"}}})
        eventually(lambda: etcd.steps("MemberRestarted"))
        steadily(lambda: etcd.pods() == pods, 3)
    etcd.wait_for()
    restarted = [message.split()[1].rstrip(",") for message in etcd.steps("MemberRestarted")]
    assert restarted == [sick, other, leader]
    assert len(etcd.steps("LeadershipMoved")) == 1
    assert [pod["metadata"]["labels"]["team"] for pod in kube.list("Pod")] == ["a"] * 3


@pytest.mark.parametrize(
    ("change", "trouble"),
    [
        ({"imageRegistry": "example.com/missing"}, f"cannot pull example.com/missing:v{NEW}"),
        ({"etcdOptions": ["--no-such-flag"]}, "keeps failing"),
    ],
)
def test_a_member_that_does_not_come_back_halts_the_rollout_until_it_is_reverted(etcd, loop, change, trouble):
    pods = etcd.pods()
    with Writer(etcd):
        etcd.edit(**change)
        assert trouble in etcd.wait_for("RolloutHalted")
        steadily(lambda: len(etcd.steps("MemberRestarted")) == 1)
        etcd.change(**dict.fromkeys(change))
    assert len(etcd.pods().items() & pods.items()) == 2


def test_a_cluster_that_a_bad_flag_took_down_is_repaired_by_reverting(kube, etcd, loop):
    etcd.edit(etcdOptions=["--no-such-flag"])
    etcd.wait_for("RolloutHalted")
    kube.kubectl("delete", "pod", "--all", "--wait=false")
    etcd.wait_for("NoQuorum", "Available")
    eventually(lambda: kube.condition("EtcdCluster", "demo")["message"].count("keeps failing") == 3)
    etcd.change(etcdOptions=None)
    etcd.assert_keys_are_there()


@pytest.mark.parametrize(
    ("reply", "restarted"),
    [("none", []), ("another member's metrics", []), ("metrics", [1]), ("an answer", [1])],
)
def test_without_a_leader_a_restart_waits_for_a_reply_from_each_updated_member(reply, restarted):
    history = History(seed=0)
    history.spec = RESOURCE.spec | {"size": 2}
    history.settle()
    settled = history.world.facts()
    # By its status, the pod of the updated member 0 runs etcd in every case.
    pods = {at: replace(pod, is_ready=False, is_outdated=at == 1) for at, pod in settled.pods.items()}
    answers = {at: replace(answer, leader_id=None) for at, answer in settled.answers.items()}
    member_id = {"metrics": answers[0].member_id, "another member's metrics": "other"}.get(reply)
    facts = replace(
        settled,
        pods=pods,
        answers=answers if reply == "an answer" else {1: answers[1]},
        metrics={0: MemberMetrics(member_id, revision=1, has_leader=False)} if member_id else {},
    )
    assert [step.ordinal for step in restart_unhealthy(ClusterState(history.resource(), facts))] == restarted


def test_deleting_two_pods_or_all_is_not_taken_for_a_disaster(kube, etcd, loop):
    members = etcd.member_ids()
    for names in (["demo-0", "demo-1"], list(members)):
        pods = {name: pod for name, pod in etcd.pods().items() if name in names}
        kube.kubectl("delete", "pod", *names, "--wait=false")
        etcd.wait_until_replaced(pods)
        etcd.assert_keys_are_there()
    assert etcd.member_ids() == members
    assert etcd.steps("DataLost", "MemberRemoved") == []


def test_patches_and_placement_reach_a_single_member(kube, etcd, start_loop):
    start_loop(ETCD)
    etcd.create(size=1)
    containers = [{"name": "etcd", "resources": {"limits": {"memory": "1Gi"}}}]
    etcd.change(
        patches=[
            {
                "target": {"kind": "StatefulSet"},
                "merge": {"spec": {"template": {"spec": {"containers": containers}}}},
            }
        ]
    )
    assert kube.get("Pod", "demo-0")["spec"]["containers"][0]["resources"]["limits"] == {"memory": "1Gi"}
    etcd.change(podTemplate={"spec": {"tolerations": [{"key": "slow", "operator": "Exists"}]}})
    assert kube.get("Pod", "demo-0")["spec"]["tolerations"][0]["key"] == "slow"
    etcd.assert_keys_are_there()
