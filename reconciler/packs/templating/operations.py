"""The operators and methods that templates may use. Those that can multiply a size check it first."""

import operator
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from jinja2 import TemplateRuntimeError

from reconciler.packs.templating.budget import MAX_INTEGER_BITS, require_fits, size_of
from reconciler.packs.templating.fragments import awaited_by, hole, to_text
from reconciler.packs.templating.pending import Pending

_FORMAT_SIZES = r"%(?:\([^)]*\))?[-#0 +]*(\*|\d*)(?:\.(\*|\d*))?"
_MAX_STRIPPED_CHARACTERS = 256


def multiply(left: Any, right: Any) -> Any:
    for sequence, count in ((left, right), (right, left)):
        if isinstance(sequence, str | list | tuple) and isinstance(count, int):
            require_fits((len(sequence) if isinstance(sequence, str) else size_of(sequence)) * count)
    return left * right


def power(base: Any, exponent: Any) -> Any:
    if abs(exponent) > MAX_INTEGER_BITS:
        raise TemplateRuntimeError(f"an exponent may be at most {MAX_INTEGER_BITS}")
    return base**exponent


def modulo(left: Any, right: Any) -> Any:
    if isinstance(left, str):
        sizes = [size for pair in re.findall(_FORMAT_SIZES, left) for size in pair if size]
        if "*" in sizes:
            raise TemplateRuntimeError("write the width into the format, in place of *")
        require_fits(sum(map(float, sizes)) + size_of(right) * max(1, left.count("%(")))
    return left % right


def concat(*values: Any) -> str | Pending:
    """With a pending value in it, the text is pending too."""
    require_fits(sum(map(size_of, values)))
    holes = [hole(value) for value in values]
    text = "".join(to_text(item.value) for item in holes)
    pending = [value for item in holes for value in item.pending]
    return Pending(awaited_by(pending), text, pending[0].on_skip) if pending else text


def join(separator: str, items: Any) -> str:
    texts = [to_text(item) for item in items]
    require_fits(len(separator) * len(texts))
    return separator.join(texts)


def replace(text: str, old: str, new: str, count: int = -1) -> str:
    require_fits(text.count(old) * len(new))
    return text.replace(old, new, count)


def _pad(method: Callable[..., str], text: str, width: int, *fill: str) -> str:
    require_fits(width)
    return method(text, width, *fill)


def strip(method: Callable[[str, str | None], str], text: str, characters: str | None = None) -> str:
    if characters and len(characters) > _MAX_STRIPPED_CHARACTERS:
        raise TemplateRuntimeError(f"at most {_MAX_STRIPPED_CHARACTERS} characters can be stripped")
    return method(text, characters)


OPERATORS: dict[str, Callable[[Any, Any], Any]] = {"+": operator.add, "*": multiply, "**": power, "%": modulo}

_PLAIN_STRING_METHODS = (
    "capitalize count endswith find index isalnum isalpha isdigit islower isupper lower partition "
    "removeprefix removesuffix rfind rpartition rsplit split splitlines startswith title upper"
)
_Methods = dict[str, Callable[..., Any]]
STRING_METHODS: _Methods = {
    **{name: getattr(str, name) for name in _PLAIN_STRING_METHODS.split()},
    **{name: partial(_pad, getattr(str, name)) for name in ("center", "ljust", "rjust", "zfill")},
    **{name: partial(strip, getattr(str, name)) for name in ("strip", "lstrip", "rstrip")},
    "join": join,
    "replace": replace,
}
_MAP_METHODS: _Methods = {
    "get": dict.get,
    "items": lambda mapping: list(mapping.items()),
    "keys": list,
    "values": lambda mapping: list(mapping.values()),
}
_LIST_METHODS: _Methods = {"count": list.count, "index": list.index}
METHODS: dict[type, _Methods] = {str: STRING_METHODS, dict: _MAP_METHODS, list: _LIST_METHODS}
