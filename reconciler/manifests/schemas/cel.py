"""Evaluates a schema's CEL rules (`x-kubernetes-validations`)."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from reconciler.manifests.objects import Json, Schema
from reconciler.manifests.paths import FieldPath, parse_path
from reconciler.manifests.problems import Problem
from reconciler.manifests.schemas.validation import LIST_KEYS, field_schema, item_key

RULES = "x-kubernetes-validations"
_ESCAPES = [("__", "__underscores__"), (".", "__dot__"), ("-", "__dash__"), ("/", "__slash__")]
_RESERVED = (
    "true|false|null|in|as|break|const|continue|else|for|function|if|import|let|loop|package|namespace"
    "|return|var|void|while"
)


class ReadinessRule(NamedTuple):
    """Expressions in which `self` is a live object."""

    ready: str
    failed: str | None = None
    message: str | None = None


class _NeedsServer(Exception):
    """The rule uses a function or a type that only Kubernetes' own CEL library has."""


@cache
def _environment() -> Any:
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_optional, ext_strings

    return cel.NewEnv(
        variables={"self": cel.Type.DYN, "oldSelf": cel.Type.DYN},
        extensions=[ext_strings.ExtStrings(), ext_optional.ExtOptional()],
    )


@cache
def _compile(expression: str) -> Any:
    try:
        return _environment().compile(expression)
    except RuntimeError as error:
        return str(error).splitlines()[0].partition("<input>:")[2]


def syntax_error(expression: str) -> str | None:
    error = compile_error(expression)
    return error if error and "Syntax error" in error else None


def _evaluate(expression: str, variables: dict[str, Json]) -> Json:
    compiled = _compile(expression)
    if isinstance(compiled, str):
        raise _NeedsServer
    result = compiled.eval(data=variables)
    if str(result.type()) != "ERROR":
        return result.value()
    if "overload" in result.value():
        raise _NeedsServer
    raise ValueError


def value_of(expression: str, subject: Json) -> Json:
    """None where it cannot be evaluated, as when a field is not there yet."""
    try:
        return _evaluate(expression, {"self": subject})
    except (_NeedsServer, ValueError):
        return None


def compile_error(expression: str) -> str | None:
    compiled = _compile(expression)
    return compiled if isinstance(compiled, str) else None


def check_rules(value: Json, schema: Schema, path: FieldPath = (), old: Json = None) -> Iterator[Problem]:
    """`value` has the schema's types. Rules that use `oldSelf` run only where `old` has a value."""
    if value is None:
        return
    if RULES in schema:
        variables = {"self": as_cel(value, schema), "oldSelf": as_cel(old, schema)}
        for rule in schema[RULES]:
            if old is not None or not re.search(r"\boldSelf\b", rule["rule"]):
                yield from _check_rule(rule, variables, path)
    if isinstance(value, dict):
        for name, item in value.items():
            if field := field_schema(schema, name):
                yield from check_rules(
                    item, field, (*path, name), old.get(name) if isinstance(old, dict) else None
                )
    elif isinstance(value, list) and "items" in schema:
        # Only keys tell which old item a new one replaces.
        is_keyed = LIST_KEYS in schema and isinstance(old, list)
        old_items = {item_key(item, schema): item for item in old} if is_keyed else {}
        for index, item in enumerate(value):
            yield from check_rules(
                item, schema["items"], (*path, index), old_items.get(item_key(item, schema))
            )


def _check_rule(rule: dict[str, Json], variables: dict[str, Json], path: FieldPath) -> Iterator[Problem]:
    text = " ".join(rule["rule"].split())
    try:
        if _evaluate(rule["rule"], variables) is not True:
            yield Problem(_message(rule, variables) or f"must satisfy {text}", path + _field_path(rule))
    except _NeedsServer:
        yield Problem(f"only the API server can check the rule {text}", path, is_warning=True)
    except ValueError:
        yield Problem(f"the rule {text} cannot be evaluated: set the fields that it reads", path)


def _message(rule: dict[str, Json], variables: dict[str, Json]) -> str:
    try:
        computed = "messageExpression" in rule and _evaluate(rule["messageExpression"], variables)
    except (_NeedsServer, ValueError):
        computed = None
    return str(computed or rule.get("message", ""))


def _field_path(rule: dict[str, Json]) -> FieldPath:
    try:
        return parse_path(rule.get("fieldPath", "").removeprefix(".").replace("'", '"'))
    except ValueError:
        return ()


def as_cel(value: Json, schema: Schema) -> Json:
    if isinstance(value, list):
        return [as_cel(item, schema.get("items", {})) for item in value]
    if isinstance(value, dict):
        declared = schema.get("properties", {})
        return {
            spelling: as_cel(item, field_schema(schema, name) or {})
            for name, item in value.items()
            if item is not None
            for spelling in (spellings(name) if name in declared else [name])
        }
    return float(value) if schema.get("type") == "number" and type(value) is int else value


def spellings(name: str) -> list[str]:
    if name in _RESERVED.split("|"):
        return [name, f"__{name}__"]
    for character, escape in _ESCAPES:
        name = name.replace(character, escape)
    return [name]
