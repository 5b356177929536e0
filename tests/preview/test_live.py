"""The cases of what changes are in tests/engine/test_exact_changes.py."""

import json
import re

import pytest

from tests.support.etcd import OLD, Etcd, etcd_cluster
from tests.support.objects import claim, config_map, secret, service, workload
from tests.support.packs import ETCD, cli, sample, write_pack
from tests.support.repo import Preview
from tests.support.waiting import eventually

PAUSED = {"template-reconciler.dev/paused": "true"}


def live(kube, pack, resource, config=None, namespace=None):
    flags = [
        "--packs",
        pack,
        "--kubeconfig",
        config or kube.cluster.kubeconfig,
        "-n",
        namespace or kube.namespace,
    ]
    audit = kube.audit()
    preview = Preview(cli("diff", "-", "--live", "--format=json", *flags, stdin=json.dumps(resource)))
    assert audit.writes() == []
    return preview


def tree(kube, pack, target):
    result = cli(
        "tree",
        target,
        "--packs",
        pack,
        *kube.flags,
    )
    return result.exit_code, [re.sub(r"(?<=\w) {2,}", "  ", line) for line in result.output.splitlines()]


def reader(kube, tmp_path, *resources, verbs=("get", "list")):
    rule = {"apiGroups": ["*"], "resources": resources, "verbs": verbs}
    return kube.kubeconfig_for(kube.service_account("reader", rule), tmp_path / "reader")


def test_unchanged_objects_cost_only_lists(kube, settled):
    operator = settled(config_map(), service({"port": 80}))
    audit = kube.audit()
    preview = live(kube, operator.pack, sample({"objects": operator.objects}))
    assert (preview.exit_code, preview.changes, preview.consequences) == (0, [], [])
    assert sorted(audit.summary()) == ["list configmaps/", "list samples/", "list services/"]


def test_drift_names_who_made_it(kube, settled):
    operator = settled(config_map(key="ours"))
    kube.patch("ConfigMap", "child", {"data": {"key": "theirs"}})
    (field,) = live(kube, operator.pack, sample({"objects": operator.objects})).records[0]["fields"]
    assert field == {
        "edit": "replace",
        "path": "data.key",
        "before": "theirs",
        "after": "ours",
        "managers": ["kubectl-patch"],
    }


def test_a_new_resource_also_before_its_namespace_or_crd(kube, settled, tmp_path):
    pack = settled(config_map()).pack
    assert live(kube, pack, sample({"objects": [config_map("b")]}, "two")).changes == ["create ConfigMap/b"]
    assert live(kube, pack, sample({"objects": [config_map()]}), namespace="not-yet").changes == [
        "create ConfigMap/child"
    ]
    assert (
        "belongs to Sample/one"
        in live(kube, pack, sample({"objects": [config_map()]}, "two")).consequences[0]
    )
    preview = live(
        kube,
        write_pack(tmp_path / "new", kind="Absent"),
        sample({"objects": [config_map("b")]}, kind="Absent"),
    )
    assert (preview.changes, preview.exit_code) == (["create ConfigMap/b"], 1)
    assert "install its CRD" in preview.consequences[0]


def test_another_pack_digest_is_warned_of(kube, settled):
    operator = settled(config_map())
    (operator.pack / "_new.j2").write_text("")
    (note,) = live(kube, operator.pack, sample({"objects": operator.objects})).consequences
    assert f"last rendered it with the pack {kube.get('Sample', 'one')['status']['packDigest']}" in note


def test_a_pause_in_the_cluster_holds_the_changes(kube, settled):
    operator = settled(config_map())
    kube.patch("Sample", "one", {"metadata": {"annotations": PAUSED}}, "kubectl-annotate")
    preview = live(kube, operator.pack, sample({"objects": []}))
    assert (preview.changes, preview.consequences) == (
        [],
        ["note: paused, so ConfigMap/child is not deleted"],
    )


def test_a_policy_that_refuses_the_resource_itself_is_shown(kube, settled):
    pack = settled(config_map()).pack
    kube.create(
        {
            "apiVersion": "v1",
            "kind": "ResourceQuota",
            "metadata": {"name": "one"},
            "spec": {"hard": {"count/samples.tests.example.com": "0"}},
        }
    )
    eventually(
        lambda: (
            live(kube, pack, sample({"objects": []}, "two"))
            .consequences[0]
            .startswith("refused: the API server will not accept the resource")
        )
    )


