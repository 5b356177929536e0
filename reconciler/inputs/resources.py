"""Finds the resources among the documents that a command was given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from reconciler.driver import Resource
from reconciler.manifests.objects import Kind, Manifest, ObjectId, dig
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.schemas.catalog import Catalog
from reconciler.manifests.secrets import Redactor
from reconciler.manifests.yaml.documents import Document
from reconciler.packs.pack import Pack
from reconciler.packs.render.reads import Readings, wanted_reads
from reconciler.packs.resources import admit, find_pack


@dataclass(frozen=True)
class InputResource:
    resource: Resource
    pack: Pack
    document: Document
    # The objects beside it in the input that some pack may read.
    neighbours: Mapping[ObjectId, Manifest] = field(default_factory=dict)

    def readings(self) -> Readings:
        ids = {
            read: read.kind.object_id(self.resource.namespace, read.name)
            for read in wanted_reads(self.pack, self.resource)
        }
        return {read: self.neighbours[id_] for read, id_ in ids.items() if id_ in self.neighbours}

    def explain(self, problem: Problem, redactor: Redactor) -> Problem:
        """Says which resource a render's problem is about, and hides secret values."""
        message = redactor.text(problem.message)
        if problem.file:
            return replace(problem, message=f"{message} (for {self.id})")
        return self.document.locate(replace(problem, message=message))

    @property
    def id(self) -> ObjectId:
        return ObjectId.of(self.resource.manifest)


def find_resources(
    documents: Sequence[Document], packs: Sequence[Pack], namespace: str, problems: list[Problem]
) -> list[InputResource]:
    """`namespace` is for the resources that name none."""
    resources: dict[ObjectId, InputResource] = {}
    neighbours = _readable(documents, packs, namespace, problems)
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
        metadata = {key: value for key, value in resource.manifest["metadata"].items() if key != "namespace"}
        metadata |= {"namespace": resource.namespace or namespace} if pack.is_namespaced else {}
        item = InputResource(
            replace(resource, manifest=resource.manifest | {"metadata": metadata}), pack, document, neighbours
        )
        first = resources.setdefault(item.id, item).document
        if first is not document and first.locate(Problem("")) != document.locate(Problem("")):
            place = first.locate(Problem(""))
            message = f"{item.id} is also defined at {place.file}:{place.line}: rename or remove one"
            problems.append(document.problem(message, "metadata", "name"))
    return list(resources.values())


def _readable(
    documents: Sequence[Document], packs: Sequence[Pack], namespace: str, problems: list[Problem]
) -> dict[ObjectId, Manifest]:
    kinds = [kind for pack in packs for kind in pack.read_kinds]
    objects = {}
    for document in documents:
        value = document.value
        # A file that SOPS has encrypted does not hold what the cluster will.
        if (dig(value, "apiVersion"), dig(value, "kind")) not in kinds or "sops" in value:
            continue
        if mistakes := [item for item in Catalog().check(value) if item.path[:1] == ("metadata",)]:
            problems += map(document.locate, mistakes)
        elif name := dig(value, "metadata", "name"):
            objects[Kind.of(value).object_id(value["metadata"].get("namespace") or namespace, name)] = value
    return objects
