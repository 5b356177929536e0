import json

import jsonpatch
import pytest

from reconciler.manifests.objects import Kind, clone
from reconciler.manifests.problems import InputError
from reconciler.manifests.schemas.catalog import Catalog
from reconciler.packs.render.merging import merge
from tests.support.etcd import etcd_cluster
from tests.support.objects import config_map, gadget, in_pod, secret, service, workload
from tests.support.packs import cli, make_pack, render_spec

DELETE = {"$patch": "delete"}
PACK = make_pack(
    owns=["v1/ConfigMap", "v1/Secret", "v1/Service", "apps/v1/Deployment", "others.example.com/v1/Gadget"]
)
APP = {"env": [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}], "args": ["-a"], "tty": True}


def patched(value, *patches):
    target = {"target": {"kind": value["kind"]}}
    listed = [target | {"json" if isinstance(patch, list) else "merge": patch} for patch in patches]
    return render_spec(PACK, {"objects": [value], "patches": listed})[0]


@pytest.mark.parametrize(
    ("patch", "changes"),
    [
        (
            {"env": [{"name": "B", "value": "x"}, {"name": "C"}]},
            {"env": [{"name": "A", "value": "1"}, {"name": "B", "value": "x"}, {"name": "C"}]},
        ),
        ({"env": [{"name": "A"} | DELETE]}, {"env": [{"name": "B", "value": "2"}]}),
        ({"env": [{"$patch": "replace"}, {"name": "C"}]}, {"env": [{"name": "C"}]}),
        (
            {"env": [{"name": "A", "$patch": "replace", "valueFrom": {}}]},
            {"env": [{"name": "A", "valueFrom": {}}, {"name": "B", "value": "2"}]},
        ),
        ({"args": ["-b"]}, {"args": ["-b"]}),
        ({"tty": DELETE, "env": DELETE}, {"tty": None, "env": None}),
    ],
)
def test_merging_into_a_container(patch, changes):
    (container,) = patched(workload(container=APP), in_pod(containers=[{"name": "app"} | patch]))["spec"][
        "template"
    ]["spec"]["containers"]
    expected = {"name": "app", "image": "example.test/app:1"} | APP | changes
    assert container == {key: value for key, value in expected.items() if value is not None}


def test_ports_go_by_number_and_protocol():
    ports = [{"port": 53, "protocol": "TCP", "name": "tcp"}, {"port": 53, "protocol": "UDP"}]
    assert patched(service({"port": 53}), {"spec": {"ports": ports}})["spec"]["ports"] == ports


def test_other_projects_lists_go_by_name_or_are_replaced():
    before = gadget(named=[{"name": "a", "x": 1}], plain=[{"id": "a"}])
    after = patched(before, {"spec": {"named": [{"name": "a", "y": 2}], "plain": [{"id": "b"}]}})
    assert after["spec"] == {"named": [{"name": "a", "x": 1, "y": 2}], "plain": [{"id": "b"}]}


def test_patches_apply_in_order_and_to_every_match():
    move = [{"op": "move", "from": "/data/new", "path": "/data/moved"}]
    patches = [
        {"target": {"kind": "ConfigMap"}, "merge": {"data": {"new": "1"}}},
        {"target": {"kind": "ConfigMap", "name": "b"}, "json": move},
    ]
    objects = render_spec(PACK, {"objects": [config_map("a"), config_map("b")], "patches": patches})
    assert [list(item["data"]) for item in objects] == [["key", "new"], ["key", "moved"]]


@pytest.mark.parametrize(
    ("patch", "expected"),
    [
        ({"stringData": {"nope": DELETE}}, "stringData.nope: there is nothing to delete"),
        ({"stringData": {"$patch": "remove"}}, "$patch must be delete or replace"),
        (DELETE, "only a field, or an item"),
        (
            [{"op": "remove", "path": "/stringData/nope/deeper"}],
            "json[0], remove /stringData/nope/deeper: there is no such place",
        ),
        ([{"op": "test", "path": "/stringData/key", "value": "x"}], "the test fails"),
        ([{"op": "add", "path": "/type"}], "it needs value"),
        (
            [{"op": "copy", "from": "/stringData", "path": f"/stringData/k{n}"} for n in range(40)],
            "becomes too large",
        ),
        ([{"op": "replace", "path": "", "value": 5}], "no patch may change apiVersion"),
    ],
)
def test_a_failing_patch_is_named_without_the_objects_values(patch, expected):
    with pytest.raises(InputError) as raised:
        patched(secret(key="canary"), {}, patch)
    assert str(raised.value).startswith("spec.patches[1]: Secret/child: ")
    assert expected in str(raised.value)
    assert "canary" not in str(raised.value)


def render_etcd(*patches):
    return cli("render", "-", "-o", "json", stdin=json.dumps(etcd_cluster(patches=patches), indent=1))


@pytest.mark.parametrize(
    ("patch", "expected"),
    [
        (
            {"target": {"kind": "Statefulset", "name": "demo"}, "merge": {}},
            '<stdin>:12: spec.patches[0].target: matches no object; did you mean "StatefulSet/demo"?',
        ),
        (
            {"target": {"kind": "Service"}, "merge": {"spec": {"type": None}}},
            "merge.spec.type: client-side kubectl apply strips a null",
        ),
        ({"target": {"kind": "Service"}}, "spec.patches[0]: fits none of its alternatives"),
        (
            {"target": {"kind": "Service"}, "merge": {"spec": {"tpye": "x"}}},
            'spec.patches[0]: Service/demo: spec.tpye: unknown field; did you mean "type"?',
        ),
        (
            {"target": {"kind": "StatefulSet"}, "merge": in_pod(containers=[{"image": "x"}])},
            "each item needs its name",
        ),
    ],
)
def test_a_mistake_is_reported_at_the_patch(patch, expected):
    result = render_etcd(patch)
    assert result.exit_code == 2
    assert expected in result.stderr


