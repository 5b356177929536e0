"""Checks a pack's `olderVersions` and `x-renamed-from`."""

import re
from collections.abc import Iterator
from typing import Any

from reconciler.manifests.objects import Json, Schema
from reconciler.manifests.paths import FieldPath
from reconciler.manifests.problems import Problem
from reconciler.manifests.schemas.cel import RULES
from reconciler.manifests.schemas.validation import LIST_KEYS
from reconciler.packs.schema.check import walk
from reconciler.packs.schema.renames import RENAMED_FROM, new_names


def check_renames(definition: dict[str, Any]) -> Iterator[Problem]:
    resource = definition["resource"]
    if resource["version"] in resource.get("olderVersions", ()):
        yield Problem("has the current version: remove it", ("resource", "olderVersions"))
    elsewhere = [*walk(definition["statusSchema"], ("statusSchema",))]
    for name, request in definition["requests"].items():
        for key, parameter in request["parameters"].items():
            elsewhere.append((parameter, ("requests", name, "parameters", key)))
    schemas = list(walk(definition["schema"], ("schema",)))
    fields = {
        (*path, "properties", name) for schema, path in schemas for name in schema.get("properties", ())
    }
    for schema, path in (*elsewhere, *schemas):
        if RENAMED_FROM in schema and path not in fields:
            yield Problem("is only for a named field of the spec: remove it", (*path, RENAMED_FROM))
    if any(RENAMED_FROM in schema for schema, _ in schemas):
        for schema, path in schemas:
            yield from _check_names(schema, path)
            yield from _check_what_only_the_server_does(schema, path)


def _check_names(schema: Schema, path: FieldPath) -> Iterator[Problem]:
    fields = schema.get("properties", {})
    for name, field in fields.items():
        if (old := field.get(RENAMED_FROM)) is None:
            continue
        place = (*path, "properties", name, RENAMED_FROM)
        if not old or "." in old:
            yield Problem("must be the field's old name in the same object: a field cannot move", place)
        elif old in fields or (path == ("schema",) and old == "patches"):
            yield Problem(f"{old} is still a field: remove that one, or the rename", place)
        elif (other := new_names(schema)[old]) != name:
            yield Problem(f"{other} is also renamed from {old}: keep one", place)


def _check_what_only_the_server_does(schema: Schema, path: FieldPath) -> Iterator[Problem]:
    from reconciler.packs.schema.rename_rules import for_both_names  # few packs have renames

    for key in schema.get(LIST_KEYS, ()):
        if key in new_names(schema.get("items", {})).values():
            message = "a list's key cannot be renamed: keep its name, or make the list atomic"
            yield Problem(message, (*path, "items", "properties", key, RENAMED_FROM))
    # The server would store it under the new name, where it would win over what people set under the old.
    if RENAMED_FROM not in schema and (name := _renamed_field_in(schema.get("default"), schema)):
        yield Problem(f"sets the renamed field {name}: give that field its own default", (*path, "default"))
    for index, rule in enumerate(schema.get(RULES, ())):
        if re.search(r"\boldSelf\b", rule["rule"]) and for_both_names(rule["rule"], schema) is None:
            message = (
                "uses oldSelf and a renamed field, in a way that cannot be rewritten for both names: "
                "move the rule to that field, or name the field by a plain path such as self.a.b"
            )
            yield Problem(message, (*path, RULES, index, "rule"))


def _renamed_field_in(default: Json, schema: Schema) -> str | None:
    for name, item in default.items() if isinstance(default, dict) else ():
        field = schema.get("properties", {}).get(name, {})
        if renamed := name if RENAMED_FROM in field else _renamed_field_in(item, field):
            return str(renamed)
    return None
