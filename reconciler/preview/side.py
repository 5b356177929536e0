"""One side of a comparison."""

from dataclasses import dataclass, field

from reconciler.inputs.pack_set import PackSet
from reconciler.inputs.resources import InputResource
from reconciler.manifests.problems import Problem


@dataclass(frozen=True)
class Side:
    """One PATH in one revision."""

    pack_set: PackSet
    resources: list[InputResource] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if not problem.is_warning]
