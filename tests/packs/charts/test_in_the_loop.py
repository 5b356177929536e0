"""Charts on a cluster."""

import json
import subprocess

from reconciler.manifests.names import ADOPT
from tests.support.charts import RANDOM_CHART, config_map_template, hook, write_chart_pack
from tests.support.packs import cli, sample, write_files
from tests.support.waiting import eventually


def state(kube):
    return kube.get("Secret", "login")["data"], kube.get("Deployment", "app")["spec"]["template"]


def size(kube):
    return (kube.get("ConfigMap", "settings") or {}).get("data", {}).get("size")


def change(kube, **spec):
    kube.patch("Sample", "one", {"spec": spec})
    kube.wait_for("Sample", "one")


def test_random_values_stay_and_repairs_start_no_helm(helm, kube, start_loop, tmp_path, monkeypatch):
    pack = write_chart_pack(tmp_path / "pack", "", RANDOM_CHART)
    loop = start_loop(pack, resync="1s")
    kube.create(sample({"size": 1}))
    kube.wait_for("Sample", "one")
    first = state(kube)
    kube.delete("ConfigMap", "settings")
    eventually(lambda: size(kube) == "1")
    kube.patch("Secret", "login", {"stringData": {"url": "wrong"}})
    eventually(lambda: state(kube) == first)
    assert len(helm.runs) == 2

    loop.stop()
    audit = kube.audit()
    start_loop(pack)
    change(kube, size=2)
    assert (audit.object_writes(), state(kube)) == (["patch configmaps/settings"], first)
    preview = cli("diff", "--live", "-", "--packs", pack, *kube.flags, stdin=json.dumps(sample({"size": 2})))
    assert preview.exit_code == 0, preview.output

    helm.behave("echo 'Error: out of order' >&2; exit 1")
    kube.patch("Sample", "one", {"spec": {"size": 3}})
    assert "helm: out of order" in kube.wait_for("Sample", "one", "RenderFailed")["message"]
    kube.delete("ConfigMap", "settings")
    eventually(lambda: size(kube) == "2")
    assert state(kube) == first


def test_the_random_values_of_objects_that_helm_made_are_kept(helm, kube, start_loop, tmp_path):
    pack = write_chart_pack(tmp_path / "pack", "", RANDOM_CHART)
    command = [helm.real, "install", "one", pack / "charts/app", "-n", kube.namespace]
    subprocess.run(command, check=True, env=kube.cluster.environment() | {"HOME": str(tmp_path)})
    first = state(kube)
    start_loop(pack)
    kube.create(sample(annotations={ADOPT: "true"}))
    kube.wait_for("Sample", "one")
    assert kube.get("Deployment", "app")["metadata"]["ownerReferences"]
    assert state(kube) == first


def test_without_helm_nothing_is_pruned(helm, kube, start_loop, tmp_path, monkeypatch):
    pack = write_chart_pack(tmp_path / "pack", config_map_template("size: '1'"))
    loop = start_loop(pack)
    kube.create(sample())
    kube.wait_for("Sample", "one")
    loop.stop()
    audit = kube.audit()
    monkeypatch.setenv("PATH", str(tmp_path))
    start_loop(pack)
    assert "needs helm, which is not on PATH" in kube.wait_for("Sample", "one", "RenderFailed")["message"]
    assert (audit.object_writes(), size(kube)) == ([], "1")


def test_a_stored_revision_has_the_chart(helm, kube, start_loop, tmp_path):
    template = config_map_template('size: {{ .Files.Get "blob" | b64enc }}')
    pack = write_chart_pack(tmp_path / "pack", template)
    (pack / "charts/app/blob").write_bytes(b"\xff\r\n")
    flags = ["--max-updating=1", f"--installation={kube.namespace}/one"]
    loop = start_loop(pack, flags=flags)
    kube.create(sample())
    kube.wait_for("Sample", "one")
    loop.stop()
    start_loop(write_files(pack, {"charts/app/templates/main.yaml": '{{ fail "broken" }}'}), flags=flags)
    kube.wait_for("Sample", "one", "RenderFailed")
    kube.delete("ConfigMap", "settings")
    eventually(lambda: size(kube) == "/w0K")


COPIES = """apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  size: {{ .Values.size | quote }}
  yaml: {{ toYaml .Values.hidden | quote }}
  json: {{ toJson .Values.hidden | quote }}
  url: {{ values .Values.hidden | sortAlpha | join "" | urlquery | quote }}
"""


def test_values_from_a_secret_stay_hidden_when_reshaped_and_when_removed(helm, kube, start_loop, tmp_path):
    values = "{{ spec | merge(reads.given.data.text | b64decode | fromyaml) }}"
    reads = {"given": {"apiVersion": "v1", "kind": "Secret", "name": "given"}}
    pack = write_chart_pack(tmp_path / "pack", COPIES, files={"_values.yaml.j2": values}, reads=reads)
    hidden = {"a": "sesame one\nsesame two", "b": "'sesame' <&>", "c": "sesame-3 " * 20 + "sesame-4"}
    given = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "given"}}
    kube.create(given | {"stringData": {"text": json.dumps({"hidden": hidden})}})
    loop = start_loop(pack)
    preview = cli("diff", "--live", "-", "--packs", pack, *kube.flags, stdin=json.dumps(sample({"size": 1})))
    assert "(hidden)" in preview.stdout
    assert "sesame" not in preview.output
    kube.create(sample({"size": 1}))
    kube.wait_for("Sample", "one")
    assert "sesame" in kube.get("ConfigMap", "settings")["data"]["yaml"]
    kube.patch("Secret", "given", {"stringData": {"text": "hidden: {}"}})
    eventually(lambda: "Secret/given changed: updated ConfigMap/settings" in loop.log)
    assert "sesame" not in loop.log


def test_hooks_run_for_their_events_and_in_order(helm, kube, start_loop, tmp_path):
    hooks = [
        hook("account", "pre-install", -1, "ServiceAccount"),
        hook("install", "pre-install"),
        hook("upgrade", "post-upgrade"),
        hook("delete", "pre-delete"),
        hook("check", "test", kind="Pod"),
    ]
    template = config_map_template("size: {{ .Values.size | quote }}") + "".join(hooks)
    start_loop(write_chart_pack(tmp_path / "pack", template))
    audit = kube.audit()

    def written():
        """In the order of their first writes, and without the upgrade's suffix."""
        writes = [write for write in dict.fromkeys(audit.object_writes()) if " samples/" not in write]
        return [write.split("/")[1].split("-")[0] for write in writes]

    kube.create(sample({"size": 1}))
    kube.wait_for("Sample", "one")
    assert written() == ["account", "install", "settings"]
    kube.delete("Job", "install", propagationPolicy="Background")
    audit = kube.audit()
    change(kube, size=2)
    assert written() == ["settings", "upgrade"]
    audit = kube.audit()
    kube.delete("Sample", "one")
    eventually(lambda: kube.get("Sample", "one") is None)
    assert written() == ["delete"]
