"""What a preview has found. Every format is made from this, and it holds no secret value."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from reconciler.driver import PlannedStep
from reconciler.manifests.objects import ObjectId
from reconciler.manifests.problems import Problem
from reconciler.plan.changes import Change, Verb


class Concern(StrEnum):
    """The gravest first."""

    ERROR = "error"
    DATA_AT_RISK = "data-at-risk"
    REFUSED = "refused"
    BREAKING_SCHEMA = "breaking-schema"
    DELETE = "delete"
    RECREATE = "recreate"
    RESTART = "restart"
    STEPS = "steps"
    WINDOW = "window"
    PERMISSION = "permission"
    NOTE = "note"


@dataclass(frozen=True)
class Consequence:
    concern: Concern
    message: str
    # What a driver will do, in order.
    steps: tuple[PlannedStep, ...] = ()


def from_problems(problems: Iterable[Problem]) -> list[Consequence]:
    return [
        Consequence(Concern.NOTE if item.is_warning else Concern.ERROR, str(item))
        for item in dict.fromkeys(problems)
    ]


@dataclass(frozen=True)
class ResourceDiff:
    id: ObjectId
    changes: tuple[Change, ...] = ()
    consequences: tuple[Consequence, ...] = ()
    # The resources that render this one, the outermost first.
    ancestors: tuple[ObjectId, ...] = ()


@dataclass
class Environment:
    """The resources under one PATH."""

    path: str
    resources: list[ResourceDiff] = field(default_factory=list)
    consequences: list[Consequence] = field(default_factory=list)

    def count(self) -> Counter[Verb]:
        return Counter(change.verb for resource in self.resources for change in resource.changes)


@dataclass
class Report:
    # What the files were compared with.
    baseline: str
    environments: list[Environment] = field(default_factory=list)
    # Consequences of the packs, or of the preview as a whole.
    consequences: list[Consequence] = field(default_factory=list)

    def count(self) -> Counter[Verb]:
        return sum((environment.count() for environment in self.environments), Counter())

    def _all_consequences(self) -> list[Consequence]:
        consequences = list(self.consequences)
        for environment in self.environments:
            consequences += environment.consequences
            consequences += [item for resource in environment.resources for item in resource.consequences]
        return consequences

    def concerns(self) -> set[Concern]:
        return {consequence.concern for consequence in self._all_consequences()}

    def errors(self) -> list[Problem]:
        return [Problem(item.message) for item in self._all_consequences() if item.concern is Concern.ERROR]

    @property
    def exit_status(self) -> int:
        concerns = self.concerns()
        if Concern.ERROR in concerns:
            return 2
        return int(bool(self.count() or concerns - {Concern.NOTE}))
