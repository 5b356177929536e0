"""The Jinja environment: what a template can see and do."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

from jinja2 import DictLoader, StrictUndefined, Template, TemplateRuntimeError, Undefined, UndefinedError
from jinja2.environment import TemplateModule
from jinja2.runtime import Context, LoopContext, TemplateReference
from jinja2.sandbox import ImmutableSandboxedEnvironment, safe_range
from jinja2.utils import Namespace, missing

from reconciler.manifests.objects import Json, Schema
from reconciler.manifests.problems import did_you_mean
from reconciler.manifests.schemas.validation import field_schema
from reconciler.packs.templating import budget, fragments, operations, tracing
from reconciler.packs.templating.compiler import (
    HoleGenerator,
    keep_space_around_inline_tags,
    refuse_false_comments,
)
from reconciler.packs.templating.contexts import ShortLivedContext
from reconciler.packs.templating.filters import FILTERS, default, is_known
from reconciler.packs.templating.pending import PartialList, PartialMap, Pending, PendingField, UnknownObject


class Fields(dict[str, Any]):
    """A map that knows its schema's fields, so one that was left out reads as none and a typo fails."""

    __slots__ = ("declared",)
    declared: Mapping[str, Any]

    def __bool__(self) -> bool:
        """`tls: {}` turns a feature on."""
        return bool(self.declared) or len(self) > 0


def with_declared_fields(value: Json, schema: Schema) -> Any:
    if isinstance(value, list):
        return [with_declared_fields(item, schema.get("items", {})) for item in value]
    if not isinstance(value, dict):
        return value
    # Sorted as the API server returns them, so a file and a cluster render alike.
    fields = Fields(
        {key: with_declared_fields(value[key], field_schema(schema, key) or {}) for key in sorted(value)}
    )
    fields.declared = schema.get("properties", {})
    return fields


class MissingLiveField(UndefinedError):
    """A template computed with a field that a live object lacks."""


class _Lenient(dict[str, Any]):
    def __missing__(self, key: str) -> Undefined:
        return Undefined(obj=self, name=key, exc=MissingLiveField)


def left_out(what: str) -> Undefined:
    """In the status template, for a value that is not known."""
    return Undefined(hint=f"{what} is not known", exc=MissingLiveField)


def lenient(value: Json) -> Any:
    """For live objects, which leave out what is zero or not known yet."""
    if isinstance(value, dict):
        return _Lenient({key: lenient(item) for key, item in value.items()})
    return [lenient(item) for item in value] if isinstance(value, list) else value


class Variables(Namespace):
    """`namespace()`. It has no text form: nested ones could make that of any size."""

    def __repr__(self) -> str:
        return "<namespace>"


class _Missing(StrictUndefined):
    __slots__ = ()

    @property
    def _undefined_message(self) -> str:
        owner, name = self._undefined_obj, self._undefined_name
        if self._undefined_hint or owner is missing:
            return super()._undefined_message
        if owner is None:
            return f'the parent of "{name}" is not set: test it with {{% if %}}, or give it a default'
        if isinstance(owner, dict):
            known = [*map(str, owner), *getattr(owner, "declared", ())]
            return f'there is no field "{name}"{did_you_mean(str(name), known)}'
        return super()._undefined_message


def _fail(message: str) -> NoReturn:
    raise TemplateRuntimeError(fragments.to_text(message))


def _known(value: Any) -> Any:
    return value.refuse() if isinstance(value, Pending) else value


def _metered(
    function: Callable[..., Any], *, stays_unknown: bool = False, takes_pending: bool = False
) -> Callable[..., Any]:
    # Jinja gives some of its filters the environment or the context before the value.
    position = int(hasattr(function, "jinja_pass_arg"))

    @functools.wraps(function)
    def call(*args: Any, **named: Any) -> Any:
        budget.check_clock()
        # A test such as `is none` would otherwise answer for the stand-in.
        for argument in () if takes_pending else (*args, *named.values()):
            _known(argument)
        if stays_unknown and args and isinstance(args[0], UnknownObject):
            return args[0][""]
        result = function(*args, **named)
        result = budget.charged(list(result) if isinstance(result, Iterator) else result)
        value = args[position]
        tracing.note(value, result)
        if isinstance(value, PartialList):
            if isinstance(result, Undefined):  # as from `first`
                return value.derived([])[0]
            return value.derived(result) if type(result) is list else result
        return result

    return call


