"""A parsed document as JSON with the places of its holes, which is much quicker to fill than the tree."""

from collections.abc import Iterator
from typing import NamedTuple

import orjson

from reconciler.manifests.objects import Json
from reconciler.manifests.paths import FieldPath
from reconciler.manifests.problems import Problem
from reconciler.manifests.yaml.tree import Node, Scalar
from reconciler.manifests.yaml.values import OMITTED, Fill, construct


class Stencil(NamedTuple):
    json: bytes
    # The path to each hole's parent, its key or index there, and its scalar.
    places: list[tuple[FieldPath, str | int, Scalar]]

    @classmethod
    def of(cls, node: Node, marker: str) -> "Stencil | None":
        """For a document without `<<`. None if a hole is in a key, as it may then clash with another."""
        keys: list[Scalar] = []

        def keep(scalar: Scalar, is_key: bool) -> Json:
            keys.extend([scalar] * is_key)
            return scalar.value if is_key else scalar

        problems: list[Problem] = []
        value = construct(node, problems, keep, marker)
        if keys or problems or isinstance(node, Scalar):
            return None
        return cls(
            orjson.dumps(value, lambda _: None, orjson.OPT_PASSTHROUGH_DATACLASS), [*_holes(value, ())]
        )

    def fill(self, fill: Fill) -> Json:
        """Gives what `construct` would."""
        document = orjson.loads(self.json)
        omitted = []
        for path, key, scalar in self.places:
            parent = document
            for step in path:
                parent = parent[step]
            parent[key] = value = fill(scalar, False)
            if value is OMITTED:
                omitted.append((parent, key))
        # From the end, as a list's later items move up.
        for parent, key in reversed(omitted):
            del parent[key]
        return document


def _holes(parent: Json, path: FieldPath) -> Iterator[tuple[FieldPath, str | int, Scalar]]:
    for key, item in parent.items() if isinstance(parent, dict) else enumerate(parent):
        if isinstance(item, Scalar):
            yield path, key, item
        elif isinstance(item, dict | list):
            yield from _holes(item, (*path, key))
