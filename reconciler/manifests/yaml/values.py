"""A tree of YAML nodes to plain values."""

from collections.abc import Callable

from reconciler.manifests.objects import Json
from reconciler.manifests.paths import FieldPath
from reconciler.manifests.problems import Problem
from reconciler.manifests.yaml.scalars import as_text
from reconciler.manifests.yaml.tree import Node, Scalar, Sequence

OMITTED = object()


def construct(
    node: Node, problems: list[Problem], fill: Callable[[Scalar, bool], Json] | None = None
) -> Json:
    """The node as plain values. `fill` gives a string's value, or OMITTED; it is told whether it is a key."""

    def build(node: Node, path: FieldPath) -> Json:
        if isinstance(node, Scalar):
            return fill(node, False) if fill and isinstance(node.value, str) else node.value
        if isinstance(node, Sequence):
            items = (build(item, (*path, index)) for index, item in enumerate(node.items))
            return [item for item in items if item is not OMITTED]
        result: dict[str, Json] = {}
        lines: dict[str, int] = {}
        for key_node, value_node in node.pairs:
            key = key_node.value
            if key == "<<" and key_node.is_plain:
                _merge(result, build(value_node, path), problems, Problem("", path, line=key_node.line))
                continue
            key = (fill(key_node, True) if fill else key) if isinstance(key, str) else as_text(key)
            if key in lines:
                problems.append(
                    Problem("this key is set twice: remove one", (*path, key), line=key_node.line)
                )
            lines[key] = key_node.line
            if type(value_node) is Scalar:
                value = (
                    fill(value_node, False) if fill and type(value_node.value) is str else value_node.value
                )
            else:
                value = build(value_node, (*path, key))
            if value is not OMITTED:
                result[key] = value
        return result

    return build(node, ())


def _merge(target: dict[str, Json], merged: Json, problems: list[Problem], place: Problem) -> None:
    """As in kubectl, and unlike the YAML specification, `<<` overrides the keys written above it."""
    if merged is OMITTED:
        return
    for source in reversed(merged) if isinstance(merged, list) else [merged]:
        if isinstance(source, dict):
            target.update(source)
        else:
            problems.append(Problem("<< takes a map or a list of maps", place.path, line=place.line))
