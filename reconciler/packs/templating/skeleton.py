"""Parses a template's literal text, and fills the holes in the parsed tree."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from reconciler.manifests.objects import Json
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.yaml import tree
from reconciler.manifests.yaml.scalars import as_text
from reconciler.manifests.yaml.values import OMITTED, construct
from reconciler.packs.templating.fragments import Hole, awaited_by
from reconciler.packs.templating.pending import LiveField, NotKnown, Pending
from reconciler.packs.templating.stencil import Stencil

# Unicode reserves these for a program's own use. A template may not contain them.
OPEN, CLOSE = "\ufdd0", "\ufdd1"
_MARKER = re.compile(f"{OPEN}([0-9]+){CLOSE}")

# A literal's text, file and line; None stands for a hole.
Shape = tuple[tuple[str, str, int] | None, ...]


class Skeleton:
    """Holds no values, so resources that take the same branches share one."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        numbers = iter(range(len(shape)))
        text = "".join(literal[0] if literal else f"{OPEN}{next(numbers)}{CLOSE}" for literal in shape)
        self._whole_holes = {f"{OPEN}{number}{CLOSE}": number for number in range(shape.count(None))}
        parsed = list(tree.parse(text))
        if problems := [self.trace(item) for item in parsed if isinstance(item, Problem)]:
            raise InputError(*problems)
        self._nodes = [item for item in parsed if not isinstance(item, Problem)]
        # With a merge, a hole that is left out uncovers the merged value.
        self._stencils = [None if "<<" in text else Stencil.of(node, OPEN) for node in self._nodes]

    def fill(self, holes: Sequence[Hole]) -> list["Output"]:
        """Raises InputError, or NotKnown if a pending value stands where a placeholder cannot."""
        problems: list[Problem] = []
        values = [hole.value for hole in holes]
        has_pending = any(hole.pending for hole in holes)
        # Those in the document that is being filled.
        pending: list[Pending] = []

        def fill_scalar(scalar: tree.Scalar, is_key: bool) -> Json:
            if has_pending:
                pending.extend(
                    item for at in _MARKER.findall(scalar.value) for item in holes[int(at)].pending
                )
            if (number := self._whole_holes.get(scalar.value)) is not None and type(values[number]) is str:
                return values[number]
            pieces = _MARKER.split(scalar.value)
            hole_values = [values[int(number)] for number in pieces[1::2]]
            if scalar.is_plain and not is_key and pieces[::2] == ["", ""]:
                return OMITTED if hole_values[0] is None else hole_values[0]
            if any(isinstance(value, dict | list) for value in hole_values):
                message = (
                    "a list or map cannot be part of a string: leave out the quotes, or use tojson or join"
                )
                problems.append(Problem(message, line=scalar.line))
            pieces[1::2] = map(as_text, hole_values)
            return "".join(pieces)

        outputs = []
        for node, stencil in zip(self._nodes, self._stencils, strict=True):
            earlier_problems = len(problems)
            value = stencil.fill(fill_scalar) if stencil else construct(node, problems, fill_scalar, OPEN)
            if pending and len(problems) > earlier_problems:
                raise NotKnown(awaited_by(pending))
            if value not in (None, OMITTED):
                outputs.append(Output(value, node, self, awaited_by(pending) if pending else ()))
            pending.clear()
        if problems:
            raise InputError(*map(self.trace, problems))
        return outputs

    def trace(self, problem: Problem) -> Problem:
        """From a line of the parsed text to the template file and line that wrote it."""

        def origin(line: int) -> tuple[str, int]:
            return self._origins[min(line, len(self._origins)) - 1]

        file, line = origin(problem.line)
        message = re.sub(r"(?<=starts on line )\d+", lambda m: str(origin(int(m[0]))[1]), problem.message)
        return replace(problem, message=message, file=file, line=line)

    @cached_property
    def _origins(self) -> list[tuple[str, int]]:
        origins, is_blank = [("", 0)], True
        for text, file, first_line in filter(None, self._shape):
            for offset, line in enumerate(text.split("\n")):
                if offset:
                    origins.append(("", 0))
                if file and (offset or is_blank):
                    origins[-1], is_blank = (file, first_line + offset), not line.strip()
        return origins


class Output(NamedTuple):
    """One document that a template made."""

    value: Json
    node: tree.Node
    skeleton: Skeleton
    # The live fields for which it has placeholders.
    awaited: tuple[LiveField, ...] = ()

    def locate(self, problem: Problem) -> Problem:
        return self.skeleton.trace(replace(problem, line=tree.line_of(self.node, problem.path)))

    def not_known(self) -> NotKnown:
        """For a document in which a placeholder will not do."""
        error, place = NotKnown(self.awaited), self.locate(Problem(""))
        error.place = place.file, place.line
        return error
