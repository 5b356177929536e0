"""Probes, steps and requests on real pods, with the toy pack beside this file."""

import base64
import json
from pathlib import Path

import pytest

from reconciler.packs.install.crd import build_crd
from reconciler.packs.loader import load_packs
from tests.support.canary import assert_never_shown
from tests.support.loop import install_crds
from tests.support.packs import cli, sample, write_pack
from tests.support.waiting import eventually, steadily

RING = Path(__file__).with_name("ring")
REQUEST, RETRY = "template-reconciler.dev/request", "template-reconciler.dev/retry"
UPGRADE = ["restart db-1", "db-0 steps down", "promote db-1", "restart db-0"]


class Ring:
    def __init__(self, kube, start_loop, tmp_path):
        self.kube = kube
        install_crds(kube, RING)
        # With exactly what `rbac` grants.
        printed = json.loads(cli("rbac", "--packs", RING, "-n", kube.namespace, "-o", "json").stdout)
        token = kube.service_account("ring", *printed["items"][0]["rules"])
        self.start = lambda: start_loop(RING, kubeconfig=kube.kubeconfig_for(token, tmp_path / "config"))
        self.loop = self.start()
        kube.create(sample(name="db", kind="Ring"))
        eventually(lambda: self.status["primary"] == "db-0")
        self.wait_for()

    @property
    def status(self):
        return self.kube.get("Ring", "db")["status"]

    def change(self, **spec):
        self.kube.patch("Ring", "db", {"spec": spec})

    def annotate(self, name, value):
        self.kube.patch("Ring", "db", {"metadata": {"annotations": {name: value}}})

    def wait_for(self, reason="Ready"):
        return self.kube.wait_for("Ring", "db", reason)["message"]

    def run(self, pod, script):
        return self.kube.kubectl("exec", pod, "--", "sh", "-c", script)

    def pods(self):
        return {pod["metadata"]["name"]: pod["metadata"]["uid"] for pod in self.kube.list("Pod")}

    def steps(self):
        return [event["message"] for event in self.kube.events() if event["reason"] == "StepStarted"]

    def command(self, *arguments, stdin=None):
        return cli(*arguments, "--packs", RING, *self.kube.flags, stdin=stdin)

    def preview(self, *flags, **spec):
        file = json.dumps(sample(spec, "db", "Ring"))
        report = json.loads(self.command("diff", "-", "--live", "--format=json", *flags, stdin=file).stdout)
        return [step["text"] for item in report["consequences"] for step in item.get("steps", ())]


@pytest.fixture
def ring(kube, start_loop, tmp_path):
    return Ring(kube, start_loop, tmp_path)


def test_an_upgrade_takes_the_previewed_steps_and_a_new_leader_changes_nothing(ring, kube):
    audit = kube.audit()
    assert ring.preview() == []
    assert ring.preview(image="busybox:1.37") == UPGRADE
    ring.change(image="busybox:1.37")
    ring.wait_for()
    assert ring.steps() == ["promote db-0", *UPGRADE]
    assert kube.get("ConfigMap", "db-primary")["data"] == {"pods": "db-1"}
    assert [write for write in audit.writes() if write.startswith("delete")] == [
        "delete pods/db-1",
        "delete pods/db-0",
    ]

    # Only the real probes know that the primary has moved.
    assert ring.preview("--run-probes", image="busybox:1.35")[:2] == ["restart db-0", "db-1 steps down"]

    ring.loop.stop()
    audit = kube.audit()
    ring.preview(image="busybox:1.35")
    assert not [request for request in audit.summary() if request.endswith("/exec")]
    ring.start()
    eventually(lambda: sum(request.endswith("/exec") for request in audit.summary()) >= 4)
    assert audit.writes() == []


def test_what_goes_wrong_stops_the_steps_with_its_cause(ring, kube):
    pods = ring.pods()
    ring.run("db-1", "echo primary >/data/role")
    assert "db-0 and db-1 each say that they are the primary" in ring.wait_for("StepsStalled")
    ring.change(image="busybox:1.37", patience="30s")
    ring.wait_for("StepsStalled")

    # Reading a pipe that nobody writes to never ends. The pod's Ready condition lasts for now.
    ring.run("db-1", "mkfifo /data/pipe; mv /data/pipe /data/role")
    kube.delete("ConfigMap", "db-primary")
    eventually(lambda: kube.get("ConfigMap", "db-primary"))
    ring.run("db-1", "rm /data/role; mkdir /data/role; echo >/data/role/index.html; killall cat || true")
    kube.wait_for_message("Ring", "db", "Pod/db-1 probes.role (exit status 1: cat: read error")
    assert ring.pods() == pods

    ring.run("db-0", "touch /data/stubborn")
    ring.run("db-1", "rm -r /data/role; echo replica >/data/role")
    message = ring.wait_for("StepFailed")
    assert (
        'the step "db-0 steps down" failed: after 30 s, Pod/db-0 probes.role is "primary", not "replica"'
        in message
    )

    ring.run("db-0", "rm /data/stubborn")
    ring.loop.kill()
    ring.start()
    steadily(lambda: ring.pods()["db-0"] == pods["db-0"] and ring.status["steps"]["failure"])
    ring.annotate(RETRY, "1")
    eventually(lambda: ring.steps()[-1] == "restart db-0")
    ring.wait_for()


