"""Reads and checks pack.yaml."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from reconciler.manifests import names
from reconciler.manifests.objects import Kind, Manifest, Schema, dig
from reconciler.manifests.paths import FieldPath, parse_path
from reconciler.manifests.problems import InputError, Problem, did_you_mean, raise_errors
from reconciler.manifests.schemas import cel
from reconciler.manifests.schemas.catalog import Catalog
from reconciler.manifests.schemas.validation import validate, with_defaults
from reconciler.manifests.yaml.documents import Document, parse_settings
from reconciler.packs.definition import Definition, reads_a_namespaced_kind
from reconciler.packs.durations import why_not_within
from reconciler.packs.schema.check import SCHEMA_OF_SCHEMAS, check_schema, unknown_step, walk
from reconciler.packs.schema.rename_checks import check_renames
from reconciler.packs.schema.spec import with_kubernetes_types
from reconciler.packs.schema.status import STATUS_FIELDS, VERSION_FIELDS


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
    checks = (
        _check_schemas,
        _check_paths,
        _check_patch_rules,
        _check_scope,
        _check_reads,
        _check_windows,
        _check_readiness,
        _check_requests,
        check_renames,
        _check_charts,
    )
    raise_errors(document.locate(problem) for check in checks for problem in check(definition))
    try:
        return Definition.of(definition)
    except InputError as error:
        raise InputError(*map(document.locate, error.problems)) from None


def _check_schemas(definition: dict[str, Any]) -> Iterator[Problem]:
    name_limits = dig(definition, "resource", "name", default={})
    yield from check_schema({"type": "object", **name_limits}, ("resource", "name"))
    status_fields = STATUS_FIELDS | (VERSION_FIELDS if "version" in definition else {})
    for key, reserved in (("schema", {"patches"}), ("statusSchema", status_fields.keys())):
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
        ((section, alias, key), rule[key])
        for section, key in (("reads", "nameFrom"), ("reads", "namespaceFrom"), ("windows", "from"))
        for alias, rule in definition[section].items()
        if key in rule
    ]
    own_paths: list[tuple[FieldPath, str]] = [
        *own,
        *((("scale", key), text[1:]) for key, text in definition.get("scale", {}).items()),
    ]
    for place, text in own_paths:
        if mistake := _path_mistake(text, resource):
            yield Problem(mistake, place)


def _check_patch_rules(definition: dict[str, Any]) -> Iterator[Problem]:
    if definition.get("patchable", []) is None:
        yield Problem("is empty: write [] to allow no patches, or remove it to allow all", ("patchable",))
    owned = {entry["kind"]: Kind.of(entry) for entry in definition["owns"]}
    for key in ("protect", "patchable"):
        for index, rule in enumerate(definition.get(key) or ()):
            if rule["kind"] not in owned:
                yield Problem(f"is not under owns{did_you_mean(rule['kind'], owned)}", (key, index, "kind"))
                continue
            # A misspelt path would protect, or allow, nothing.
            for at, text in enumerate(rule["paths"]):
                if mistake := _path_mistake(text, Catalog().schema(owned[rule["kind"]])):
                    yield Problem(mistake, (key, index, "paths", at))


def _path_mistake(text: str, schema: Schema) -> str | None:
    try:
        return unknown_step(parse_path(text), schema)
    except ValueError as error:
        return str(error)


def _check_scope(definition: dict[str, Any]) -> Iterator[Problem]:
    for index, entry in enumerate(definition["owns"] if definition["resource"]["scope"] != "Cluster" else ()):
        if Catalog().is_namespaced(Kind.of(entry)) is False:
            yield Problem(f"{entry['kind']} has no namespace: set resource.scope to Cluster", ("owns", index))


def _check_reads(definition: dict[str, Any]) -> Iterator[Problem]:
    has_namespace = definition["resource"]["scope"] != "Cluster"
    for alias, rule in definition["reads"].items():
        mistakes = [
            *_misplaced(rule, has_namespace=has_namespace),
            *_misnamed(rule, has_namespace=has_namespace),
        ]
        yield from (Problem(message, ("reads", alias, *path)) for path, message in mistakes)


def _misplaced(rule: Manifest, *, has_namespace: bool) -> Iterator[tuple[FieldPath, str]]:
    given = [key for key in ("namespace", "namespaceFrom") if key in rule]
    if not reads_a_namespaced_kind(rule):
        yield from (((key,), f"{rule['kind']} has no namespace: remove it") for key in given)
    elif len(given) > 1:
        yield ("namespaceFrom",), "give either namespace or namespaceFrom"
    elif not (given or has_namespace):
        yield (), "the resource has no namespace: add namespace or namespaceFrom, or scope: Cluster"
    in_list = rule.get("namespaceFrom", "").rpartition("]")[0]
    if re.search(r"\[[^\d\"]", in_list) and not rule.get("nameFrom", "").startswith(in_list):
        yield ("namespaceFrom",), "must be in the same list item as nameFrom, or in no list"
    if "limit" in rule and "selector" not in rule:
        yield ("limit",), "is only for a selector: remove it"


def _misnamed(rule: Manifest, *, has_namespace: bool) -> Iterator[tuple[FieldPath, str]]:
    def filled(text: str) -> str:
        return re.sub(r"\{name(space)?\}" if has_namespace else r"\{name\}", "x", text)

    allowed = "{name} and {namespace}" if has_namespace else "{name}"
    for key in ("name", "namespace"):
        if "{" in filled(rule.get(key, "")):
            yield (key,), f"only {allowed} can be filled in: for a field of the spec, use {key}From"
    if "namespace" in rule and not names.DNS_LABEL.fullmatch(re.sub("{.*}", "x", rule["namespace"])):
        yield ("namespace",), "must be at most 63 lower-case letters, digits and '-'"
    for key, value in rule.get("selector", {}).items():
        prefix, _, name = key.rpartition("/")
        is_key = name and names.LABEL_VALUE.fullmatch(name) and names.DNS_SUBDOMAIN.fullmatch(prefix or "x")
        if not (is_key and names.LABEL_VALUE.fullmatch(filled(value))):
            yield ("selector", key), f"must be a label and its value, which may have {allowed} in it"


def _check_windows(definition: dict[str, Any]) -> Iterator[Problem]:
    for alias, rule in definition["windows"].items():
        for key in sorted(rule.keys() - {"from"}) if "from" in rule else ():
            yield Problem(
                "comes from the spec with from: make it a default in the schema", ("windows", alias, key)
            )


def _check_charts(definition: dict[str, Any]) -> Iterator[Problem]:
    for index, rule in enumerate(definition["charts"]):
        spec = {"properties": {"spec": definition["schema"]}}
        if "namespaceFrom" in rule and (mistake := _path_mistake(rule["namespaceFrom"], spec)):
            yield Problem(mistake, ("charts", index, "namespaceFrom"))
        if not names.DNS_LABEL.fullmatch(rule.get("namespace", "x").replace("{name}", "x")):
            message = "must be at most 63 lower-case letters, digits and '-', and may have {name} in it"
            yield Problem(message, ("charts", index, "namespace"))
        for key in sorted(rule.keys() & {"namespace", "namespaceFrom"}):
            if definition["resource"]["scope"] != "Cluster":
                yield Problem("the release is in the resource's namespace: remove it", ("charts", index, key))


def _check_readiness(definition: dict[str, Any]) -> Iterator[Problem]:
    for index, rule in enumerate(definition["readiness"]):
        if Kind.of(rule) not in map(Kind.of, definition["owns"]):
            yield Problem(f"{Kind.of(rule)} is not under owns", ("readiness", index))
        for key in ("ready", "failed", "message"):
            if key in rule and (error := cel.compile_error(rule[key])):
                yield Problem(f"not valid CEL: {error}", ("readiness", index, key))


def _check_requests(definition: dict[str, Any]) -> Iterator[Problem]:
    for name, rule in definition["requests"].items():
        place, parameters = ("requests", name), rule["parameters"]
        if not names.DNS_LABEL.fullmatch(name):
            yield Problem("must be at most 63 lower-case letters, digits and '-'", place)
        if mistake := why_not_within(rule["timeout"], "30d"):
            yield Problem(mistake, (*place, "timeout"))
        for at, key in enumerate(rule["required"]):
            if key not in parameters:
                yield Problem(
                    f"is not under parameters{did_you_mean(key, parameters)}", (*place, "required", at)
                )
        for key, schema in parameters.items():
            path = (*place, "parameters", key)
            if key == "id" or not re.fullmatch(r"[A-Za-z]\w*", key, re.ASCII):
                yield Problem("must be letters, digits and _, and not id, which names the request", path)
            if key in ("true", "false"):
                yield Problem("YAML reads a name such as n or on as a boolean: put it in quotes", path)
            if schema.get("type") not in ("string", "integer", "number", "boolean"):
                yield Problem("must be string, integer, number or boolean", (*path, "type"))
                continue
            as_field = check_schema({"type": "object", "properties": {key: schema}}, ())
            yield from (replace(problem, path=(*path, *problem.path[2:])) for problem in as_field)