def test_without_dry_runs_it_estimates_and_says_what_it_lacks(kube, settled, tmp_path):
    stateful_set = workload(
        "StatefulSet",
        {"resources": {"limits": {"cpu": 0.5}}},
        volumeClaimTemplates=[{"metadata": {"name": "a"}, "spec": claim()["spec"]}],
    )
    operator = settled(config_map(), config_map("old"), stateful_set)
    wanted = sample({"objects": [config_map(key="new"), config_map("new"), stateful_set]})
    preview = live(kube, operator.pack, wanted, reader(kube, tmp_path, "*"))
    assert (preview.exit_code, preview.changes) == (
        1,
        ["update ConfigMap/child", "create ConfigMap/new", "delete ConfigMap/old"],
    )
    for permission in ("patch on configmaps", "delete on configmaps", "patch on statefulsets.apps"):
        assert f"{permission} in {kube.namespace}" in preview.consequences[-1]


def test_the_previewers_own_lack_of_a_permission_is_no_refusal(kube, settled, tmp_path):
    operator = settled(config_map())
    config = reader(kube, tmp_path, "*", verbs=["get", "list", "create", "patch", "delete"])
    preview = live(kube, operator.pack, sample({"objects": [config_map(), config_map("new")]}), config)
    assert preview.changes == ["create ConfigMap/new"]
    assert [item.partition(":")[0] for item in preview.consequences] == ["note"]
    assert "finalizers" in preview.consequences[0]


def test_what_it_may_not_read_is_an_error_that_names_the_permission(kube, settled, tmp_path):
    operator = settled(config_map(), secret(key="value"))
    preview = live(
        kube,
        operator.pack,
        sample({"objects": operator.objects}),
        reader(kube, tmp_path, "samples", "configmaps"),
    )
    assert preview.exit_code == 2
    assert preview.consequences == [
        f"error: cannot be previewed without the permission list on secrets in {kube.namespace}"
    ]


def test_etcd_before_and_after_it_runs(kube, start_loop):
    loop, etcd = start_loop(ETCD), Etcd(kube)
    new = live(kube, ETCD, etcd_cluster(size=1))
    assert (len(new.changes), new.records[-1]["after"]["spec"]["replicas"]) == (5, 1)
    kube.create(etcd_cluster(size=1))
    etcd.wait_for()
    eventually(lambda: tree(kube, ETCD, "etcd/demo")[0] == 0)
    loop.stop()
    assert live(kube, ETCD, etcd_cluster(size=1)).exit_code == 0
    assert live(kube, ETCD, etcd_cluster(size=3)).consequences[0].startswith("steps: ")
    older = etcd_cluster(size=1, version=OLD)
    assert live(kube, ETCD, older).consequences[0].startswith("refused: spec.version")
    assert live(kube, ETCD, etcd_cluster(size=1, etcdOptions=["--log-level=warn"])).changes == [
        "update StatefulSet/demo"
    ]

    kube.delete("Service", "demo-client")
    kube.patch("ConfigMap", "demo-bootstrap", {"data": {"initial-cluster-state": "new"}})
    assert tree(kube, ETCD, "EtcdCluster/demo") == (
        1,
        [
            "EtcdCluster/demo  ready",
            "├─ ConfigMap/demo-bootstrap  ready; drift, to be updated: data.initial-cluster-state "
            '"new" -> "existing" (was set by kubectl-patch)',
            "├─ Service/demo  ready",
            "├─ StatefulSet/demo  ready",
            "│  └─ Pod/demo-0  ready",
            "│     └─ PersistentVolumeClaim/etcd-data-demo-0  ready",
            "├─ PodDisruptionBudget/demo  ready",
            "└─ Service/demo-client  missing; drift, to be created",
        ],
    )


def test_the_tree_goes_through_replica_sets_to_a_pod_in_trouble(kube, settled):
    pack = settled(workload(container={"imagePullPolicy": "Never"}, replicas=1)).pack
    eventually(
        lambda: re.fullmatch(
            r" +└─ Pod/child-\S+  progressing: ErrImageNeverPull", tree(kube, pack, "samples/one")[1][3]
        )
    )


@pytest.mark.parametrize(
    ("target", "said"), [("etcdclustr/a", 'did you mean "etcdcluster"?'), ("demo", "KIND/NAME")]
)
def test_tree_explains_a_wrong_target(target, said):
    result = cli("tree", target)
    assert result.exit_code == 2
    assert said in result.stderr
