"""Finds the resources among the documents that a command was given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from reconciler.driver import Resource
from reconciler.manifests.documents import Document
from reconciler.manifests.objects import ObjectId
from reconciler.manifests.problems import InputError, Problem
from reconciler.packs.pack import Pack
from reconciler.packs.resources import admit, find_pack


@dataclass(frozen=True)
class Found:
    resource: Resource
    pack: Pack
    document: Document

    @property
    def id(self) -> ObjectId:
        return ObjectId.of(self.resource.manifest)


def find_resources(
    documents: Sequence[Document], packs: Sequence[Pack], namespace: str, problems: list[Problem]
) -> list[Found]:
    """`namespace` is for the resources that name none."""
    found: dict[ObjectId, Found] = {}
    for document in documents:
        try:
            pack = find_pack(document, packs)
        except InputError as error:
            problems += error.problems
            continue
        if pack is None:
            continue
        resource, mistakes = admit(document.value, pack)
        problems += sorted(map(document.locate, mistakes), key=lambda problem: problem.line)
        if resource is None:
            continue
        metadata = resource.manifest["metadata"] | {"namespace": resource.namespace or namespace}
        item = Found(replace(resource, manifest=resource.manifest | {"metadata": metadata}), pack, document)
        first = found.setdefault(item.id, item).document
        if first is not document and first.locate(Problem("")) != document.locate(Problem("")):
            place = first.locate(Problem(""))
            message = f"{item.id} is also defined at {place.file}:{place.line}: rename or remove one"
            problems.append(document.problem(message, "metadata", "name"))
    return list(found.values())
