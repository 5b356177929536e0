"""Checks a schema that a pack's author wrote, for what would make the API server refuse its CRD."""

from collections.abc import Iterator

from reconciler.manifests.objects import Schema
from reconciler.manifests.paths import FieldPath, format_path
from reconciler.manifests.problems import Problem, did_you_mean
from reconciler.manifests.schemas import cel
from reconciler.manifests.schemas.constraints import compile_pattern
from reconciler.manifests.schemas.validation import (
    EMBEDDED_RESOURCE,
    INT_OR_STRING,
    LIST_KEYS,
    LIST_TYPE,
    PRESERVE_UNKNOWN,
    field_schema,
    validate,
    with_defaults,
)
from reconciler.packs.schema.renames import RENAMED_FROM, new_names
from reconciler.packs.schema.spec import DEPRECATED


def _typed(type_: str, *names: str) -> dict[str, Schema]:
    return {name: {"type": type_} for name in names}


def _one_of(*choices: str) -> Schema:
    return {"type": "string", "enum": list(choices)}


def _list_of(items: Schema) -> Schema:
    return {"type": "array", "items": items}


_ANYTHING: Schema = {PRESERVE_UNKNOWN: True, "nullable": True}
_RULE: Schema = {
    "type": "object",
    "required": ["rule"],
    "properties": _typed("string", "rule", "message", "messageExpression", "fieldPath", "reason")
    | _typed("boolean", "optionalOldSelf"),
}
SCHEMA_OF_SCHEMAS: Schema = {"type": "object"}
SCHEMA_OF_SCHEMAS["properties"] = {
    "type": _one_of("object", "array", "string", "integer", "number", "boolean"),
    "properties": {"type": "object", "additionalProperties": SCHEMA_OF_SCHEMAS},
    **dict.fromkeys(["items", "additionalProperties", "not"], SCHEMA_OF_SCHEMAS),
    **dict.fromkeys(["allOf", "anyOf", "oneOf"], _list_of(SCHEMA_OF_SCHEMAS)),
    **dict.fromkeys(["required", LIST_KEYS], _list_of({"type": "string"})),
    **dict.fromkeys(["default", "example"], _ANYTHING),
    **_typed("string", "title", "description", "format", "pattern", "$ref", DEPRECATED, RENAMED_FROM),
    **_typed("number", "minimum", "maximum", "multipleOf"),
    **_typed("integer", "minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
    **_typed("boolean", "nullable", "exclusiveMinimum", "exclusiveMaximum"),
    **_typed("boolean", INT_OR_STRING, PRESERVE_UNKNOWN, EMBEDDED_RESOURCE),
    "enum": _list_of(_ANYTHING),
    LIST_TYPE: _one_of("atomic", "set", "map"),
    "x-kubernetes-map-type": _one_of("atomic", "granular"),
    cel.RULES: _list_of(_RULE),
}


def check_schema(schema: Schema, path: FieldPath) -> list[Problem]:
    """`schema` is known to fit SCHEMA_OF_SCHEMAS."""
    problems = list(_check_patterns(schema, path)) + list(_check_structure(schema, path))
    if schema.get("type") != "object":
        problems.append(Problem('must be "object"', (*path, "type")))
    return problems or list(_check_defaults(schema, path))


def walk(schema: Schema, path: FieldPath) -> Iterator[tuple[Schema, FieldPath]]:
    """The schema, and that of every field and item in it."""
    yield schema, path
    for name, field in schema.get("properties", {}).items():
        yield from walk(field, (*path, "properties", name))
    for keyword in ("items", "additionalProperties"):
        if keyword in schema:
            yield from walk(schema[keyword], (*path, keyword))


def unknown_step(path: FieldPath, schema: Schema) -> str | None:
    """An error message if the schema has no such field, or else None."""
    for count, step in enumerate(path):
        inner = field_schema(schema, step) if isinstance(step, str) else schema.get("items")
        if inner is None:
            if schema.get(PRESERVE_UNKNOWN):
                return None
            new_name = new_names(schema).get(str(step))
            hint = did_you_mean(str(step), schema.get("properties", ()))
            hint = f": it is now called {new_name}" if new_name else hint
            return f"the schema has no {format_path(path[: count + 1])}{hint}"
        schema = inner
    return None


def _check_patterns(root: Schema, root_path: FieldPath) -> Iterator[Problem]:
    for schema, path in walk(root, root_path):
        try:
            if "pattern" in schema:
                compile_pattern(schema["pattern"])
        except ValueError as error:
            yield Problem(str(error), (*path, "pattern"))
        if "not" in schema:
            yield from _check_patterns(schema["not"], (*path, "not"))
        for keyword in ("allOf", "anyOf", "oneOf"):
            for index, alternative in enumerate(schema.get(keyword, ())):
                yield from _check_patterns(alternative, (*path, keyword, index))


def _check_structure(root: Schema, root_path: FieldPath) -> Iterator[Problem]:
    for schema, path in walk(root, root_path):
        if "type" not in schema and not (schema.get(INT_OR_STRING) or schema.get(PRESERVE_UNKNOWN)):
            yield Problem(f"needs a type, or {PRESERVE_UNKNOWN}: true", path)
        if (schema.get("type") == "array") != ("items" in schema):
            yield Problem("type: array and items go together: give both", path)
        if "properties" in schema and "additionalProperties" in schema:
            yield Problem("has both properties and additionalProperties: keep one", path)
        if (schema.get(LIST_TYPE) == "map") != (LIST_KEYS in schema):
            yield Problem(f"{LIST_TYPE}: map and {LIST_KEYS} go together: give both", path)
        if DEPRECATED in schema and "default" in schema:
            yield Problem("a deprecated field with a default would warn everyone: remove the default", path)
        for index, rule in enumerate(schema.get(cel.RULES, ())):
            if error := cel.syntax_error(rule["rule"]):
                yield Problem(f"not valid CEL: {error}", (*path, cel.RULES, index, "rule"))


def _check_defaults(root: Schema, root_path: FieldPath) -> Iterator[Problem]:
    for schema, path in walk(root, root_path):
        if "default" in schema:
            yield from validate(with_defaults(schema["default"], schema), schema, (*path, "default"))
