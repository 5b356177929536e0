"""The schema that the API server gets for a spec with renamed fields. It takes each under either name.

The server fills in defaults whenever it reads a resource, so a default under one name would hide a
value under the other. What this schema cannot default or demand, the engine does.
"""

import json
import re
from collections.abc import Iterator

from reconciler.manifests.objects import Json, Schema
from reconciler.manifests.paths import FieldPath
from reconciler.manifests.schemas import cel
from reconciler.packs.schema.check import walk
from reconciler.packs.schema.rename_rules import for_both_names
from reconciler.packs.schema.renames import RENAMED_FROM, new_names
from reconciler.packs.schema.spec import DEPRECATED, map_fields

_ALTERNATIVES = ("allOf", "anyOf", "oneOf", "not")


def with_both_names(schema: Schema, path: FieldPath = ()) -> Schema:
    renamed = {name for inner, _ in walk(schema, ()) for name in new_names(inner).values()}
    if not renamed:
        return schema
    result, own = map_fields(schema, path, with_both_names), new_names(schema)
    for old, new in own.items():
        field = dict(result["properties"][new])
        del field[RENAMED_FROM]
        if "default" in field:
            note = f"Defaults to {json.dumps(field.pop('default'))}."
            field["description"] = f"{field.get('description', '')} {note}".strip()
        result["properties"] |= {new: field, old: field | {DEPRECATED: f"it is now called {new}."}}
    lists = {
        "required": [name for name in schema.get("required", ()) if name not in own.values()],
        cel.RULES: [*_rules(schema), *_rules_against_a_change_of_both(schema)],
    }
    left_to_the_engine = [key for key in _ALTERNATIVES if _mentions(schema.get(key), renamed)]
    left_to_the_engine += ["minProperties", "maxProperties"] * bool(own)
    kept = {key: value for key, value in result.items() if key not in (*lists, *left_to_the_engine)}
    return kept | {key: items for key, items in lists.items() if items}


def _rules(schema: Schema) -> Iterator[Schema]:
    for rule in schema.get(cel.RULES, ()):
        if (text := for_both_names(rule["rule"], schema)) == rule["rule"]:
            yield rule
        elif text is not None:
            yield {"message": f"failed rule: {' '.join(rule['rule'].split())}"} | rule | {"rule": text}


def _rules_against_a_change_of_both(schema: Schema) -> Iterator[Schema]:
    """A field's rules with `oldSelf` do not run when it takes its other name, so its value must then stay."""
    for old, new in new_names(schema).items():
        rules = (
            rule for inner, _ in walk(schema["properties"][new], ()) for rule in inner.get(cel.RULES, ())
        )
        if not any(re.search(r"\boldSelf\b", rule["rule"]) for rule in rules):
            continue
        a, b = (cel.spellings(name)[-1] for name in (old, new))
        field = schema["properties"][new]
        if any("properties" in inner for inner, _ in walk(field, ())):
            continue  # CEL cannot compare objects of two types
        takes_new = f"has(self.{b}) && !has(oldSelf.{b}) && has(oldSelf.{a})"
        takes_old = f"!has(self.{b}) && has(self.{a}) && has(oldSelf.{b})"
        yield {
            "rule": f"{takes_new} ? self.{b} == oldSelf.{a} : {takes_old} ? self.{a} == oldSelf.{b} : true",
            "message": f"{old} and {new} are one field: change its name and its value in separate updates",
        }


def _mentions(alternatives: Json, names: set[str]) -> bool:
    if isinstance(alternatives, dict):
        return _mentions([*alternatives, *alternatives.values()], names)
    if isinstance(alternatives, list):
        return any(_mentions(item, names) for item in alternatives)
    return alternatives in names
