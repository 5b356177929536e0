import json
import re

from tests.support.loop import install_crds
from tests.support.objects import GADGET_CRD, claim, config_map, crd, gadget, manifest, secret
from tests.support.packs import ANY_SPEC, cli, sample, write_pack
from tests.support.processes import mebibytes
from tests.support.repo import Preview
from tests.support.waiting import eventually

WAVE = "template-reconciler.dev/wave"
GADGET_RULE = {
    "apiVersion": "others.example.com/v1",
    "kind": "Gadget",
    "ready": 'self.status.phase == "Up"',
    "failed": 'self.status.phase == "Broken"',
    "message": '"it is " + self.status.phase',
}


def set_phase(kube, phase):
    kube.patch("Gadget", "child", {"status": {"phase": phase}}, "gadgets", "status")


def test_waves_follow_the_packs_own_readiness_and_pruning_comes_last(kube, operate):
    kube.install(GADGET_CRD)
    operator = operate(gadget(), config_map("old", {WAVE: "1"}), pack_options={"readiness": [GADGET_RULE]})
    assert operator.wait_for("WaitingForWave") == "later waves wait for Gadget/child: it is not ready"
    set_phase(kube, "Up")
    operator.wait_for()

    set_phase(kube, "Broken")
    assert operator.wait_for("ObjectFailed") == "Gadget/child: it is Broken"
    kube.delete("ConfigMap", "old")
    eventually(lambda: kube.get("ConfigMap", "old"))
    operator.render(gadget(), config_map("new", {WAVE: "1"}))
    operator.wait_for("ObjectFailed")
    assert (bool(kube.get("ConfigMap", "old")), kube.get("ConfigMap", "new")) == (True, None)

    audit = kube.audit()
    set_phase(kube, "Up")
    operator.wait_for()
    assert audit.object_writes() == ["patch configmaps/new", "delete configmaps/old"]


def test_resources_that_wait_take_no_worker(kube, operate):
    operator = operate(config_map(), owns=["v1/PersistentVolumeClaim"])
    for number in range(20):
        never = claim(storageClassName="none") | {"metadata": {"name": f"never-{number}"}}
        kube.create(
            sample({"objects": [never, config_map(f"late-{number}", {WAVE: "1"})]}, f"waits-{number}")
        )
    for number in range(20):
        kube.wait_for("Sample", f"waits-{number}", "WaitingForWave")
    operator.complete_a_pass()


def test_the_last_ready_spec_lets_a_change_go_in_phases(kube, start_loop, tmp_path):
    template = """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: child}
        data:
          phase: {{ "done" if lastReady and lastReady.version == spec.version else "from" }}
          version: "{{ lastReady.version if lastReady }}"
    """
    loop = start_loop(write_pack(tmp_path / "pack", template))
    kube.create(sample({"version": 1}))
    kube.wait_for("Sample", "one")
    kube.patch("Sample", "one", {"spec": {"version": 2}})
    kube.wait_for("Sample", "one")
    assert kube.get("ConfigMap", "child")["data"] == {"phase": "done", "version": "2"}
    assert re.findall(r'data.phase "\w+" -> "(\w+)"', loop.log) == ["done", "from", "done"]


def test_a_packs_own_messages_reach_status(kube, start_loop, tmp_path):
    schema = ANY_SPEC | {"properties": {"old": {"type": "string", "x-deprecated": "use new"}}}
    status = {"type": "object", "properties": {"count": {"type": "integer"}}}
    template = "{% if spec.count == 13 %}{{ fail('13 is unlucky') }}{% endif %}"
    start_loop(
        write_pack(
            tmp_path / "pack",
            template,
            {"_status.yaml.j2": "count: {{ spec.count }}"},
            kind="Talker",
            schema=schema,
            statusSchema=status,
        )
    )
    kube.create(sample({"count": 1, "old": "x"}, kind="Talker"))
    assert (
        kube.wait_for("Talker", "one", "DeprecatedFields", "Deprecated")["message"]
        == "spec.old: is deprecated: use new"
    )
    assert kube.get("Talker", "one")["status"]["count"] == 1
    for count, said in [(13, "13 is unlucky"), ("x", "_status.yaml.j2:1: count: must be an integer")]:
        kube.patch("Talker", "one", {"spec": {"count": count, "old": None}})
        assert said in kube.wait_for("Talker", "one", "RenderFailed")["message"]
    assert kube.condition("Talker", "one", "Deprecated") == {}


