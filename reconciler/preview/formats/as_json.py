"""A report for programs. Later releases only add to this shape."""

from collections.abc import Iterable

from reconciler.manifests.objects import Manifest
from reconciler.manifests.paths import format_path
from reconciler.manifests.yaml.output import dump_json
from reconciler.plan.changes import Change, Verb
from reconciler.plan.differences import Edit, FieldChange
from reconciler.preview.report import Concern, Consequence, Environment, Report, ResourceDiff

FORMAT_VERSION = 1


def as_json(report: Report) -> str:
    environments = [
        {
            "path": environment.path,
            **_entry(environment),
            "resources": list(map(_resource, environment.resources)),
        }
        for environment in report.environments
    ]
    consequences = _consequences(report.consequences, None, None)
    for environment in report.environments:
        consequences += _consequences(environment.consequences, environment, None)
        for resource in environment.resources:
            consequences += _consequences(resource.consequences, environment, resource.id._asdict())
    counts = report.count()
    document = {
        "version": FORMAT_VERSION,
        "baseline": report.baseline,
        "counts": {verb.value: counts[verb] for verb in Verb},
        "consequences": sorted(consequences, key=lambda item: list(Concern).index(item["concern"])),
        "environments": environments,
    }
    return dump_json(document, pretty=True) + "\n"


def _entry(environment: Environment) -> Manifest:
    if not environment.name:
        return {}
    return {
        "name": environment.name,
        "paths": [environment.path, *environment.further_paths],
        "context": environment.context,
        "previewed": environment.is_previewed,
    }


def _resource(resource: ResourceDiff) -> Manifest:
    parent = {"parent": resource.ancestors[-1]._asdict()} if resource.ancestors else {}
    return resource.id._asdict() | parent | {"changes": list(map(_change, resource.changes))}


def _consequences(
    consequences: Iterable[Consequence], environment: Environment | None, resource: Manifest | None
) -> list[Manifest]:
    path, name = (environment.path, environment.name) if environment else (None, "")
    return [
        {"concern": item.concern, "message": item.message, "path": path, "resource": resource}
        | ({"environment": name} if name else {})
        | ({"steps": [step._asdict() for step in item.steps]} if item.steps else {})
        for item in consequences
    ]


def _change(change: Change) -> Manifest:
    return {
        "action": change.verb,
        **change.id._asdict(),
        "fields": list(map(_field, change.fields)),
        "patch": change.patch,
        "before": change.before,
        "after": change.after,
    }


def _field(field: FieldChange) -> Manifest:
    before = {} if field.edit is Edit.ADD else {"before": field.before}
    after = {} if field.edit is Edit.REMOVE else {"after": field.after}
    return {
        "edit": field.edit,
        "path": format_path(field.path),
        **before,
        **after,
        "managers": field.managers,
    }
