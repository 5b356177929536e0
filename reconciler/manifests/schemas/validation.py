"""Defaults and validates values against a structural OpenAPI schema, as the API server does.

A general JSON Schema validator does not fit: Kubernetes refuses unknown fields, drops nulls,
and has list types and int-or-string.
"""

import json
from collections.abc import Iterator

from reconciler.manifests.objects import Json, Schema, canonical, clone
from reconciler.manifests.paths import FieldPath
from reconciler.manifests.problems import Category, Problem, did_you_mean
from reconciler.manifests.quantity import parse_quantity
from reconciler.manifests.schemas.constraints import CONSTRAINTS, broken_constraints

INT_OR_STRING = "x-kubernetes-int-or-string"
PRESERVE_UNKNOWN = "x-kubernetes-preserve-unknown-fields"
EMBEDDED_RESOURCE = "x-kubernetes-embedded-resource"
LIST_TYPE = "x-kubernetes-list-type"
LIST_KEYS = "x-kubernetes-list-map-keys"
# Only in the schemas of built-in kinds, whose quantities may also be written as 0.5.
QUANTITY = "x-quantity"

_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
}
_ANY_STRING = {"type": "string"}
_ALTERNATIVES = frozenset(["allOf", "anyOf", "oneOf", "not"])
_BEYOND_TYPES = CONSTRAINTS | _ALTERNATIVES
_NOUNS = {
    dict: "a map",
    list: "a list",
    str: "a string",
    int: "an integer",
    float: "a number",
    bool: "a boolean",
    type(None): "null",
}


def field_schema(schema: Schema, name: str) -> Schema | None:
    field = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
    return field if isinstance(field, dict) else None


def with_defaults(value: Json, schema: Schema) -> Json:
    """Leaves `value` as it is. A null counts as left out, unless the field is nullable."""
    if value is None and "default" in schema and not schema.get("nullable"):
        value = clone(schema["default"])
    if isinstance(value, list) and "items" in schema:
        return [with_defaults(item, schema["items"]) for item in value]
    if not isinstance(value, dict):
        return value
    missing = {
        name: clone(field["default"])
        for name, field in schema.get("properties", {}).items()
        if "default" in field and name not in value
    }
    result = {}
    for name, item in (value | missing).items():
        field = field_schema(schema, name)
        filled = item if field is None or type(item) is str else with_defaults(item, field)
        if filled is not None or field is None or field.get("nullable"):
            result[name] = filled
    return result


def validate(value: Json, schema: Schema, path: FieldPath = (), *, strict: bool = True) -> Iterator[Problem]:
    """`strict` refuses fields that the schema does not name."""
    problems: list[Problem] = []
    _check(value, schema, path, strict, problems)
    return iter(problems)


def _check(value: Json, schema: Schema, path: FieldPath, strict: bool, problems: list[Problem]) -> None:
    """It runs for every value of every object, so it fills a list: nested generators cost twice as much."""
    type_ = type(value)
    if type_ not in _TYPES.get(schema.get("type", ""), ()) or QUANTITY in schema:
        if value is None and schema.get("nullable"):
            return
        if mismatch := _type_mismatch(value, schema):
            problems.append(Problem(mismatch, path))
            return
    if isinstance(value, dict):
        _check_fields(value, schema, path, strict, problems)
    elif isinstance(value, list):
        _check_items(value, schema, path, strict, problems)
    if type_ is not int and _BEYOND_TYPES.isdisjoint(schema):
        return
    for message in broken_constraints(value, schema):
        # CEL rules may parse a value that has a format, or index a table by an enum.
        is_usable = "enum" not in schema and not (type_ is str and "format" in schema)
        problems.append(Problem(message, path, category=Category.WELL_TYPED if is_usable else Category.OTHER))
    if not _ALTERNATIVES.isdisjoint(schema):
        problems += _check_alternatives(value, schema, path)


def _type_mismatch(value: Json, schema: Schema) -> str | None:
    if schema.get(QUANTITY):
        return None if parse_quantity(value) is not None else "must be a quantity, such as 500m or 1Gi"
    expected = (int, str) if schema.get(INT_OR_STRING) else _TYPES.get(schema.get("type", ""))
    if expected is None or type(value) in expected:
        return None
    wanted = "a number" if float in expected else " or ".join(_NOUNS[type_] for type_ in expected)
    message = f"must be {wanted}, not {_NOUNS[type(value)]}"
    if str in expected and isinstance(value, int | float):
        return f"{message}: quote it"
    if isinstance(value, str) and expected[0] in (int, bool):
        is_quoted = value.lstrip("-").replace(".", "", 1).isdigit() or value.lower() in ("true", "false")
        return f"{message}: remove the quotes" if is_quoted else message
    return message


def _check_fields(
    value: dict[str, Json], schema: Schema, path: FieldPath, strict: bool, problems: list[Problem]
) -> None:
    properties, others = schema.get("properties", {}), schema.get("additionalProperties")
    for name, item in value.items():
        field = properties.get(name, others)
        if isinstance(field, dict):
            if type(item) is not str or field != _ANY_STRING:
                _check(item, field, (*path, name), strict, problems)
        elif strict and others is not True and not schema.get(PRESERVE_UNKNOWN):
            if schema.get(EMBEDDED_RESOURCE) and name in ("apiVersion", "kind", "metadata"):
                continue
            known = f"; known fields: {', '.join(properties)}" if 0 < len(properties) <= 12 else ": remove it"
            message = f"unknown field{did_you_mean(name, properties) or known}"
            problems.append(Problem(message, (*path, name), category=Category.WELL_TYPED))
    for name in schema.get("required", ()):
        if name not in value:
            problems.append(Problem("is required: add it", (*path, name)))


def item_key(item: Json, schema: Schema) -> bytes | None:
    """What must be unique about an item of this list, if anything."""
    if schema.get(LIST_TYPE) == "set":
        return canonical(item)
    if LIST_KEYS not in schema or not isinstance(item, dict):
        return None
    fields = schema["items"].get("properties", {})
    return canonical([item.get(key, fields.get(key, {}).get("default")) for key in schema[LIST_KEYS]])


def _check_items(
    value: list[Json], schema: Schema, path: FieldPath, strict: bool, problems: list[Problem]
) -> None:
    first_with_key: dict[bytes, int] = {}
    for index, item in enumerate(value):
        if "items" in schema:
            _check(item, schema["items"], (*path, index), strict, problems)
        key = item_key(item, schema) if len(value) > 1 else None
        if key is not None and (first := first_with_key.setdefault(key, index)) != index:
            what = " and ".join(schema.get(LIST_KEYS, ["value"]))
            message = f"has the same {what} as item {first}: change or remove one"
            problems.append(Problem(message, (*path, index)))


def _check_alternatives(value: Json, schema: Schema, path: FieldPath) -> Iterator[Problem]:
    def problems(alternative: Schema) -> list[Problem]:
        return list(validate(value, alternative, path, strict=False))

    for part in schema.get("allOf", ()):
        yield from problems(part)
    if "not" in schema and not problems(schema["not"]):
        yield Problem(f"must not match {json.dumps(schema['not'])}", path)
    for keyword in ("anyOf", "oneOf"):
        failures = [problems(alternative) for alternative in schema.get(keyword, ())]
        if failures and all(failures):
            choices = " | ".join(str(failure[0]) for failure in failures)
            yield Problem(f"fits none of its alternatives ({choices})", path)
        elif keyword == "oneOf" and failures.count([]) > 1:
            yield Problem(f"must fit only one of {json.dumps(schema[keyword])}", path)