READS = {"source": {"apiVersion": "v1", "kind": "Secret", "nameFrom": "spec.source", "optional": True}}
COPY = (
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: child}, data: {copy: {{ "
    "reads.source.data.key | b64decode if reads.source else 'none' }}}}"
)


def test_a_read_value_is_seen_by_templates_and_by_no_log_or_status(kube, start_loop, tmp_path):
    status = {"type": "object", "properties": {"leak": {"type": "string"}}}
    files = {"_status.yaml.j2": "leak: {{ live('ConfigMap', 'child').data.copy }}"}
    loop = start_loop(
        write_pack(tmp_path / "pack", COPY, files, kind="Copier", reads=READS, statusSchema=status)
    )
    kube.create(sample({"source": "source"}, kind="Copier"))
    kube.wait_for("Copier", "one")
    kube.create(secret("source", key="canary-one"))
    eventually(lambda: kube.get("ConfigMap", "child")["data"] == {"copy": "canary-one"})
    kube.patch("Secret", "source", {"stringData": {"key": "canary-two"}})
    eventually(lambda: kube.get("ConfigMap", "child")["data"] == {"copy": "canary-two"})
    eventually(lambda: kube.get("Copier", "one")["status"]["leak"] == "(hidden)")
    kube.patch("Copier", "one", {"spec": {"source": "../other/name"}})
    assert (
        "must be the name of a Secret in this namespace"
        in kube.wait_for("Copier", "one", "RenderFailed")["message"]
    )
    assert "canary" not in loop.log + json.dumps(kube.events())


def test_memory_does_not_grow_with_unrelated_secrets(kube, start_loop, tmp_path):
    loop = start_loop(write_pack(tmp_path / "pack", COPY, reads=READS), forked=False)
    kube.create(sample({"source": "last"}))
    kube.wait_for("Sample", "one")
    before, text = mebibytes(loop.process.pid, "VmRSS"), "x" * 200_000
    for number in range(100):
        kube.create(manifest("v1", "Secret", f"big-{number}", {"copy": text}, stringData={"key": text}))
    kube.create(secret("last", key="arrived"))
    eventually(lambda: kube.get("ConfigMap", "child")["data"] == {"copy": "arrived"})
    # Their annotations alone are 19 MiB, and their data 25 MiB.
    assert mebibytes(loop.process.pid, "VmRSS") - before < 8


def test_a_cluster_scoped_resource_owns_objects_anywhere(kube, start_loop, tmp_path):
    role = manifest("rbac.authorization.k8s.io/v1", "ClusterRole", kube.namespace)
    space = f"{kube.namespace}-own"
    here, there = (
        config_map() | {"metadata": {"name": "child", "namespace": name}} for name in (kube.namespace, space)
    )
    objects = [there, here, role, manifest("v1", "Namespace", space)]
    owns = ["v1/Namespace", "v1/ConfigMap", "rbac.authorization.k8s.io/v1/ClusterRole"]
    pack = write_pack(tmp_path / "pack", kind="Tenant", owns=owns, resource={"scope": "Cluster"})
    tenant = sample({"objects": objects}, kube.namespace, "Tenant")
    flags = ["--packs", pack, "--kubeconfig", kube.cluster.kubeconfig]
    install_crds(kube, pack)
    assert (
        len(Preview(cli("diff", "-", "--live", "--format=json", *flags, stdin=json.dumps(tenant))).changes)
        == 4
    )
    assert "is not served with --namespace" in cli("run", "--once", "-n", kube.namespace, *flags).stderr

    start_loop(pack, namespaces=[])
    kube.create(tenant)
    kube.wait_for("Tenant", kube.namespace)
    assert "finalizers" not in kube.get("Tenant", kube.namespace)["metadata"]
    assert cli("tree", f"tenant/{kube.namespace}", *flags).stdout.count("ready") == 5
    for kind, name in (("ClusterRole", kube.namespace), ("ConfigMap", "child")):
        kube.delete(kind, name)
        eventually(lambda: kube.get(kind, name))  # noqa: B023

    kube.patch("Tenant", kube.namespace, {"spec": {"objects": [there, role, objects[-1]]}})
    eventually(lambda: not kube.get("ConfigMap", "child"))
    assert kube.request("GET", f"/api/v1/namespaces/{space}/configmaps/child").ok
    kube.delete("Tenant", kube.namespace)
    eventually(lambda: not kube.get("ClusterRole", kube.namespace) and not kube.get("Namespace", space))


def test_a_namespaced_resource_cannot_own_another_projects_cluster_scoped_kind(kube, operate):
    definition = crd("Global", ANY_SPEC)
    kube.install(definition | {"spec": definition["spec"] | {"scope": "Cluster"}})
    assert "only a cluster-scoped resource can own it" in operate(
        manifest("others.example.com/v1", "Global")
    ).wait_for("Invalid")
    assert kube.list("Global") == []


def test_a_generated_value_is_stored_before_an_earlier_wave_uses_it(kube, start_loop, tmp_path):
    template = """
{apiVersion: v1, kind: ConfigMap, metadata: {name: user}, data: {sum: {{ checksum("Secret", "late") }}}}
---
apiVersion: v1
kind: Secret
metadata: {name: late, annotations: {template-reconciler.dev/wave: "1"}}
stringData: {key: {{ generated("late", "key") }}}
"""
    audit = kube.audit()
    start_loop(write_pack(tmp_path / "pack", template, owns=["v1/ConfigMap", "v1/Secret"]))
    kube.create(sample())
    kube.wait_for("Sample", "one")
    assert audit.object_writes() == ["patch secrets/late", "patch configmaps/user"]
