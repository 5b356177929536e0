"""Claims grow, and never shrink."""

import pytest

from tests.support.objects import claim, manifest, workload
from tests.support.packs import write_pack
from tests.support.waiting import eventually

CLAIM = "PersistentVolumeClaim"
RECREATE = {"template-reconciler.dev/recreate": "true"}


def sized(size):
    return claim(storageClassName="shared", resources={"requests": {"storage": size}})


def stateful_set(size, annotations=None, replicas=2):
    container = {"image": "busybox:1.37", "command": ["sleep", "3600"]}
    container["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    spec = sized(size)["spec"] | {"storageClassName": "standard"}
    templates = [{"metadata": {"name": "data"}, "spec": spec}]
    result = workload(
        "StatefulSet", container, annotations, replicas=replicas, volumeClaimTemplates=templates
    )
    result["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 0
    return result


def capacities(kube):
    return [item["status"].get("capacity", {}).get("storage") for item in kube.list(CLAIM)]


def test_a_claim_that_others_have_grown_is_no_difference_and_a_smaller_one_is_refused(kube, settled):
    operator = settled(sized("2Gi"))
    eventually(lambda: capacities(kube) == ["2Gi"])
    assert operator.change(sized("1Gi")) == []
    assert operator.refusals == [
        f"{CLAIM}/child: spec.resources.requests.storage cannot shrink: set it back to 2Gi"
    ]
    assert operator.wait_for("ImmutableField") == operator.refusals[0]

    kube.patch(CLAIM, "child", {"spec": {"resources": {"requests": {"storage": "3Gi"}}}})
    eventually(lambda: capacities(kube) == ["3Gi"])
    assert operator.change(sized("2Gi")) == []
    operator.wait_for()
    assert operator.change(sized("4Gi")) == [f"update {CLAIM}/child"]


@pytest.mark.parametrize("make", [sized, stateful_set])
def test_the_offline_preview_refuses_a_smaller_size(repo, make):
    preview = repo.compare([make("2Gi")], [make("1Gi")])
    [refusal] = preview.consequences
    assert (preview.changes, refusal.startswith("refused")) == ([], True)
    assert refusal.endswith("cannot shrink: set it back to 2Gi")


@pytest.mark.parametrize("annotations", [None, RECREATE])
def test_the_offline_preview_shows_a_stateful_sets_claims_growing(repo, annotations):
    preview = repo.compare([stateful_set("1Gi", annotations)], [stateful_set("2Gi", annotations)])
    names = [f"{CLAIM}/data-child-{ordinal}" for ordinal in (0, 1)]
    assert preview.changes == [f"update {name}" for name in names]
    assert preview.consequences == [
        f"note: {name} grows to 2Gi with no restart, if its storage class allows that" for name in names
    ]


def test_a_stateful_sets_claims_grow_and_no_pod_restarts(kube, settled, start_loop):
    def identities():
        return [
            (item["kind"], item["metadata"]["uid"]) for item in [kube.get("StatefulSet", "child"), *pods()]
        ]

    def pods():
        return [kube.get("Pod", f"child-{ordinal}") for ordinal in (0, 1)]

    operator = settled(stateful_set("1Gi", RECREATE))
    eventually(lambda: kube.get("StatefulSet", "child")["status"]["readyReplicas"] == 2)
    before = identities()
    assert operator.change(stateful_set("2Gi", RECREATE)) == [
        f"update {CLAIM}/data-child-{n}" for n in (0, 1)
    ]

    refused = stateful_set("9Gi")
    refused["spec"]["serviceName"] = "other"
    assert operator.change(refused) == []

    # A new pod's claim is made at the template's old size, and must catch up.
    start_loop(operator.pack)
    operator.render(stateful_set("3Gi", replicas=3))
    operator.wait_for()
    assert capacities(kube) == ["3Gi"] * 3
    assert identities() == before


def test_a_class_that_cannot_grow_and_a_role_that_may_not_are_named(kube, operate, start_loop, tmp_path):
    by_hand = claim(storageClassName="", volumeName=kube.namespace)
    volume = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "hostPath": {"path": "/nowhere"},
    }
    volume["claimRef"] = {"namespace": kube.namespace, "name": "data-child-0"}
    kube.create(manifest("v1", "PersistentVolume", kube.namespace, spec=volume))
    kube.create(by_hand | {"metadata": {"name": "data-child-0"}})
    eventually(lambda: capacities(kube) == ["1Gi"])
    operator = operate(stateful_set("1Gi", RECREATE, replicas=0))
    operator.wait_for()
    uid = kube.uid("StatefulSet", "child")
    operator.render(stateful_set("2Gi", RECREATE, replicas=0))
    message = operator.wait_for("Invalid")
    assert "must support resize" in message
    assert message.endswith("set the size back to 1Gi")

    operator.loop.stop()
    rule = {"apiGroups": ["tests.example.com", "apps"], "resources": ["*"], "verbs": ["*"]}
    kubeconfig = kube.kubeconfig_for(kube.service_account("old-role", rule), tmp_path / "kubeconfig")
    start_loop(write_pack(tmp_path / "same", owns=["apps/v1/StatefulSet"]), kubeconfig=kubeconfig)
    assert "resources: [persistentvolumeclaims]" in operator.wait_for("Forbidden")
    assert kube.uid("StatefulSet", "child") == uid
