import pytest

from tests.support.objects import GADGET_CRD, claim, config_map, gadget, job, workload
from tests.support.packs import WIDGET, sample, widget
from tests.support.waiting import eventually, steadily

CHILDREN = ("ConfigMap", "ServiceAccount", "Service", "StatefulSet")
PAUSED = "template-reconciler.dev/paused"


@pytest.fixture
def running(kube, start_loop):
    loop = start_loop(WIDGET)
    kube.create(widget())
    kube.wait_for("Widget", "one")
    return loop


def greeting(kube):
    return kube.get("ConfigMap", "one")["data"]["greeting"]


def test_children_are_owned_by_the_resource_and_go_with_it(kube, running):
    uid = kube.uid("Widget", "one")
    for kind in CHILDREN:
        (owner,) = kube.get(kind, "one")["metadata"]["ownerReferences"]
        assert (owner["uid"], owner["controller"]) == (uid, True)
    kube.delete("Widget", "one")
    eventually(lambda: not any(kube.get(kind, "one") for kind in CHILDREN))


def test_each_deleted_child_comes_back_without_a_resync(kube, running):
    for kind in CHILDREN:
        uid = kube.uid(kind, "one")
        kube.delete(kind, "one")
        eventually(lambda: kube.uid(kind, "one") != uid)  # noqa: B023


def test_a_repair_is_told_once_with_the_field_and_who_changed_it(kube, running):
    audit = kube.audit()
    kube.kubectl("patch", "configmap", "one", "-p", '{"data": {"greeting": "bye"}}')
    (event,) = eventually(lambda: [event for event in kube.events() if event["reason"] == "DriftRepaired"])
    assert greeting(kube) == "hello"
    assert (
        event["message"]
        == 'repaired drift: updated ConfigMap/one: data.greeting "bye" -> "hello" (was set by kubectl-patch)'
    )
    assert running.log.count(event["message"]) == 1
    assert audit.object_writes() == ["patch configmaps/one"]
    assert event["message"] in kube.kubectl("describe", "widget", "one")


def test_a_spec_change_writes_only_the_object_that_differs(kube, running):
    audit = kube.audit()
    kube.patch("Widget", "one", {"spec": {"greeting": "hi"}})
    kube.wait_for("Widget", "one")
    assert greeting(kube) == "hi"
    assert audit.object_writes() == ["patch configmaps/one"]
    eventually(lambda: kube.events()[-1]["reason"] == "SpecChanged")


def test_a_relist_repairs_drift_whose_events_were_withheld(kube, start_loop, proxy):
    start_loop(WIDGET, resync="200ms", kubeconfig=proxy.kubeconfig)
    kube.create(widget())
    kube.wait_for("Widget", "one")
    proxy.withhold = "."
    kube.patch("ConfigMap", "one", {"data": {"greeting": "bye"}})
    kube.delete("Service", "one")
    eventually(lambda: greeting(kube) == "hello" and kube.get("Service", "one"))


def test_a_paused_resource_is_left_alone_until_it_is_resumed(kube, running):
    kube.patch("Widget", "one", {"metadata": {"annotations": {PAUSED: "true"}}})
    kube.wait_for("Widget", "one", "Annotated", "Paused")
    audit = kube.audit()
    kube.delete("Service", "one")
    kube.patch("Widget", "one", {"spec": {"greeting": "hi"}})
    message = kube.wait_for("Widget", "one", "Paused")["message"]
    assert "ConfigMap/one is not updated" in message
    assert audit.object_writes() == []

    kube.patch("Widget", "one", {"metadata": {"annotations": {PAUSED: None}}})
    kube.wait_for("Widget", "one")
    assert greeting(kube) == "hi"
    assert kube.get("Service", "one")
    assert kube.condition("Widget", "one", "Paused") == {}


def test_a_pause_holds_even_if_the_watch_has_not_reported_it(kube, start_loop, proxy):
    start_loop(WIDGET, kubeconfig=proxy.kubeconfig)
    kube.create(widget())
    kube.wait_for("Widget", "one")
    proxy.withhold = "/widgets"
    kube.patch("Widget", "one", {"metadata": {"annotations": {PAUSED: "true"}}})
    kube.delete("Service", "one")
    kube.wait_for("Widget", "one", "Paused")
    assert kube.get("Service", "one") is None


