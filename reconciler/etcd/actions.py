"""The steps that the driver takes. Each fails, harmlessly, if what it was decided on has changed."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from reconciler.driver import Action, Cluster
from reconciler.etcd.records import Record
from reconciler.manifests.objects import Manifest


class Step(Action, ABC):
    @abstractmethod
    async def take(self, cluster: Cluster) -> None: ...


@dataclass(frozen=True, kw_only=True)
class CreateClaims(Step):
    claims: tuple[Manifest, ...]

    async def take(self, cluster: Cluster) -> None:
        for claim in self.claims:
            await cluster.create(claim)


@dataclass(frozen=True, kw_only=True)
class WriteRecords(Step):
    records: tuple[tuple[Manifest, Record], ...]
    labels: Mapping[str, str]

    async def take(self, cluster: Cluster) -> None:
        for claim, record in self.records:
            await cluster.patch(
                claim, {"metadata": {"labels": dict(self.labels), "annotations": record.annotations()}}
            )


@dataclass(frozen=True, kw_only=True)
class ReplacePod(Step):
    pod: Manifest

    async def take(self, cluster: Cluster) -> None:
        await cluster.delete(self.pod)
