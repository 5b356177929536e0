"""Reads beyond the resource's own namespace and beyond names, with no more rights than `rbac` grants."""

import asyncio
import base64
import gc
import json
import tracemalloc

import pytest

from reconciler.kube.client import connect
from reconciler.kube.credentials import Credentials
from reconciler.kube.informer import Scope, Timing
from reconciler.loop.reading import ReadCache, Watcher
from reconciler.manifests.kinds import CONFIG_MAP
from reconciler.manifests.objects import ObjectId
from reconciler.manifests.queries import Query
from tests.support.kube import Kube
from tests.support.objects import config_map, manifest, secret
from tests.support.packs import cli, sample, write_pack
from tests.support.repo import Preview
from tests.support.waiting import eventually, until

READABLE_BY = "template-reconciler.dev/readable-by"
DERIVED = """
apiVersion: v1
kind: Secret
metadata: {name: trust}
data: {ca.crt: {{ reads.ca.data.crt }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector: {matchLabels: {{ ownerLabels }}}
  template:
    metadata:
      labels: {{ ownerLabels }}
      annotations: {checksum: {{ checksum("Secret", "trust") }}}
    spec:
      terminationGracePeriodSeconds: 0
      containers: [{name: app, image: "busybox:1.35", command: [sleep, "3600"]}]
"""


@pytest.fixture
def other(kube):
    other = Kube(kube.cluster, f"other-{kube.namespace[5:]}")
    kube.create(manifest("v1", "Namespace", other.namespace))
    return other


@pytest.fixture
def serve(kube, start_loop, tmp_path):
    """Starts a loop whose account has just what `rbac` prints."""

    def start(template, reads, namespaces=None, **options):
        pack, namespaces = (
            write_pack(tmp_path / "pack", template, reads=reads, **options),
            namespaces or [kube.namespace],
        )
        flags = [f"--service-account={kube.namespace}/loop", f"--name={kube.namespace}"]
        flags += [f"--namespace={name}" for name in namespaces]
        for role in json.loads(cli("rbac", "--packs", pack, "-o", "json", *flags).stdout)["items"]:
            (Kube(kube.cluster, place) if (place := role["metadata"].get("namespace")) else kube).create(role)
        token = kube.service_account("loop")
        start_loop(
            pack, namespaces=namespaces, kubeconfig=kube.kubeconfig_for(token, tmp_path / "kubeconfig")
        )
        return pack

    return start


def test_a_ca_from_another_namespace_needs_consent_and_its_rotation_restarts_the_pods(kube, other, serve):
    rule = {
        "apiVersion": "v1",
        "kind": "Secret",
        "nameFrom": "spec.ca.name",
        "namespaceFrom": "spec.ca.namespace",
    }
    pack = serve(
        DERIVED, {"ca": rule}, [kube.namespace, other.namespace], owns=["v1/Secret", "apps/v1/Deployment"]
    )
    resource, audit = sample({"ca": {"name": "ca", "namespace": other.namespace}}), other.audit()
    kube.create(resource)
    while_missing = kube.wait_for("Sample", "one", "ReadMissing")["message"]

    def pass_and_preview(turn, reason):
        kube.patch("Sample", "one", {"spec": {"turn": turn}})
        file = json.dumps(resource)
        preview = Preview(
            cli("diff", "-", "--live", "--format=json", "--packs", pack, *kube.flags, stdin=file)
        )
        return kube.wait_for("Sample", "one", reason)["message"], preview.consequences

    def consent(readers):
        other.patch("Secret", "ca", {"metadata": {"annotations": {READABLE_BY: readers}}})

    def trusted():
        return base64.b64decode(kube.get("Secret", "trust")["data"]["ca.crt"]).decode()

    other.create(secret("ca", crt="first authority"))
    consent("someone-else")
    assert pass_and_preview(1, "ReadMissing") == (
        while_missing,
        [f"refused: nothing is applied while {while_missing}"],
    )
    assert "get secrets/ca" not in audit.summary()
    assert kube.get("Secret", "trust") is None

    consent(f"someone-else, {kube.namespace}")
    kube.wait_for("Sample", "one")
    eventually(lambda: any(event["message"].startswith("new resource") for event in kube.events()))
    (pod,) = kube.list("Pod")
    other.patch("Secret", "ca", {"stringData": {"crt": "second authority"}})
    eventually(lambda: trusted() == "second authority")
    eventually(
        lambda: [item["metadata"]["uid"] == pod["metadata"]["uid"] for item in kube.list("Pod")] == [False]
    )
    kube.wait_for("Sample", "one")
    cause = f"Secret/ca in {other.namespace} changed, so the pods of Deployment/app restart"
    eventually(lambda: any(event["message"].startswith(cause) for event in kube.events()))
    assert "authority" not in json.dumps([kube.events(), kube.get("Sample", "one")])

    consent(None)
    other.patch("Secret", "ca", {"stringData": {"crt": "third authority"}})
    assert pass_and_preview(2, "ReadMissing")[0].startswith(while_missing)
    assert trusted() == "second authority"

    kube.patch("Sample", "one", {"spec": {"ca": {"namespace": "kube-system"}}})
    kube.wait_for_message("Sample", "one", "is not watched in kube-system: serve that namespace too")
    consent(kube.namespace)
    eventually(lambda: trusted() == "third authority")


