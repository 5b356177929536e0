"""One side of a comparison."""

from dataclasses import dataclass, field

from reconciler.manifests.problems import Problem
from reconciler.packs.inputs import Found
from reconciler.packs.toolkit import Toolkit


@dataclass(frozen=True)
class Side:
    """One PATH in one revision."""

    toolkit: Toolkit
    resources: list[Found] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if not problem.is_warning]
