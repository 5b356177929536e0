"""What is no difference, and the differences that a plain forced apply gets wrong.

Each case goes through `SettledOperator.change`, which also checks `diff --live` against the audit log.
"""

import base64
import json

import pytest

from tests.support.objects import (
    GADGET_CRD,
    claim,
    config_map,
    gadget,
    in_pod,
    job,
    manifest,
    secret,
    service,
    workload,
)
from tests.support.waiting import eventually, steadily
from tests.support.webhook import mutating_webhook

ADOPT = {"template-reconciler.dev/adopt": "true"}
RECREATE = {"template-reconciler.dev/recreate": "true"}
LEAVE = "template-reconciler.dev/leave-to-others"
CLAIM_TEMPLATE = {"metadata": {"name": "data"}, "spec": claim()["spec"]}
HTTP = {"name": "http", "port": 80}


def container(kube, index=0):
    return kube.get("Deployment", "child")["spec"]["template"]["spec"]["containers"][index]


def test_other_spellings_and_defaults_are_no_difference(kube, settled):
    kube.install(GADGET_CRD)
    resources = {"limits": {"cpu": "1000m", "memory": "1024Mi"}, "requests": {"cpu": 0.5}}
    empties = {"env": [{"name": "A", "value": ""}], "args": [], "command": None, "resources": resources}
    operator = settled(
        workload(container=empties) | {"metadata": {"name": "child", "annotations": {}}},
        workload("StatefulSet", volumeClaimTemplates=[CLAIM_TEMPLATE]),
        service({"name": "tcp", "port": 53}, {"name": "udp", "port": 53, "protocol": "UDP"}),
        secret(password="text"),
        gadget(routes=[{"id": "a"}, {"id": "a", "zone": "b"}], steps=[{"id": "a"}], tags=[]),
    )
    assert operator.change() == []
    assert (
        operator.change(
            workload(
                container={
                    "resources": {"limits": {"cpu": 1, "memory": "1Gi"}, "requests": {"cpu": "500m"}},
                    "env": [{"name": "A"}],
                }
            ),
            *operator.objects[1:],
        )
        == []
    )


def test_what_controllers_add_is_no_difference(kube, settled):
    operator = settled(workload(), service(HTTP))
    sidecar = in_pod(containers=[{"name": "mesh", "image": "mesh:1"}]) | {
        "metadata": {"labels": {"mesh": "on"}}
    }
    kube.patch("Deployment", "child", sidecar, "mesh-controller", style="strategic-merge")
    kube.kubectl("rollout", "restart", "deployment/child")
    kube.kubectl("annotate", "service/child", "note=by hand")
    assert operator.change() == []
    assert operator.change(workload(container={"image": "example.test/app:2"}), service(HTTP)) == [
        "update Deployment/child"
    ]
    template = kube.get("Deployment", "child")["spec"]["template"]
    assert {item["name"] for item in template["spec"]["containers"]} == {"app", "mesh"}
    assert "kubectl.kubernetes.io/restartedAt" in template["metadata"]["annotations"]


def test_what_a_webhook_rewrites_is_no_difference_and_is_asked_about_once(kube, settled, start_loop):
    with mutating_webhook(kube):
        operator = settled(workload())
        assert container(kube)["image"] == "mirror.test/example.test/app:1"
        assert operator.change() == []

        audit = kube.audit()
        start_loop(operator.pack)
        for _ in range(3):
            operator.complete_a_pass()
        assert [request for request in audit.summary() if "deployments/child" in request] == [
            "dry-run deployments/child"
        ]


@pytest.mark.parametrize("additions", ["remove", "keep"])
def test_an_edited_port_goes_back(kube, settled, additions):
    operator = settled(service(HTTP), pack_options={"manualAdditions": additions})
    kube.patch(
        "Service", "child", [{"op": "replace", "path": "/spec/ports/0/port", "value": 81}], "kubectl-edit"
    )
    assert operator.change() == ["update Service/child"]
    assert [port["port"] for port in kube.get("Service", "child")["spec"]["ports"]] == [80]


@pytest.mark.parametrize(("additions", "names"), [("remove", ["A"]), ("keep", ["A", "DEBUG"])])
def test_an_env_var_added_by_hand_is_drift_unless_the_pack_opts_out(kube, settled, additions, names):
    operator = settled(
        workload(container={"env": [{"name": "A", "value": "1"}]}),
        pack_options={"manualAdditions": additions},
    )
    kube.kubectl("set", "env", "deployment/child", "DEBUG=1")
    assert operator.change() == (["update Deployment/child"] if additions == "remove" else [])
    assert [item["name"] for item in container(kube)["env"]] == names


