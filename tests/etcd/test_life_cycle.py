import json

import pytest

from tests.support.etcd import NEW, OLD, OWNED, etcd_cluster, minor
from tests.support.loop import install_crds
from tests.support.objects import manifest
from tests.support.packs import ETCD
from tests.support.waiting import eventually, steadily
from tests.support.writer import Writer


def test_status_shows_what_etcd_itself_says(kube, etcd, loop):
    status = etcd.status()
    assert {member["name"]: member["id"] for member in status["members"]} == etcd.member_ids()
    assert [member["id"] for member in status["members"] if member["isLeader"]] == [status["leaderID"]]
    assert all(member["isHealthy"] and member["version"] == NEW for member in status["members"])
    assert (status["memberCount"], status["readyReplicas"], status["currentVersion"]) == (3, 3, NEW)
    assert status["endpoint"] == f"http://demo-client.{kube.namespace}.svc:2379"
    assert kube.get("PodDisruptionBudget", "demo")["spec"]["minAvailable"] == 2

    follower = next(member for member in status["members"] if not member["isLeader"])
    leader = next(member for member in status["members"] if member["isLeader"])
    etcd.etcdctl("move-leader", follower["id"], host=f"{leader['name']}.demo")
    eventually(lambda: etcd.status()["leaderID"] == follower["id"])


def test_every_owned_object_is_repaired_and_the_keys_stay(kube, etcd, loop):
    members, pods = etcd.member_ids(), etcd.pods()
    for kind, name, edit in OWNED:
        (field,) = edit
        before = kube.get(kind, name)
        assert kube.patch(kind, name, edit)[field] != before[field]
        eventually(lambda: kube.get(kind, name)[field] == before[field])  # noqa: B023
    assert etcd.pods() == pods
    for kind, name, _ in OWNED:
        uid = kube.uid(kind, name)
        kube.delete(kind, name)
        eventually(lambda: kube.uid(kind, name) != uid)  # noqa: B023
        assert kube.get("ConfigMap", "demo-bootstrap")["data"]["initial-cluster-state"] == "existing"
    etcd.wait_until_replaced(pods)
    etcd.assert_keys_are_there()
    assert etcd.member_ids() == members


def test_resyncs_and_a_restart_touch_nothing(kube, etcd, loop, start_loop):
    pods = etcd.pods()
    etcd.wait_for()
    loop.stop()
    audit = kube.audit()
    start_loop(ETCD, resync="100ms", flags=["--relist=1h"])

    def passes(audit):
        return audit.summary().count("get pods/demo-0/portforward")

    eventually(lambda: passes(audit) >= 2)
    at_rest = kube.audit()
    eventually(lambda: passes(at_rest) >= 10)
    assert {request for request in at_rest.summary() if not request.endswith("/portforward")} == set()
    assert audit.writes() == []
    assert etcd.pods() == pods


def test_creating_the_resource_again_finds_the_data(kube, etcd, loop):
    cluster_id, pods = etcd.status()["clusterID"], etcd.pods()
    kube.delete("EtcdCluster", "demo")
    eventually(lambda: not kube.list("Pod"))
    assert len(kube.list("PersistentVolumeClaim")) == 3

    etcd.create_from_example()
    etcd.wait_until_replaced(pods)
    etcd.assert_keys_are_there()
    assert etcd.status()["clusterID"] == cluster_id
    assert [event["reason"] for event in kube.events()].count("BootstrapPermitted") == 1


def test_deleting_the_claims_too_starts_a_new_cluster(kube, etcd, loop):
    cluster_id = etcd.status()["clusterID"]
    kube.delete("EtcdCluster", "demo")
    kube.kubectl("delete", "pvc", "--all", "--wait=false")
    etcd.create_from_example()
    etcd.wait_for()
    assert etcd.status()["clusterID"] != cluster_id


