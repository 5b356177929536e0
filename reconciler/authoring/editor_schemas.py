"""JSON Schemas with which editors complete and check pack.yaml and resources."""

from reconciler.manifests.objects import Json, Schema
from reconciler.manifests.schemas.validation import INT_OR_STRING, PRESERVE_UNKNOWN
from reconciler.packs.definition_checks import pack_format
from reconciler.packs.install.crd import resource_schema
from reconciler.packs.pack import Pack
from reconciler.packs.schema.check import SCHEMA_OF_SCHEMAS

_DIALECT = {"$schema": "http://json-schema.org/draft-07/schema#"}
_OPENAPI = {"$ref": "#/definitions/openapi"}


def for_pack_files() -> Schema:
    definitions = {"openapi": _convert(SCHEMA_OF_SCHEMAS, is_definition=True)}
    return _DIALECT | {"title": "pack.yaml"} | _convert(pack_format()) | {"definitions": definitions}


def for_resources(pack: Pack) -> Schema:
    schema = resource_schema(pack)
    schema["required"] = ["apiVersion", "kind", "metadata", *schema.get("required", ())]
    schema["properties"]["metadata"][PRESERVE_UNKNOWN] = True
    schema["properties"] |= {
        "apiVersion": {"enum": [kind.api_version for kind in pack.kinds]},
        "kind": {"enum": [pack.kind.name]},
    }
    return _DIALECT | {"title": pack.kind.name} | _convert(schema)


def _convert(schema: Schema, *, is_definition: bool = False, is_strict: bool = True) -> Schema:
    if schema.get("properties") is SCHEMA_OF_SCHEMAS["properties"] and not is_definition:
        return _OPENAPI
    result: dict[str, Json] = {}
    for key, value in schema.items():
        if key == "properties":
            result[key] = {name: _convert(field, is_strict=is_strict) for name, field in value.items()}
        elif key in ("items", "additionalProperties", "not"):
            result[key] = _convert(value, is_strict=is_strict and key != "not")
        elif key in ("allOf", "anyOf", "oneOf"):
            result[key] = [_convert(part, is_strict=False) for part in value]
        elif not key.startswith("x-") and key not in (
            "nullable",
            "example",
            "exclusiveMinimum",
            "exclusiveMaximum",
        ):
            result[key] = value
    return result | _translate_keywords(schema, is_strict)


def _translate_keywords(schema: Schema, is_strict: bool) -> Schema:
    result: Schema = {"examples": [schema["example"]]} if "example" in schema else {}
    for bound in ("Minimum", "Maximum"):
        if schema.get(f"exclusive{bound}") and bound.lower() in schema:
            result[f"exclusive{bound}"] = schema[bound.lower()]
    types = (
        ["integer", "string"] if schema.get(INT_OR_STRING) else [schema["type"]] if "type" in schema else []
    )
    if types and (len(types) > 1 or schema.get("nullable")):
        result["type"] = types + ["null"] * bool(schema.get("nullable"))
    if "required" in schema:
        fields = schema.get("properties", {})
        result["required"] = [name for name in schema["required"] if "default" not in fields.get(name, {})]
    if (
        is_strict
        and types == ["object"]
        and not schema.get(PRESERVE_UNKNOWN)
        and "additionalProperties" not in schema
    ):
        result["additionalProperties"] = False
    return result
