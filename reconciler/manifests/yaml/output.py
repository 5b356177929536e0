"""Writes YAML that kubectl, and YAML 1.1 and 1.2 parsers, all read back as the same values."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache

import orjson

from reconciler.manifests.objects import Json
from reconciler.manifests.yaml.scalars import resolve

# JSON leaves these raw, but YAML refuses or alters them, or a terminal acts on them.
_RISKY = "\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufeff\ufffe\uffff"
_RISKY_CHARACTER = re.compile(f"[{_RISKY}]")
_PLAIN = re.compile(r"(?:[\w/$(]|--?\w)[\w ./:=@$()+,;*'-]*(?<![ :])")
_NUMBER_OR_DATE_ELSEWHERE = re.compile(r"\d{4}-\d\d?-\d\d?.*|-?\d[\d_]*(:[\d_.]+)+|-?0[xob]\w+|-?[\d_.eE+-]+")
_NOT_FOR_A_BLOCK = f"(?m)[\x00-\x08\x0b-\x1f{_RISKY}]|\\A\\s|[ \t]$|\n\n\\Z"
_MAX_SIMPLE_KEY = 128
_COLLECTIONS = (dict, list)


def _escape_risky(text: str) -> str:
    return _RISKY_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def quote(text: str) -> str:
    return _escape_risky(json.dumps(text, ensure_ascii=False))


def dump_json(value: Json, *, pretty: bool = False) -> str:
    """JSON that is also valid YAML, which is how the API server parses an apply."""
    return _escape_risky(orjson.dumps(value, option=orjson.OPT_INDENT_2 if pretty else 0).decode())


def dump(value: Json) -> str:
    if not (value and isinstance(value, dict | list)):
        return _scalar(value) + "\n"
    out: list[str] = []
    _write_collection(value, "", "", out)
    return "".join(out)


def dump_all(documents: Iterable[Json]) -> str:
    return "---\n".join(map(dump, documents))


def _write_collection(value: Json, first_indent: str, indent: str, out: list[str]) -> None:
    deeper = indent + "  "
    if isinstance(value, list):
        for item in value:
            if item and isinstance(item, _COLLECTIONS):
                _write_collection(item, f"{first_indent}- ", deeper, out)
            else:
                out.append(f"{first_indent}- {_leaf(item, deeper)}\n")
            first_indent = indent
        return
    for key, item in value.items():
        name = _string(key) if len(key) <= _MAX_SIMPLE_KEY else f"? {_string(key)}\n{indent}"
        if type(item) is str and "\n" not in item:
            out.append(f"{first_indent}{name}: {_string(item)}\n")
        elif item and isinstance(item, _COLLECTIONS):
            out.append(f"{first_indent}{name}:\n")
            _write_collection(item, deeper, deeper, out)
        else:
            out.append(f"{first_indent}{name}: {_leaf(item, deeper)}\n")
        first_indent = indent


def _leaf(value: Json, indent: str) -> str:
    if isinstance(value, str) and "\n" in value and not re.search(_NOT_FOR_A_BLOCK, value):
        lines = (indent + line if line else "" for line in value.removesuffix("\n").split("\n"))
        return ("|\n" if value.endswith("\n") else "|-\n") + "\n".join(lines)
    return _scalar(value)


def _scalar(value: Json) -> str:
    if isinstance(value, str):
        return _string(value)
    if type(value) is int:
        return str(value)
    text = json.dumps(value)
    # YAML 1.1 takes 1e-07 for a string.
    return text.replace("e", ".0e") if isinstance(value, float) and "." not in text else text


@lru_cache(maxsize=4096)
def _string(text: str) -> str:
    is_plain = (
        _PLAIN.fullmatch(text)
        and ": " not in text
        and isinstance(resolve(text), str)
        and not _NUMBER_OR_DATE_ELSEWHERE.fullmatch(text)
    )
    return text if is_plain else quote(text)
