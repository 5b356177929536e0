"""From an old version and old names to new ones, on a cluster."""

import itertools
import json

import pytest

from tests.support.loop import install_crds
from tests.support.packs import cli, sample, write_pack
from tests.support.sites import GROUP, NEW_SPEC, OLD_SPEC, TEMPLATE, site
from tests.support.waiting import eventually

WITH_A_POD = {
    "owns": ["v1/ConfigMap", "apps/v1/Deployment"],
    "template": TEMPLATE
    + """\
{% if name == "one" %}
---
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
        - name: app
          image: busybox:1.35
          command: [sleep, 1d]
          env: [{name: PAGE, value: {{ spec.<content> }}}]
{% endif %}
""",
}


def data(kube):
    return {
        item["metadata"]["name"]: item["data"] for item in kube.list("ConfigMap") if "page" in item["data"]
    }


def owner_version(kube, name):
    return kube.get("ConfigMap", name)["metadata"]["ownerReferences"][0]["apiVersion"].split("/")[1]


def spec_fields(live):
    return {
        (entry["manager"], entry["operation"]): entry["fieldsV1"]["f:spec"]
        for entry in live["metadata"]["managedFields"]
        if "f:spec" in entry["fieldsV1"]
    }


def evolve(sites, **options):
    sites.publish("both", **options)
    assert sites.apply_crd("both", **options).returncode == 0
    sites.wait_until_served("v1")


def test_resources_run_through_a_rename_and_a_new_version_until_the_old_one_is_dropped(
    kube, sites, start_loop
):
    loop = start_loop(sites.publish("old", **WITH_A_POD), install=False)
    sites.apply(OLD_SPEC)
    sites.apply(OLD_SPEC, "server-side", "v1alpha1", "--server-side")
    sites.apply({}, "paused")
    names = ("one", "server-side", "paused")
    eventually(lambda: all("Ready" in sites.conditions(name) for name in names))
    kube.kubectl("annotate", sites.crd, "paused", "template-reconciler.dev/paused=true")
    (pod,), before = kube.list("Pod"), data(kube)
    versions = kube.get("Deployment", "one")["metadata"]["generation"]
    assert before["one"]["ports"] == "80 "

    sites.publish("both", **WITH_A_POD)
    loop.wait_for_line("is held back, as the cluster does not serve")
    file = json.dumps(site(OLD_SPEC, kind=sites.kind))
    preview = cli("diff", "-", "--live", "--packs", sites.pack, *kube.flags, stdin=file)
    assert "ownerReferences" in preview.stdout
    assert not any(word in preview.stdout for word in ("refused", "restart", "create", "data.page")), (
        preview.stdout
    )
    assert "apply the output of reconciler crd first" in sites.migrate().stderr

    evolve(sites, **WITH_A_POD)
    eventually(lambda: all("is now called content" in sites.conditions(name)["Deprecated"] for name in names))
    assert [owner_version(kube, name) for name in names] == ["v1", "v1", "v1alpha1"]
    assert "the resource's API version changed" in loop.log
    assert "repaired drift" not in loop.log
    assert "mine" in kube.kubectl("get", f"{sites.kind}.v1.{GROUP}", "one")
    tree = cli("tree", f"{sites.kind}/one", "--packs", sites.pack, *kube.flags)
    assert (tree.exit_code, "spec.page: is now called content" in tree.stderr) == (0, True)
    assert cli("diff", "-", "--live", "--packs", sites.pack, *kube.flags, stdin=file).exit_code == 0
    assert "storedVersions" in sites.apply_crd("new", **WITH_A_POD).stderr

    assert sites.migrate("--dry-run").exit_code == 1
    assert (sites.get()["spec"], sites.stored_versions()) == (OLD_SPEC, ["v1alpha1", "v1"])
    result = sites.migrate()
    assert result.exit_code == 0, result.stderr
    assert (sites.get()["spec"], sites.stored_versions()) == (NEW_SPEC, ["v1"])
    assert sites.migrate("--dry-run").exit_code == 0
    eventually(lambda: all("Deprecated" not in sites.conditions(name) for name in names))

    assert sites.apply_crd("new", **WITH_A_POD).returncode == 0
    sites.publish("new", **WITH_A_POD)
    loop.wait_for_line(f"serving {sites.kind} from", 3)
    eventually(lambda: not sites.serves("v1alpha1"))
    assert "unchanged" in sites.apply(NEW_SPEC, "one", "v1").stdout
    eventually(lambda: sites.conditions().keys() == {"Ready"})
    assert data(kube) == before
    assert kube.get("Deployment", "one")["metadata"]["generation"] == versions
    (now,) = kube.list("Pod")
    assert (now["metadata"]["uid"], now["status"]["containerStatuses"][0]["restartCount"]) == (
        pod["metadata"]["uid"],
        0,
    )

    # Each way of applying still changes, and removes, the fields that it set under their old names.
    changed = {"content": "next", "steps": [{"command": "c"}], "storageClass": "fast"}
    for name, flags in (("one", []), ("server-side", ["--server-side"])):
        assert sites.apply(changed, name, "v1", *flags).returncode == 0
        assert sites.get(name)["spec"] == changed
    assert [owner_version(kube, name) for name in names] == ["v1"] * 3


