"""The limits that a schema puts on one value: its choices, length, pattern, format and bounds."""

import json
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from typing import Any

from reconciler.manifests.objects import Json, Schema, same
from reconciler.manifests.problems import did_you_mean
from reconciler.manifests.schemas.formats import format_mismatch

CONSTRAINTS = frozenset(
    ["enum", "pattern", "format", "minimum", "maximum", "multipleOf"]
    + [bound + what for bound in ("min", "max") for what in ("Length", "Items", "Properties")]
)


def broken_constraints(value: Json, schema: Schema) -> Iterator[str]:
    if "enum" in schema and not any(same(value, choice) for choice in schema["enum"]):
        hint = did_you_mean(str(value), map(str, schema["enum"]))
        yield f"must be one of {', '.join(map(json.dumps, schema['enum']))}{hint}"
    if isinstance(value, str):
        yield from _broken_length(len(value), schema, "Length", "characters")
        if "pattern" in schema and not compile_pattern(schema["pattern"]).search(value):
            example = f", as {json.dumps(schema['example'])} does" if "example" in schema else ""
            yield f"must match {schema['pattern']}{example}"
        if expected := format_mismatch(value, schema.get("format", "")):
            yield f"must be {expected}"
    elif isinstance(value, list):
        yield from _broken_length(len(value), schema, "Items", "items")
    elif isinstance(value, dict):
        yield from _broken_length(len(value), schema, "Properties", "entries")
    elif type(value) in (int, float):
        yield from _broken_bounds(value, schema)


def _broken_length(length: int, schema: Schema, keyword: str, unit: str) -> Iterator[str]:
    if length < (least := schema.get(f"min{keyword}", 0)):
        yield "must not be empty" if least == 1 else f"must have at least {least} {unit}"
    if length > (most := schema.get(f"max{keyword}", length)):
        yield f"must have at most {most} {unit}"


def _broken_bounds(number: float, schema: Schema) -> Iterator[str]:
    low, high = schema.get("minimum"), schema.get("maximum")
    if low is not None and (number <= low if schema.get("exclusiveMinimum") else number < low):
        yield f"must be {'more than' if schema.get('exclusiveMinimum') else 'at least'} {low}"
    if high is not None and (number >= high if schema.get("exclusiveMaximum") else number > high):
        yield f"must be {'less than' if schema.get('exclusiveMaximum') else 'at most'} {high}"
    if (step := schema.get("multipleOf")) and Fraction(str(number)) % Fraction(str(step)):
        yield f"must be a multiple of {step}"
    if schema.get("type") == "integer" and not -(2**63) <= number < 2**63:
        yield "must fit in 64 bits"


@cache
def compile_pattern(pattern: str) -> Any:
    """RE2 is the API server's dialect, and takes linear time whatever the pattern."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ValueError(f"not an RE2 regular expression: {error.args[0].decode()}") from None
