"""Reads and writes Secrets. Those that the driver makes last as long as the claims."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from reconciler.driver import ApiError, Cluster, Resource
from reconciler.manifests.kinds import SECRET
from reconciler.manifests.names import NO_PRUNE
from reconciler.manifests.objects import Manifest, dig
from reconciler.manifests.secrets import decode, encode


def text_in(secret: Manifest | None, key: str) -> str:
    return decode(dig(secret, "data", key, default=""))


def own_secret(cluster: Cluster, name: str) -> Manifest | None:
    # A cluster with neither TLS nor authentication must run without the right to list Secrets.
    with suppress(ApiError):
        return next((item for item in cluster.related(SECRET) if item["metadata"]["name"] == name), None)
    return None


async def find_secret(cluster: Cluster, name: str) -> Manifest | None:
    """The first way also knows of our own last write."""
    return own_secret(cluster, name) or await cluster.read(SECRET, name)


@dataclass(frozen=True)
class SecretWrite:
    resource: Resource
    name: str
    seen: Manifest | None = field(repr=False)
    # A function, because making a key is not pure. None removes an entry.
    make_entries: Callable[[], Mapping[str, str | None]] = field(repr=False)
    annotations: Mapping[str, str] = field(default_factory=dict)

    async def carry_out(self, cluster: Cluster) -> Manifest:
        data = {key: text and encode(text) for key, text in self.make_entries().items()}
        metadata = {"labels": dict(self.resource.labels), "annotations": {**NO_PRUNE, **self.annotations}}
        if self.seen:
            return await cluster.patch(self.seen, {"metadata": metadata, "data": data})
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata | {"name": self.name}}
        await cluster.create(secret | {"data": {key: value for key, value in data.items() if value}})
        return own_secret(cluster, self.name) or secret
