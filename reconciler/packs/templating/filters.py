"""The filters that templates may use. Jinja's own are replaced where they could run away."""

from collections.abc import Callable
from typing import Any

from jinja2 import StrictUndefined, TemplateRuntimeError, Undefined
from jinja2 import filters as jinja

from reconciler.packs.templating import fragments, operations
from reconciler.packs.templating.budget import ITEM_BYTES, require_fits
from reconciler.packs.templating.conversions import CONVERSIONS
from reconciler.packs.templating.fragments import Fragment, PendingFragment, to_text
from reconciler.packs.templating.pending import Pending, PromisedText, UnknownObject

_MAX_DIGITS = 20
_AS_IN_JINJA = (
    "abs capitalize count dictsort first float groupby int items last length list lower map max min reject "
    "rejectattr reverse select selectattr sort title truncate unique upper urlencode"
)


def default(value: Any, fallback: Any = "", boolean: bool = False) -> Any:
    """Also replaces none, which is how a field that the resource leaves out reads, and a pending value."""
    if isinstance(value, PromisedText):
        return value
    if isinstance(value, Pending):
        value.skip()
        return fallback
    return fallback if value is None or isinstance(value, Undefined) or (boolean and not value) else value


def is_known(value: Any) -> bool:
    if isinstance(value, Pending):
        value.skip()
    elif isinstance(value, UnknownObject):
        value.guess()
    # A misspelt name is an error here too. A live field that the status template lacks is merely unknown.
    elif isinstance(value, StrictUndefined):
        value._fail_with_undefined_error()
    return not isinstance(value, Pending | UnknownObject | Undefined)


def indent(value: Any, width: int = 4, first: bool = False, blank: bool = False) -> str | Pending:
    if isinstance(width, Pending):
        width.refuse()
    if not isinstance(width, int):
        raise TemplateRuntimeError("indent takes a number of spaces")
    value = value.fragment if type(value) is PendingFragment else value
    text = to_text(value)
    require_fits(width * (len(text.splitlines()) + 1))
    indented = jinja.do_indent(text, width, first, blank)
    if type(value) is not Fragment:
        return indented
    return fragments.or_pending(fragments.indent_literals(value, indented, width, first))


def join(items: Any, d: str = "", attribute: str | None = None) -> str:
    return operations.join(d, (item[attribute] for item in items) if attribute else items)


def replace(value: Any, old: Any, new: Any, count: int = -1) -> str:
    return operations.replace(to_text(value), to_text(old), to_text(new), count)


def total(items: Any, attribute: str | None = None, start: float = 0) -> Any:
    if not isinstance(start, int | float):
        raise TemplateRuntimeError("sum adds numbers: join lists with +")
    return sum((item[attribute] for item in items) if attribute else items, start)


def batch(items: Any, linecount: int, fill_with: Any = None) -> Any:
    require_fits(linecount * ITEM_BYTES)
    return jinja.do_batch(items, linecount, fill_with)


def rounded(value: float, precision: int = 0, method: Any = "common") -> float:
    return jinja.do_round(value, max(-_MAX_DIGITS, min(precision, _MAX_DIGITS)), method)


FILTERS: dict[str, Callable[..., Any]] = {
    **{name: jinja.FILTERS[name] for name in _AS_IN_JINJA.split()},
    **CONVERSIONS,
    "batch": batch,
    "center": lambda value, width=80: operations.STRING_METHODS["center"](to_text(value), width),
    "d": default,
    "default": default,
    "format": lambda value, *args, **named: operations.modulo(to_text(value), named or args),
    "indent": indent,
    "join": join,
    "replace": replace,
    "round": rounded,
    "string": to_text,
    "sum": total,
    "trim": lambda value, chars=None: operations.strip(str.strip, to_text(value), chars),
}
