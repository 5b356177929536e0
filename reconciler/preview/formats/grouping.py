"""Shows once what is the same in many resources, apart from their own names."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from reconciler.manifests.objects import Json, ObjectId
from reconciler.manifests.paths import format_path
from reconciler.plan.changes import Change, Verb
from reconciler.preview.report import Concern, Consequence, Environment, Report


@dataclass
class ChangeGroup:
    # The change as it is in the first resource.
    change: Change
    resources: list[ObjectId] = field(default_factory=list)


@dataclass
class Alert:
    consequence: Consequence
    # Empty for the packs and the preview as a whole.
    path: str
    resources: list[ObjectId] = field(default_factory=list)


def _without_own_names(value: Json, resource: ObjectId) -> str:
    text = json.dumps(value, sort_keys=True)
    for stand_in, name in (("\0", resource.name), ("\1", resource.namespace)):
        text = re.sub(rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])", stand_in, text) if name else text
    return text


def group_changes(environment: Environment) -> list[ChangeGroup]:
    groups: dict[tuple[str, str], ChangeGroup] = {}
    for resource in environment.resources:
        for change in resource.changes:
            fields = [
                (item.edit, format_path(item.path), item.before, item.after, item.managers)
                for item in change.fields
            ]
            shown = [change.id.short, change.after if change.verb is Verb.CREATE else fields]
            key = (f"{change.verb} {resource.id.kind}", _without_own_names(shown, resource.id))
            groups.setdefault(key, ChangeGroup(change)).resources.append(resource.id)
    return list(groups.values())


def alerts(report: Report) -> list[Alert]:
    """The gravest first."""
    unsorted = [Alert(consequence, "") for consequence in report.consequences]
    for environment in report.environments:
        unsorted += [Alert(consequence, environment.path) for consequence in environment.consequences]
        unsorted += _of_resources(environment)
    return sorted(unsorted, key=lambda alert: list(Concern).index(alert.consequence.concern))


def _of_resources(environment: Environment) -> Iterable[Alert]:
    groups: dict[tuple[Concern, str], Alert] = {}
    for resource in environment.resources:
        for consequence in resource.consequences:
            key = (
                consequence.concern,
                _without_own_names([consequence.message, consequence.steps], resource.id),
            )
            groups.setdefault(key, Alert(consequence, environment.path)).resources.append(resource.id)
    return groups.values()
