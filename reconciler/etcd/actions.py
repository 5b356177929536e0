"""The steps that change Kubernetes objects. Each fails, harmlessly, if what it was decided on has changed."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from reconciler.driver import Action, ApiError, Cluster
from reconciler.etcd.facts import Pod, Volume
from reconciler.etcd.records import Record
from reconciler.etcd.secrets import SecretWrite
from reconciler.manifests.kinds import CLAIM, POD
from reconciler.manifests.objects import Json, Manifest, dig


@dataclass(frozen=True, kw_only=True)
class Step(Action, ABC):
    # Pods whose state makes the step safe. They are read again, past the cache, just before it.
    witnesses: tuple[Pod, ...] = ()
    # The same for the claims that keep the data which the step gives up.
    copies: Mapping[int, Volume] = field(default_factory=dict)
    stops_a_healthy_member: bool = False

    async def take(self, cluster: Cluster) -> None:
        pods = [(POD, pod.manifest) for pod in self.witnesses]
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
    records: Mapping[int, tuple[Volume, Record]]
    labels: Mapping[str, str]

    async def carry_out(self, cluster: Cluster) -> None:
        for volume, record in self.records.values():
            metadata = {"labels": dict(self.labels), "annotations": record.annotations()}
            await cluster.patch(volume.claim, {"metadata": metadata})


@dataclass(frozen=True, kw_only=True)
class Annotate(Step):
    ordinal: int
    volume: Volume
    # None removes one.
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
    # The pod that keeps the data from going.
    pod: Pod | None

    async def carry_out(self, cluster: Cluster) -> None:
        claims = [] if self.volume.is_being_deleted else [self.volume.claim]
        pods = [self.pod.manifest] if self.pod else []
        # The record goes last where the data is in the pod. A claim goes first, or a new pod would mount it.
        for seen in pods + claims if self.volume.storage.is_ephemeral else claims + pods:
            await cluster.delete(seen)


@dataclass(frozen=True, kw_only=True)
class ReplacePod(Step):
    ordinal: int
    pod: Pod

    async def carry_out(self, cluster: Cluster) -> None:
        await cluster.delete(self.pod.manifest)


@dataclass(frozen=True, kw_only=True)
class WriteSecret(Step):
    write: SecretWrite

    async def carry_out(self, cluster: Cluster) -> None:
        await self.write.carry_out(cluster)


@dataclass(frozen=True, kw_only=True)
class DeleteJob(Step):
    job: Manifest
    needs_objects_applied: bool = False

    async def carry_out(self, cluster: Cluster) -> None:
        await cluster.delete(self.job)
