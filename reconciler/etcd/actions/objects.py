"""The steps that change Kubernetes objects. Each fails harmlessly if an object changed since it was read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from reconciler.driver import Action, ApiError, Cluster, Resource
from reconciler.etcd.state.claims import Volume
from reconciler.etcd.state.pods import Pod
from reconciler.etcd.state.records import ClaimRecord
from reconciler.etcd.state.secrets import own_secret
from reconciler.manifests.kinds import CLAIM, POD
from reconciler.manifests.names import NO_PRUNE
from reconciler.manifests.objects import Json, Manifest, dig
from reconciler.manifests.secrets import encode


@dataclass(frozen=True, kw_only=True)
class Step(Action, ABC):
    # Pods whose state makes the step safe. They are read again, past the cache, just before it.
    pods_relied_on: tuple[Pod, ...] = ()
    # Claims that must last, for the step to cost no data. They are read again in the same way.
    copies: Mapping[int, Volume] = field(default_factory=dict)
    stops_a_healthy_member: bool = False
    # How a preview lists the step, in the imperative. None for bookkeeping, which previews leave out.
    preview: str | None = None

    async def take(self, cluster: Cluster) -> None:
        pods = [(POD, pod.manifest) for pod in self.pods_relied_on]
        for kind, seen in pods + [(CLAIM, volume.claim) for volume in self.copies.values()]:
            metadata = seen["metadata"]
            current = await cluster.get(kind, metadata["name"])
            if dig(current, "metadata", "resourceVersion") != metadata["resourceVersion"]:
                raise ApiError(409, f"{metadata['name']} has changed")
        await self.carry_out(cluster)

    @abstractmethod
    async def carry_out(self, cluster: Cluster) -> None: ...


@dataclass(frozen=True, kw_only=True)
class CreateClaims(Step):
    claims: Mapping[int, Manifest]

    async def carry_out(self, cluster: Cluster) -> None:
        for claim in self.claims.values():
            await cluster.create(claim)


@dataclass(frozen=True, kw_only=True)
class WriteRecords(Step):
    records: Mapping[int, tuple[Volume, ClaimRecord]]
    labels: Mapping[str, str]

    async def carry_out(self, cluster: Cluster) -> None:
        for volume, record in self.records.values():
            metadata = {"labels": dict(self.labels), "annotations": record.annotations()}
            await cluster.patch(volume.claim, {"metadata": metadata})


@dataclass(frozen=True, kw_only=True)
class Annotate(Step):
    ordinal: int
    volume: Volume
    # A value of None removes that annotation.
    annotations: Mapping[str, str | None]

    async def carry_out(self, cluster: Cluster) -> None:
        await cluster.patch(self.volume.claim, {"metadata": {"annotations": dict(self.annotations)}})


@dataclass(frozen=True, kw_only=True)
class GrowClaim(Step):
    ordinal: int
    volume: Volume
    request: Json

    async def carry_out(self, cluster: Cluster) -> None:
        await cluster.patch(
            self.volume.claim, {"spec": {"resources": {"requests": {"storage": self.request}}}}
        )


@dataclass(frozen=True, kw_only=True)
class SetOwners(Step):
    owners: tuple[tuple[Manifest, list[Manifest]], ...]

    async def carry_out(self, cluster: Cluster) -> None:
        for seen, owners in self.owners:
            await cluster.patch(seen, {"metadata": {"ownerReferences": owners or None}})


@dataclass(frozen=True, kw_only=True)
class DiscardVolume(Step):
    ordinal: int
    volume: Volume
    # The pod to delete as well, because the volume is not released while that pod exists.
    pod: Pod | None

    async def carry_out(self, cluster: Cluster) -> None:
        claims = [] if self.volume.is_being_deleted else [self.volume.claim]
        pods = [self.pod.manifest] if self.pod else []
        # Ephemeral data is in the pod, so its record is deleted last.
        # A real claim is deleted first, or the pod's replacement would mount it.
        for seen in pods + claims if self.volume.storage.is_ephemeral else claims + pods:
            await cluster.delete(seen)


@dataclass(frozen=True, kw_only=True)
class ReplacePod(Step):
    ordinal: int
    pod: Pod

    async def carry_out(self, cluster: Cluster) -> None:
        await cluster.delete(self.pod.manifest)


@dataclass(frozen=True)
class SecretWrite:
    resource: Resource
    name: str
    seen: Manifest | None = field(repr=False)
    # A function, because generating a key is not pure and must wait for `act`. None removes an entry.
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


@dataclass(frozen=True, kw_only=True)
class WriteSecret(Step):
    write: SecretWrite

    async def carry_out(self, cluster: Cluster) -> None:
        await self.write.carry_out(cluster)


@dataclass(frozen=True, kw_only=True)
class DeleteSecret(Step):
    secret: Manifest = field(repr=False)

    async def carry_out(self, cluster: Cluster) -> None:
        await cluster.delete(self.secret)


@dataclass(frozen=True, kw_only=True)
class DeleteJob(Step):
    job: Manifest
    needs_objects_applied: bool = False

    async def carry_out(self, cluster: Cluster) -> None:
        await cluster.delete(self.job)
