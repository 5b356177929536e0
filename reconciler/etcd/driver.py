"""The etcd driver, as the engine loads it."""

from collections.abc import Collection, Sequence

from reconciler.driver import Action, Cluster, Decision, Deletion, Forecast, Resource
from reconciler.etcd.actions.objects import Step
from reconciler.etcd.decide import decide
from reconciler.etcd.observe import observe
from reconciler.etcd.simulation.forecast import deleted_with, forecast, forecast_creation
from reconciler.etcd.simulation.model import settled
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.facts import Facts
from reconciler.etcd.values import values
from reconciler.manifests.objects import Json, Manifest


class EtcdDriver:
    observe = staticmethod(observe)
    settled = staticmethod(settled)

    def values(self, resource: Resource, facts: Facts) -> dict[str, Json]:
        return values(ClusterState(resource, facts))

    def decide(self, resource: Resource, facts: Facts, desired: Sequence[Manifest]) -> Decision:
        return decide(ClusterState(resource, facts), desired)

    def simulate(
        self, resource: Resource, facts: Facts, desired: Sequence[Manifest], restarted: Collection[str]
    ) -> Forecast[Facts] | None:
        return forecast(ClusterState(resource, facts), desired, changes_pods=resource.name in restarted)

    def simulate_creation(self, resource: Resource, desired: Sequence[Manifest]) -> Forecast[Facts] | None:
        return forecast_creation(resource, desired)

    def deleted_with(self, resource: Resource, facts: Facts, desired: Sequence[Manifest]) -> Deletion:
        return deleted_with(ClusterState(resource, facts), desired)

    async def act(self, action: Action, cluster: Cluster) -> None:
        assert isinstance(action, Step)
        await action.take(cluster)
