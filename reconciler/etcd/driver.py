"""The etcd driver, as the engine loads it."""

from reconciler.driver import Action, Cluster, Resource
from reconciler.etcd.actions import Step
from reconciler.etcd.decide import decide
from reconciler.etcd.facts import (
    Answer,
    Facts,
    Member,
    Pod,
    Volume,
    Workload,
    peer_url,
    pod_name,
    wanted_version,
)
from reconciler.etcd.observe import observe
from reconciler.etcd.records import Record, Stage
from reconciler.etcd.storage import Storage
from reconciler.etcd.values import values


class EtcdDriver:
    observe = staticmethod(observe)
    values = staticmethod(values)
    decide = staticmethod(decide)

    def settled(self, resource: Resource) -> Facts:
        size, version, storage = (
            resource.spec["size"],
            wanted_version(resource),
            Storage.from_spec(resource.spec),
        )
        record = Record(Stage.STARTED, size, "settled", version, "settled")
        members = tuple(Member(str(at), pod_name(resource, at), peer_url(resource, at)) for at in range(size))
        return Facts(
            volumes=dict.fromkeys(range(size), Volume(record, storage)),
            pods=dict.fromkeys(range(size), Pod(version, is_ready=True, runs_etcd=True)),
            answers={at: Answer("settled", str(at), version, "0", members) for at in range(size)},
            workload=Workload(size, storage),
        )

    async def act(self, action: Action, cluster: Cluster) -> None:
        assert isinstance(action, Step)
        await action.take(cluster)
