"""What templates made: checked, and marked as the resource's."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import orjson

from reconciler.driver import Resource
from reconciler.manifests import marks, names
from reconciler.manifests.kinds import JOB
from reconciler.manifests.marks import check_marks
from reconciler.manifests.objects import Json, Kind, Manifest, ObjectId, clone_without_nulls, dig, digest
from reconciler.manifests.problems import Problem, did_you_mean
from reconciler.manifests.schemas.catalog import Catalog
from reconciler.packs.pack import Pack
from reconciler.packs.templating.pending import LiveField, has_placeholder

# The API server refuses a larger request.
MAX_OBJECT_BYTES = 3 << 20
_SET_BY_THE_SERVER = ("uid", "resourceVersion", "managedFields", "ownerReferences", "generateName")
_NOT_IN_A_NAME = frozenset("/%\\\0")
_IDENTITY = [("apiVersion",), ("kind",), ("metadata", "name")]


@dataclass(frozen=True, repr=False)
class Rendered:
    manifest: Manifest
    # Gives a problem with this object the template file and line of its field.
    locate: Callable[[Problem], Problem]
    # The keys of this Secret whose values were generated just now.
    fresh_keys: frozenset[str] = frozenset()
    # The label of the template that made it.
    template: str = ""
    # The live fields that are pending. With any, it has placeholders, and is held.
    awaited: tuple[LiveField, ...] = ()
    # The objects that it cannot be made without, and the length of the longest such chain.
    needs: tuple[ObjectId, ...] = ()
    depth: int = 0
    # A run-once Job that counts as finished without running, as a chart's upgrade hook does at first.
    is_skipped: bool = False
    # It has fields that keep their first value, and was not found to have one. So it may only be created.
    assumes_absence: bool = False

    @cached_property
    def id(self) -> ObjectId:
        return ObjectId.of(self.manifest)

    @cached_property
    def digest(self) -> str:
        return digest(self.manifest)


class HeldTemplate(NamedTuple):
    """It branches or computes on a pending value, so even the names of its objects are unknown."""

    template: str
    awaited: tuple[LiveField, ...]
    # The file and line that does so.
    place: tuple[str, int]


@dataclass(frozen=True, repr=False)
class Rendering:
    """What the templates made, and what they had to wait for."""

    objects: Sequence[Rendered] = ()
    held_templates: Sequence[HeldTemplate] = ()
    # By template: the objects that it gave to `live()`, and the pending fields that it went on without.
    named: Mapping[str, Collection[LiveField]] = field(default_factory=dict)
    skipped: Mapping[str, Collection[LiveField]] = field(default_factory=dict)
    # The rendered object that each of those names stands for.
    sources: Mapping[LiveField, ObjectId] = field(default_factory=dict)
    # The values that the templates took from each live object.
    used_values: Mapping[str, Json] = field(default_factory=dict)
    # The reads that are unknown offline, and that a template branched on.
    guesses: Collection[str] = ()
    generated_values: Collection[str] = ()
    # For `lint`: what in the charts works differently here than with Helm.
    chart_warnings: Sequence[Problem] = ()

    @property
    def unsettled(self) -> dict[str, Collection[LiveField]]:
        """The templates that may render other objects once these fields are known."""
        return {**self.skipped, **{held.template: held.awaited for held in self.held_templates}}

    @cached_property
    def awaited(self) -> list[LiveField]:
        groups = [*(item.awaited for item in self.objects), *self.unsettled.values()]
        return list(dict.fromkeys(awaited for group in groups for awaited in group))


def check_object(value: Json, pack: Pack, resource: Resource) -> Iterator[Problem]:
    if not isinstance(value, dict):
        yield Problem("a document must be a Kubernetes object: check the indentation")
        return
    if missing := [path for path in _IDENTITY if not isinstance(dig(value, *path) or None, str)]:
        yield from (Problem("must be a string that is not empty", path) for path in missing)
        return
    if (kind := Kind.of(value)) not in pack.owns:
        other_versions = [owned.api_version for owned in pack.owns if owned.name == kind.name]
        hint = f", which has it as {other_versions[0]}" if other_versions else ""
        hint = hint or did_you_mean(kind.name, (owned.name for owned in pack.owns)) or ": add it there"
        yield Problem(f"{kind} is not under owns in pack.yaml{hint}", ("kind",))
    yield from _check_metadata(value["metadata"], resource)
    yield from _check_namespace(value, resource)
    if kind == JOB or "annotations" in value["metadata"]:
        yield from _check_job(value)
    try:
        if len(orjson.dumps(value)) > MAX_OBJECT_BYTES:
            yield Problem(f"the object is larger than {MAX_OBJECT_BYTES >> 20} MiB: split it")
    except TypeError as error:
        yield Problem(f"the object cannot be written as JSON: {error}")


def has_identity(value: Json) -> bool:
    """False if a placeholder stands in its name, or in anything else that says how it is treated."""
    metadata = dig(value, "metadata")
    if not isinstance(metadata, dict):
        return False
    annotations = metadata.get("annotations") or {}
    texts = [dig(value, *path) for path in _IDENTITY] + [metadata.get("namespace"), metadata.get("labels")]
    texts += [annotations, *(dig(annotations, mark) for mark in marks.MARKS)]
    return not any(map(has_placeholder, texts))


def _check_namespace(value: Manifest, resource: Resource) -> Iterator[Problem]:
    namespace, path = value["metadata"].get("namespace"), ("metadata", "namespace")
    if resource.namespace:
        if namespace not in (None, resource.namespace):
            yield Problem("a resource owns objects only in its own namespace: remove it", path)
    elif namespace is not None and not (isinstance(namespace, str) and names.DNS_LABEL.fullmatch(namespace)):
        yield Problem("must be at most 63 lower-case letters, digits and '-'", path)
    elif Catalog().is_namespaced(Kind.of(value)) is (namespace is None):
        yield Problem(
            f"a {value['kind']} has none: remove it"
            if namespace
            else "is required, as the resource has none",
            path,
        )


def _check_job(value: Manifest) -> Iterator[Problem]:
    is_job, runs_once = Kind.of(value) == JOB, marks.is_set(value, names.RUN_ONCE)
    for mark in () if is_job else (names.RUN_ONCE, names.ON_DELETE):
        if marks.is_set(value, mark):
            yield Problem("is only for Jobs: remove it", ("metadata", "annotations", mark))
    if is_job and not runs_once and dig(value, "spec", "ttlSecondsAfterFinished") is not None:
        message = (
            f"the Job would run again each time that it is cleaned up: "
            f'annotate it with {names.RUN_ONCE}: "true"'
        )
        yield Problem(message, ("spec", "ttlSecondsAfterFinished"))


def _check_metadata(metadata: Manifest, resource: Resource) -> Iterator[Problem]:
    if metadata["name"] in (".", "..") or not _NOT_IN_A_NAME.isdisjoint(metadata["name"]):
        yield Problem("is not a name that Kubernetes allows: remove any /, \\ or %", ("metadata", "name"))
    for key in _SET_BY_THE_SERVER:
        if key in metadata:
            yield Problem("is not for a template to set: remove it", ("metadata", key))
    maps = [key for key in ("labels", "annotations") if not isinstance(metadata.get(key) or {}, dict)]
    yield from (Problem("must be a map", ("metadata", key)) for key in maps)
    if not maps:
        yield from check_marks(metadata.get("annotations") or {})
        for key, value in (metadata.get("labels") or {}).items():
            if key.startswith(names.PREFIX) and resource.labels.get(key) != value:
                yield Problem("the reconciler sets its own labels: remove it", ("metadata", "labels", key))


def with_owner_metadata(output: Manifest, resource: Resource) -> Manifest:
    """Adds the owner labels and the namespace.

    The resource's own labels are not copied: Argo CD and Flux would prune objects that carry them.
    """
    value: Manifest = clone_without_nulls(output)
    metadata = value["metadata"]
    if marks.is_set(value, names.KEEP):
        metadata["annotations"] = names.NO_PRUNE | metadata["annotations"]
    labels = (metadata.get("labels") or {}) | dict(resource.labels)
    identity = {"name": metadata["name"]} | ({"namespace": resource.namespace} if resource.namespace else {})
    return value | {"metadata": identity | metadata | identity | {"labels": labels}}
