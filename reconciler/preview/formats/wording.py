"""The words and diff lines that the text and Markdown formats share."""

import difflib
from collections.abc import Iterator

from reconciler.manifests.objects import Json
from reconciler.manifests.paths import format_path
from reconciler.manifests.problems import printable
from reconciler.manifests.yaml.output import dump
from reconciler.plan.changes import Change, Verb
from reconciler.plan.differences import Edit, FieldChange
from reconciler.preview.report import Concern, Environment, Report

LABELS = {
    Concern.ERROR: "Error",
    Concern.DATA_AT_RISK: "Data at risk",
    Concern.REFUSED: "Refused",
    Concern.BREAKING_SCHEMA: "Breaking",
    Concern.DELETE: "Delete",
    Concern.RECREATE: "Recreate",
    Concern.RESTART: "Restart",
    Concern.STEPS: "Steps",
    Concern.WINDOW: "Window",
    Concern.PERMISSION: "Permission",
    Concern.NOTE: "Note",
}
NOT_PREVIEWED = "Not previewed"
_CONTEXT_LINES = 2
# difflib takes quadratic time.
_MAX_LINES_TO_ALIGN = 2000


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def headline(report: Report) -> str:
    counts = report.count()
    resources = [resource for environment in report.environments for resource in environment.resources]
    of_all = counted(len(resources), "resource")
    if counts:
        verbs = ", ".join(f"{counts[verb]:,} to {verb}" for verb in Verb if counts[verb])
        text = f"{verbs} in {sum(bool(resource.changes) for resource in resources):,} of {of_all}"
    else:
        text = f"No object changes in {of_all}"
    return f"Incomplete, because of errors. {text}" if Concern.ERROR in report.concerns() else text


def outcome(environment: Environment) -> str:
    return headline(Report("", [environment])) if environment.is_previewed else NOT_PREVIEWED


def diff_lines(change: Change) -> list[str]:
    """Each starts with `+`, `-`, `@` or a space, and holds no control character."""
    if change.verb is Verb.CREATE:
        lines = [f"+ {line}" for line in _as_lines(change.after)]
    else:
        lines = [line for field in change.fields for line in _field_lines(field)]
    if change.verb is Verb.UPDATE and not lines:
        lines = ["  no value changes, only who owns the fields"]
    return list(map(printable, lines))


def _as_lines(value: Json) -> list[str]:
    return dump(value).removesuffix("\n").split("\n")


def _field_lines(field: FieldChange) -> Iterator[str]:
    drift = f" (set by {', '.join(field.managers)})" if field.managers else ""
    yield f"@@ {format_path(field.path)}{' (order)' * (field.edit is Edit.REORDER)}{drift} @@"
    values = (field.before, field.after)
    is_text = all(isinstance(value, str | None) for value in values) and any(
        "\n" in (value or "") for value in values
    )
    before, after = ((value or "").split("\n") if is_text else _as_lines(value) for value in values)
    before, after = [] if field.edit is Edit.ADD else before, [] if field.edit is Edit.REMOVE else after
    if not (before and after) or len(before) + len(after) > _MAX_LINES_TO_ALIGN:
        yield from [*(f"- {line}" for line in before), *(f"+ {line}" for line in after)]
        return
    for line in list(difflib.unified_diff(before, after, n=_CONTEXT_LINES, lineterm=""))[3:]:
        yield "  ..." if line.startswith("@@") else f"{line[0]} {line[1:]}"
