"""Fields that the server, a controller or a person has a hand in."""

import pytest

from tests.support.objects import claim, config_map, crd, in_pod, manifest, workload
from tests.support.packs import ANY_SPEC, sample, write_pack
from tests.support.waiting import eventually

KEEP = {"template-reconciler.dev/keep": "true"}
ADOPT = {"template-reconciler.dev/adopt": "true"}
RECREATE = {"template-reconciler.dev/recreate": "true"}
RBAC = "rbac.authorization.k8s.io/v1"


def deployment(image="example.test/app:1", **pod):
    result = workload(container={"image": image})
    result["spec"]["template"]["spec"] |= pod
    return result


def pod_spec(kube):
    return kube.get("Deployment", "child")["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    ("before", "after", "account"),
    [
        ({"serviceAccountName": "powerful"}, {}, None),
        ({"serviceAccount": "powerful"}, {}, None),
        ({"serviceAccount": "powerful"}, {"serviceAccount": "weak"}, "weak"),
        ({"serviceAccountName": "powerful"}, {"serviceAccount": "weak"}, "weak"),
    ],
)
def test_the_servers_copy_of_a_field_does_not_bring_it_back(kube, settled, before, after, account):
    operator = settled(deployment(**before))
    assert operator.change(deployment(**after)) == ["update Deployment/child"]
    assert [pod_spec(kube).get(key) for key in ("serviceAccountName", "serviceAccount")] == [account] * 2


def test_a_pull_policy_that_was_defaulted_follows_the_image(kube, settled):
    operator = settled(deployment("example.test/app"))
    for tag, policy in (("2", "IfNotPresent"), ("latest", "Always")):
        assert operator.change(deployment(f"example.test/app:{tag}")) == ["update Deployment/child"]
        assert pod_spec(kube)["containers"][0]["imagePullPolicy"] == policy


def test_an_aggregated_role_keeps_the_rules_that_its_controller_gives_it(kube, start_loop, tmp_path):
    name, rule = kube.namespace, {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}
    selectors = {"clusterRoleSelectors": [{"matchLabels": {"part-of": name}}]}
    whole = manifest(RBAC, "ClusterRole", name, aggregationRule=selectors, rules=[])
    part = manifest(RBAC, "ClusterRole", rules=[rule]) | {
        "metadata": {"name": f"{name}-part", "labels": {"part-of": name}}
    }
    pack = write_pack(tmp_path, kind="Aggregate", owns=[f"{RBAC}/ClusterRole"], resource={"scope": "Cluster"})
    loop = start_loop(pack, namespaces=[])
    kube.create(sample({"objects": [whole, part]}, name, "Aggregate"))
    eventually(lambda: kube.get("ClusterRole", name)["rules"] == [rule])
    kube.patch("Aggregate", name, {"spec": {"unread": "1"}})
    kube.wait_for("Aggregate", name)
    assert kube.get("ClusterRole", name)["rules"] == [rule]
    assert "updated" not in loop.log


def test_an_empty_value_yields_to_a_controller_but_not_to_a_person_nor_in_a_policy(kube, settled):
    policy = manifest("networking.k8s.io/v1", "NetworkPolicy", spec={"podSelector": {}, "ingress": []})
    operator = settled(config_map(injected="", edited=""), policy)
    kube.patch("ConfigMap", "child", {"data": {"injected": "a CA"}}, "cainjector")
    assert operator.change() == []
    kube.patch("ConfigMap", "child", {"data": {"edited": "by hand"}})
    kube.patch("NetworkPolicy", "child", {"spec": {"ingress": [{}]}}, "some-controller")
    assert operator.change() == ["update ConfigMap/child", "update NetworkPolicy/child"]
    assert kube.get("ConfigMap", "child")["data"] == {"injected": "a CA", "edited": ""}
    assert not kube.get("NetworkPolicy", "child")["spec"].get("ingress")


def test_an_object_is_adopted_with_the_immutable_fields_that_it_has(kube, settled):
    stateful_set = workload("StatefulSet")
    kube.create(claim(storageClassName="shared"), "kubectl-create")
    by_hand = workload("StatefulSet", {"args": ["added"]}, podManagementPolicy="Parallel")
    kube.create(by_hand, "kubectl-create")
    operator = settled(claim(KEEP), stateful_set, annotations=ADOPT)
    assert operator.change() == []
    assert kube.get("PersistentVolumeClaim", "child")["spec"]["storageClassName"] == "shared"
    spec = kube.get("StatefulSet", "child")["spec"]
    assert spec["podManagementPolicy"] == "Parallel"
    assert "args" not in spec["template"]["spec"]["containers"][0]