_METERED_METHODS = {
    type_: {name: _metered(method) for name, method in methods.items()}
    for type_, methods in operations.METHODS.items()
}


class Sandbox(ImmutableSandboxedEnvironment):
    code_generator_class = HoleGenerator
    context_class = ShortLivedContext
    namespace_class = Variables
    intercepted_binops = frozenset(operations.OPERATORS)
    concat = staticmethod(fragments.join)  # type: ignore[assignment]
    expression = staticmethod(fragments.expression)

    def __init__(self, sources: Mapping[str, str]) -> None:
        super().__init__(
            loader=DictLoader(sources),
            undefined=_Missing,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            optimized=False,
            auto_reload=False,
            cache_size=-1,
        )
        self.literals: list[fragments.Literal] = []
        # The names that each compiled template reads.
        self.variables: dict[str, set[str]] = {}
        # The names that any template assigns, and the templates that any imports or includes.
        self.assigned: set[str] = set()
        self.imported: set[object] = set()
        self.globals = {"range": safe_range, "dict": dict, "fail": _fail}
        self.tests = {name: _metered(test) for name, test in self.tests.items()}  # type: ignore[arg-type]
        self.tests["known"] = _metered(is_known, takes_pending=True)
        self.filters = {
            name: _metered(
                function,
                stays_unknown=name not in ("length", "count"),
                takes_pending=name in ("d", "default", "indent"),
            )
            for name, function in FILTERS.items()
        } | {
            ".charged": budget.charged,
            ".concat": _metered(operations.concat, takes_pending=True),
            ".known": _known,
            ".method": self._method,
            ".slice": _metered(lambda value, *limits: value[slice(*limits)]),
            ".stepping": budget.stepping,
        }

    def preprocess(self, source: str, name: str | None = None, filename: str | None = None) -> str:
        refuse_false_comments(source)
        return keep_space_around_inline_tags(source)

    def _load_template(self, name: str, globals: Any) -> Template:
        budget.spend(1024)  # includes can recurse
        return super()._load_template(name, globals)

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, TemplateModule | LoopContext | Namespace):
            return super().getattr(obj, attribute)
        return self.getitem(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, Undefined):
            return obj
        if isinstance(obj, dict | list | tuple | str | range | TemplateReference):
            try:
                return obj[argument]
            except (LookupError, TypeError):
                if type(obj) is Fields and isinstance(argument, str) and argument in obj.declared:
                    return None
                if isinstance(obj, tuple) and argument in getattr(obj, "_fields", ()):
                    return getattr(obj, argument)
        elif isinstance(obj, Pending):
            return obj.field(argument)
        return self.undefined(obj=obj, name=argument)

    def _method(self, obj: Any, name: str) -> Any:
        if isinstance(obj, UnknownObject):
            return lambda *_, **__: obj[name]
        if name == "get" and isinstance(obj, PartialMap | PendingField):
            return lambda key, fallback=None: default(self.getitem(obj, key), fallback)
        if isinstance(obj, Pending):
            obj.refuse()
        for type_, methods in operations.METHODS.items():
            if isinstance(obj, type_):
                if name not in methods:
                    hint = did_you_mean(name, methods) or f"; it has {', '.join(sorted(methods))}"
                    _fail(f'a {type_.__name__} has no method "{name}" here{hint}')
                return functools.partial(_METERED_METHODS[type_][name], obj)
        return self.getattr(obj, name)

    def call(self, context: Context, function: Any, /, *args: Any, **named: Any) -> Any:
        budget.check_clock()
        return budget.charged(super().call(context, function, *args, **named))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        return budget.charged(operations.OPERATORS[operator](left, right))
