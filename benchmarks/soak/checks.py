"""What must hold once the faults have stopped."""

from benchmarks.soak.access import is_true
from benchmarks.soak.world import VALKEY_SETTINGS, WIDGETS, World
from tests.support.etcd import Etcd, etcd_cluster
from tests.support.network import fetch_in
from tests.support.packs import widget
from tests.support.valkey import PODS
from tests.support.waiting import eventually

KINDS = ["Widget", "EtcdCluster", "Environment", "WebApp", "Valkey", "DnsRecord"]
# The Service picks a replica at random, so this many requests all but surely reach both.
_WEBHOOK_REQUESTS = 12


def assert_all_is_as_wanted(world: World) -> None:
    for kind in KINDS:
        for item in world.kube.list(kind):
            assert is_true(item), (kind, item["metadata"]["name"], item["status"])
            assert not is_true(item, "Pinned"), (kind, item["metadata"]["name"])
    # Status alone could be stale.
    _assert_widgets_are_wired(world)
    _assert_nested_resources_serve(world)
    _assert_clean_ups_ran(world)
    _assert_valkey_serves(world)
    _assert_webhook_refuses(world)
    for etcd in world.clusters:
        assert len(etcd.member_ids()) == world.kube.get("EtcdCluster", etcd.name)["spec"]["size"]


def _by_name(world: World, kind: str) -> dict[str, dict]:
    return {item["metadata"]["name"]: item for item in world.kube.list(kind)}


def _assert_widgets_are_wired(world: World) -> None:
    stored, services = _by_name(world, "ConfigMap"), _by_name(world, "Service")
    for name, item in _by_name(world, "Widget").items():
        wanted = {"pack": world.pack_revision, "greeting": item["spec"]["greeting"]}
        assert stored[name]["data"] == wanted | {"service": services[name]["metadata"]["uid"]}, stored[name]
    for kind in ("Widget", "ServiceAccount", "StatefulSet"):
        assert sum(name.startswith("w") for name in _by_name(world, kind)) == WIDGETS, kind


def _assert_nested_resources_serve(world: World) -> None:
    kube = world.kube
    parent = kube.get("Environment", "shop")
    assert kube.get("EtcdCluster", world.nested.name)["spec"]["size"] == parent["spec"]["members"]
    assert parent["status"]["url"] == kube.get("WebApp", "shop")["status"]["url"]
    served = fetch_in(kube.cluster, kube.get("Service", "shop")["spec"]["clusterIP"], 80)
    assert served.split() == [world.release, world.nested.status()["endpoint"]], served


def _assert_clean_ups_ran(world: World) -> None:
    """A finalizer that stayed leaves a resource, and one that went too early leaves a record."""
    resources = _by_name(world, "DnsRecord")
    assert resources.keys() == set(world.dns_records), list(resources)
    owners = {hostname: record["owner"] for hostname, record in world.dns.records.copy().items()}
    assert owners == {item["spec"]["hostname"]: item["metadata"]["uid"] for item in resources.values()}, (
        owners
    )


def _assert_valkey_serves(world: World) -> None:
    valkey, config = world.valkey, world.kube.get("Valkey", "db")["spec"]["config"]
    world.write_to_valkey()
    assert sorted(valkey.call("ROLE", at=pod)[0] for pod in PODS) == ["master", "slave", "slave"]
    for pod in PODS:
        assert not (lost := set(world.valkey_keys) - set(valkey.call("KEYS", "*", at=pod))), (pod, lost)
        for setting in VALKEY_SETTINGS:
            assert valkey.call("CONFIG", "GET", setting, at=pod) == [setting, str(config[setting])], pod


def _assert_webhook_refuses(world: World) -> None:
    def try_to_create(**spec):
        path = world.kube.path("Widget")
        return world.kube.request("POST", path, json=widget("trial", **spec), params={"dryRun": "All"})

    assert try_to_create().ok
    for _ in range(_WEBHOOK_REQUESTS):
        reply = try_to_create(patches=[{"target": {"kind": "ConfigMap", "name": "none"}, "merge": {}}])
        assert "it would stall" in reply.text, f"the webhook did not refuse: {reply.text}"


def assert_archive_has_no_gap(world: World) -> None:
    first = world.secure.status()["archive"]["firstRevision"]
    assert first == world.start_of_archive, "the archiver had to begin anew"


def assert_archive_is_whole(world: World) -> int:
    """Restores the newest revision from the archive's only backup. Returns the number of keys."""
    kube, original = world.kube, world.secure
    (revision, keys), spec = original.dump(), kube.get("EtcdCluster", original.name)["spec"]
    eventually(lambda: original.status()["archive"]["lastRevision"] == revision)
    assert_archive_has_no_gap(world)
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
