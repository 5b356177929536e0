"""What must hold once the faults have stopped."""

from benchmarks.soak.world import WIDGETS, World
from tests.support.etcd import Etcd, etcd_cluster
from tests.support.waiting import eventually


def assert_all_is_as_wanted(world: World) -> None:
    kube = world.kube
    resources = kube.list("Widget")
    for item in resources + kube.list("EtcdCluster"):
        holding = {part["type"] for part in item["status"]["conditions"] if part["status"] == "True"}
        is_current = item["status"]["observedGeneration"] == item["metadata"]["generation"]
        assert is_current and "Ready" in holding and "Pinned" not in holding, item  # noqa: PT018
    # Status alone could be stale.
    stored = {item["metadata"]["name"]: item.get("data") for item in kube.list("ConfigMap")}
    for item in resources:
        wanted = {"pack": world.pack_revision, "greeting": item["spec"]["greeting"]}
        assert stored[item["metadata"]["name"]] == wanted, item["metadata"]["name"]
    for kind in ("Service", "ServiceAccount", "StatefulSet"):
        assert sum(item["metadata"]["name"].startswith("w") for item in kube.list(kind)) == WIDGETS, kind
    for etcd in world.clusters:
        assert len(etcd.member_ids()) == kube.get("EtcdCluster", etcd.name)["spec"]["size"]


def assert_archive_is_whole(world: World) -> int:
    """Restores the newest revision from the only backup. Returns the number of keys."""
    kube, original = world.kube, world.clusters[1]
    (revision, keys), spec = original.dump(), kube.get("EtcdCluster", original.name)["spec"]
    eventually(lambda: original.status()["archive"]["lastRevision"] == revision)
    assert original.status()["archive"]["firstRevision"] < 10, "the archiver had to begin anew"
    source = {"s3": spec["backup"]["s3"] | {"prefix": f"{kube.namespace}/{original.name}"}}
    kube.create(
        etcd_cluster("copy", size=1, tls={}, auth=spec["auth"], restore=source | {"toRevision": revision})
    )
    copy = Etcd(kube, "copy")
    copy.password = original.password
    copy.wait_for()
    assert copy.dump()[1] == keys
    return len(keys)


def assert_strangers_are_untouched(world: World) -> None:
    for (kind, name), made in world.strangers.items():
        now = world.kube.get(kind, name)
        assert now, f"the stranger's {kind} was deleted"
        assert now["metadata"]["uid"] == made["metadata"]["uid"]
        assert "deletionTimestamp" not in now["metadata"], f"the stranger's {kind} is being deleted"
        managers = [entry["manager"] for entry in now["metadata"].get("managedFields", ())]
        assert "template-reconciler" not in managers, f"the stranger's {kind} was changed"
