"""Helm's records of a release: reading them, and hiding them from Helm.

Helm stores each revision in a Secret or ConfigMap, and finds them by the label `owner: helm`. A retired
record differs only in that label, so Helm has no release to uninstall, upgrade or roll back.
"""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from reconciler.kube.client import Client
from reconciler.manifests import names
from reconciler.manifests.objects import GroupKind, Kind, Manifest, ObjectId, annotation
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.schemas.catalog import Catalog
from reconciler.manifests.secrets import is_secret
from reconciler.manifests.yaml.documents import parse_documents

# On a record: the kind of the resource that has adopted the release, as KIND.GROUP.
ADOPTED_BY = names.PREFIX + "adopted-by"
_OWNER, _HELM, _RETIRED = "owner", "helm", names.FIELD_MANAGER
_MAX_BYTES = 64 << 20
_GZIP = b"\x1f\x8b"


class Hook(NamedTuple):
    manifest: Manifest
    delete_policies: frozenset[str]


@dataclass(frozen=True, repr=False)
class Release:
    """One revision."""

    name: str
    # That of its objects. Flux can keep the records in another.
    namespace: str
    revision: int
    status: str
    # Name and version.
    chart: tuple[str, str]
    # Those that the user gave, without the chart's defaults.
    values: Manifest
    objects: dict[ObjectId, Manifest]
    hooks: dict[ObjectId, Hook]
    is_applied_server_side: bool

    @property
    def manifests(self) -> dict[ObjectId, Manifest]:
        """The hooks and the objects."""
        return {id_: hook.manifest for id_, hook in self.hooks.items()} | self.objects


@dataclass(frozen=True, repr=False)
class History:
    # The oldest first. There is at least one.
    records: Sequence[Manifest]

    @classmethod
    async def read(cls, client: Client, storage: Kind, namespace: str, name: str) -> "History":
        listed = await client.list_all(storage, namespace, f"name={name},{_OWNER} in ({_HELM},{_RETIRED})")
        records = [item for item in listed if item["metadata"]["name"].startswith("sh.helm.release.v1.")]
        if not records:
            remedy = "check the name with helm list, and --namespace and --storage"
            raise InputError(
                Problem(f"no {storage.name} in {namespace} records a Helm release {name}: {remedy}")
            )
        return cls(sorted(records, key=_revision))

    @property
    def active(self) -> list[Manifest]:
        """The records that Helm sees."""
        return [record for record in self.records if record["metadata"]["labels"][_OWNER] == _HELM]

    @property
    def is_retired_in_part(self) -> bool:
        return len(self.active) < len(self.records)

    @property
    def adopter(self) -> GroupKind | None:
        for record in reversed(self.records):
            if text := annotation(record, ADOPTED_BY):
                kind, _, group = text.partition(".")
                return group, kind
        return None

    async def again(self, client: Client) -> "History":
        metadata = self.records[-1]["metadata"]
        return await self.read(
            client, Kind.of(self.records[-1]), metadata["namespace"], metadata["labels"]["name"]
        )

    def latest(self) -> Release:
        record = self.records[-1]
        try:
            return _release(_decoded(record))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, zlib.error):
            # The cause could quote a secret value.
            problem = f"{ObjectId.of(record)} is damaged, or holds over {_MAX_BYTES >> 20} MiB"
            raise InputError(Problem(f"{problem}: see whether helm get all can read it")) from None

    async def note_adopter(self, client: Client, kind: Kind) -> None:
        """So that `--undo` finds the resource without its pack."""
        if self.adopter != kind.group_kind:
            patch = {"annotations": {ADOPTED_BY: f"{kind.name}.{kind.group}"}}
            await client.merge_patch(self.records[-1], {"metadata": patch})

    async def retire(self, client: Client, revision: int) -> None:
        """The newest goes last, so that Helm never takes an older revision for the current one."""
        before = await self._still_at(client, revision)
        for record in before.active:
            await client.merge_patch(record, {"metadata": {"labels": {_OWNER: _RETIRED}}})
        if (await self._still_at(client, revision)).active:
            raise _helm_was_faster()

    async def _still_at(self, client: Client, revision: int) -> "History":
        now = await self.again(client)
        newest = now.records[-1]
        if _revision(newest) != revision or newest["metadata"]["labels"].get("status") != "deployed":
            raise _helm_was_faster()
        return now

    async def restore(self, client: Client) -> None:
        """The newest comes first. The notes go last, so that an interrupted undo can be run again."""
        restored = [
            await client.merge_patch(record, {"metadata": {"labels": {_OWNER: _HELM}}})
            for record in reversed(self.records)
        ]
        for record in restored:
            if annotation(record, ADOPTED_BY):
                await client.merge_patch(record, {"metadata": {"annotations": {ADOPTED_BY: None}}})


def _helm_was_faster() -> InputError:
    return InputError(Problem("Helm changed the release meanwhile: let it finish, and run the command again"))


def _revision(record: Manifest) -> int:
    text = record["metadata"]["labels"].get("version", "")
    if not text.isdecimal():
        raise InputError(Problem(f"{ObjectId.of(record)} lacks its revision: put back its label version"))
    return int(text)


def _decoded(record: Manifest) -> Manifest:
    text = record["data"]["release"]
    data = base64.b64decode(base64.b64decode(text) if is_secret(record) else text)
    if data.startswith(_GZIP):
        stream = zlib.decompressobj(zlib.MAX_WBITS | 16)
        data = stream.decompress(data, _MAX_BYTES)
        if not stream.eof:
            raise ValueError
    stored: Manifest = orjson.loads(data)
    return stored


def _release(stored: Manifest) -> Release:
    namespace, chart = stored["namespace"], stored["chart"]["metadata"]
    return Release(
        name=stored["name"],
        namespace=namespace,
        revision=stored["version"],
        status=stored["info"]["status"],
        chart=(chart["name"], chart["version"]),
        values=dict(stored.get("config") or {}),
        objects=_objects(stored.get("manifest", ""), namespace),
        hooks={
            id_: Hook(manifest, frozenset(hook.get("delete_policies") or ()))
            for hook in stored.get("hooks") or ()
            for id_, manifest in _objects(hook["manifest"], namespace).items()
        },
        is_applied_server_side=stored.get("apply_method") == "ssa",
    )


def _objects(text: str, namespace: str) -> dict[ObjectId, Manifest]:
    problems: list[Problem] = []
    documents, objects = list(parse_documents(text.encode(), "", problems)), {}
    # Helm allows a key to be set twice. Any other problem could hide an object.
    if not all(problem.path for problem in problems):
        raise ValueError
    for manifest in (document.value for document in documents if document.value):
        kind, metadata = Kind.of(manifest), manifest["metadata"]
        place = "" if Catalog().is_namespaced(kind) is False else metadata.get("namespace") or namespace
        # A hook may have only a generateName.
        objects[kind.object_id(place, metadata.get("name") or metadata["generateName"])] = manifest
    return objects
