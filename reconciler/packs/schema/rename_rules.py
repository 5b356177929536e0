"""Rewrites a CEL rule for the API server, which sees a renamed field under either name, with no default."""

import json
import re
from collections.abc import Sequence

from reconciler.manifests.objects import Json, Schema, dig
from reconciler.manifests.schemas import cel
from reconciler.manifests.schemas.validation import with_defaults
from reconciler.packs.schema.check import walk
from reconciler.packs.schema.renames import RENAMED_FROM, new_names

_PATH = r"(?:self|oldSelf)\b(?:\.\w+\b(?!\s*\())*"
_TOKEN = re.compile(
    rf"""(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
    rf"|\bhas\(\s*(?P<tested>{_PATH})\s*\)|\b(?P<read>{_PATH})|\.\s*\??\s*(?P<field>\w+)\b(?!\s*\()"
)
# Strings of these formats have types of their own in CEL, which a literal would not have.
_TYPED_FORMATS = ("byte", "date", "date-time", "duration")


class _NotRewritable(Exception):
    pass


def for_both_names(rule: str, schema: Schema) -> str | None:
    """None if the rule may reach a renamed field by more than a plain path, as in a macro."""
    renamed = {
        spelling
        for inner, _ in walk(schema, ())
        for name in new_names(inner).values()
        for spelling in cel.spellings(name)
    }

    def rewrite(token: re.Match[str]) -> str:
        if token["field"] in renamed:
            raise _NotRewritable
        root, *steps = (token["tested"] or token["read"] or "").split(".")
        if renamed.isdisjoint(steps):
            return token[0]
        return _expression(root, steps, schema, is_test=bool(token["tested"]))

    try:
        return _TOKEN.sub(rewrite, rule)
    except _NotRewritable:
        return None


def _expression(start: str, steps: Sequence[str], schema: Schema, *, is_test: bool) -> str:
    if not steps:
        return f"has({start})" if is_test else start
    _, field = _field_called(steps[0], schema)
    new = f"{start}.{steps[0]}"
    if RENAMED_FROM not in field:
        return _expression(new, steps[1:], field, is_test=is_test)
    old = f"{start}.{cel.spellings(field[RENAMED_FROM])[-1]}"
    by_new, by_old = (_expression(path, steps[1:], field, is_test=is_test) for path in (new, old))
    names, end = [], field
    for step in steps[1:]:
        name, end = _field_called(step, end)
        names.append(name)
    # Each of the two objects has a type of its own, and both branches of a condition must have the same.
    if not is_test and any("properties" in inner for inner, _ in walk(end, ())):
        raise _NotRewritable
    if "default" in field:
        default = dig(with_defaults(field["default"], field), *names)
        if is_test or default is not None:
            literal = json.dumps(default is not None) if is_test else _literal(default, end)
            by_old = f"(has({old}) ? {by_old} : {literal})"
    return f"(has({new}) ? {by_new} : {by_old})"


def _field_called(step: str, schema: Schema) -> tuple[str, Schema]:
    for name, field in schema.get("properties", {}).items():
        if step in cel.spellings(name):
            return name, field
    return step, schema.get("additionalProperties", {})


def _literal(value: Json, schema: Schema) -> str:
    if any(inner.get("format") in _TYPED_FORMATS for inner, _ in walk(schema, ())):
        raise _NotRewritable
    return json.dumps(cel.as_cel(value, schema), ensure_ascii=False)
