"""`live()` in the templates that make objects: the resource's own objects, as the cluster has them."""

from collections.abc import Collection, Mapping
from typing import Any

from jinja2 import TemplateRuntimeError

from reconciler.driver import Resource
from reconciler.manifests.objects import Json, Manifest, ObjectId, dig, is_being_deleted
from reconciler.manifests.paths import FieldPath, Item, format_path
from reconciler.manifests.problems import did_you_mean
from reconciler.manifests.secrets import as_stored
from reconciler.packs.pack import Pack
from reconciler.packs.templating.fragments import to_text
from reconciler.packs.templating.pending import (
    LiveField,
    PartialList,
    PartialMap,
    PendingField,
    refuse_to_skip,
)

# These change with every write, so an object that used them could never come to rest.
_HIDDEN_METADATA = ("resourceVersion", "managedFields")


def refers_to(field: LiveField, id_: ObjectId) -> bool:
    return (field.kind, field.name) == (id_.kind, id_.name) and field.namespace in (None, id_.namespace)


def ambiguity(field: LiveField) -> str:
    return f'live: several objects are called {field.source}: say which, with namespace="..."'


class Uses:
    """What the templates of one render use, and what they go on without.

    Views report here and are not kept here, so that no reference cycle outlives the render.
    """

    def __init__(self, *, may_skip: bool) -> None:
        self._may_skip = may_skip
        # The template that is running, and by template what it has named and what it has skipped.
        self.template = ""
        self.named: dict[str, dict[LiveField, None]] = {}
        self.skipped: dict[str, dict[LiveField, None]] = {}
        # By each object that is named.
        self.uids: dict[LiveField, str | None] = {}
        self._values: dict[LiveField, dict[FieldPath, Json]] = {}

    def at(self, field: LiveField) -> PendingField:
        return PendingField.at(field, self.on_skip)

    def on_skip(self, awaited: tuple[LiveField, ...]) -> None:
        if not self._may_skip:
            refuse_to_skip(awaited)
        self.skipped.setdefault(self.template, {}).update(dict.fromkeys(awaited))

    def note(self, parent: LiveField, key: str | int, value: Json) -> None:
        values = self._values.setdefault(parent.source, {})
        values.pop(parent.path, None)
        # Status keeps a digest of these. A Secret's UID goes into it, so that nobody can test guesses.
        values[(*parent.path, key)] = [self.uids[parent.source], value]

    def values(self) -> dict[str, dict[str, Json]]:
        """By object and field. An Event names the object when one of these has changed."""
        return {
            str(source): {format_path(path): value for path, value in self._values.get(source, {}).items()}
            for source in self.uids
        }


class LiveObjects:
    """For one render."""

    def __init__(
        self,
        pack: Pack,
        resource: Resource,
        objects: Mapping[ObjectId, Manifest],
        expected: Collection[ObjectId],
        uses: Uses,
    ) -> None:
        """`expected` are the objects that are rendered whatever the live values are."""
        self._pack, self._resource, self._objects, self._expected = pack, resource, objects, expected
        self._uses = uses
        self._views: dict[LiveField, Any] = {}

    def live(self, kind: Any, name: Any, namespace: Any = None) -> Any:
        field = LiveField(to_text(kind), to_text(name), None if namespace is None else to_text(namespace))
        owned, uses = [kind.name for kind in self._pack.owns], self._uses
        if field.kind not in owned:
            hint = did_you_mean(field.kind, owned) or ": for an object of others, use reads in pack.yaml"
            raise TemplateRuntimeError(f"live: the pack owns no {field.kind}{hint}")
        uses.named.setdefault(uses.template, {})[field] = None
        if field not in self._views:
            manifest = self._find(field)
            is_there = manifest is not None and not is_being_deleted(manifest)
            uses.uids[field] = dig(manifest, "metadata", "uid")
            self._views[field] = (
                _view(_shown(manifest), field, uses) if manifest and is_there else uses.at(field)
            )
        return self._views[field]

    def _find(self, field: LiveField) -> Manifest | None:
        ids = [id_ for id_ in self._expected if refers_to(field, id_)]
        if not ids and (namespace := self._resource.namespace):
            ids = [kind.object_id(namespace, field.name) for kind in self._pack.owns]
        ids = [id_ for id_ in dict.fromkeys(ids or self._objects) if refers_to(field, id_)]
        found = [self._objects[id_] for id_ in ids if id_ in self._objects]
        if len(found) > 1:
            raise TemplateRuntimeError(ambiguity(field))
        return found[0] if found else None


def _view(value: Json, field: LiveField, uses: Uses) -> Any:
    def below(key: str | int) -> Any:
        return _view(value[key], field._replace(path=(*field.path, key)), uses)

    if isinstance(value, dict):
        return _LiveMap({key: below(key) for key in sorted(value)}).located(value, field, uses)
    if isinstance(value, list):
        return _LiveList(map(below, range(len(value)))).located(value, field, uses)
    return value


class _Located:
    """A part of a live object. What it lacks is pending, as a controller may yet fill that in."""

    _plain: Json
    _field: LiveField
    _uses: Uses

    def located(self, plain: Json, field: LiveField, uses: Uses) -> Any:
        self._plain, self._field, self._uses = plain, field, uses
        return self

    def __getitem__(self, key: Any) -> Any:
        try:
            value = super().__getitem__(key)  # type: ignore[misc]
        except LookupError:
            return self._uses.at(self._field).field(key)
        if isinstance(key, str | int):
            self._uses.note(self._field, key, self._plain[key])
        return value


class _LiveMap(_Located, PartialMap):
    pass


class _LiveList(_Located, PartialList):
    def derived(self, items: list[Any]) -> PartialList:
        return _Selection(items, self._uses.at(self._field._replace(path=(*self._field.path, Item()))))


class _Selection(PartialList):
    """What a filter or a slice has made of a live list, such as the conditions of one type."""

    def __init__(self, items: list[Any], lacking: PendingField) -> None:
        super().__init__(items)
        self._lacking = lacking

    def __getitem__(self, key: Any) -> Any:
        try:
            return super().__getitem__(key)
        except IndexError:
            return self._lacking

    def derived(self, items: list[Any]) -> PartialList:
        return _Selection(items, self._lacking)


def _shown(manifest: Manifest) -> Manifest:
    stored = as_stored(manifest)
    metadata = {key: value for key, value in stored["metadata"].items() if key not in _HIDDEN_METADATA}
    return stored | {"metadata": metadata}