@pytest.mark.long
def test_children_go_with_their_resource_after_the_old_version_is_dropped(kube, sites, start_loop):
    def the_collector_watches_v1():
        """It looks for new versions every 30 s. Only it can finish a foreground deletion."""
        if any(sites.get(name) is None for name in probes):
            return True
        name = f"probe-{len(probes)}"
        assert sites.apply({}, name, "v1").returncode == 0
        kube.kubectl("delete", f"{sites.kind}.v1.{GROUP}", name, "--cascade=foreground", "--wait=false")
        probes.append(name)
        return False

    probes = []
    sites.apply({})
    assert start_loop(sites.pack, install=False, flags=["--once"]).wait() == 0
    kube.kubectl("annotate", sites.crd, "one", "template-reconciler.dev/paused=true")
    evolve(sites)
    start_loop(sites.pack, install=False, flags=["--once"]).wait()
    assert owner_version(kube, "one") == "v1alpha1"
    assert sites.migrate().exit_code == 0
    assert sites.apply_crd("new").returncode == 0
    eventually(lambda: not sites.serves("v1alpha1"))
    eventually(the_collector_watches_v1)
    kube.kubectl("delete", f"{sites.kind}.v1.{GROUP}", "one")
    eventually(lambda: not data(kube))


@pytest.mark.long
def test_the_pack_can_be_reverted_before_anything_is_migrated(kube, sites, start_loop):
    loop = start_loop(sites.pack, install=False)
    sites.apply(OLD_SPEC)
    eventually(lambda: "Ready" in sites.conditions())
    before = data(kube)
    evolve(sites)
    eventually(lambda: "Deprecated" in sites.conditions())
    sites.publish("old")
    eventually(lambda: sites.conditions().keys() == {"Ready"})
    assert (data(kube), owner_version(kube, "one")) == (before, "v1alpha1")
    assert "data.page" not in loop.log


def test_the_last_ready_spec_is_migrated_while_no_reconciler_runs(sites, start_loop):
    def managers():
        return {
            (item["manager"], item.get("subresource")) for item in sites.get()["metadata"]["managedFields"]
        }

    sites.apply(OLD_SPEC)
    assert start_loop(sites.pack, install=False, flags=["--once"]).wait() == 0
    evolve(sites)
    assert start_loop(sites.pack, install=False, flags=["--once"]).wait() == 0
    before = managers()
    assert "the last Ready spec" in sites.migrate("--dry-run").stdout
    assert sites.get()["status"]["lastReadySpec"] == OLD_SPEC
    assert sites.migrate().exit_code == 0
    assert (sites.get()["status"]["lastReadySpec"], managers()) == (NEW_SPEC, before)
    assert sites.migrate("--dry-run").exit_code == 0


def test_the_server_keeps_its_rules_under_both_names(sites):
    sites.apply(OLD_SPEC)
    evolve(sites)
    assert "not that page" in sites.apply({"page": "forbidden"}, "two").stderr
    assert "not that page" in sites.apply({"content": "forbidden"}, "two", "v1").stderr
    assert "v1alpha1 is an older version" in sites.apply({}, "two").stderr
    assert sites.get("two")["spec"] == {}
    assert "is fixed" in sites.apply(OLD_SPEC | {"class": "slow"}).stderr
    assert "separate updates" in sites.apply(NEW_SPEC | {"storageClass": "slow"}).stderr
    assert sites.apply(NEW_SPEC).returncode == 0


def test_fields_keep_their_managers_through_conflicts(kube, sites, proxy):
    sites.apply(OLD_SPEC, "one", "v1alpha1", "--server-side")
    sites.apply({"page": "mine"}, "one", "v1alpha1", "--server-side", "--field-manager=other")
    evolve(sites)
    sites.apply(NEW_SPEC, "model", "v1", "--server-side")
    sites.apply({"content": "mine"}, "model", "v1", "--server-side", "--field-manager=other")
    writes = itertools.count()
    conflict = proxy.add("PATCH .*/one", status=409, chance=lambda: next(writes) % 2 == 0)
    assert sites.migrate(kubeconfig=proxy.kubeconfig).exit_code == 0
    assert len(conflict.hits) == 2
    assert spec_fields(sites.get()) == spec_fields(sites.get("model"))
    assert {entry["apiVersion"] for entry in sites.get()["metadata"]["managedFields"]} == {f"{GROUP}/v1"}


