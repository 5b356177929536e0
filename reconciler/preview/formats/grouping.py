"""Shows once what is the same in many resources, apart from their own names, and in many environments."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from reconciler.manifests.objects import Json, ObjectId
from reconciler.manifests.paths import format_path
from reconciler.plan.changes import Change, Verb
from reconciler.preview.report import Concern, Consequence, Environment, Report, ResourceDiff


@dataclass
class Places:
    """Where something is the same."""

    # By the environment's label. A list is empty for the environment as a whole.
    resources: dict[str, list[ObjectId]] = field(default_factory=dict)
    # For a nested resource, the outermost one above it, which is the one in the files.
    roots: dict[ObjectId, ObjectId] = field(default_factory=dict)

    def add(self, environment: Environment, *resources: ResourceDiff) -> None:
        self.resources.setdefault(environment.label, []).extend(item.id for item in resources)
        self.roots |= {item.id: item.ancestors[0] for item in resources if item.ancestors}

    def title(self, resource: ObjectId) -> str:
        return f"{resource}, below {root}" if (root := self.roots.get(resource)) else str(resource)

    @property
    def first(self) -> ObjectId:
        return next(iter(self.resources.values()))[0]

    @property
    def count(self) -> int:
        return sum(map(len, self.resources.values()))

    def merged(self) -> list[tuple[list[str], Sequence[ObjectId]]]:
        """Each list of resources once, with the environments that have just those."""
        labels: dict[tuple[ObjectId, ...], list[str]] = {}
        for label, resources in self.resources.items():
            labels.setdefault(tuple(resources), []).append(label)
        return [(environments, resources) for resources, environments in labels.items()]


@dataclass
class ChangeGroup:
    # The change as it is in the first resource.
    change: Change
    places: Places = field(default_factory=Places)


@dataclass
class Alert:
    consequence: Consequence
    # Empty for the packs and the preview as a whole.
    places: Places = field(default_factory=Places)


def _without_own_names(value: Json, resource: ObjectId) -> str:
    text = json.dumps(value, sort_keys=True)
    for stand_in, name in (("\0", resource.name), ("\1", resource.namespace)):
        text = re.sub(rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])", stand_in, text) if name else text
    return text


def _scope(environment: Environment) -> str | None:
    """The environments of a file are grouped together, and each PATH by itself."""
    return None if environment.name else environment.path


def sections(report: Report) -> dict[tuple[str, ...], list[ChangeGroup]]:
    """The changes, by the labels of the environments that have them. The most widely shared come first."""
    groups: dict[object, ChangeGroup] = {}
    for environment in report.environments:
        for resource in environment.resources:
            for change in resource.changes:
                key = (_scope(environment), _likeness(change, resource.id))
                groups.setdefault(key, ChangeGroup(change)).places.add(environment, resource)
    by_labels: dict[tuple[str, ...], list[ChangeGroup]] = {}
    for group in sorted(groups.values(), key=lambda group: -len(group.places.resources)):
        by_labels.setdefault(tuple(group.places.resources), []).append(group)
    return by_labels


def _likeness(change: Change, resource: ObjectId) -> tuple[str, str]:
    fields = [
        (item.edit, format_path(item.path), item.before, item.after, item.managers) for item in change.fields
    ]
    shown = [change.id.short, change.after if change.verb is Verb.CREATE else fields]
    return f"{change.verb} {resource.kind}", _without_own_names(shown, resource)


def alerts(report: Report) -> list[Alert]:
    """The gravest first."""
    groups: dict[object, Alert] = {}
    for environment in report.environments:
        for consequence, likeness, resources in _consequences_in(environment):
            key = (_scope(environment), consequence.concern, likeness)
            groups.setdefault(key, Alert(consequence)).places.add(environment, *resources)
    unsorted = [*map(Alert, report.consequences), *groups.values()]
    return sorted(unsorted, key=lambda alert: list(Concern).index(alert.consequence.concern))


def _consequences_in(environment: Environment) -> Iterator[tuple[Consequence, object, list[ResourceDiff]]]:
    """Each with what must be equal for it to be shown once, and with its resource if it has one."""
    yield from ((item, item, []) for item in environment.consequences)
    for resource in environment.resources:
        for item in resource.consequences:
            yield item, _without_own_names([item.message, item.steps], resource.id), [resource]
