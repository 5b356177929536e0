"""What a new revision of the packs means for stored resources and for the reconciler's permissions."""

import json
from collections.abc import Iterator, Sequence

from reconciler.manifests.objects import Json, Schema, same
from reconciler.manifests.paths import FieldPath, Item, format_path, parse_path
from reconciler.manifests.schemas.cel import RULES
from reconciler.manifests.schemas.validation import (
    INT_OR_STRING,
    LIST_KEYS,
    LIST_TYPE,
    PRESERVE_UNKNOWN,
    field_schema,
)
from reconciler.packs.install.permissions import needed_permissions
from reconciler.packs.pack import Pack
from reconciler.packs.schema.check import walk
from reconciler.packs.schema.renames import name_in, new_names, spellings
from reconciler.preview.report import Concern, Consequence

_MIGRATE = "reconciler migrate --live must have finished in every cluster"
_LOWER_BOUNDS = ("minimum", "minLength", "minItems", "minProperties")
_UPPER_BOUNDS = ("maximum", "maxLength", "maxItems", "maxProperties")
_OTHER_CONSTRAINTS = (
    "pattern",
    "format",
    "multipleOf",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    LIST_TYPE,
    LIST_KEYS,
)


def compare_packs(before: Sequence[Pack], after: Sequence[Pack]) -> Iterator[Consequence]:
    old, new = ({pack.kind.group_kind: pack for pack in packs} for packs in (before, after))
    for key, pack in old.items():
        if key not in new:
            message = (
                f"{pack.kind.name} has no pack any more: its resources keep running, but are not reconciled"
            )
            yield Consequence(Concern.BREAKING_SCHEMA, message)
        elif pack.digest != new[key].digest:
            yield from _compare_versions(pack, new[key])
            yield from _compare_definitions(pack, new[key])
    had, needs = needed_permissions(before), needed_permissions(after)
    for target, need in needs.items():
        each = (need._replace(verbs=(verb,)) for verb in need.verbs)
        if added := [one.verbs[0] for one in each if not any(old.covers(one) for old in had.values())]:
            yield Consequence(Concern.PERMISSION, f"the reconciler now needs {', '.join(added)} on {target}")


def _compare_versions(before: Pack, after: Pack) -> Iterator[Consequence]:
    kind, old, new = after.kind.name, before.definition.version, after.definition.version
    if old != new:
        message = f"{kind}: the pack's version changes from {old or 'none'} to {new or 'none'}"
        yield Consequence(Concern.NOTE, message)
    elif new:
        yield Consequence(Concern.NOTE, f"{kind}: the pack changes, but its version stays {new}")


def _compare_definitions(before: Pack, after: Pack) -> Iterator[Consequence]:
    kind, old, new = after.kind.name, before.definition.resource, after.definition.resource
    identity = {
        "plural": (old.plural, new.plural),
        "scope": (old.scope, new.scope),
    }
    breaks = [f"its {key} changes from {was} to {now}" for key, (was, now) in identity.items() if was != now]
    if before.kind not in after.kinds:
        remedy = f"list {old.version} under resource.olderVersions"
        breaks.insert(0, f"its version changes from {old.version} to {new.version}: {remedy}")
    breaks += [f"metadata.name {text}" for text in _narrowings(old.name_schema or {}, new.name_schema or {})]
    for path, old_field, new_field in _pairs(before.spec_schema, after.spec_schema, ("spec",)):
        breaks += [f"{format_path(path)} {text}" for text in _narrowings(old_field, new_field)]
        if new_field:
            yield from _renames(kind, path, old_field, new_field)
        if new_field and "default" in old_field and not same(old_field["default"], new_field.get("default")):
            message = (
                f"{kind}: the default of {format_path(path)} changes, but stored resources keep the old one"
            )
            yield Consequence(Concern.NOTE, message)
    yield from (Consequence(Concern.BREAKING_SCHEMA, f"{kind}: {text}") for text in breaks)
    yield from _served_versions(before, after)
    if (
        before.spec_schema != after.spec_schema
        or before.kinds != after.kinds
        or before.definition.status_schema != after.definition.status_schema
        or (after.definition.version and not before.definition.version)
    ):
        yield Consequence(Concern.NOTE, f"{kind}: the schema changes, so apply the output of reconciler crd")