def test_changes_that_are_not_safe_are_refused_and_healing_goes_on(kube, etcd, loop):
    pods, original = etcd.pods(), kube.get("EtcdCluster", "demo")["spec"]
    stateful_set = kube.get("StatefulSet", "demo")["spec"]
    for change, remedy in [
        ({"version": OLD}, f"spec.version: etcd cannot go back from {NEW} to {OLD}"),
        ({"version": f"3.{minor(NEW) + 2}.0"}, f"go from {NEW} to 3.{minor(NEW) + 1} first"),
        ({"tls": {"provider": "auto"}}, "spec.tls of an existing cluster cannot be turned on or off"),
        ({"tls": None, "storageSpec": {"volumeSizeRequest": "1Gi"}}, "cannot shrink: set it back to 8Gi"),
        (
            {"storageSpec": {"volumeSizeRequest": "8Gi", "ephemeral": True}},
            "ephemeral of an existing cluster",
        ),
    ]:
        kube.patch("EtcdCluster", "demo", {"spec": original | change})
        assert remedy in etcd.wait_for("ChangeRefused")
        assert kube.get("StatefulSet", "demo")["spec"] == stateful_set
    kube.delete("Service", "demo-client")
    eventually(lambda: kube.get("Service", "demo-client"))
    assert kube.condition("EtcdCluster", "demo", "Available")["status"] == "True"

    etcd.change(version=NEW, storageSpec={"ephemeral": None})
    assert etcd.pods() == pods


def test_lost_quorum_shows_in_status_and_kills_no_survivor(etcd, loop):
    pods = etcd.pods()
    with Writer(etcd) as writer, etcd.frozen(0):
        assert "demo-0 does not answer" in etcd.wait_for("MembersUnhealthy", "Degraded")
        etcd.wait_for("HasQuorum", "Available")
        with etcd.frozen(1):
            etcd.wait_for("NoQuorum", "Available")
            assert "leaderID" not in etcd.status()
            eventually(lambda: writer.failed)
    etcd.wait_for()
    assert etcd.pods() == pods


@pytest.mark.parametrize(("version", "size"), [pytest.param(OLD, 3, marks=pytest.mark.long), (f"v{NEW}", 1)])
def test_other_versions_and_sizes_start_with_the_loop_on_the_pods_network(
    kube, etcd, start_loop, version, size
):
    audit = kube.audit()
    start_loop(ETCD, inside=True)
    kube.create(etcd_cluster(version=version, size=size, etcdOptions=["--auto-compaction-retention 2h"]))
    etcd.wait_for()
    assert [member["version"] for member in etcd.status()["members"]] == [version.lstrip("v")] * size
    assert not [request for request in audit.summary() if "portforward" in request]


def test_a_wrong_version_can_be_corrected_before_the_cluster_forms(kube, etcd, start_loop):
    start_loop(ETCD)
    kube.create(etcd_cluster(version="3.5.999", size=1))
    eventually(lambda: "cannot pull gcr.io/etcd-development/etcd:v3.5.999" in etcd.wait_for("Bootstrapping"))
    kube.patch("EtcdCluster", "demo", {"spec": {"version": NEW}})
    etcd.wait_for()


def test_once_stays_until_the_permits_are_withdrawn(kube, etcd, start_loop):
    install_crds(kube, ETCD)
    etcd.create_from_example()
    assert start_loop(ETCD, flags=["--once"]).wait() == 0
    assert "demo-0=" not in kube.get("ConfigMap", "demo-bootstrap")["data"]["initial-cluster"]
    stages = {
        claim["metadata"]["annotations"]["etcd.template-reconciler.dev/stage"]
        for claim in kube.list("PersistentVolumeClaim")
    }
    assert stages == {"started"}


def test_a_paused_resource_takes_no_step(kube, etcd, start_loop):
    start_loop(ETCD)
    kube.create(
        etcd_cluster()
        | {"metadata": {"name": "demo", "annotations": {"template-reconciler.dev/paused": "true"}}}
    )
    etcd.wait_for("Paused")
    steadily(lambda: not kube.list("PersistentVolumeClaim") and not kube.list("StatefulSet"))


