"""Reads and checks pack.yaml."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from reconciler.manifests.objects import Kind, Schema, dig
from reconciler.manifests.paths import FieldPath, parse_path
from reconciler.manifests.problems import InputError, Problem, did_you_mean, raise_errors
from reconciler.manifests.schemas import cel
from reconciler.manifests.schemas.catalog import Catalog
from reconciler.manifests.schemas.validation import validate, with_defaults
from reconciler.manifests.yaml.documents import Document, parse_settings
from reconciler.packs.definition import Definition
from reconciler.packs.schema.check import SCHEMA_OF_SCHEMAS, check_schema, unknown_step, walk
from reconciler.packs.schema.spec import with_kubernetes_types
from reconciler.packs.schema.status import STATUS_FIELDS


@cache
def pack_format() -> Schema:
    file = Path(__file__).with_name("pack_format.yaml")
    schema: Schema = parse_settings(file.read_bytes(), file.name).value
    for field, _ in list(walk(schema, ())):
        if field.pop("x-schema", False):
            field.update(SCHEMA_OF_SCHEMAS)
    return schema


def read_definition(document: Document) -> Definition:
    definition: dict[str, Any] = with_defaults(document.value, pack_format())
    raise_errors(map(document.locate, validate(definition, pack_format())))
    try:
        definition |= {
            key: with_kubernetes_types(definition[key], (key,)) for key in ("schema", "statusSchema")
        }
    except InputError as error:
        raise InputError(*map(document.locate, error.problems)) from None
    checks = (_check_schemas, _check_paths, _check_scope, _check_readiness)
    raise_errors(document.locate(problem) for check in checks for problem in check(definition))
    return Definition.of(definition)


def _check_schemas(definition: dict[str, Any]) -> Iterator[Problem]:
    name_limits = dig(definition, "resource", "name", default={})
    yield from check_schema({"type": "object", **name_limits}, ("resource", "name"))
    for key, reserved in (("schema", {"patches"}), ("statusSchema", STATUS_FIELDS.keys())):
        yield from check_schema(definition[key], (key,))
        if "additionalProperties" in definition[key]:
            yield Problem(
                "leaves no room for the reconciler's own fields: put the map under a field",
                (key, "additionalProperties"),
            )
        for name in sorted(definition[key].get("properties", {}).keys() & reserved):
            yield Problem("every resource has this field: rename yours", (key, "properties", name))


def _check_paths(definition: dict[str, Any]) -> Iterator[Problem]:
    resource = {"properties": {"spec": definition["schema"], "status": definition["statusSchema"]}}
    own = [
        (("reads", alias, "nameFrom"), rule["nameFrom"])
        for alias, rule in definition["reads"].items()
        if "nameFrom" in rule
    ]
    own_paths: list[tuple[FieldPath, str]] = [
        *own,
        *((("scale", key), text[1:]) for key, text in definition.get("scale", {}).items()),
    ]
    for place, text in own_paths:
        if mistake := _path_mistake(text, resource):
            yield Problem(mistake, place)
    owned = {entry["kind"]: Kind.of(entry) for entry in definition["owns"]}
    for index, rule in enumerate(definition["protect"]):
        if rule["kind"] not in owned:
            yield Problem(f"is not under owns{did_you_mean(rule['kind'], owned)}", ("protect", index, "kind"))
            continue
        # A misspelt path would protect nothing.
        for at, text in enumerate(rule["paths"]):
            if mistake := _path_mistake(text, Catalog().schema(owned[rule["kind"]])):
                yield Problem(mistake, ("protect", index, "paths", at))


def _path_mistake(text: str, schema: Schema) -> str | None:
    try:
        return unknown_step(parse_path(text), schema)
    except ValueError as error:
        return str(error)


def _check_scope(definition: dict[str, Any]) -> Iterator[Problem]:
    if definition["resource"]["scope"] == "Cluster":
        if definition["reads"]:
            yield Problem(
                "a resource reads only in its own namespace, and this kind has none: remove it", ("reads",)
            )
        return
    entries: list[tuple[FieldPath, Any]] = [
        (("owns", index), entry) for index, entry in enumerate(definition["owns"])
    ]
    entries += [(("reads", alias), entry) for alias, entry in definition["reads"].items()]
    for place, entry in entries:
        if Catalog().is_namespaced(Kind.of(entry)) is False:
            remedy = "set resource.scope to Cluster" if place[0] == "owns" else "it cannot be read"
            yield Problem(f"{entry['kind']} has no namespace: {remedy}", place)


def _check_readiness(definition: dict[str, Any]) -> Iterator[Problem]:
    for index, rule in enumerate(definition["readiness"]):
        if Kind.of(rule) not in map(Kind.of, definition["owns"]):
            yield Problem(f"{Kind.of(rule)} is not under owns", ("readiness", index))
        for key in ("ready", "failed", "message"):
            if key in rule and (error := cel.compile_error(rule[key])):
                yield Problem(f"not valid CEL: {error}", ("readiness", index, key))