def test_a_bad_image_stops_at_one_pod_and_a_revert_repairs_it(ring, kube):
    primary = ring.pods()["db-0"]
    ring.change(image="busybox:missing")
    kube.wait_for_message("Ring", "db", "does not run: ErrImageNeverPull")
    ring.change(image="busybox:1.35")
    ring.wait_for()
    assert ring.steps()[1:] == ["restart db-1", "restart db-1, which is down and outdated"]
    assert ring.pods()["db-0"] == primary


def test_a_request_runs_once_and_reaches_only_the_resources_own_pods(ring, kube):
    password = base64.b64decode(kube.get("Secret", "db")["data"]["password"]).decode()
    preview = ring.command("request", "rings/db", "note", "pod=db-1", "times=2", "--dry-run")
    assert preview.stdout.split("\n")[1:3] == ["   1. note 0", "   2. note 1"]
    assert "requests" not in ring.status

    arguments = ["request", "ring/db", "note", "pod=db-1", "times=2", "id=first"]
    results = [ring.command(*arguments), ring.command(*arguments)]
    assert [(each.exit_code, each.stdout) for each in results] == [
        (0, "Succeeded: done: note 0; note 1\n")
    ] * 2
    ring.annotate(REQUEST, "note pod=db-1 id=first")
    ring.annotate(REQUEST, "note pod=db-1 id=second")
    eventually(lambda: ring.status["requests"][1]["state"] == "Succeeded")
    assert ring.run("db-1", "cat /data/notes") == f"{password}\n" * 3

    refused = ring.command("request", "ring/db", "note", "pod=db-1", "times=many")
    assert (refused.exit_code, refused.stdout[:15]) == (1, "Refused: times:")

    # It has the labels, and even the owner's name, but not its UID.
    own = kube.get("Pod", "db-1")
    stranger = {"name": "stranger", "labels": own["metadata"]["labels"] | {"other": "yes"}}
    config = kube.get("ConfigMap", "kube-root-ca.crt")["metadata"]
    stranger["ownerReferences"] = [
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "name": config["name"],
            "uid": config["uid"],
            "controller": True,
        }
    ]
    container = {key: own["spec"]["containers"][0][key] for key in ("name", "image", "command")}
    kube.create(
        {"apiVersion": "v1", "kind": "Pod", "metadata": stranger, "spec": {"containers": [container]}}
    )
    audit = kube.audit()
    refused = ring.command("request", "ring/db", "note", "pod=stranger")
    assert refused.exit_code == 1
    assert "stranger is not one of this resource's pods" in refused.stdout
    assert not [request for request in audit.summary() if "stranger" in request]
    ring.wait_for()
    assert_never_shown(
        password, kube, "Ring", ring.loop.log, preview.output, *(each.output for each in results)
    )


@pytest.mark.long
def test_an_upgrade_survives_the_reconcilers_death_at_every_step(ring):
    ring.change(image="busybox:1.37")
    for step in UPGRADE:
        eventually(lambda step=step: step in ring.steps())
        ring.loop.kill()
        ring.loop = ring.start()
    eventually(lambda: "steps" not in ring.status)
    ring.wait_for()
    assert ring.steps()[1:] == UPGRADE


DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ name }}}
spec:
  selector: {matchLabels: {{ ownerLabels }}}
  template:
    metadata: {labels: {{ ownerLabels }}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "echo 'a: 1' >/info; exec httpd -f -p 8080 -h /"]
"""


@pytest.mark.parametrize("inside", [False, True], ids=["port-forward", "direct"])
def test_a_deployments_pods_are_asked_over_http(kube, start_loop, tmp_path, inside):
    files = {
        "_probes.yaml.j2": "info: {http: {port: 8080, path: /info}, parse: fields, every: 1s, timeout: 1m}",
        "_status.yaml.j2": "seen: {{ pods | map(attribute='probes.info.a') | select('known') }}",
    }
    status = {"type": "object", "properties": {"seen": {"type": "array", "items": {"type": "string"}}}}
    options = {"owns": ["apps/v1/Deployment"], "kind": "Asked", "uses": ["http"], "statusSchema": status}
    start_loop(write_pack(tmp_path / "pack", DEPLOYMENT, files, **options), inside=inside)
    kube.create(sample(kind="Asked"))
    eventually(lambda: kube.get("Asked", "one")["status"]["seen"] == ["1"])
    kube.kubectl("exec", "deployment/one", "--", "sh", "-c", "echo a=2 >/info")
    eventually(lambda: kube.get("Asked", "one")["status"]["seen"] == ["2"])


def test_under_a_crd_without_the_status_field_no_step_is_taken(kube, start_loop, tmp_path):
    steps = "- {name: call, http: {url: 'http://127.0.0.1:1/'}}"
    pack = write_pack(tmp_path / "pack", "", {"_steps.yaml.j2": steps}, kind="OldCrd", uses=["http"])
    crd = build_crd(load_packs([pack])[0][0])
    del crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"]["steps"]
    kube.install(crd)
    start_loop(pack, install=False, flags=["--allow-host=127.0.0.1:1"])
    kube.create(sample(kind="OldCrd"))
    assert "the output of reconciler crd" in kube.wait_for("OldCrd", "one", "CRDOutdated")["message"]
    assert "StepStarted" not in [event["reason"] for event in kube.events()]
