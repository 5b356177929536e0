"""Finds the resources among the documents that a command was given."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from reconciler.driver import Resource
from reconciler.manifests.objects import Kind, Manifest, ObjectId, dig
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.queries import Query
from reconciler.manifests.schemas.catalog import Catalog
from reconciler.manifests.secrets import Redactor
from reconciler.manifests.yaml.documents import Document
from reconciler.packs.pack import Pack
from reconciler.packs.render.reads import Readings, wanted_reads
from reconciler.packs.render.rendered import Rendered
from reconciler.packs.resources import admit, find_pack


@dataclass(frozen=True, repr=False)
class InputResource:
    resource: Resource
    pack: Pack
    # For a resource that another renders, that of the outermost one.
    document: Document
    # The objects beside it in the input that some pack may read, or see with `live()`.
    neighbours: Mapping[ObjectId, Manifest] = field(default_factory=dict)
    # For a resource that another renders: how it was rendered, and its owners, the outermost first.
    rendered: Rendered | None = None
    ancestors: tuple[ObjectId, ...] = ()
    # The resources that have been found below the outermost one.
    descendants: set[ObjectId] = field(default_factory=set)

    @property
    def given(self) -> Manifest:
        """As it was written or rendered, with no defaults."""
        manifest: Manifest = self.rendered.manifest if self.rendered else self.document.value
        return manifest

    @property
    def parent(self) -> ObjectId | None:
        return self.ancestors[-1] if self.ancestors else None

    def locate(self, problem: Problem) -> Problem:
        return (self.rendered or self.document).locate(problem)

    def beside(
        self, first: Mapping[ObjectId, Manifest], second: Mapping[ObjectId, Manifest]
    ) -> "InputResource":
        """With these neighbours. They are not copied, as that would be done for each resource."""
        return replace(self, neighbours=ChainMap(first, second))  # type: ignore[arg-type]

    def readings(self) -> Readings:
        """No entry for what is not in the input. An object without consent is known to count as missing."""
        readings = {}
        for read in wanted_reads(self.pack, self.resource):
            if candidates := in_files(self.neighbours, read.query._replace(reader="")):
                readings[read] = list(filter(read.query.matches, candidates))
        return readings

    def explain(self, problem: Problem, redactor: Redactor) -> Problem:
        """Says which resource a render's problem is about, and hides secret values."""
        message = redactor.text(problem.message)
        if problem.file:
            return replace(problem, message=f"{message} (for {self.id})")
        return self.locate(replace(problem, message=message))

    @property
    def id(self) -> ObjectId:
        return ObjectId.of(self.resource.manifest)


def in_files(objects: Mapping[ObjectId, Manifest], query: Query) -> list[Manifest]:
    """Sorted by name."""
    ids = [query.kind.object_id(query.namespace, query.name)]
    if query.labels:
        ids = sorted(id_ for id_ in objects if id_[:3] == ids[0][:3])
    return [objects[id_] for id_ in ids if id_ in objects and query.matches(objects[id_])]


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
    kinds = [kind for pack in packs for kind in pack.read_kinds + (pack.owns if pack.uses_live else ())]
    unplaced = {
        rule.kind for pack in packs for rule in pack.definition.reads.values() if not rule.is_namespaced
    }
    unplaced |= {pack.kind for pack in packs if not pack.is_namespaced}
    objects = {}
    for document in documents:
        value = document.value
        # A file that SOPS has encrypted does not hold what the cluster will.
        if (dig(value, "apiVersion"), dig(value, "kind")) not in kinds or "sops" in value:
            continue
        if mistakes := [item for item in Catalog().check(value) if item.path[:1] == ("metadata",)]:
            problems += map(document.locate, mistakes)
        elif name := dig(value, "metadata", "name"):
            kind = Kind.of(value)
            has_none = kind in unplaced or Catalog().is_namespaced(kind) is False
            place = "" if has_none else value["metadata"].get("namespace") or namespace
            objects[kind.object_id(place, name)] = value | {
                "metadata": value["metadata"] | {"namespace": place}
            }
    return objects
