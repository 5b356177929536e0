"""A report for a terminal."""

import textwrap
from collections.abc import Iterator, Sequence

import click

from reconciler.manifests.objects import ObjectId
from reconciler.manifests.problems import printable
from reconciler.plan.changes import Verb
from reconciler.preview.formats import wording
from reconciler.preview.formats.grouping import Alert, ChangeGroup, Places, alerts, sections
from reconciler.preview.report import Concern, Environment, Report

_VERB_COLOURS = {Verb.CREATE: "green", Verb.UPDATE: "yellow", Verb.RECREATE: "magenta", Verb.DELETE: "red"}
_LINE_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_MILD = {
    Concern.RESTART: "yellow",
    Concern.STEPS: "yellow",
    Concern.WINDOW: "yellow",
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
    if report.has_named_environments:
        lines += ["", *_overview(report.environments)]
    for labels, groups in sections(report).items():
        lines += ["", click.style(printable(f"== {', '.join(labels)}"), bold=True)] if any(labels) else []
        lines += [line for group in groups for line in _group(group)]
    return "\n".join(lines) + "\n"


def _overview(environments: Sequence[Environment]) -> Iterator[str]:
    titles = [
        printable(item.name + (f" (context {item.context})" if item.context else "")) for item in environments
    ]
    width = max(map(len, titles))
    for title, environment in zip(titles, environments, strict=True):
        yield f"{title:<{width}}  {wording.outcome(environment)}"


def _first_few(places: Places, resources: Sequence[ObjectId]) -> str:
    more = len(resources) - _NAMES_IN_AN_ALERT
    names = [*map(places.title, resources[:_NAMES_IN_AN_ALERT]), *[f"{more:,} more"] * (more > 0)]
    return (" and " if places.roots else ", ").join(names)


def _alert(alert: Alert) -> str:
    concern = alert.consequence.concern
    label = click.style(f"{wording.LABELS[concern]}:", fg=_MILD.get(concern, "red"), bold=True)
    place = "; ".join(
        ": ".join(filter(None, [", ".join(labels), _first_few(alert.places, resources)]))
        for labels, resources in alert.places.merged()
    )
    where = click.style(printable(f" [{place}]"), dim=True) if place else ""
    steps = (f"{at:>4}. {printable(step.text)}" for at, step in enumerate(alert.consequence.steps, 1))
    return "\n".join([f"{label} {printable(alert.consequence.message)}{where}", *steps])


def _group(group: ChangeGroup) -> Iterator[str]:
    change = group.change
    title = click.style(
        printable(f"{change.verb} {change.id.short}"), fg=_VERB_COLOURS[change.verb], bold=True
    )
    yield from ("", f"{title} of {group.places.title(group.places.first)}")
    yield from _the_same_in(group.places)
    for line in wording.diff_lines(change):
        yield "  " + (click.style(line, fg=_LINE_COLOURS[line[0]]) if line[0] in _LINE_COLOURS else line)


def _the_same_in(places: Places) -> list[str]:
    parts = [(", ".join(labels), [item.place for item in resources]) for labels, resources in places.merged()]
    if len(parts) > 1:
        listed = "; ".join(f"{', '.join(names)} in {labels}" for labels, names in parts)
        text = printable(f"the same in {places.count:,} resources: {listed}")
    elif len(names := parts[0][1]) > 1:
        # The heading names the environments.
        text = f"the same in {len(names):,} resources: {', '.join(names)}"
    else:
        return []
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent="  ",
        subsequent_indent="    ",
        break_on_hyphens=False,
        break_long_words=False,
    )
