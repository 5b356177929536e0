"""Field paths, such as `spec.containers[name=etcd].image` or `metadata.labels["app.io/name"]`."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from reconciler.manifests.objects import Json

_SIMPLE_NAME = re.compile(r"[A-Za-z_$][\w$-]*", re.ASCII)
_SIMPLE_VALUE = re.compile(r"[\w./:@+*-]+", re.ASCII)
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_KEY = re.compile(rf"([\w-]+)=({_QUOTED}|[^,\]\"]+)")
# Left for `re` to compile on first use, as most commands parse no path.
_STEP = (
    rf"\.(?P<name>[\w$-]+)|\[(?P<quoted>{_QUOTED})\]|\[(?P<index>\d+)\]|\[\*\]"
    rf"|\[(?P<keys>{_KEY.pattern}(?:,{_KEY.pattern})*)\]"
)


def _fits(text: str, pattern: str) -> bool:
    return fnmatchcase(text, re.sub(r"[\[?]", r"[\g<0>]", pattern)) if "*" in pattern else text == pattern


@dataclass(frozen=True)
class Item:
    """The items of a list whose fields have these values. With no fields, every item."""

    keys: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, item: dict[str, Json], fields: tuple[str, ...]) -> "Item":
        return cls(tuple((field, str(item[field])) for field in fields if field in item))

    def matches(self, item: Json) -> bool:
        """In a value, `*` stands for any text."""
        return all(
            isinstance(item, dict) and _fits(str(item.get(field)), value) for field, value in self.keys
        )

    def __str__(self) -> str:
        pairs = (
            f"{field}={value if _SIMPLE_VALUE.fullmatch(value) else json.dumps(value)}"
            for field, value in self.keys
        )
        return ",".join(pairs) or "*"


Step = str | int | Item
FieldPath = tuple[Step, ...]


def format_path(path: FieldPath) -> str:
    def format_step(step: Step) -> str:
        if not isinstance(step, str):
            return f"[{step}]"
        return f".{step}" if _SIMPLE_NAME.fullmatch(step) else f"[{json.dumps(step)}]"

    return "".join(map(format_step, path)).removeprefix(".")


def parse_path(text: str) -> FieldPath:
    steps: list[Step] = []
    rest = text if text.startswith("[") else f".{text}"
    while rest:
        match = re.match(_STEP, rest)
        if match is None:
            raise ValueError(
                f"{text!r} is not a field path: write it like spec.containers[name=app].image "
                'or metadata.labels["example.com/name"]'
            )
        steps.append(_parse_step(match))
        rest = rest[match.end() :]
    return tuple(steps)


def _parse_step(match: re.Match[str]) -> Step:
    if match["index"]:
        return int(match["index"])
    if match["name"] or match["quoted"]:
        return match["name"] or str(json.loads(match["quoted"]))
    pairs = _KEY.findall(match["keys"] or "")
    return Item(tuple((field, json.loads(value) if value[0] == '"' else value) for field, value in pairs))


def select(value: Json, path: FieldPath, at: FieldPath = ()) -> Iterator[tuple[FieldPath, Json]]:
    """Every value that the path matches, with its place as names and list positions."""
    if not path:
        yield at, value
        return
    step, rest = path[0], path[1:]
    if isinstance(step, str):
        if isinstance(value, dict) and step in value:
            yield from select(value[step], rest, (*at, step))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            if index == step or (isinstance(step, Item) and step.matches(item)):
                yield from select(item, rest, (*at, index))


def remove(value: Json, path: FieldPath) -> None:
    for parent in [parent for _, parent in select(value, path[:-1])]:
        for (step,), _ in reversed(list(select(parent, path[-1:]))):
            del parent[step]
