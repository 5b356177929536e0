"""What a pass needs of Kubernetes."""

from typing import Protocol

from reconciler import driver
from reconciler.kube.client import Client
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Key, Kind, Manifest
from reconciler.manifests.queries import Query
from reconciler.manifests.schemas.catalog import Catalog


class ClusterAccess(driver.Cluster, Protocol):
    """The cluster as one resource sees it. `LiveCluster` writes, and `DryRunCluster` only asks."""

    # For reads and dry runs. Every write goes through the methods below.
    client: Client
    # The schemas that are known without asking the server.
    catalog: Catalog

    def cached(self, kind: Kind, namespace: str, name: str) -> Manifest | None:
        """Only an object that has owner labels is cached."""

    async def labelled(self, kind: Kind, besides: frozenset[Key]) -> list[Manifest]:
        """The objects that have this resource's owner labels, also of a kind that has left the pack."""

    async def find(self, query: Query) -> list[Manifest]:
        """The objects that the resource reads. In the loop, a change to them triggers a pass."""

    async def get(self, kind: Kind, name: str, namespace: str | None = None) -> Manifest | None: ...

    async def apply(self, body: Manifest, seen: Manifest | None) -> Manifest: ...

    async def rewrite(self, seen: Manifest, replacement: Manifest) -> Manifest: ...

    async def resize(self, claim: Manifest, size: str) -> None: ...

    def excuses(self, error: ApiError) -> bool:
        """True if a preview lacks the permission for this dry run, and so makes do with an estimate."""