MANY = """
apiVersion: v1
kind: Secret
metadata: {name: out}
stringData:
  all: >-
    {{ reads.pull.data.key }} {{ reads.home.metadata.labels.tier | default("plain") }}
    {{ reads.targets | map(attribute="metadata.name") | join(",") }}
"""


def test_literals_selectors_and_cluster_scoped_objects_are_followed(kube, other, serve):
    maps = {"apiVersion": "v1", "kind": "ConfigMap"}
    reads = {
        "pull": maps | {"namespace": other.namespace, "name": "pull"},
        "home": {"apiVersion": "v1", "kind": "Namespace", "name": "{namespace}"},
        "targets": maps | {"selector": {"scrape": "{name}"}, "limit": 2},
    }
    serve(MANY, reads, owns=["v1/Secret"])
    kube.create(sample())
    assert (
        kube.wait_for("Sample", "one", "ReadMissing")["message"]
        == f"waiting for ConfigMap/pull in {other.namespace} to exist"
    )

    def shows(text):
        eventually(lambda: base64.b64decode(kube.get("Secret", "out")["data"]["all"]).decode() == text)

    def label(name, value):
        kube.patch("ConfigMap", name, {"metadata": {"labels": {"scrape": value}}})

    other.create(config_map("pull", key="one"))
    shows("one plain ")
    kube.patch("Namespace", kube.namespace, {"metadata": {"labels": {"tier": "gold"}}})
    shows("one gold ")
    for name in "cba":
        kube.create(config_map(name))
    label("b", "one")
    label("a", "one")
    shows("one gold a,b")
    label("c", "one")
    assert (
        "there are more than 2 of ConfigMap with scrape=one"
        in kube.wait_for("Sample", "one", "RenderFailed")["message"]
    )
    shows("one gold a,b")
    label("a", "two")
    shows("one gold b,c")
    kube.delete("ConfigMap", "b")
    shows("one gold c")

    kube.wait_for("Sample", "one")
    audit = kube.audit()
    kube.create(config_map("unrelated"))
    other.patch("ConfigMap", "pull", {"data": {"key": "two"}})
    shows("two gold c")
    assert [request for request in audit.summary() if "configmaps" in request] == []


async def test_unrelated_objects_take_no_memory_and_a_relist_makes_up_for_lost_events(kube):
    reader, woken = ObjectId("tests.example.com", "Sample", kube.namespace, "one"), []
    query = Query(CONFIG_MAP, kube.namespace, "wanted")
    kube.create(config_map("wanted", key="0"))

    async def round_trip(cache, value):
        """The watch reports in order, so it has then been through all earlier objects."""
        woken.clear()
        kube.patch("ConfigMap", "wanted", {"data": {"key": value}})
        await until(lambda: woken)
        assert (await cache.find(reader, query))[0]["data"] == {"key": value}

    def kept_bytes():
        gc.collect()
        ours = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/reconciler/*")])
        return sum(trace.size for trace in ours.traces)

    async with connect(Credentials(kube.cluster.kubeconfig, None)) as client:
        cache = ReadCache(client, Timing())
        watcher = Watcher([Scope(CONFIG_MAP, kube.namespace, versions_only=True)], woken.append, lambda: None)
        cache.subscribe("test", watcher)
        running = asyncio.create_task(cache.run())
        await cache.find(reader, query)
        tracemalloc.start()
        try:
            await round_trip(cache, "1")
            before = kept_bytes()
            await asyncio.to_thread(lambda: [kube.create(config_map(f"unrelated-{at}")) for at in range(200)])
            await round_trip(cache, "2")
            # Even a name and a version would take more than this for each.
            assert kept_bytes() - before < 200 * 50
        finally:
            tracemalloc.stop()

        cache.subscribe("test", None)
        kube.patch("ConfigMap", "wanted", {"data": {"key": "unseen"}})
        cache.subscribe("test", watcher)
        assert (await cache.find(reader, query))[0]["data"] == {"key": "unseen"}
        running.cancel()