def test_tampered_status_is_put_right_by_the_resync(kube, start_loop):
    start_loop(WIDGET, resync="200ms", flags=["--relist=1h"])
    kube.create(widget())
    kube.wait_for("Widget", "one")
    kube.patch("Widget", "one", {"status": {"conditions": []}}, subresource="status")
    assert kube.wait_for("Widget", "one")["status"] == "True"


def test_kubectl_can_wait_for_ready(kube, running):
    assert "condition met" in kube.kubectl("wait", "--for=condition=Ready", "widget/one")
    assert kube.kubectl("get", "widget", "one", "--no-headers").split()[:3] == ["one", "True", "Ready"]


def test_a_workload_is_reconciling_until_its_pods_are_ready(kube, operate):
    operator = operate(workload(container={"image": "busybox:1.35", "command": ["false"]}, replicas=1))
    eventually(lambda: operator.wait_for("Progressing") == "Deployment/child: 0 of 1 pods are available")
    assert kube.condition("Sample", "one", "Reconciling")["status"] == "True"
    operator.render(workload(container={"image": "busybox:1.35", "command": ["sleep", "1000"]}, replicas=1))
    operator.wait_for("Ready")
    assert kube.condition("Sample", "one", "Reconciling")["status"] == "False"


def test_a_failed_job_stalls_and_a_finished_one_is_ready(kube, operate):
    operator = operate(job("exit 1", "bad"))
    assert "Job/bad: Job has reached the specified backoff limit" in operator.wait_for("ObjectFailed")
    assert kube.condition("Sample", "one", "Stalled")["status"] == "True"
    operator.render(job("exit 0", "good"))
    operator.wait_for("Ready")
    assert kube.get("Job", "good")["status"]["succeeded"] == 1


def test_a_claim_is_not_ready_without_a_volume(operate):
    operator = operate(claim(storageClassName="none"))
    expected = (
        'PersistentVolumeClaim/child: it has no volume yet: storageclass.storage.k8s.io "none" not found'
    )
    eventually(lambda: operator.wait_for("Progressing") == expected)


def test_any_kind_with_a_ready_condition_is_followed(kube, operate):
    kube.install(GADGET_CRD)
    operator = operate(gadget(), config_map())
    operator.wait_for("Ready")
    not_ready = {"type": "Ready", "status": "False", "message": "warming up"}
    kube.patch("Gadget", "child", {"status": {"conditions": [not_ready]}}, "gadgets", "status")
    assert operator.wait_for("Progressing") == "Gadget/child: warming up"
    kube.patch(
        "Gadget", "child", {"status": {"conditions": [not_ready | {"status": "True"}]}}, "gadgets", "status"
    )
    operator.wait_for("Ready")


def test_only_the_selected_resources_are_served(kube, start_loop):
    start_loop(WIDGET, flags=["--selector=shard=a"])
    kube.create(widget("other"))
    kube.create(widget() | {"metadata": {"name": "one", "labels": {"shard": "a"}}})
    kube.wait_for("Widget", "one")
    assert kube.get("Widget", "other")["status"] == {"observedGeneration": -1}
    kube.patch("Widget", "one", {"metadata": {"labels": {"shard": "b"}}})
    kube.delete("Service", "one")
    steadily(lambda: kube.get("Service", "one") is None)
    kube.patch("Widget", "one", {"metadata": {"labels": {"shard": "a"}}})
    eventually(lambda: kube.get("Service", "one"))


def test_a_name_too_long_for_a_label_is_still_watched(kube, operate):
    operate(config_map("other")).wait_for("Ready")
    name = "long." * 40 + "name"
    kube.create(sample({"objects": [config_map()]}, name))
    kube.wait_for("Sample", name)
    kube.delete("ConfigMap", "child")
    eventually(lambda: kube.get("ConfigMap", "child"))
