"""A report for a terminal."""

import textwrap
from collections.abc import Iterator, Sequence

import click

from reconciler.manifests.objects import ObjectId
from reconciler.manifests.problems import printable
from reconciler.plan.changes import Verb
from reconciler.preview.formats import wording
from reconciler.preview.formats.grouping import Alert, ChangeGroup, alerts, group_changes
from reconciler.preview.report import Concern, Report

_VERB_COLOURS = {Verb.CREATE: "green", Verb.UPDATE: "yellow", Verb.RECREATE: "magenta", Verb.DELETE: "red"}
_LINE_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_MILD = {
    Concern.RESTART: "yellow",
    Concern.STEPS: "yellow",
    Concern.PERMISSION: "yellow",
    Concern.NOTE: "blue",
}
_NAMES_IN_AN_ALERT = 3
_WIDTH = 100


def as_text(report: Report) -> str:
    """With colour codes, which `click.echo` drops where they are not wanted."""
    lines = [click.style(wording.headline(report), bold=True) + printable(f", against {report.baseline}")]
    if all_alerts := alerts(report):
        lines += ["", *map(_alert, all_alerts)]
    for environment in report.environments:
        if groups := group_changes(environment):
            lines += (
                ["", click.style(printable(f"== {environment.path}"), bold=True)] if environment.path else []
            )
            lines += [line for group in groups for line in _group(group)]
    return "\n".join(lines) + "\n"


def _alert(alert: Alert) -> str:
    concern = alert.consequence.concern
    label = click.style(f"{wording.LABELS[concern]}:", fg=_MILD.get(concern, "red"), bold=True)
    names = list(map(str, alert.resources[:_NAMES_IN_AN_ALERT]))
    names += [f"{more:,} more"] if (more := len(alert.resources) - len(names)) else []
    place = ": ".join(filter(None, [alert.path, ", ".join(names)]))
    where = click.style(printable(f" [{place}]"), dim=True) if place else ""
    steps = (f"{at:>4}. {printable(step.text)}" for at, step in enumerate(alert.consequence.steps, 1))
    return "\n".join([f"{label} {printable(alert.consequence.message)}{where}", *steps])


def _group(group: ChangeGroup) -> Iterator[str]:
    change = group.change
    title = click.style(
        printable(f"{change.verb} {change.id.short}"), fg=_VERB_COLOURS[change.verb], bold=True
    )
    yield from ("", f"{title} of {group.resources[0]}")
    if len(group.resources) > 1:
        yield from _the_same_in(group.resources)
    for line in wording.diff_lines(change):
        yield "  " + (click.style(line, fg=_LINE_COLOURS[line[0]]) if line[0] in _LINE_COLOURS else line)


def _the_same_in(resources: Sequence[ObjectId]) -> list[str]:
    text = f"the same in {len(resources):,} resources: {', '.join(item.place for item in resources)}"
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent="  ",
        subsequent_indent="    ",
        break_on_hyphens=False,
        break_long_words=False,
    )
