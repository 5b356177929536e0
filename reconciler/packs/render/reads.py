"""The objects that a resource reads, and how templates see them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from reconciler.driver import Resource
from reconciler.manifests import names
from reconciler.manifests.objects import Json, Manifest
from reconciler.manifests.paths import FieldPath, Item, select
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.queries import Query
from reconciler.manifests.secrets import LAST_APPLIED, as_stored
from reconciler.packs.definition import ReadRule
from reconciler.packs.pack import Pack
from reconciler.packs.render.rendered import Rendered
from reconciler.packs.templating.pending import LiveField, PendingRead, UnknownObject, refuse_to_skip
from reconciler.packs.templating.sandbox import with_declared_fields


class Read(NamedTuple):
    # The key under `reads` in pack.yaml.
    alias: str
    query: Query
    is_optional: bool
    # In a namespace other than the resource's.
    is_foreign: bool = False

    def __str__(self) -> str:
        query = self.query
        what = f"{query.kind.name}/{query.name}" if query.name else f"{query.kind.name} with {query.selector}"
        return f"{what} in {query.namespace}" if self.is_foreign else what


# The objects that each read found. No entry means unknown, as in an offline render.
Readings = Mapping[Read, Sequence[Manifest]]


def wanted_reads(pack: Pack, resource: Resource) -> list[Read]:
    """Raises InputError if the spec holds something other than a name."""
    return [read for alias, rule in pack.definition.reads.items() for read in _reads(alias, rule, resource)]


def _reads(alias: str, rule: ReadRule, resource: Resource) -> Iterator[Read]:
    place = ("metadata", "name")
    named = (
        select(resource.manifest, rule.name_from)
        if rule.name_from
        else [(place, _filled(rule.name, resource))]
    )
    for path, name in named:
        if not (name or rule.selector):
            continue
        if name and not (isinstance(name, str) and rule.allows_name(name)):
            what = (
                f"must be the name of a {rule.kind.name}"
                if rule.name_from
                else f"makes no name for reads.{alias}"
            )
            is_local = rule.name_from and rule.is_namespaced and not (rule.namespace or rule.namespace_from)
            raise InputError(Problem(what + " in this namespace" * bool(is_local), path))
        namespace = _namespace(rule, resource, path) if rule.is_namespaced else ""
        is_foreign = namespace not in ("", resource.namespace)
        reader = resource.namespace or f"{resource.manifest['kind']}/{resource.name}"
        query = Query(
            rule.kind,
            namespace,
            name,
            _labels(alias, rule, resource),
            rule.limit,
            reader if is_foreign and not rule.is_fixed else "",
        )
        yield Read(alias, query, rule.is_optional or bool(rule.selector), is_foreign)


def _filled(text: str | None, resource: Resource) -> str:
    return (text or "").replace("{name}", resource.name).replace("{namespace}", resource.namespace)


def _labels(alias: str, rule: ReadRule, resource: Resource) -> tuple[tuple[str, str], ...]:
    labels = tuple((key, _filled(value, resource)) for key, value in sorted(rule.selector.items()))
    if not all(names.LABEL_VALUE.fullmatch(value) for _, value in labels):
        message = f"is too long for a label in the selector of reads.{alias}: shorten it"
        raise InputError(Problem(message, ("metadata", "name")))
    return labels


def _namespace(rule: ReadRule, resource: Resource, name_path: FieldPath) -> str:
    path: FieldPath = ("metadata", "name")
    given: Json = _filled(rule.namespace, resource)
    if rule.namespace_from:
        # Each name in a list goes with the namespace in the same item.
        path = tuple(
            name_path[at] if isinstance(step, Item) else step for at, step in enumerate(rule.namespace_from)
        )
        given = next((value for _, value in select(resource.manifest, path)), None)
    namespace = given or resource.namespace
    if not (isinstance(namespace, str) and names.DNS_LABEL.fullmatch(namespace)):
        raise InputError(Problem(f"must give the namespace of a {rule.kind.name}", path))
    return namespace


def require_within_limits(readings: Readings) -> None:
    for read, objects in readings.items():
        if len(objects) > read.query.limit:
            raise InputError(
                Problem(
                    f"there are more than {read.query.limit} of {read}: "
                    f"label fewer, or raise reads.{read.alias}.limit in pack.yaml"
                )
            )


def own_objects_read(reads: Iterable[Read], objects: Sequence[Rendered]) -> dict[Read, str]:
    """The reads that name one of the rendered objects, each with the remedy."""
    ids = {item.id for item in objects}
    return {
        read: f"the pack itself renders {read}, so reads.{read.alias} cannot wait for it: "
        f'remove that read, and use live("{read.query.kind.name}", "{read.query.name}")'
        for read in reads
        if not read.is_optional and read.query.kind.object_id(read.query.namespace, read.query.name) in ids
    }


def for_templates(
    pack: Pack, resource: Resource, readings: Readings, on_guess: Callable[[str], None] | None
) -> dict[str, Any]:
    """Without `on_guess`, an object that is unknown is pending."""
    reads, result = wanted_reads(pack, resource), {}
    for alias, rule in pack.definition.reads.items():
        objects: list[Any] = []
        for read in (read for read in reads if read.alias == alias):
            if read in readings:
                objects += (_view(manifest, read) for manifest in readings[read])
            elif on_guess is None:
                field = LiveField(read.query.kind.name, read.query.name or "*", None, is_certain=False)
                objects.append(PendingRead.at(field, refuse_to_skip))
            else:
                objects.append(UnknownObject(str(read), on_guess, exists=not read.is_optional))
        is_unknown_list = rule.selector and objects and isinstance(objects[0], UnknownObject | PendingRead)
        result[alias] = objects if rule.is_list and not is_unknown_list else next(iter(objects), None)
    return result


def _view(manifest: Manifest, read: Read) -> Any:
    """The object as templates see it: without server metadata, so files and clusters render alike."""
    stored = as_stored(manifest)
    metadata = {key: stored["metadata"].get(key) or {} for key in ("labels", "annotations")}
    metadata["annotations"] = {
        key: value
        for key, value in metadata["annotations"].items()
        if key not in (LAST_APPLIED, names.SOURCE, names.READABLE_BY)
    }
    metadata["name"] = stored["metadata"]["name"]
    if read.is_foreign:
        metadata["namespace"] = read.query.namespace
    empty: Manifest = {"data": {}} if read.query.kind.name in ("Secret", "ConfigMap") else {}
    return with_declared_fields(empty | stored | {"metadata": metadata}, {})
