"""From the schema that an author wrote to that of the CRD: Kubernetes' types, deprecations and `patches`."""

from collections.abc import Callable, Iterator

from reconciler.manifests.objects import Json, Schema
from reconciler.manifests.paths import FieldPath
from reconciler.manifests.problems import Category, InputError, Problem, did_you_mean
from reconciler.manifests.schemas import catalog, cel
from reconciler.manifests.schemas.validation import (
    INT_OR_STRING,
    LIST_KEYS,
    LIST_TYPE,
    PRESERVE_UNKNOWN,
    QUANTITY,
    field_schema,
    validate,
    with_defaults,
)

DEPRECATED = "x-deprecated"
_CORE = "io.k8s.api.core.v1."
_QUANTITY: Schema = {
    INT_OR_STRING: True,
    "pattern": r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$",
    "example": "500m",
}


def _text(description: str) -> Schema:
    return {"type": "string", "description": description}


_OPERATION: Schema = {
    "type": "object",
    "required": ["op", "path"],
    "properties": {
        "op": _text("What to do.") | {"enum": ["add", "remove", "replace", "move", "copy", "test"]},
        "path": _text("A JSON pointer.")
        | {"pattern": "^(/|$)", "example": "/spec/template/spec/containers/0"},
        "from": _text("A JSON pointer, for move and copy."),
        "value": {PRESERVE_UNKNOWN: True, "description": "For add, replace and test."},
    },
}
PATCHES: Schema = {
    "description": "Changes to the rendered objects, applied in order. Each has either merge or json.",
    "type": "array",
    "maxItems": 100,
    "items": {
        "type": "object",
        "required": ["target"],
        "oneOf": [{"required": ["merge"]}, {"required": ["json"]}],
        "properties": {
            "target": {
                "description": "The objects to change. One must match, unless the patch is optional.",
                "type": "object",
                "required": ["kind"],
                "properties": {"kind": _text("Their kind."), "name": _text("Without it, all of the kind.")},
            },
            "optional": {
                "description": "Skip the patch while no object matches its target.",
                "type": "boolean",
            },
            "merge": {
                "description": "Fields to set. Lists merge by their keys, and {$patch: delete} deletes.",
                "type": "object",
                PRESERVE_UNKNOWN: True,
            },
            "json": {
                "description": "RFC 6902 operations.",
                "type": "array",
                "maxItems": 100,
                "items": _OPERATION,
            },
        },
    },
}


def map_fields(schema: Schema, path: FieldPath, convert: Callable[[Schema, FieldPath], Schema]) -> Schema:
    result = schema | {
        key: convert(schema[key], (*path, key)) for key in ("items", "additionalProperties") if key in schema
    }
    if "properties" in schema:
        result["properties"] = {
            name: convert(field, (*path, "properties", name)) for name, field in schema["properties"].items()
        }
    return result


def with_kubernetes_types(schema: Schema, path: FieldPath) -> Schema:
    """Inlines each `$ref` to a Kubernetes type. Keys beside it, such as a default, win."""
    own = map_fields(schema, path, with_kubernetes_types)
    return _named_type(own.pop("$ref"), (*path, "$ref")) | own if "$ref" in own else own


def _named_type(reference: str, path: FieldPath) -> Schema:
    types = catalog.builtin()["types"]
    if reference.startswith("#/properties"):
        raise InputError(Problem("names only types of Kubernetes: share your own with a YAML anchor", path))
    name = reference.rpartition("/")[2]
    if name in ("Quantity", "io.k8s.apimachinery.pkg.api.resource.Quantity"):
        return _QUANTITY
    matches = [full for full in types if full in (name, _CORE + name)] or [
        full for full in types if full.endswith(f".{name}")
    ]
    if len(matches) != 1:
        short = (full.rpartition(".")[2] for full in types)
        hint = (
            f"; write one of {', '.join(matches)}"
            if matches
            else did_you_mean(name.rpartition(".")[2], short)
        )
        raise InputError(Problem(f"names no single type of Kubernetes{hint}", path))
    try:
        return _as_structural(catalog.builtin_type(matches[0]), path)
    except RecursionError:
        raise InputError(Problem("this type contains itself, which a CRD cannot express", path)) from None


def _as_structural(schema: Schema, path: FieldPath) -> Schema:
    if schema.get(QUANTITY):
        return _QUANTITY
    kept = (
        "type",
        "format",
        "properties",
        "items",
        "additionalProperties",
        INT_OR_STRING,
        PRESERVE_UNKNOWN,
        LIST_TYPE,
    )
    result = map_fields({key: schema[key] for key in kept if key in schema}, path, _as_structural)
    if catalog.REQUIRED in schema:
        result["required"] = schema[catalog.REQUIRED]
    if schema.get("default") == "TCP":
        result["default"] = "TCP"
    if keys := schema.get(LIST_KEYS):
        item = result["items"]
        # A CRD's list keys must be required or have a default.
        if all(key in item.get("required", ()) or "default" in item["properties"][key] for key in keys):
            result |= {LIST_TYPE: "map", LIST_KEYS: keys}
    return result


def for_crd(schema: Schema, path: FieldPath = ()) -> Schema:
    """A CRD cannot mark a field as deprecated, so its description says so."""
    result = map_fields(schema, path, for_crd)
    if advice := result.pop(DEPRECATED, None):
        result["description"] = f"Deprecated: {advice} {result.get('description', '')}".strip()
    return with_valid_default(result)


def with_valid_default(schema: Schema) -> Schema:
    """The API server checks a default as it is written, without the defaults of the fields inside it."""
    if "default" in schema and not accepts(schema, schema["default"]):
        return schema | {"default": with_defaults(schema["default"], schema)}
    return schema


def accepts(schema: Schema, value: Json) -> bool:
    return not any(validate(value, schema)) and all(
        problem.is_warning for problem in cel.check_rules(value, schema)
    )


def deprecations(value: Json, schema: Schema, path: FieldPath) -> Iterator[Problem]:
    if DEPRECATED in schema:
        yield Problem(
            f"is deprecated: {schema[DEPRECATED]}", path, is_warning=True, category=Category.DEPRECATED
        )
    if isinstance(value, dict):
        for name, item in value.items():
            yield from deprecations(item, field_schema(schema, name) or {}, (*path, name))
    elif isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            yield from deprecations(item, schema["items"], (*path, index))
