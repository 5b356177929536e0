import json

from tests.support.etcd import NEW, OLD
from tests.support.objects import claim
from tests.support.packs import ETCD, cli
from tests.support.waiting import eventually, steadily
from tests.support.writer import Writer


def evict(kube, name):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    return kube.request("POST", kube.path("Pod", name) + "/eviction", json=eviction).ok


def test_the_events_of_a_scale_and_an_upgrade_are_the_steps_of_the_preview(kube, etcd, start_loop):
    start_loop(ETCD)
    etcd.create(version=OLD)
    for change in ({"size": 4, "version": NEW}, {"size": 1}):
        resource = kube.get("EtcdCluster", "demo")
        wanted = json.dumps(resource | {"spec": resource["spec"] | change})
        report = cli(
            "diff", "-", "--live", "--format=json", "--kubeconfig", kube.cluster.kubeconfig, stdin=wanted
        )
        (planned,) = (item["steps"] for item in json.loads(report.stdout)["consequences"] if "steps" in item)
        reasons = [
            "LearnerAdded",
            "LearnerPromoted",
            "MemberRemoved",
            "MemberRestarted",
            "LeadershipMoved",
            "VolumeDiscarded",
        ]
        earlier = len(etcd.steps(*reasons))
        etcd.change(**change)

        def taken():
            return [message.partition(" ")[2] for message in etcd.steps(*reasons)[earlier:]]  # noqa: B023

        eventually(lambda: len(taken()) >= len(planned))  # noqa: B023
        assert taken() == [step["text"].partition(" ")[2] for step in planned]
        assert report.exit_code == 1


def test_kubectl_scale_hibernates_wakes_and_brings_an_ordinal_back_empty(kube, etcd, loop):
    members, old_claim = etcd.member_ids(), kube.uid("PersistentVolumeClaim", "etcd-data-demo-2")
    kube.kubectl("scale", "etcdcluster/demo", "--replicas=0")
    eventually(lambda: kube.condition("EtcdCluster", "demo")["status"] == "True")
    assert (kube.list("Pod"), len(kube.list("PersistentVolumeClaim"))) == ([], 3)
    kube.kubectl("scale", "etcdcluster/demo", "--replicas=2")
    etcd.wait_for()
    assert etcd.member_ids().items() < members.items()
    etcd.change(size=3)
    assert kube.uid("PersistentVolumeClaim", "etcd-data-demo-2") != old_claim
    etcd.assert_keys_are_there("demo-2.demo")


def test_growth_survives_a_restart_of_the_first_member_after_each_step(kube, etcd, stepper):
    stepper.create(etcd, size=1)
    etcd.edit(size=3)
    promotions = 0
    while promotions < 2:
        promotions += stepper.step() == "LearnerPromoted"
        uid = kube.uid("Pod", "demo-0")
        kube.delete("Pod", "demo-0")
        eventually(lambda: kube.uid("Pod", "demo-0") != uid)  # noqa: B023
    stepper.keep_going()
    etcd.wait_for()
    etcd.assert_keys_are_there("demo-2.demo")


def test_an_add_whose_reply_is_lost_and_a_spec_that_turns_back_leave_no_phantom(kube, etcd, stepper):
    stepper.create(etcd, size=1)
    etcd.edit(size=3)
    stepper.step_until("LearnerAdded")
    assert stepper.step() == "JoinPermitted"
    assert etcd.etcdctl("member", "list").count("unstarted") == 1
    etcd.edit(size=1)
    stepper.keep_going()
    etcd.wait_for()
    assert len(etcd.etcdctl("member", "list").splitlines()) == len(kube.list("PersistentVolumeClaim")) == 1


def test_a_slow_join_finishes_while_the_others_serve(kube, etcd, stepper, start_loop):
    stepper.create(etcd, size=1)
    etcd.edit(size=2)
    stepper.step_until("MembersStarted")
    pods = etcd.pods()
    with etcd.frozen(1):
        start_loop(ETCD)
        eventually(lambda: "demo-1 does not answer" in etcd.wait_for("Joining"))
        steadily(lambda: not etcd.steps("LearnerPromoted", "MemberRemoved"), 12)
        etcd.write_keys()
    etcd.wait_for()
    assert etcd.pods() == pods


def test_the_budget_does_not_refill_during_a_replacement_and_eviction_keeps_ids(kube, etcd, stepper):
    stepper.create(etcd, size=5)
    members = etcd.member_ids()
    etcd.lose(4)
    stepper.step_until("MembersStarted")
    budget = eventually(lambda: kube.get("PodDisruptionBudget", "demo"))
    assert budget["spec"]["minAvailable"] == 4
    with Writer(etcd):
        assert sum(evict(kube, f"demo-{ordinal}") for ordinal in range(4)) <= 1
        stepper.keep_going()
        etcd.wait_for_new_member(4, members)
        members, pods = etcd.member_ids(), etcd.pods()
        eventually(lambda: evict(kube, "demo-0"))
        etcd.wait_until_replaced({"demo-0": pods["demo-0"]})
    assert etcd.member_ids() == members


def test_growth_waits_for_a_claim_that_is_someone_elses(kube, etcd, start_loop):
    start_loop(ETCD)
    etcd.create(size=1)
    kube.create(claim() | {"metadata": {"name": "etcd-data-demo-1"}})
    etcd.edit(size=2)
    assert "etcd-data-demo-1 has no record" in etcd.wait_for("UnknownVolumes")
    assert list(etcd.pods()) == list(etcd.member_ids()) == ["demo-0"]
    kube.delete("PersistentVolumeClaim", "etcd-data-demo-1")
    etcd.wait_for()
