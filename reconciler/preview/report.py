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
    """The resources under one PATH, or of one entry of an environments file."""

    path: str
    resources: list[ResourceDiff] = field(default_factory=list)
    consequences: list[Consequence] = field(default_factory=list)
    # The rest is set only for an entry of an environments file.
    name: str = ""
    further_paths: tuple[str, ...] = ()
    # The kubeconfig context, in a live preview.
    context: str | None = None
    # False if nothing was compared, so that its resources are unknown.
    is_previewed: bool = True

    @property
    def label(self) -> str:
        return self.name or self.path

    def all_consequences(self) -> list[Consequence]:
        return self.consequences + [item for resource in self.resources for item in resource.consequences]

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

    @property
    def has_named_environments(self) -> bool:
        return any(environment.name for environment in self.environments)

    def concerns(self) -> set[Concern]:
        listed = (item for environment in self.environments for item in environment.all_consequences())
        return {consequence.concern for consequence in (*self.consequences, *listed)}

    def errors(self) -> list[Problem]:
        """Each begins with the names of the environments that have it, if they have names."""
        names: dict[str, list[str]] = {}
        parts = [
            ("", self.consequences),
            *((item.name, item.all_consequences()) for item in self.environments),
        ]
        for name, consequences in parts:
            for message in dict.fromkeys(
                item.message for item in consequences if item.concern is Concern.ERROR
            ):
                names.setdefault(message, []).extend(filter(None, [name]))
        return [Problem(message, file=", ".join(where)) for message, where in names.items()]

    @property
    def exit_status(self) -> int:
        concerns = self.concerns()
        if Concern.ERROR in concerns:
            return 2
        return int(bool(self.count() or concerns - {Concern.NOTE}))
