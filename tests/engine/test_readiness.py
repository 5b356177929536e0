"""What a wave waits for, and what status says while it does."""

from datetime import UTC, datetime, timedelta

from tests.support.objects import claim, config_map, crd, job, manifest, workload
from tests.support.packs import ANY_SPEC

LATER = {"template-reconciler.dev/wave": "1"}


def running(annotations=None, volumes=(), kind="Deployment", **container):
    container = {"image": "busybox:1.37", "command": ["sleep", "3600"]} | container
    result = workload(kind, container, annotations, replicas=1)
    result["spec"]["template"]["spec"] |= {"volumes": list(volumes), "terminationGracePeriodSeconds": 0}
    return result


def mounting_the_claim(annotations):
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "child"}}
    return running(annotations, [volume], volumeMounts=[{"name": "data", "mountPath": "/data"}])


def test_a_kind_with_conditions_is_not_ready_before_it_has_a_status(kube, operate):
    definition = crd("Ledger", ANY_SPEC)
    conditions = {"type": "array", "items": ANY_SPEC}
    schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    schema["properties"]["status"] = {"type": "object", "properties": {"conditions": conditions}}
    kube.install(definition)
    operator = operate(manifest("others.example.com/v1", "Ledger"), config_map("late", LATER))
    kube.wait_for_message("Sample", "one", "later waves wait for Ledger/child: it has no status yet")
    assert kube.get("ConfigMap", "late") is None
    kube.patch(
        "Ledger", "child", {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}, "db", "status"
    )
    operator.wait_for()
    assert kube.get("ConfigMap", "late")


def test_a_claim_that_waits_for_its_first_consumer_holds_nothing_up(kube, operate):
    operator = operate(claim(), config_map("late", LATER), owns=["apps/v1/Deployment"])
    operator.wait_for()
    assert kube.get("PersistentVolumeClaim", "child")["status"]["phase"] == "Pending"
    operator.render(claim(), mounting_the_claim(LATER))
    operator.wait_for()
    assert kube.get("PersistentVolumeClaim", "child")["status"]["phase"] == "Bound"


def test_without_the_right_to_list_events_a_claims_own_pod_is_still_let_through(kube, operate, tmp_path):
    rules = [
        {"apiGroups": ["tests.example.com", "apps"], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["persistentvolumeclaims"], "verbs": ["*"]},
    ]
    kubeconfig = kube.kubeconfig_for(kube.service_account("old-role", *rules), tmp_path / "kubeconfig")
    operator = operate(claim(), mounting_the_claim(LATER), kubeconfig=kubeconfig)
    operator.wait_for()
    operator.render(claim(), running(image="example.test/missing:1"))
    kube.wait_for_message("Sample", "one", "the cause cannot be read: see kubectl describe deployment/child")


def test_a_claim_that_cannot_bind_holds_its_pod_and_says_why(kube, operate):
    operate(claim(storageClassName="none"), mounting_the_claim(LATER))
    kube.wait_for_message(
        "Sample", "one", 'it has no volume yet: storageclass.storage.k8s.io "none" not found'
    )
    assert kube.get("Deployment", "child") is None


def test_what_is_suspended_on_purpose_holds_nothing_up_but_a_migration_does(kube, operate):
    def suspended(name, annotations=None):
        result = job("true", name, annotations)
        return result | {"spec": result["spec"] | {"suspend": True}}

    operator = operate(suspended("idle"), workload(replicas=1, paused=True), config_map("late", LATER))
    operator.wait_for()
    operator.render(
        suspended("migrate", {"template-reconciler.dev/run-once": "true"}), config_map("later", LATER)
    )
    assert "Job/migrate" in operator.wait_for("WaitingForWave")


def test_status_says_why_a_pod_does_not_start(kube, operate):
    def expect(workload, *words):
        operator.render(workload)
        for word in words:
            kube.wait_for_message("Sample", "one", word)

    operator = operate(running(image="example.test/missing:1"), owns=["apps/v1/StatefulSet", "batch/v1/Job"])
    expect(
        running(image="example.test/missing:1"), "pods are available: Pod/child-", "example.test/missing:1"
    )
    expect(running(command=["sh", "-c", "exit 7"]), "the container app exits with 7")
    expect(job("exit 9"), "backoff limit: Pod/child-", "the container job exits with 9")
    kube.enforce_restricted_pods()
    expect(running(kind="StatefulSet"), "violates PodSecurity")


def test_no_pods_or_events_are_listed_for_a_workload_that_its_controller_has_not_seen(kube, operate):
    """Otherwise a controller manager that is behind would be slowed down further, by each resource."""
    kube.forbid_new("controllerrevisions.apps")
    audit = kube.audit()
    operator = operate(running(kind="StatefulSet"))
    operator.wait_for("Progressing")
    an_hour_ago = (datetime.now(UTC) - timedelta(hours=1)).strftime("%FT%TZ")
    at = [item["type"] for item in kube.get("Sample", "one")["status"]["conditions"]].index("Ready")
    aged = {"op": "replace", "path": f"/status/conditions/{at}/lastTransitionTime", "value": an_hour_ago}
    kube.patch("Sample", "one", [aged], "template-reconciler", "status")
    assert "its controller has not seen the change" in operator.complete_a_pass("Progressing")
    assert not {"list pods/", "list events/"} & set(audit.summary())

    kube.forbid_new("pods")
    kube.delete("ResourceQuota", "no-controllerrevisions.apps")
    kube.wait_for_message("Sample", "one", "exceeded quota: no-pods")
    assert {"list pods/", "list events/"} <= set(audit.summary())


def test_status_says_why_a_deployment_gets_no_replica_set(kube, operate):
    kube.forbid_new("replicasets.apps")
    operate(running())
    kube.wait_for_message("Sample", "one", "exceeded quota: no-replicasets.apps")