def test_the_stateful_set_is_woken_when_a_pod_of_its_predecessor_goes(kube, etcd, loop):
    def waiting_for():
        return (
            kube.get("StatefulSet", "demo")["metadata"]
            .get("annotations", {})
            .get("etcd.template-reconciler.dev/waiting-for")
        )

    pods = etcd.pods()
    kube.patch("Pod", "demo-1", {"metadata": {"finalizers": ["example.com/slow"]}})
    kube.delete("StatefulSet", "demo")
    eventually(lambda: waiting_for() == "demo-1")
    kube.patch("Pod", "demo-1", {"metadata": {"finalizers": None}})
    etcd.wait_until_replaced(pods)
    assert waiting_for() is None


def test_a_storage_size_that_was_refused_can_be_corrected(kube, etcd, start_loop):
    limit = {"type": "PersistentVolumeClaim", "max": {"storage": "50Gi"}}
    kube.create(manifest("v1", "LimitRange", spec={"limits": [limit]}))
    start_loop(ETCD)
    kube.create(etcd_cluster(size=1, storageSpec={"volumeSizeRequest": "800Gi"}))
    assert "maximum storage usage" in etcd.wait_for("Forbidden")
    kube.patch("EtcdCluster", "demo", {"spec": {"storageSpec": {"volumeSizeRequest": "8Gi"}}})
    etcd.wait_for()
    assert kube.get("PersistentVolumeClaim", "etcd-data-demo-0")["spec"]["resources"]["requests"] == {
        "storage": "8Gi"
    }
    assert "annotations" not in kube.get("StatefulSet", "demo")["metadata"]


def test_a_cluster_that_never_formed_says_how_to_start_over_and_that_permits_are_out(kube, etcd, start_loop):
    start_loop(ETCD)
    kube.create(etcd_cluster(size=1, version="3.5.999", storageSpec={"storageClassName": "misspelt"}))
    assert "do not pause" in etcd.wait_for("Joining", "EmptyStartPermitted")
    eventually(lambda: '"misspelt" not found' in etcd.wait_for("Bootstrapping"))
    etcd.edit(storageSpec={"storageClassName": "immediate"})
    # Now it has a volume, and for all that the driver knows it may have run.
    eventually(lambda: "cannot pull" in etcd.wait_for("Bootstrapping"))
    kube.patch("EtcdCluster", "demo", {"spec": {"storageSpec": {"storageClassName": "standard"}}})
    assert "delete the resource and its claims" in etcd.wait_for("ChangeRefused")


def test_patches_add_a_sidecar_set_limits_and_remove_a_probe(kube, etcd, start_loop):
    locked_down = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    sidecar = {
        "name": "sidecar",
        "image": "busybox:1.35",
        "command": ["sleep", "1000"],
        "securityContext": locked_down,
    }
    containers = [{"name": "etcd", "resources": {"limits": {"memory": "1Gi"}}}, sidecar]
    target = {"target": {"kind": "StatefulSet"}}
    patches = [
        target
        | {
            "merge": {
                "spec": {"template": {"spec": {"containers": containers, "terminationGracePeriodSeconds": 1}}}
            }
        },
        target | {"json": [{"op": "remove", "path": "/spec/template/spec/containers/0/livenessProbe"}]},
    ]
    start_loop(ETCD)
    kube.kubectl("apply", "-f-", stdin=json.dumps(etcd_cluster(size=1, patches=patches)))
    etcd.wait_for()
    main, second = kube.get("Pod", "demo-0")["spec"]["containers"]
    assert (second["name"], main["resources"]["limits"], "livenessProbe" in main) == (
        "sidecar",
        {"memory": "1Gi"},
        False,
    )

    audit = kube.audit()
    kube.patch("EtcdCluster", "demo", {"spec": {"patches": [target | {"merge": {"spec": {"replicas": 0}}}]}})
    assert (
        "spec.patches[0]: StatefulSet/demo: this pack does not let a patch change spec.replicas"
        in etcd.wait_for("RenderFailed")
    )
    assert audit.object_writes() == []
    etcd.write_keys()