def test_a_hand_edit_to_a_custom_resource_is_named_by_its_keys(kube, settled):
    kube.install(GADGET_CRD)
    operator = settled(gadget(routes=[{"id": "a", "weight": 2}], tags=["x"]))
    kube.patch(
        "Gadget", "child", {"spec": {"routes": [{"id": "a", "weight": 5}, {"id": "b"}], "tags": ["y", "x"]}}
    )
    assert operator.change() == ["update Gadget/child"]
    assert kube.get("Gadget", "child")["spec"] == {
        "routes": [{"id": "a", "zone": "a", "weight": 2}],
        "tags": ["x"],
        "mode": "auto",
    }
    assert "spec.routes[id=a,zone=a].weight 5 -> 2 (was set by kubectl-patch)" in kube.events()[-1]["message"]


def test_a_renamed_key_in_string_data_is_gone(kube, settled):
    assert settled(secret(old="value")).change(secret(new="value")) == ["update Secret/child"]
    assert kube.get("Secret", "child")["data"] == {"new": base64.b64encode(b"value").decode()}


@pytest.mark.parametrize(
    ("kind", "field", "type_"),
    [("Deployment", "strategy", "Recreate"), ("StatefulSet", "updateStrategy", "OnDelete")],
)
def test_a_default_that_no_longer_fits_is_removed(kube, settled, kind, field, type_):
    operator = settled(workload(kind))
    uid = kube.uid(kind, "child")
    assert operator.change(workload(kind, **{field: {"type": type_}})) == [f"update {kind}/child"]
    assert (kube.get(kind, "child")["spec"][field], kube.uid(kind, "child")) == ({"type": type_}, uid)


@pytest.mark.parametrize("still_rendered", [True, False])
def test_a_field_left_to_others_keeps_its_value(kube, settled, still_rendered):
    operator = settled(workload(replicas=5, paused=True))
    left = workload(replicas=1 if still_rendered else None, paused=True, annotations={LEAVE: "spec.replicas"})
    operator.change(left)
    assert kube.get("Deployment", "child")["spec"]["replicas"] == 5
    kube.kubectl("scale", "deployment/child", "--replicas=7")
    assert operator.change() == []
    assert kube.get("Deployment", "child")["spec"]["replicas"] == 7


def test_fields_inside_lists_can_be_left_to_others(kube, settled):
    kube.install(GADGET_CRD)
    paths = {LEAVE: "spec.routes[*].weight spec.steps[id=a].weight spec.routes[id=extra]"}
    operator = settled(gadget(paths, routes=[{"id": "a", "weight": 2}], steps=[{"id": "a", "weight": 2}]))
    edited = {"routes": [{"id": "a", "weight": 9}, {"id": "extra"}], "steps": [{"id": "a", "weight": 8}]}
    kube.patch("Gadget", "child", {"spec": edited})
    operator.change(
        gadget(paths, routes=[{"id": "a", "weight": 2}], steps=[{"id": "a", "weight": 2}, {"id": "b"}])
    )
    spec = kube.get("Gadget", "child")["spec"]
    assert [(item["id"], item["weight"]) for item in spec["routes"] + spec["steps"]] == [
        ("a", 9),
        ("extra", 1),
        ("a", 8),
        ("b", 1),
    ]


@pytest.mark.parametrize("tool", ["kubectl", "helm"])
def test_a_key_that_is_dropped_after_adoption_is_gone(kube, settled, tool):
    both = config_map(a="1", b="2", annotations={"dropped": "x", "kept": "y"})
    if tool == "kubectl":
        kube.kubectl("apply", "-f-", stdin=json.dumps(both))
    else:
        kube.create(both, "helm")
    operator = settled(both, annotations=ADOPT)
    assert operator.change(config_map(a="1", annotations={"kept": "y"})) == ["update ConfigMap/child"]
    adopted = kube.get("ConfigMap", "child")
    assert adopted["data"] == {"a": "1"}
    assert "dropped" not in adopted["metadata"]["annotations"]


@pytest.mark.parametrize(
    ("before", "after", "field"),
    [
        (
            workload("StatefulSet", serviceName="a"),
            workload("StatefulSet", serviceName="b", minReadySeconds=1),
            "spec.serviceName",
        ),
        (service(HTTP), service(HTTP, clusterIP="None"), "spec.clusterIP"),
        (gadget(serial="1"), gadget(serial="2"), "spec.serial"),
        (secret(a="b"), secret(a="b") | {"type": "example.com/other"}, "type"),
    ],
)
def test_an_immutable_field_stalls_unless_the_template_allows_recreating(kube, settled, before, after, field):
    kube.install(GADGET_CRD)
    operator, kind = settled(before), before["kind"]
    uid = kube.uid(kind, "child")
    assert operator.change(after) == []
    assert f"{kind}/child: {field} cannot change" in operator.wait_for("ImmutableField")
    assert operator.refusals == [operator.wait_for("ImmutableField")]
    assert operator.change(after | {"metadata": {"name": "child", "annotations": RECREATE}}) == [
        f"recreate {kind}/child"
    ]
    assert kube.uid(kind, "child") != uid