def test_stored_versions_stay_without_evidence_that_all_was_rewritten(kube, sites, proxy):
    sites.apply(OLD_SPEC)
    evolve(sites)
    sites.apply({"page": "a", "content": "b"}, "both")
    assert "have different values: remove one" in sites.migrate("-n", kube.namespace).stderr
    assert sites.migrate().exit_code == 2
    sites.apply({"page": "hello", "content": "b"}, "both")
    assert "only one namespace was migrated" in sites.migrate("-n", kube.namespace).stderr
    assert sites.get("both")["spec"] == {"content": "b"}
    for fault in (
        *(("PATCH .*/one", status) for status in (403, 404, 200)),
        *((f"GET .*/v1/{plural}", status) for plural in ("configmaps", "site") for status in (403, 200)),
    ):
        proxy.add(fault[0], status=fault[1])
        assert sites.migrate(kubeconfig=proxy.kubeconfig).exit_code == 2, fault
        proxy.rules.clear()
    assert sites.stored_versions() == ["v1alpha1", "v1"]
    assert sites.migrate().exit_code == 0
    assert sites.stored_versions() == ["v1"]


def test_nothing_is_renamed_under_a_reconciler_that_has_the_old_pack(sites, start_loop):
    sites.apply(OLD_SPEC)
    assert start_loop(sites.pack, install=False, flags=["--once"]).wait() == 0
    evolve(sites)
    assert "roll the pack out first" in sites.migrate().stderr
    assert sites.get()["spec"] == OLD_SPEC


def test_a_pinned_resource_gets_the_names_of_its_revision(kube, sites, start_loop):
    staging = ["--max-updating=1", f"--installation={kube.namespace}/one", "--install-crds"]
    loop = start_loop(sites.pack, install=False, flags=staging)
    for name in ("one", "two"):
        sites.apply(OLD_SPEC, name)
    eventually(lambda: all("Ready" in sites.conditions(name) for name in ("one", "two")))
    before = data(kube)
    never_ready = [{"apiVersion": "v1", "kind": "ConfigMap", "ready": "false", "failed": "true"}]
    sites.publish("both", readiness=never_ready)
    (pinned,) = eventually(
        lambda: [name for name in before if "halted" in sites.conditions(name).get("Pinned", "")]
    )
    (other,) = before.keys() - {pinned}
    assert sites.get(other)["status"]["lastReadySpec"] == OLD_SPEC

    assert sites.migrate().exit_code == 0
    kube.delete("ConfigMap", pinned)
    eventually(lambda: data(kube) == before and "Deprecated" not in sites.conditions(pinned))
    eventually(lambda: sites.get(other)["status"]["lastReadySpec"] == NEW_SPEC)
    sites.apply(NEW_SPEC | {"content": "next"}, pinned, "v1")
    eventually(lambda: data(kube)[pinned] == before[pinned] | {"page": "next", "was": "next"})

    sites.publish("new")
    loop.wait_for_line(f"{pinned}: it is still on the revision")
    sites.publish("old")
    loop.wait_for_line(f"{other}: spec.page would lose its value")


@pytest.mark.long
def test_a_nested_resource_is_migrated_only_after_the_pack_that_renders_it(kube, sites, start_loop, tmp_path):
    def parent(version, spec):
        template = json.dumps(site(spec, "one", version, sites.kind), indent=1)
        return write_pack(tmp_path / "parent", template, owns=[f"{GROUP}/{version}/{sites.kind}"])

    install_crds(kube, parent("v1alpha1", OLD_SPEC))
    start_loop(sites.pack, tmp_path / "parent", install=False)
    kube.create(sample())
    kube.wait_for("Sample", "one")
    before, uid = data(kube), sites.get()["metadata"]["uid"]
    evolve(sites)
    eventually(lambda: "Deprecated" in sites.conditions())
    assert "Sample/one renders it with an older version or name" in sites.migrate().stderr
    parent("v1", NEW_SPEC)
    eventually(lambda: sites.get()["spec"] == NEW_SPEC and "Deprecated" not in sites.conditions())
    assert sites.migrate().exit_code == 0
    assert sites.apply_crd("new").returncode == 0
    kube.wait_for("Sample", "one")
    assert (data(kube), sites.get()["metadata"]["uid"]) == (before, uid)
    assert owner_version(kube, "one") == "v1"