def _served_versions(before: Pack, after: Pack) -> Iterator[Consequence]:
    kind, old, new = after.kind.name, before.definition.resource, after.definition.resource
    if old.version in after.older_versions:
        message = f"{kind}: its version changes from {old.version} to {new.version}, and both are served"
        yield Consequence(Concern.NOTE, message)
    for version in before.older_versions:
        if version not in (new.version, *after.older_versions):
            yield Consequence(
                Concern.BREAKING_SCHEMA, f"{kind}: {version} is no longer served, so {_MIGRATE}"
            )
    scale = after.definition.scale or {}
    path = parse_path(scale["specReplicasPath"][1:]) if scale else ("spec",)
    old_paths = [*spellings(path[1:], after.spec_schema)][1:]
    if (
        before.definition.scale
        and parse_path(before.definition.scale["specReplicasPath"][1:])[1:] in old_paths
    ):
        message = f"{kind}: autoscalers cannot read a resource's scale until it has {format_path(path)}"
        yield Consequence(Concern.BREAKING_SCHEMA, f"{message}, so migrate at once")


def _renames(kind: str, path: FieldPath, old: Schema, new: Schema) -> Iterator[Consequence]:
    for was, name in new_names(new).items():
        if was in old.get("properties", {}):
            message = f"{kind}: {format_path((*path, was))} is renamed to {name}, and both names work"
            yield Consequence(Concern.NOTE, message)
    for was in sorted(new_names(old).keys() - {*new_names(new), *new.get("properties", {})}):
        message = f"{kind}: the old name {format_path((*path, was))} no longer works, so {_MIGRATE}"
        yield Consequence(Concern.BREAKING_SCHEMA, message)


def _pairs(
    old: Schema, new: Schema | None, path: FieldPath
) -> Iterator[tuple[FieldPath, Schema, Schema | None]]:
    yield path, old, new
    if new is None or old.get("type") != new.get("type"):
        return
    anything = {PRESERVE_UNKNOWN: True} if new.get(PRESERVE_UNKNOWN) else None
    for name, field in old.get("properties", {}).items():
        # Only the new schema can make a name go on working.
        successor = field_schema(new, new_names(new).get(name, name)) or anything
        yield from _pairs(field, successor, (*path, name))
    for keyword in ("items", "additionalProperties"):
        if keyword in old:
            yield from _pairs(old[keyword], new.get(keyword) or anything, (*path, Item()))


def _types(schema: Schema) -> set[Json]:
    if schema.get(INT_OR_STRING):
        return {"integer", "string"}
    return {"integer", "number"} if schema.get("type") == "number" else {schema.get("type")}


def _narrowings(old: Schema, new: Schema | None) -> Iterator[str]:
    """The ways in which a value that was valid may no longer be."""
    if new is None:
        yield "is removed, and its stored values are dropped"
        return
    if _types(new) != {None} and not _types(old) <= _types(new):
        yield f"changes type from {old.get('type', 'any')} to {new.get('type', 'int-or-string')}"
        return
    for name in new.get("required", ()):
        was_required = name_in(old, name, new) in old.get("required", ())
        if not was_required and "default" not in new.get("properties", {}).get(name, {}):
            yield f"now requires {name}"
    if old.get(PRESERVE_UNKNOWN) and not new.get(PRESERVE_UNKNOWN):
        yield "no longer keeps unknown fields"
    yield from _tighter_constraints(old, new)
    rules = {rule["rule"] for rule in old.get(RULES, ())}
    for was, name in (
        (pair for inner, _ in walk(new, ()) for pair in new_names(inner).items()) if rules else ()
    ):
        rules |= {rule.replace(f".{was}", f".{name}") for rule in rules}
    yield from (f"has a new rule: {rule['rule']}" for rule in new.get(RULES, ()) if rule["rule"] not in rules)


def _tighter_constraints(old: Schema, new: Schema) -> Iterator[str]:
    if "enum" in new and "enum" not in old:
        yield f"now allows only {json.dumps(new['enum'])}"
    elif lost := [value for value in old.get("enum", ()) if value not in new.get("enum", [value])]:
        yield f"no longer allows {', '.join(map(json.dumps, lost))}"
    for keyword, value in new.items():
        was = old.get(keyword)
        if (
            (keyword in _LOWER_BOUNDS and (was is None or value > was))
            or (keyword in _UPPER_BOUNDS and (was is None or value < was))
            or (keyword in _OTHER_CONSTRAINTS and value not in (was, False, "atomic"))
        ):
            yield f"now has {keyword} {json.dumps(value)}"
