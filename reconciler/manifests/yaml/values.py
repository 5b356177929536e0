"""A tree of YAML nodes to plain values."""

from collections.abc import Callable

from reconciler.manifests.objects import Json
from reconciler.manifests.paths import FieldPath
from reconciler.manifests.problems import Problem
from reconciler.manifests.yaml.scalars import as_text
from reconciler.manifests.yaml.tree import Node, Scalar, Sequence

OMITTED = object()

Fill = Callable[[Scalar, bool], Json]


def construct(node: Node, problems: list[Problem], fill: Fill | None = None, marker: str = "") -> Json:
    """The node as plain values.

    For each string with `marker` in it, `fill` gives the value, or OMITTED. It is told whether that is a key.
    """
    return _build(node, (), problems, fill, marker)


def _build(node: Node, path: FieldPath, problems: list[Problem], fill: Fill | None, marker: str) -> Json:
    if isinstance(node, Scalar):
        is_marked = isinstance(node.value, str) and marker in node.value
        return fill(node, False) if fill and is_marked else node.value
    if isinstance(node, Sequence):
        items = [
            _build(item, (*path, index), problems, fill, marker) for index, item in enumerate(node.items)
        ]
        return [item for item in items if item is not OMITTED]
    result: dict[str, Json] = {}
    lines: dict[str, int] = {}
    for key_node, value_node in node.pairs:
        key = key_node.value
        if key == "<<" and key_node.is_plain:
            merged = _build(value_node, path, problems, fill, marker)
            _merge(result, merged, problems, Problem("", path, line=key_node.line))
            continue
        if type(key) is not str:
            key = as_text(key)
        elif fill and marker in key:
            key = fill(key_node, True)
        if key in lines:
            problems.append(Problem("this key is set twice: remove one", (*path, key), line=key_node.line))
        lines[key] = key_node.line
        if type(value_node) is Scalar:
            value = value_node.value
            if fill and type(value) is str and marker in value:
                value = fill(value_node, False)
        else:
            value = _build(value_node, (*path, key), problems, fill, marker)
        if value is not OMITTED:
            result[key] = value
    return result


def _merge(target: dict[str, Json], merged: Json, problems: list[Problem], place: Problem) -> None:
    """As in kubectl, and unlike the YAML specification, `<<` overrides the keys written above it."""
    if merged is OMITTED:
        return
    for source in reversed(merged) if isinstance(merged, list) else [merged]:
        if isinstance(source, dict):
            target.update(source)
        else:
            problems.append(Problem("<< takes a map or a list of maps", place.path, line=place.line))
