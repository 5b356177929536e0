"""Makes the schema of a spec from a chart's values.schema.json and values.yaml.

It must accept all that the chart does, so what a CRD cannot express is left open. Helm checks the values
against values.schema.json in every render anyway. It has no defaults: they change with the chart.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from reconciler.manifests.objects import Json, Schema, dig
from reconciler.manifests.paths import FieldPath
from reconciler.manifests.schemas.constraints import compile_pattern
from reconciler.manifests.schemas.validation import INT_OR_STRING, PRESERVE_UNKNOWN, validate
from reconciler.manifests.yaml.output import dump_json
from reconciler.packs.schema.check import SCHEMA_OF_SCHEMAS

_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}
_CONSTRAINTS = ("enum", "pattern", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems")
# Kubernetes takes a number or a string for these, whichever the chart's default is.
_EITHER = {"cpu", "memory", "storage", "size", "port", "targetPort", "tag"}
_EITHER |= {"maxSurge", "maxUnavailable", "minAvailable"}
_MAX_DEFAULT_SHOWN = 60
# References can make a small file describe a huge schema. Past this many fields, objects are left open.
_MAX_FIELDS = 5000


def spec_schema(values: Json, json_schema: Json, descriptions: Mapping[FieldPath, str]) -> Schema:
    schema = _Converter(json_schema, descriptions).convert(values, json_schema, (), ())
    kept = {key: schema[key] for key in (PRESERVE_UNKNOWN, "properties") if key in schema}
    return {"type": "object", **kept}


@dataclass
class _Converter:
    root: Json
    descriptions: Mapping[FieldPath, str]
    fields: int = 0

    def convert(self, default: Json, declared: Json, path: FieldPath, references: tuple[str, ...]) -> Schema:
        """`references` are those being followed, which may lead to themselves."""
        self.fields += 1
        declared, references = self._resolved(declared, references)
        schema = _type(default, declared, path)
        if description := _description(declared.get("description") or self.descriptions.get(path), default):
            schema = {"description": description, **schema}
        # To Helm, null removes the default. The API server would drop it.
        if default not in (None, "", [], {}):
            schema["nullable"] = True
        if schema.get("type") == "object":
            return schema | self._fields(default, declared, path, references)
        if schema.get("type") == "array":
            schema["items"] = self.convert(None, declared.get("items"), (*path, 0), references)
        return schema | (_constraints(declared) if "type" in schema else {})

    def _resolved(self, declared: Json, references: tuple[str, ...]) -> tuple[Schema, tuple[str, ...]]:
        declared = dict(declared) if isinstance(declared, dict) else {}
        reference = declared.pop("$ref", None)
        if not isinstance(reference, str) or not reference.startswith("#/") or reference in references:
            return declared, references
        steps = (step.replace("~1", "/").replace("~0", "~") for step in reference[2:].split("/"))
        target, references = self._resolved(dig(self.root, *steps), (*references, reference))
        return target | declared, references

    def _fields(
        self, default: Json, declared: Schema, path: FieldPath, references: tuple[str, ...]
    ) -> Schema:
        if self.fields > _MAX_FIELDS:
            return {PRESERVE_UNKNOWN: True}
        defaults, known = (
            item if isinstance(item, dict) else {} for item in (default, declared.get("properties"))
        )
        properties = {
            name: self.convert(defaults.get(name), known.get(name), (*path, name), references)
            for name in defaults | known
        }
        # values.yaml leaves out, or comments out, many values that the templates read.
        is_closed = declared.get("additionalProperties") is False and "patternProperties" not in declared
        return ({} if is_closed else {PRESERVE_UNKNOWN: True}) | (
            {"properties": properties} if properties else {}
        )


def _type(default: Json, declared: Schema, path: FieldPath) -> Schema:
    given = declared.get("type")
    types = {str(name) for name in (given if isinstance(given, list) else [given])} & {*_TYPES.values()}
    if not (types or declared.keys() & {"anyOf", "oneOf", "allOf", "enum"}):
        types = {"object"} if "properties" in declared else _types_shown_by(default, path)
    if types == {"integer", "string"}:
        return {INT_OR_STRING: True}
    types = {"number"} if types == {"integer", "number"} else types
    return {"type": types.pop()} if len(types) == 1 else {PRESERVE_UNKNOWN: True}


def _types_shown_by(default: Json, path: FieldPath) -> set[str]:
    # Charts write these for "not set", whatever the value's type.
    if default in (None, "", "-") or (path and path[-1] in _EITHER and not isinstance(default, dict)):
        return set()
    return {_TYPES[type(default)]}


def _description(words: Json, default: Json) -> str:
    sentences = [words.strip()] if isinstance(words, str) and words.strip() else []
    if default not in (None, "") and not isinstance(default, dict | list):
        shown = dump_json(default)
        sentences += [f"(default: {shown})"] * (len(shown) <= _MAX_DEFAULT_SHOWN)
    return " ".join(sentences)


def _constraints(declared: Schema) -> Schema:
    kept = {
        key: declared[key]
        for key in _CONSTRAINTS
        if key in declared and not any(validate({key: declared[key]}, SCHEMA_OF_SCHEMAS))
    }
    try:
        compile_pattern(kept.get("pattern", ""))
    except ValueError:
        del kept["pattern"]
    return kept