def test_a_job_can_be_recreated(kube, settled):
    assert settled(job("exit 0", annotations=RECREATE)).change(job("true", annotations=RECREATE)) == [
        "recreate Job/child"
    ]
    assert kube.get("Job", "child")["spec"]["template"]["spec"]["containers"][0]["command"][-1] == "true"


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (
            claim(RECREATE),
            claim(RECREATE, accessModes=["ReadWriteMany"]),
            "spec.accessModes cannot change: revert the change; it is never recreated",
        ),
        (
            service(HTTP, annotations=RECREATE),
            service({"port": 99999}, annotations=RECREATE),
            "must be between 1 and 65535",
        ),
        (
            service(HTTP, annotations=RECREATE),
            service({"port": 99999}, annotations=RECREATE, clusterIP="None"),
            "must be between 1 and 65535",
        ),
        (
            service(HTTP, annotations=RECREATE),
            service({"port": 80, "name": "is immutable"}, annotations=RECREATE),
            "RFC 1123",
        ),
    ],
)
def test_a_claim_or_any_other_refusal_is_no_reason_to_delete(kube, settled, before, after, said):
    operator = settled(before)
    assert operator.change(after) == []
    assert said in operator.refusals[0]
    assert said in kube.condition("Sample", "one", "Stalled")["message"]


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (
            {"env": [{"name": "A"}, {"name": "A"}]},
            "main.yaml.j2:3: spec.template.spec.containers[0].env[1]: has the same name",
        ),
        ({"resources": {"limits": {"memory": "1GB"}}}, "resources.limits.memory: must be a quantity"),
        (
            {"imagePulPolicy": "Always"},
            'containers[0].imagePulPolicy: unknown field; did you mean "imagePullPolicy"?',
        ),
    ],
)
def test_an_object_that_breaks_the_schema_is_named_and_not_retried(kube, operate, mistake, said):
    operator = operate(workload(container=mistake))
    assert said in operator.wait_for("Invalid")
    eventually(kube.events)
    audit = kube.audit()
    steadily(lambda: not [request for request in audit.summary() if "deployments" in request])


def test_a_fight_with_another_controller_is_slowed_down_and_named(kube, operate):
    operator = operate(config_map(key="ours"))
    operator.wait_for()

    def revert():
        kube.patch("ConfigMap", "child", {"data": {"key": "theirs"}}, "rival-controller")
        return kube.condition("Sample", "one").get("reason") == "Contested"

    eventually(revert)
    assert "rival-controller keeps undoing our changes to ConfigMap/child" in operator.wait_for("Contested")
    operator.wait_for("Ready")
    assert kube.get("ConfigMap", "child")["data"] == {"key": "ours"}


def test_creating_and_pruning_are_previewed(settled):
    operator = settled(
        config_map("a"), secret(), config_map("kept", {"template-reconciler.dev/keep": "true"})
    )
    assert operator.change(config_map("b")) == [
        "create ConfigMap/b",
        "delete ConfigMap/a",
        "delete Secret/child",
    ]


def test_an_admission_refusal_is_previewed(kube, settled):
    operator = settled(config_map(), owns=["v1/Pod"])
    kube.enforce_restricted_pods()
    assert (
        operator.change(config_map(), manifest("v1", "Pod", spec=workload()["spec"]["template"]["spec"]))
        == []
    )
    assert "violates PodSecurity" in operator.refusals[0]


def test_a_policy_that_forbids_an_update_is_not_got_around_by_recreating(kube, settled):
    operator = settled(config_map(annotations=RECREATE, key="a"))
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["UPDATE"]}
    here = {"matchLabels": {"kubernetes.io/metadata.name": kube.namespace}}
    policy = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [{"expression": "false", "message": "data is immutable"}],
    }
    binding = {"policyName": kube.namespace, "validationActions": ["Deny"]}
    for kind, spec in (("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)):
        kube.create(manifest("admissionregistration.k8s.io/v1", kind, kube.namespace, spec=spec))
    eventually(
        lambda: kube.kubectl("label", "configmap/child", "a=b", "--dry-run=server", check=False).returncode
    )
    assert operator.change(config_map(annotations=RECREATE, key="b")) == []
    assert "data is immutable" in operator.refusals[0]


@pytest.mark.parametrize("field", ["settings", "anything"])
def test_a_map_of_a_custom_resource_can_become_empty(kube, settled, field):
    kube.install(GADGET_CRD)
    assert settled(gadget(**{field: {"a": "b"}})).change(gadget(**{field: {}})) == ["update Gadget/child"]
    assert kube.get("Gadget", "child")["spec"][field] == {}