def in_etcd(**fields):
    return in_pod(containers=[{"name": "etcd", **fields}])


def stateful_set(result):
    return next(item for item in json.loads(result.stdout)["items"] if item["kind"] == "StatefulSet")


OWNER = {"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "1"}
GUARDED = [
    ({"kind": "Deployment"}, "kind"),
    ({"apiVersion": "apps/v2"}, "apiVersion"),
    ({"metadata": {"name": "other"}}, "metadata.name"),
    ({"metadata": {"namespace": "other"}}, "metadata.namespace"),
    ({"metadata": {"ownerReferences": [OWNER]}}, "metadata.ownerReferences"),
    ({"metadata": {"labels": {"template-reconciler.dev/owner-name": "other"}}}, "metadata.labels["),
    ({"metadata": {"labels": {"$patch": "replace"}}}, "metadata.labels["),
    ({"metadata": {"annotations": {"template-reconciler.dev/recreate": "true"}}}, "metadata.annotations["),
    ({"spec": {"template": {"metadata": DELETE}}}, "spec.template.metadata.labels["),
    ({"spec": {"replicas": 5}}, "spec.replicas"),
    ({"spec": {"replicas": DELETE}}, "spec.replicas"),
    ({"spec": {"$patch": "replace"}}, "spec.replicas"),
    ({"spec": {"ordinals": {"start": 1}}}, "spec.ordinals"),
    ({"spec": {"selector": {"matchLabels": {"a": "b"}}}}, "spec.selector"),
    ({"spec": {"updateStrategy": {"type": "RollingUpdate"}}}, "spec.updateStrategy"),
    ({"spec": {"volumeClaimTemplates": []}}, "spec.volumeClaimTemplates"),
    ({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}}, "RetentionPolicy"),
    (in_pod(volumes=[{"name": "etcd-data", "emptyDir": {}}]), "volumes[name=etcd-data]"),
    (in_etcd(volumeMounts=[{"mountPath": "/var/lib/etcd", "subPath": "x"}]), "volumeMounts[name=etcd-data]"),
    (in_etcd(volumeMounts=[{"mountPath": "/var/lib/etcd/data", "name": "tmp"}]), "volumeMounts[mountPath="),
    (in_etcd(volumeMounts=[{"mountPath": "var/lib//etcd/data", "name": "tmp"}]), "volumeMounts[mountPath="),
    (in_pod(initContainers=[{"name": "gate", "image": "other"}]), "initContainers[name=gate].image"),
    (in_etcd(args=["--name=a"]), "containers[name=etcd].args"),
    (in_etcd(image="etcd:3.4"), "containers[name=etcd].image"),
    (in_etcd(env=[{"name": "POD_NAME", "value": "a"}]), "env[name=POD_NAME]"),
    (in_etcd(env=[{"name": "ETCD_FORCE_NEW_CLUSTER", "value": "true"}]), "env[name=ETCD_*]"),
    (in_etcd(envFrom=[{"configMapRef": {"name": "a"}}]), "envFrom"),
    (in_etcd(**DELETE), "containers[name=etcd]"),
    (in_pod(containers=[{"$patch": "replace"}, {"name": "other"}]), "containers[name=etcd]"),
    (in_pod(initContainers=DELETE), "initContainers[name=gate]"),
]


@pytest.fixture(scope="module")
def unpatched():
    return stateful_set(render_etcd())


@pytest.mark.parametrize(("merge_patch", "named"), GUARDED)
def test_each_guardrail_holds_for_every_form_of_patch(unpatched, merge_patch, named):
    wanted = merge(unpatched, merge_patch, Catalog().schema(Kind.of(unpatched)))
    forms = [
        {"merge": merge_patch},
        {"json": jsonpatch.make_patch(unpatched, wanted).patch},
        {"json": [{"op": "replace", "path": f"/{key}", "value": wanted[key]} for key in merge_patch]},
        {"json": [{"op": "replace", "path": "", "value": wanted}]},
    ]
    for form in forms:
        result = render_etcd({"target": {"kind": "StatefulSet"}} | form)
        assert (result.exit_code, result.stdout) == (2, "")
        assert "spec.patches[0]: StatefulSet/demo: " in result.stderr
        assert any(" change " in line and named in line for line in result.stderr.splitlines())


def test_a_parent_may_be_replaced_if_what_is_protected_stays(unpatched):
    spec = clone(unpatched["spec"]) | {"minReadySeconds": 5}
    spec["template"]["spec"]["containers"].insert(0, {"name": "first", "image": "a"})
    assert (
        stateful_set(
            render_etcd(
                {
                    "target": {"kind": "StatefulSet"},
                    "json": [{"op": "replace", "path": "/spec", "value": spec}],
                }
            )
        )["spec"]
        == spec
    )


def test_the_permits_cannot_be_patched():
    assert (
        "change data"
        in render_etcd(
            {"target": {"kind": "ConfigMap"}, "merge": {"data": {"initial-cluster-state": "new"}}}
        ).stderr
    )


@pytest.mark.parametrize(("name", "exit_code"), [("demo", 2), ("demo-client", 0)])
def test_a_rule_can_protect_one_object_of_a_kind(name, exit_code):
    patch = {"target": {"kind": "Service", "name": name}, "merge": {"spec": {"type": "LoadBalancer"}}}
    assert render_etcd(patch).exit_code == exit_code
