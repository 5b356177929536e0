"""Reads, generated values, waves and status from templates, through the WebApp pack on real pods."""

import base64
import json
import shutil
import subprocess
import sys

import pytest

from tests.support.objects import secret
from tests.support.packs import ROOT, cli
from tests.support.repo import Preview
from tests.support.waiting import eventually, steadily

PACK = ROOT / "templates/webapp"
# Two names of one image stand for two versions.
V1, V2 = "busybox:1.35", "docker.io/library/busybox:1.35"
SERVE = [
    "sh",
    "-c",
    'mkdir /dev/shm/www; echo "$GREETING $TOKEN" >/dev/shm/www/index.html; '
    "exec httpd -f -p 8080 -h /dev/shm/www",
]
STOP_FAST = {
    "target": {"kind": "Deployment"},
    "merge": {"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 0}}}},
}


class App:
    def __init__(self, kube):
        self.kube = kube
        kube.enforce_restricted_pods()

    def manifest(self, **spec):
        spec = {"image": V1, "command": SERVE, "patches": [STOP_FAST]} | spec
        return {
            "apiVersion": "webapp.template-reconciler.dev/v1alpha1",
            "kind": "WebApp",
            "metadata": {"name": "shop"},
            "spec": spec,
        }

    def apply(self, **spec):
        self.kube.kubectl("apply", "-f-", stdin=json.dumps(self.manifest(**spec)))

    def wait_for(self, reason="Ready"):
        return self.kube.wait_for("WebApp", "shop", reason)["message"]

    def preview(self, *beside, pack=PACK, **spec):
        files = "".join(map(json.dumps, [self.manifest(**spec), *beside]))
        flags = ["--live", "--format=json", "--packs", pack, *self.kube.flags]
        return Preview(cli("diff", "-", *flags, stdin=files))

    def page(self):
        fetch = (
            f"import urllib.request as r; "
            f"print(r.urlopen('http://shop.{self.kube.namespace}.svc.cluster.local', "
            f"timeout=2).read().decode())"
        )
        command = self.kube.cluster.inside(sys.executable, "-c", fetch)
        return subprocess.run(
            command, env=self.kube.cluster.environment(), text=True, capture_output=True
        ).stdout.strip()

    def status(self):
        return self.kube.get("WebApp", "shop")["status"]

    def jobs(self):
        return {job["metadata"]["name"]: job for job in self.kube.list("Job")}

    def secret_key(self):
        return base64.b64decode(self.kube.get("Secret", "shop-generated")["data"]["SECRET_KEY"]).decode()


@pytest.fixture
def app(kube):
    return App(kube)


def migration(script):
    return {"command": ["sh", "-c", script], "retries": 0}


UNTIL_TOLD = migration("until test -e /dev/shm/done; do sleep 0.2; done")


def finish(kube):
    (pod,) = eventually(
        lambda: [
            pod
            for pod in kube.list("Pod")
            if "migrate" in pod["metadata"]["name"] and pod["status"]["phase"] == "Running"
        ]
    )
    kube.kubectl("exec", pod["metadata"]["name"], "--", "touch", "/dev/shm/done", check=False)


def test_a_read_secret_is_waited_for_and_its_change_restarts_the_pods(kube, app, start_loop):
    loop = start_loop(PACK)
    app.apply(secrets=[{"name": "token"}], env={"GREETING": "hello"})
    assert app.wait_for("ReadMissing") == f"waiting for Secret/token to be created in {kube.namespace}"
    assert kube.list("Deployment") == []
    kube.create(secret("token", TOKEN="canary-one"))
    eventually(lambda: app.page() == "hello canary-one")

    generation = kube.get("Deployment", "shop")["metadata"]["generation"]
    audit = kube.audit()
    kube.create(secret("unrelated", key="value"))
    kube.kubectl("label", "secret/token", "a=b")
    eventually(lambda: "get secrets/token" in audit.summary())
    kube.patch("Secret", "token", {"stringData": {"TOKEN": "canary-two"}})
    eventually(lambda: app.page() == "hello canary-two")
    assert kube.get("Deployment", "shop")["metadata"]["generation"] == generation + 1
    assert "get secrets/unrelated" not in audit.summary()
    assert "canary" not in loop.log + json.dumps([kube.events(), app.status()])


def test_a_migration_runs_once_and_before_the_rollout(kube, app, start_loop):
    loop = start_loop(PACK)
    app.apply(migration=UNTIL_TOLD)
    assert "later waves wait for Job/shop-migrate-" in app.wait_for("WaitingForWave")
    assert kube.list("Deployment") == []
    finish(kube)
    app.wait_for()
    (first,) = app.jobs()
    eventually(lambda: app.jobs()[first]["spec"]["ttlSecondsAfterFinished"])

    kube.delete("Job", first, propagationPolicy="Background")
    loop.stop()
    start_loop(PACK)
    app.apply(migration=migration("exit 1"), env={"GREETING": "same version"})
    eventually(lambda: app.page() == "same version")
    assert app.jobs() == {}


def test_a_failed_migration_leaves_the_old_version_serving(kube, app, start_loop):
    start_loop(PACK)
    app.apply(migration=migration("true"), env={"GREETING": "old"})
    app.wait_for()
    (first,), pods = app.jobs(), kube.list("ReplicaSet")

    app.apply(image=V2, migration=migration("exit 1"), env={"GREETING": "new"})
    assert "backoff limit" in app.wait_for("ObjectFailed")
    assert (app.status()["image"], eventually(app.page), kube.list("ReplicaSet")) == (V1, "old", pods)
    assert first in app.jobs()
    assert (
        app.preview(image=V2, migration=migration("exit 1"), env={"GREETING": "new"})
        .consequences[0]
        .startswith("refused: later waves and pruning wait")
    )
    kube.delete("Service", "shop")
    eventually(lambda: kube.get("Service", "shop"))

    app.apply(image=V2, migration=migration("true"), env={"GREETING": "new"})
    app.wait_for()
    assert (app.status()["image"], eventually(lambda: app.page() == "new")) == (V2, True)
    assert first not in app.jobs()


def test_a_running_migration_is_neither_replaced_nor_overlapped(kube, app, start_loop):
    start_loop(PACK)
    app.apply(migration=UNTIL_TOLD)
    (first,) = eventually(lambda: [job for job in app.jobs().values() if job["status"]["ready"]])
    app.apply(migration=migration("true"))
    app.wait_for("WaitingForWave")
    app.apply(image=V2, migration=migration("true"))
    app.wait_for("WaitingForJob")
    app.apply()
    app.wait_for("WaitingForJob")
    app.apply(image=V2, migration=migration("true"))
    app.wait_for("WaitingForJob")
    assert [job["metadata"]["uid"] for job in app.jobs().values()] == [first["metadata"]["uid"]]
    finish(kube)
    app.wait_for()
    assert app.status()["finishedJobs"][0] == f"{kube.namespace}/{first['metadata']['name']}"


def test_a_generated_value_is_made_once(kube, app, start_loop, tmp_path):
    loop = start_loop(PACK, resync="100ms")
    app.apply(replicas=0)
    app.wait_for()
    value = app.secret_key()
    assert len(value) == 32
    kube.patch("Secret", "shop-generated", {"metadata": {"labels": None}})
    eventually(lambda: kube.get("Secret", "shop-generated")["metadata"]["labels"])
    steadily(lambda: app.secret_key() == value, 0.5)
    loop.stop()

    edited = shutil.copytree(PACK, tmp_path / "edited")
    (edited / "settings.yaml.j2").write_text(
        (PACK / "settings.yaml.j2").read_text().replace("key) }}", "key, 48) }}")
    )
    assert app.preview(pack=edited, replicas=0).changes == []
    second = start_loop(edited)
    app.apply(replicas=0, generatedSecrets=["SECRET_KEY", "OTHER"])
    app.wait_for()
    assert app.secret_key() == value
    assert len(base64.b64decode(kube.get("Secret", "shop-generated")["data"]["OTHER"])) == 48
    assert value not in loop.log + second.log + json.dumps(kube.events())

    kube.patch("Secret", "shop-generated", {"data": {"SECRET_KEY": None}})
    eventually(lambda: app.secret_key() != value)


def test_a_value_that_another_writer_stores_first_is_not_overwritten(kube, app, start_loop, proxy):
    rule = proxy.add(
        "PATCH .*/secrets/shop-generated",
        before=lambda: kube.create(secret("shop-generated", SECRET_KEY="theirs")),
        times=1,
    )
    start_loop(PACK, kubeconfig=proxy.kubeconfig)
    kube.create(
        app.manifest(replicas=0)
        | {"metadata": {"name": "shop", "annotations": {"template-reconciler.dev/adopt": "true"}}}
    )
    app.wait_for()
    assert (len(rule.hits), app.secret_key()) == (1, "theirs")


def test_status_scaling_and_the_optional_objects(kube, app, start_loop):
    start_loop(PACK)
    app.apply(replicas=0, ingress={"host": "shop.example.com", "tlsSecretName": "tls"})
    app.wait_for()
    kube.kubectl("scale", "webapp/shop", "--replicas=2")
    app.wait_for()
    assert kube.kubectl("get", "webapp", "-o=wide", "--no-headers").split()[:5] == [
        "shop",
        "True",
        "2",
        V1,
        "https://shop.example.com",
    ]
    assert len(kube.kubectl("get", "pods", "-o=name", "-l", app.status()["selector"]).split()) == 2

    app.apply(autoscaling={"maxReplicas": 5}, resources={"requests": {"cpu": "1m"}})
    eventually(lambda: kube.get("HorizontalPodAutoscaler", "shop") and not kube.get("Ingress", "shop"))
    assert kube.get("Deployment", "shop")["spec"]["replicas"] == 2


def test_a_preview_merges_the_files_as_an_apply_would(kube, app, start_loop):
    start_loop(PACK)
    spec, given = {"secrets": [{"name": "db"}], "env": {"A": "1"}}, secret("db", url="a")
    kube.kubectl("apply", "-f-", stdin=json.dumps(given))
    kube.patch("Secret", "db", {"stringData": {"added": "b"}})
    app.apply(**spec)
    kube.kubectl("scale", "webapp/shop", "--replicas=0")
    app.wait_for()
    assert app.preview(given, **spec).changes == []
    assert app.preview(secret("db", url="c"), **spec).changes == ["update Deployment/shop"]
    assert app.preview(given, secrets=spec["secrets"]).changes == [
        "update ConfigMap/shop",
        "update Deployment/shop",
    ]
