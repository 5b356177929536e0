"""`x-renamed-from`: translates specs between a field's old name and its current one.

A stored resource keeps the name that it was written with. Templates, rules and paths see only the new one.
"""

from collections.abc import Iterator
from typing import NamedTuple

from reconciler.manifests.objects import Json, Schema
from reconciler.manifests.paths import FieldPath
from reconciler.manifests.problems import Category, Problem
from reconciler.manifests.schemas.validation import field_schema

RENAMED_FROM = "x-renamed-from"
MIGRATE = "run reconciler migrate"


class OldName(NamedTuple):
    """A place where a value uses a field's old name."""

    # As the value spells it, so it ends in the old name.
    path: FieldPath
    new_name: str
    schema: Schema
    # The new name is set too, and wins.
    is_shadowed: bool

    def warning(self, remedy: str = MIGRATE) -> Problem:
        if self.is_shadowed:
            message = f"has no effect, as its new name {self.new_name} is set too: remove it"
            return Problem(message, self.path, is_warning=True, category=Category.IGNORED)
        message = f"is now called {self.new_name}: {remedy}"
        return Problem(message, self.path, is_warning=True, category=Category.DEPRECATED)


def new_names(schema: Schema) -> dict[str, str]:
    """Of an object's own fields, by their old names."""
    fields = schema.get("properties", {})
    return {field[RENAMED_FROM]: name for name, field in fields.items() if RENAMED_FROM in field}


def old_names_in(value: Json, schema: Schema, path: FieldPath) -> Iterator[OldName]:
    if isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            yield from old_names_in(item, schema["items"], (*path, index))
    elif isinstance(value, dict):
        renamed = new_names(schema)
        for key, item in value.items():
            name = renamed.get(key) or key
            field = field_schema(schema, name) or {}
            is_shadowed = name != key and value.get(name) is not None
            if name != key:
                yield OldName((*path, key), name, field, is_shadowed)
            if not is_shadowed:
                yield from old_names_in(item, field, (*path, key))


def with_new_names(value: Json, schema: Schema) -> Json:
    """A copy. Where both names are set the new one wins, as the old may be a default that was once stored."""
    if isinstance(value, list) and "items" in schema:
        return [with_new_names(item, schema["items"]) for item in value]
    if not isinstance(value, dict):
        return value
    renamed, result = new_names(schema), dict[str, Json]()
    for key, item in value.items():
        name = renamed.get(key) or key
        if result.get(name) is None or (name == key and item is not None):
            result[name] = with_new_names(item, field_schema(schema, name) or {})
    return result


def spelt_like(value: Json, model: Json, schema: Schema) -> Json:
    """`value`, which has the new names, with the old ones wherever `model` uses those."""
    if isinstance(value, list) and isinstance(model, list) and "items" in schema:
        spelt = [spelt_like(item, like, schema["items"]) for item, like in zip(value, model, strict=False)]
        return spelt + value[len(spelt) :]
    if not (isinstance(value, dict) and isinstance(model, dict)):
        return value
    keys = {name: _key_in(model, name, schema) for name in value}
    return {
        key: spelt_like(value[name], model.get(key), field_schema(schema, name) or {})
        for name, key in keys.items()
    }


def path_in(model: Json, path: FieldPath, schema: Schema) -> FieldPath:
    """A path that has the new names, as `model` spells it."""
    if not path:
        return path
    step, rest = path[0], path[1:]
    if isinstance(step, int) and isinstance(model, list) and step < len(model):
        return (step, *path_in(model[step], rest, schema.get("items", {})))
    if isinstance(step, str) and isinstance(model, dict):
        key = _key_in(model, step, schema)
        return (key, *path_in(model.get(key), rest, field_schema(schema, step) or {}))
    return path


def _key_in(model: dict[str, Json], name: str, schema: Schema) -> str:
    old: str = schema.get("properties", {}).get(name, {}).get(RENAMED_FROM, name)
    return old if old in model and model.get(name) is None else name


def translated(value: Json, source: Schema, target: Schema, *, keeps_both: bool = False) -> Json:
    """From one revision's names to another's. Either may be the one that declares a rename."""
    if isinstance(value, list) and "items" in source and "items" in target:
        return [translated(item, source["items"], target["items"], keeps_both=keeps_both) for item in value]
    if not isinstance(value, dict):
        return value
    result = dict(value) if keeps_both else {}
    for name, item in value.items():
        key = name_in(target, name, source)
        schemas = field_schema(source, name) or {}, field_schema(target, key) or {}
        result[key] = translated(item, *schemas, keeps_both=keeps_both)
    return result


def name_in(target: Schema, name: str, source: Schema) -> str:
    """What one revision of an object's schema calls a field of another revision."""
    fields = target.get("properties", {})
    if name in fields:
        return name
    old: str = source.get("properties", {}).get(name, {}).get(RENAMED_FROM, name)
    return old if old in fields else new_names(target).get(name, name)


def spellings(path: FieldPath, schema: Schema) -> Iterator[FieldPath]:
    """Every way in which a resource may spell a path. The first has only new names."""
    if not path:
        yield path
        return
    step = path[0]
    field = (field_schema(schema, step) if isinstance(step, str) else schema.get("items")) or {}
    for key in dict.fromkeys([step, field.get(RENAMED_FROM, step)]):
        yield from ((key, *rest) for rest in spellings(path[1:], field))
