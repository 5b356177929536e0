"""The objects that a resource reads, and how templates see them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from reconciler.driver import Resource
from reconciler.manifests import names
from reconciler.manifests.objects import Kind, Manifest
from reconciler.manifests.paths import select
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.secrets import LAST_APPLIED, as_stored
from reconciler.packs.pack import Pack
from reconciler.packs.templating.sandbox import with_declared_fields
from reconciler.packs.templating.unknown import UnknownObject


@dataclass(frozen=True)
class Read:
    # The key under `reads` in pack.yaml.
    alias: str
    kind: Kind
    name: str
    is_optional: bool

    def __str__(self) -> str:
        return f"{self.kind.name}/{self.name}"


# None means that the object does not exist. No entry means unknown, as in an offline render.
Readings = Mapping[Read, Manifest | None]


def wanted_reads(pack: Pack, resource: Resource) -> list[Read]:
    """Raises InputError if the spec holds something other than a name."""
    reads = []
    for alias, rule in pack.definition.reads.items():
        named = select(resource.manifest, rule.name_from) if rule.name_from else [((), rule.name)]
        for path, name in named:
            if name and not (isinstance(name, str) and names.DNS_SUBDOMAIN.fullmatch(name)):
                raise InputError(Problem(f"must be the name of a {rule.kind.name} in this namespace", path))
            reads += [Read(alias, rule.kind, name, rule.is_optional)] if name else []
    return reads


def for_templates(pack: Pack, resource: Resource, readings: Readings) -> dict[str, Any]:
    reads, result = wanted_reads(pack, resource), {}
    for alias, rule in pack.definition.reads.items():
        objects = [_view(read, readings) for read in reads if read.alias == alias]
        result[alias] = (
            [item for item in objects if item is not None] if rule.is_list else next(iter(objects), None)
        )
    return result


def _view(read: Read, readings: Readings) -> Any:
    """The object as templates see it: without server metadata, so files and clusters render alike."""
    if read not in readings:
        return UnknownObject(str(read))
    if (manifest := readings[read]) is None:
        return None
    stored = as_stored(manifest)
    metadata = {key: stored["metadata"].get(key) or {} for key in ("labels", "annotations")}
    metadata["annotations"] = {
        key: value
        for key, value in metadata["annotations"].items()
        if key not in (LAST_APPLIED, names.SOURCE)
    }
    empty: Manifest = {"data": {}} if read.kind.name in ("Secret", "ConfigMap") else {}
    return with_declared_fields(empty | stored | {"metadata": metadata | {"name": read.name}}, {})