def test_a_kept_object_can_be_adopted_once_its_owner_has_let_it_go(kube, operate):
    def kept(owner, *names):
        return [config_map(name, KEEP, owner=owner) for name in names]

    def owners():
        return [kube.get("ConfigMap", name)["data"]["owner"] for name in "ab"]

    def look_again(number):
        kube.patch("Sample", "two", {"spec": {"unread": number}})

    first = operate(*kept("one", "a", "b"))
    first.wait_for()
    kube.create(sample({"objects": kept("two", "a", "b")}, "two", annotations=ADOPT))
    assert "once its owner is deleted" in kube.wait_for("Sample", "two", "NameTaken")["message"]
    assert owners() == ["one", "one"]

    first.render(*kept("one", "b"))
    first.wait_for()
    look_again(1)
    kube.wait_for("Sample", "two", "NameTaken")
    assert owners() == ["two", "one"]

    kube.delete("Sample", "one")
    look_again(2)
    kube.wait_for("Sample", "two")
    assert owners() == ["two", "two"]


def test_another_projects_immutable_field_is_recognised_in_any_words_and_nothing_else_is(kube, settled):
    rules = [
        {"rule": "!has(self.low) || !has(self.high) || self.low < self.high", "message": "low is too high"}
    ]
    fixed = [{"rule": "self == oldSelf", "message": "pick a zone and stick with it"}]
    fields = {"zone": {"type": "string", "x-kubernetes-validations": fixed}}
    fields |= {"low": {"type": "integer"}, "high": {"type": "integer"}}
    kube.install(crd("Shard", {"type": "object", "properties": fields, "x-kubernetes-validations": rules}))

    def shard(annotations=None, **spec):
        return manifest("others.example.com/v1", "Shard", "child", annotations, spec=spec)

    operator = settled(shard(zone="a"))
    assert operator.change(shard(zone="b")) == []
    assert "spec.zone cannot change" in operator.wait_for("ImmutableField")
    assert operator.change(shard(RECREATE, zone="b")) == ["recreate Shard/child"]

    # A new object would be accepted, but only because it lacks the other controller's field.
    kube.patch("Shard", "child", {"spec": {"high": 1}}, "shard-controller")
    assert operator.change(shard(RECREATE, zone="b", low=5)) == []
    assert "low is too high" in operator.wait_for("Invalid")


def test_the_log_line_and_the_event_of_many_changes_are_bounded(kube, operate):
    operator = operate(*(config_map(f"child-{number}-{'x' * 200}") for number in range(60)))
    operator.wait_for()
    [line] = [line for line in operator.loop.log.splitlines() if "new resource" in line]
    assert len(line) < 4096
    assert line.endswith("; and 50 more")


def test_a_patch_that_is_optional_may_match_nothing(kube, operate):
    operator = operate(config_map(), owns=["apps/v1/Deployment"])
    patch = {"target": {"kind": "Deployment"}, "merge": in_pod(priorityClassName="high")}
    kube.patch("Sample", "one", {"spec": {"patches": [patch]}})
    assert "set optional: true" in operator.wait_for("RenderFailed")
    kube.patch("Sample", "one", {"spec": {"patches": [patch | {"optional": True}]}})
    operator.wait_for()
    operator.render(workload())
    operator.wait_for()
    assert pod_spec(kube)["priorityClassName"] == "high"


def _object(**fields):
    return {"type": "object", **fields}


_WORKERS = {"workers": {"type": "integer", "default": 1}}
_AT_LEAST_ONE = [{"rule": "self.workers > 0"}]


@pytest.mark.parametrize(
    ("kind", "options", "spec"),
    [
        ("Required", {"schema": _object(properties=_WORKERS, required=["workers"])}, {"workers": 1}),
        (
            "Ruled",
            {"schema": _object(properties=_WORKERS, **{"x-kubernetes-validations": _AT_LEAST_ONE})},
            {"workers": 1},
        ),
        (
            "Nested",
            {
                "schema": _object(
                    properties={"pool": _object(properties=_WORKERS, required=["workers"], default={})}
                )
            },
            {"pool": {"workers": 1}},
        ),
        (
            "Telling",
            {
                "schema": ANY_SPEC,
                "statusSchema": _object(properties={"url": {"type": "string"}}, required=["url"]),
            },
            {},
        ),
    ],
)
def test_a_schema_with_demands_on_its_defaults_gives_a_crd_that_the_server_takes(
    kube, start_loop, tmp_path, kind, options, spec
):
    start_loop(write_pack(tmp_path, "", kind=kind, **options))
    resource = sample(kind=kind)
    del resource["spec"]
    assert kube.create(resource)["spec"] == spec
    kube.wait_for(kind, "one")
