"""What must hold once the faults have stopped."""

from benchmarks.soak.world import WIDGETS, World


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


def assert_strangers_are_untouched(world: World) -> None:
    for (kind, name), made in world.strangers.items():
        now = world.kube.get(kind, name)
        assert now, f"the stranger's {kind} was deleted"
        assert now["metadata"]["uid"] == made["metadata"]["uid"]
        assert "deletionTimestamp" not in now["metadata"], f"the stranger's {kind} is being deleted"
        managers = [entry["manager"] for entry in now["metadata"].get("managedFields", ())]
        assert "template-reconciler" not in managers, f"the stranger's {kind} was changed"
