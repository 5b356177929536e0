"""The pieces of a template's output. Anything that is not a Literal is a value, whatever made it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import orjson
from jinja2 import TemplateRuntimeError, Undefined
from jinja2.runtime import Macro

from reconciler.manifests.objects import Json
from reconciler.manifests.scalars import as_text
from reconciler.packs.templating import budget
from reconciler.packs.templating.unknown import Unknown


@dataclass(frozen=True, slots=True, eq=False)
class Literal:
    """Text that stands in a template file."""

    text: str
    file: str
    line: int


@dataclass(slots=True)
class Hole:
    value: Json


Part = Literal | Hole


class Fragment(str):
    """What a macro or a block gives. It reads as text, but its parts are spliced when it is written out."""

    _parts: list[Part]


def parts_of(output: Iterable[Any]) -> list[Part]:
    parts: list[Part] = []
    for piece in output:
        if type(piece) is Literal or type(piece) is Hole:
            parts.append(piece)
        elif type(piece) is Fragment:
            parts += piece._parts
        else:
            parts.append(Hole(as_data(budget.charged(piece))))
    return parts


def expression(value: Any) -> Fragment | Hole:
    """What `{{ value }}` puts in the output."""
    budget.charged(value)
    if type(value) is Fragment:
        budget.spend(budget.ITEM_BYTES * len(value._parts))
        return value
    return Hole(as_data(value))


def join(output: Iterable[Any]) -> Fragment:
    parts = parts_of(output)
    texts = [part.text if isinstance(part, Literal) else to_text(part.value) for part in parts]
    budget.require_fits(sum(map(len, texts)))
    return _fragment("".join(texts), parts)


def indent_literals(fragment: Fragment, text: str, width: int, first: bool) -> Fragment:
    """Only literals move: a value keeps its own lines, and the parser never sees them."""
    padding = " " * width
    parts: list[Part] = [Literal(padding, "", 0)] if first else []
    for count, part in enumerate(fragment._parts, 1):
        if isinstance(part, Literal):
            shifted = part.text.replace("\n", "\n" + padding)
            if count == len(fragment._parts) and part.text.endswith("\n"):
                shifted = shifted.removesuffix(padding)
            part = Literal(shifted, part.file, part.line)
        parts.append(part)
    return _fragment(text, parts)


def _fragment(text: str, parts: list[Part]) -> Fragment:
    budget.spend(len(text) + budget.ITEM_BYTES * len(parts))
    fragment = Fragment(text)
    fragment._parts = parts
    return fragment


def to_text(value: Any) -> str:
    data = as_data(value)
    return orjson.dumps(data).decode() if isinstance(data, dict | list) else as_text(data)


def as_data(value: Any) -> Json:
    """A copy made of JSON's types alone."""
    if value is None or type(value) in (str, bool, int):
        return value
    if isinstance(value, str):
        return "".join((value, ""))
    if isinstance(value, Unknown):
        return str(value)
    if isinstance(value, dict):
        return {to_text(key): as_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [as_data(item) for item in value]
    if isinstance(value, float) and math.isfinite(value):
        return int(value) if value.is_integer() and abs(value) < 2**63 else value
    if type(value) is Undefined:
        return None  # `x if condition` with no else, or a field that a live object lacks
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    remedy = "call it, with ()" if isinstance(value, Macro) else "write a string, number, list or map"
    raise TemplateRuntimeError(f"a {type(value).__name__} cannot be part of a manifest: {remedy}")
