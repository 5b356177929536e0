"""The pieces of a template's output. Anything that is not a Literal is a value, whatever made it."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import orjson
from jinja2 import TemplateRuntimeError, Undefined
from jinja2.runtime import Macro

from reconciler.manifests.objects import Json
from reconciler.manifests.yaml.scalars import as_text
from reconciler.packs.templating import budget
from reconciler.packs.templating.pending import LiveField, NotKnown, Pending, UnknownObject


@dataclass(frozen=True, slots=True, eq=False)
class Literal:
    """Text that stands in a template file."""

    text: str
    file: str
    line: int


@dataclass(slots=True)
class Hole:
    # It has a placeholder for each of the pending values.
    value: Json
    pending: tuple[Pending, ...] = ()


Part = Literal | Hole


class Fragment(str):
    """What a macro or a block gives. It reads as text, but its parts are spliced when it is written out."""

    _parts: list[Part]
    # True after the `indent` filter, which turns off automatic indentation.
    _is_indented = False


class PendingFragment(Pending):
    """A Fragment with a pending value in it. It can be written out, but is no text to compute with."""

    __slots__ = ("fragment",)

    def __init__(self, fragment: Fragment, pending: list[Pending]) -> None:
        super().__init__(awaited_by(pending), as_data(fragment), pending[0].on_skip)
        self.fragment = fragment


def awaited_by(pending: Iterable[Pending]) -> tuple[LiveField, ...]:
    return tuple(dict.fromkeys(field for value in pending for field in value.awaited))


def parts_of(output: Iterable[Any]) -> list[Part]:
    parts: list[Part] = []
    for piece in output:
        if type(piece) is Literal or type(piece) is Hole:
            parts.append(piece)
            continue
        if type(piece) is PendingFragment:
            piece = piece.fragment
        if type(piece) is Fragment:
            column = 0 if piece._is_indented else _column(parts)
            parts += _shifted(piece._parts, column) if column else piece._parts
        else:
            parts.append(hole(budget.charged(piece)))
    return parts


def expression(value: Any) -> Fragment | Hole:
    """What `{{ value }}` puts in the output."""
    value = value.fragment if type(value) is PendingFragment else value
    budget.charged(value)
    if type(value) is str:
        return Hole(value)
    if type(value) is Fragment:
        budget.spend(budget.ITEM_BYTES * len(value._parts))
        return value
    return hole(value)


def hole(value: Any) -> Hole:
    try:
        return Hole(as_data(value))
    except NotKnown:
        pending: list[Pending] = []

    def as_placeholder(item: Pending) -> str:
        pending.append(item)
        return item.text

    return Hole(as_data_but_pending(value, as_placeholder), tuple(pending))


def join(output: Iterable[Any]) -> Fragment | PendingFragment:
    parts = parts_of(output)
    texts = [part.text if isinstance(part, Literal) else to_text(part.value) for part in parts]
    budget.require_fits(sum(map(len, texts)))
    return or_pending(_fragment("".join(texts), parts))


def or_pending(fragment: Fragment) -> Fragment | PendingFragment:
    pending = [value for part in fragment._parts if type(part) is Hole for value in part.pending]
    return PendingFragment(fragment, pending) if pending else fragment


def _column(parts: list[Part]) -> int:
    """Where the next part starts, if only spaces and the dashes of lists stand before it on its line."""
    start = ""
    for part in reversed(parts):
        if isinstance(part, Hole):
            return 0
        _, newline, rest = part.text.rpartition("\n")
        start = rest + start
        if newline or start.strip(" -"):
            break
    return len(start) if re.fullmatch(" *(- +)*", start) else 0


def _shifted(parts: list[Part], width: int) -> list[Part]:
    """Only literals move: a value keeps its own lines, and the parser never sees them."""
    padding, result = " " * width, []
    for count, part in enumerate(parts, 1):
        if isinstance(part, Literal) and "\n" in part.text:
            budget.require_fits(width * part.text.count("\n"))
            text = budget.charged(part.text.replace("\n", "\n" + padding))
            ends_the_fragment = count == len(parts) and part.text.endswith("\n")
            part = Literal(text.removesuffix(padding) if ends_the_fragment else text, part.file, part.line)
        result.append(part)
    return result


def indent_literals(fragment: Fragment, text: str, width: int, first: bool) -> Fragment:
    start: list[Part] = [Literal(" " * width, "", 0)] if first else []
    indented = _fragment(text, start + _shifted(fragment._parts, width))
    indented._is_indented = True
    return indented


def _fragment(text: str, parts: list[Part]) -> Fragment:
    budget.spend(len(text) + budget.ITEM_BYTES * len(parts))
    fragment = Fragment(text)
    fragment._parts = parts
    return fragment


def to_text(value: Any) -> str:
    data = as_data(value)
    return orjson.dumps(data).decode() if isinstance(data, dict | list) else as_text(data)


def as_data_but_pending(value: Any, replace: Callable[[Pending], Any]) -> Json:
    """`as_data`, with what `replace` gives for each pending value."""
    if isinstance(value, Pending):
        return replace(value)
    if isinstance(value, dict) and not isinstance(value, UnknownObject):
        return {to_text(key): as_data_but_pending(item, replace) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_data_but_pending(item, replace) for item in value]
    return as_data(value)


def as_data(value: Any) -> Json:
    """A copy made of JSON's types alone. Raises NotKnown."""
    if value is None or type(value) in (str, bool, int):
        return value
    if isinstance(value, str):
        return "".join((value, ""))
    if isinstance(value, UnknownObject):
        return str(value)
    if isinstance(value, dict):
        return {to_text(key): as_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [as_data(item) for item in value]
    if isinstance(value, float) and math.isfinite(value):
        return int(value) if value.is_integer() and abs(value) < 2**63 else value
    if isinstance(value, Pending):
        value.refuse()
    if type(value) is Undefined:
        return None  # `x if condition` with no else, or a field that a live object lacks
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    remedy = "call it, with ()" if isinstance(value, Macro) else "write a string, number, list or map"
    raise TemplateRuntimeError(f"a {type(value).__name__} cannot be part of a manifest: {remedy}")
