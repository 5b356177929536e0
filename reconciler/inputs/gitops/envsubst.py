"""Flux's `${VARIABLE}` substitution, which has some of bash's string functions."""

import re
from collections.abc import Callable

import re2

MAX_NESTING = 20
MAX_LENGTH = 1 << 20
_START = re.compile(r"\$\$|\$\{")
_HEAD = re.compile(r"(#?)(\w+)(:[-=?+]|[=:]|\^\^?|,,?|##?|%%?|/[/#%]?|(?=\}))")
_PIECE = re.compile(r"\\[/\\]|\$\{|.", re.DOTALL)
# Flux gives all of these the meaning of `:-`.
_DEFAULTS = ("=", ":=", ":-", ":?", ":+")

# Takes a variable's name, and whether it has a default. Raises Unknown to leave the expression in place.
Lookup = Callable[[str, bool], str]


class BadSubstitution(Exception):
    pass


class Unknown(Exception):
    def __init__(self, placeholder: str) -> None:
        self.placeholder = placeholder


def substitute(text: str, lookup: Lookup) -> str:
    result, position = "", 0
    while start := _START.search(text, position):
        value, end = ("$", start.end()) if start[0] == "$$" else _expression(text, start.end(), lookup, 1)
        result, position = _limited(result + text[position : start.start()] + value, text), end
    return result + text[position:]


def _limited(value: str, source: str) -> str:
    if len(value) > MAX_LENGTH + len(source):
        raise BadSubstitution(f"grows by more than {MAX_LENGTH >> 20} MiB: use shorter values")
    return value


def _expression(text: str, position: int, lookup: Lookup, depth: int) -> tuple[str, int]:
    """Evaluates what follows a `${`. Also returns where it ends."""
    if depth > MAX_NESTING:
        raise BadSubstitution(f"has variables nested more than {MAX_NESTING} deep: flatten them")
    if not (head := _HEAD.match(text, position)):
        raise BadSubstitution("has a ${ that Flux cannot substitute: correct it, or write $${")
    is_length, name, operator = head.groups()
    separator = operator[0] if operator == ":" or operator.startswith("/") else None
    arguments, position = [""], head.end()
    while (piece := _PIECE.match(text, position)) and piece[0] != "}":
        value, position = piece[0], piece.end()
        if value == "${":
            value, position = _expression(text, position, lookup, depth + 1)
        elif value == separator and len(arguments) == 1:
            arguments.append(value := "")
        arguments[-1] = _limited(
            arguments[-1] + (value[-1] if separator == "/" and piece[0][0] == "\\" else value), text
        )
    if piece is None:
        raise BadSubstitution("has a ${ without its }: close it, or write $${")
    try:
        value = lookup(name, operator in _DEFAULTS)
    except Unknown as unknown:
        return unknown.placeholder, piece.end()
    return str(len(value.encode())) if is_length else _apply(operator, value, *arguments), piece.end()


def _apply(operator: str, value: str, first: str, second: str | None = None) -> str:
    if operator in _DEFAULTS:
        return value or first
    if operator == ":":
        return _slice(value, first, second)
    if operator.startswith("/"):
        return _replace(operator, value, first, second or "")
    if operator.startswith(("#", "%")):
        return _trim(operator, value, first)
    cased = len(value) if len(operator) == 2 else len(operator)
    return (value[:cased].upper() if "^" in operator else value[:cased].lower()) + value[cased:]


def _slice(value: str, offset: str, length: str | None) -> str:
    try:
        rest = value[int(offset) :]
        return rest if length is None else rest[: int(length)]
    except ValueError:
        return value


def _replace(operator: str, value: str, old: str, new: str) -> str:
    if operator == "/#":
        return new + value.removeprefix(old) if value.startswith(old) else value
    if operator == "/%":
        return value.removesuffix(old) + new if value.endswith(old) else value
    # Enough replacements to pass the limit, and so be refused, without filling the memory first.
    return value.replace(old, new, MAX_LENGTH * 2 // (len(new) + 1) + 1 if operator == "//" else 1)


def _trim(operator: str, value: str, pattern: str) -> str:
    """Removes the shortest or, with a doubled operator, the longest match of a glob at one end."""
    step = -1 if operator[0] == "%" else 1
    wildcards = {"*": ".*" if len(operator) == 2 else ".*?", "?": "."}
    pieces = re.findall(r"\[[^\]\[]+\]|.", pattern, re.DOTALL)[::step]
    regex = "".join(
        piece if len(piece) > 1 else wildcards.get(piece) or re2.escape(piece) for piece in pieces
    )
    options = re2.Options()
    options.log_errors = False
    try:
        match = re2.match(regex, value[::step], options)
    except re2.error:
        return value
    return value[::step][match.end() :][::step] if match else value
