"""YAML text to a tree of nodes that know their lines.

libyaml does the parsing because kubectl's parser is a port of it: both accept the same text.
"""

import base64
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from reconciler.manifests.objects import Json
from reconciler.manifests.paths import FieldPath
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.yaml.scalars import as_text, resolve

MAX_DEPTH = 100
MAX_ALIASED_BYTES = 8 << 20
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep: flatten it"
_BYTES_PER_NODE = 16
_TAG_PREFIX = "tag:yaml.org,2002:"
_TAG_TYPES: dict[str, tuple[type, ...]] = {
    "int": (int,),
    "float": (int, float),
    "bool": (bool,),
    "null": (type(None),),
}
_NEXT_DOCUMENT = re.compile(r"^---(?=\s|$)", re.MULTILINE)
_FORBIDDEN_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclass(slots=True, eq=False)
class Scalar:
    line: int
    value: Json
    is_plain: bool


@dataclass(slots=True, eq=False)
class Sequence:
    line: int
    items: list["Node"]


@dataclass(slots=True, eq=False)
class Mapping:
    line: int
    pairs: list[tuple[Scalar, "Node"]]


Node = Scalar | Sequence | Mapping


def _error(message: str, line: int) -> InputError:
    return InputError(Problem(message, line=line))


def parse(text: str, first_line: int = 1) -> Iterator[Node | Problem]:
    """Yields each document. A broken one yields a problem instead, and those after it are still read."""
    if forbidden := _FORBIDDEN_CHARACTER.search(text):
        line = first_line + text.count("\n", 0, forbidden.start())
        code = f"{ord(forbidden[0]):04X}"
        yield Problem(f'YAML cannot hold the character U+{code}: remove it, or write "\\u{code}"', line=line)
        return
    while True:
        reader = _Reader(text, first_line)
        try:
            yield from reader.documents()
            return
        except InputError as error:
            yield from error.problems
            return
        except yaml.MarkedYAMLError as error:
            broken = error.problem_mark.line if error.problem_mark else 0
            lines = text.split("\n")
            yield Problem(_explain(error, lines[broken : broken + 1], first_line), line=first_line + broken)
        rest = "\n".join(lines[broken + 1 :])
        following = _NEXT_DOCUMENT.search(rest)
        if following is None:
            return
        first_line += broken + 1 + rest.count("\n", 0, following.start())
        text = rest[following.start() :]


def _explain(error: yaml.MarkedYAMLError, lines: list[str], first_line: int) -> str:
    if any(re.match(r" *\t", line) for line in lines):
        return "YAML is indented with spaces: replace the tab"
    if any(line.startswith("```") for line in lines):
        return "this is a Markdown fence: remove it"
    if "nesting depth" in str(error.problem):
        return _TOO_DEEP
    start = error.context_mark
    context = f" ({error.context} that starts on line {first_line + start.line})" if start else ""
    return f"not valid YAML: {error.problem}{context}; check the indentation and quotes"


class _Reader:
    def __init__(self, text: str, first_line: int) -> None:
        self._next_event: Callable[[], Any] = yaml.CBaseLoader(text).get_event
        self._first_line = first_line
        self._anchors: dict[str, tuple[Node, int, int]] = {}
        self._bytes = self._aliased_bytes = self._deepest = 0

    def documents(self) -> Iterator[Node]:
        while (event := self._next_event()) is not None:
            if type(event) is yaml.DocumentStartEvent:
                self._anchors.clear()
                yield self._node(self._next_event(), 0)

    def _node(self, event: Any, depth: int) -> Node:
        line = self._first_line + event.start_mark.line
        if type(event) is yaml.AliasEvent:
            return self._alias(str(event.anchor), line, depth)
        if event.anchor is None:
            return self._content(event, line, depth)
        bytes_before, deepest_before, self._deepest = self._bytes, self._deepest, depth
        node = self._content(event, line, depth)
        self._anchors[event.anchor] = (node, self._bytes - bytes_before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _content(self, event: Any, line: int, depth: int) -> Node:
        self._bytes += _BYTES_PER_NODE
        if type(event) is yaml.ScalarEvent:
            self._bytes += len(event.value)
            return _scalar(event, line)
        self._reach(depth + 1, line)
        children = []
        while not isinstance(child := self._next_event(), yaml.CollectionEndEvent):
            children.append(self._node(child, depth + 1))
        if type(event) is yaml.SequenceStartEvent:
            return Sequence(line, children)
        pairs = []
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key, Scalar):
                raise _error("a key must be a string: quote a value that starts with { or [", key.line)
            pairs.append((key, value))
        return Mapping(line, pairs)

    def _alias(self, anchor: str, line: int, depth: int) -> Node:
        if anchor not in self._anchors:
            raise _error("this alias has no anchor before it: quote a value that starts with *", line)
        node, size, height = self._anchors[anchor]
        self._reach(depth + height, line)
        self._bytes += size
        self._aliased_bytes += size
        if self._aliased_bytes > MAX_ALIASED_BYTES:
            raise _error(f"aliases expand to more than {MAX_ALIASED_BYTES >> 20} MiB: use fewer", line)
        return node

    def _reach(self, depth: int, line: int) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise _error(_TOO_DEEP, line)


def _scalar(event: Any, line: int) -> Scalar:
    if event.tag is not None:
        return Scalar(line, _tagged(event.value, event.tag.removeprefix(_TAG_PREFIX), line), False)
    if event.style:
        return Scalar(line, event.value, False)
    value = resolve(event.value)
    if type(value) is float and not math.isfinite(value):
        raise _error("JSON has no infinity or NaN: quote the value if it is text", line)
    return Scalar(line, value, True)


def _tagged(text: str, tag: str, line: int) -> Json:
    if tag in ("str", "timestamp", "!"):
        return text
    if tag == "binary":
        try:
            return base64.b64decode(text).decode()
        except ValueError:
            raise _error("!!binary must hold UTF-8 text in base64", line) from None
    if type(value := resolve(text)) in _TAG_TYPES.get(tag, ()):
        return value
    raise _error("this tag is unknown or does not fit its value: quote a value that starts with !", line)


def line_of(node: Node, path: FieldPath) -> int:
    """The line of the field, or of the nearest parent that is written out."""
    line = node.line
    for step in path:
        if isinstance(node, Sequence) and isinstance(step, int) and step < len(node.items):
            node = node.items[step]
            line = node.line
        elif isinstance(node, Mapping) and (pairs := [p for p in node.pairs if as_text(p[0].value) == step]):
            key, node = pairs[-1]
            line = key.line
        else:
            break
    return line
