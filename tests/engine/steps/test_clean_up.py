"""Each way of deleting a resource that has clean-up."""

import pytest

from tests.support.loop import install_crds
from tests.support.outside import entry_pack
from tests.support.packs import sample, write_pack
from tests.support.waiting import eventually

FINALIZER = "template-reconciler.dev/clean-up"


@pytest.mark.parametrize("policy", ["Background", "Foreground"])
def test_the_steps_run_before_the_resource_goes(entry, outside, kube, policy):
    assert entry.set_up().get()["metadata"]["finalizers"] == [FINALIZER]
    objects = []
    outside.instead["DELETE"] = lambda call: (
        objects.append(bool(kube.get("ConfigMap", "one"))),
        call.as_usual(),
    )
    kube.delete("Entry", "one", propagationPolicy=policy)
    eventually(lambda: entry.get() is None)
    assert (outside.texts, objects) == ({}, [policy == "Background"])
    eventually(lambda: "CleanedUp" in entry.reasons())


@pytest.mark.parametrize("is_running", [True, False], ids=["seen", "while down"])
def test_an_orphan_deletion_runs_no_clean_up(entry, outside, kube, is_running):
    entry.set_up()
    if not is_running:
        entry.loop.stop()
    kube.delete("Entry", "one", propagationPolicy="Orphan")
    if not is_running:
        eventually(lambda: entry.get()["metadata"]["finalizers"] == [FINALIZER])
        entry.start()
    eventually(lambda: entry.get() is None)
    assert (outside.writes(), kube.get("ConfigMap", "one")["metadata"].get("ownerReferences")) == (
        ["PUT"],
        None,
    )


def test_a_deletion_that_cannot_finish_says_why_and_how_to_skip_it(entry, outside, kube):
    entry.set_up()
    outside.instead["GET"] = lambda call: call.connection.close()
    kube.wait_for_message("Entry", "one", "the connection broke")
    kube.delete("Entry", "one")
    message = entry.wait_for("Deleting")
    assert "Probe/entry status (the connection broke" in message
    assert message.endswith("annotate it with template-reconciler.dev/skip-clean-up=true")

    kube.delete("Secret", "token")
    kube.wait_for_message("Entry", "one", "waiting for Secret/token")
    entry.annotate("skip-clean-up", "true")
    eventually(lambda: entry.get() is None)
    eventually(
        lambda: (
            [event["type"] for event in kube.events() if event["reason"] == "CleanUpSkipped"] == ["Warning"]
        )
    )
    assert outside.texts == {"/one": "first"}


def test_a_deletion_lets_steps_go_on_that_had_stopped(entry, outside, kube):
    entry.set_up()
    outside.instead["PUT"] = lambda call: call.answer(500)
    kube.patch("Entry", "one", {"spec": {"text": "second"}})
    entry.wait_for("StepFailed")
    kube.delete("Entry", "one")
    eventually(lambda: entry.get() is None)
    assert outside.texts == {}


def test_a_namespace_is_not_held_up_by_a_read_that_went_with_it(entry, kube):
    # The account of `rbac` would go with the namespace.
    entry.set_up(kubeconfig=None).loop.stop()
    kube.delete("Namespace", kube.namespace)
    eventually(lambda: kube.get("Secret", "token") is None and entry.get()["metadata"]["deletionTimestamp"])
    entry.start(kubeconfig=None)
    eventually(lambda: entry.get() is None)
    entry.loop.wait_for_line(
        "skipped the clean-up: its namespace is going, and it is waiting for Secret/token"
    )


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_pack_that_drops_its_clean_up_takes_its_finalizers_back(entry, outside, kube, is_deleted):
    entry.set_up().loop.stop()
    entry_pack(entry.pack, steps="")
    if is_deleted:
        kube.delete("Entry", "one")
    entry.start()
    eventually(lambda: entry.get() is None if is_deleted else "finalizers" not in entry.get()["metadata"])
    assert outside.writes() == ["PUT"]


JOBS = """\
{apiVersion: v1, kind: Secret, metadata: {name: {{ name }}}, stringData: {key: value}}
{% if spec.script %}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ name }}-drop
  annotations: {template-reconciler.dev/on-delete: "true"}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, {{ spec.script }}]
          envFrom: [{secretRef: {name: {{ name }}}}]
{% endif %}
"""


@pytest.fixture
def with_a_job(kube, start_loop, tmp_path):
    loop = start_loop(write_pack(tmp_path / "pack", JOBS, owns=["v1/Secret", "batch/v1/Job"]))
    kube.create(sample({"script": ""}))
    kube.wait_for("Sample", "one")
    assert "finalizers" not in kube.get("Sample", "one")["metadata"]
    kube.patch("Sample", "one", {"spec": {"script": "exit 1"}})
    kube.wait_for("Sample", "one")
    assert (kube.get("Sample", "one")["metadata"]["finalizers"], kube.list("Job")) == ([FINALIZER], [])
    return loop


def test_an_on_delete_job_must_succeed(with_a_job, kube):
    kube.delete("Sample", "one")
    assert "Delete the Job to run it again" in kube.wait_for("Sample", "one", "ObjectFailed")["message"]
    kube.patch("Sample", "one", {"spec": {"script": "test $key = value"}})
    kube.wait_for("Sample", "one", "ImmutableField")
    kube.delete("Job", "one-drop", propagationPolicy="Background")
    eventually(lambda: kube.get("Sample", "one") is None)
    with_a_job.wait_for_line("the clean-up is finished")


def test_a_job_whose_secret_went_in_a_foreground_deletion_is_skipped(with_a_job, kube):
    audit = kube.audit()
    kube.delete("Sample", "one", propagationPolicy="Foreground")
    eventually(lambda: kube.get("Sample", "one") is None)
    with_a_job.wait_for_line("skipped Job/one-drop, as Secret/one has gone")
    assert audit.object_writes() == ["patch samples/one"]


POD = """\
apiVersion: v1
kind: Pod
metadata: {name: {{ name }}}
spec:
  terminationGracePeriodSeconds: 0
  containers: [{name: main, image: "busybox:1.35", command: [sleep, "9999"]}]
"""
FAREWELL = """\
{% if deleting and "leave" not in done %}
- {name: leave, exec: {pod: {{ name }}, command: ["true"]}}
{% endif %}
"""


@pytest.mark.parametrize(
    ("policy", "reasons"), [("Background", ["StepStarted", "CleanedUp"]), ("Foreground", ["CleanUpSkipped"])]
)
def test_a_step_in_a_pod_runs_while_there_is_one(kube, start_loop, tmp_path, policy, reasons):
    pack = write_pack(
        tmp_path / "pack", POD, {"_steps.yaml.j2": FAREWELL}, owns=["v1/Pod"], kind="Leaver", uses=["exec"]
    )
    install_crds(kube, pack)
    start_loop(pack)
    kube.create(sample(kind="Leaver"))
    kube.wait_for("Leaver", "one")
    kube.delete("Leaver", "one", propagationPolicy=policy)
    eventually(lambda: kube.get("Leaver", "one") is None)
    eventually(
        lambda: (
            [event["reason"] for event in kube.events() if event["reason"].startswith(("Step", "Clean"))]
            == reasons
        )
    )
