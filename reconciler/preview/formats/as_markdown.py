"""A report for a pull request. All text from files or the cluster is set as code, where nothing is markup."""

import html
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from reconciler.manifests.objects import ObjectId
from reconciler.manifests.problems import printable
from reconciler.plan.changes import Verb
from reconciler.preview.formats import wording
from reconciler.preview.formats.grouping import Alert, ChangeGroup, Places, alerts, sections
from reconciler.preview.report import Concern, Environment, Report

# GitHub takes 65,536 characters. The rest is for what a caller adds.
MAX_LENGTH = 65_000
_ALL = 10**9
_CUT = "_Some detail is left out to fit a comment. Run `reconciler diff` to see all of it._"


@dataclass(frozen=True)
class _Detail:
    diff_lines: int
    names: int
    line_length: int
    groups: int = _ALL
    # For each concern. Those that are left out are still counted.
    alerts: int = _ALL


_MOST_TO_LEAST = [
    _Detail(_ALL, _ALL, _ALL),
    _Detail(200, 1000, 1000),
    _Detail(30, 100, 500),
    *(_Detail(10, 10, 300, groups) for groups in (_ALL, 100, 30)),
    _Detail(0, 3, 300, groups=0),
    _Detail(0, 1, 150, groups=0),
    *(_Detail(0, 1, 150, groups=0, alerts=alerts) for alerts in (150, 50, 5)),
]


def as_markdown(report: Report, max_length: int = MAX_LENGTH) -> str:
    page = _Page(report)
    for detail in _MOST_TO_LEAST:
        text = "\n".join(page.lines(detail)) + "\n"
        # In bytes, which is never less than whatever a forge counts as characters.
        if len(text.encode()) <= max_length:
            break
    return text


def _ticks(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def _clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "..."


def _code(text: str, length: int = _ALL) -> str:
    text = _clip(printable(text), length)
    padding = " " if "`" in text else ""
    return f"{_ticks(text, 1)}{padding}{text}{padding}{_ticks(text, 1)}"


def _names(names: Sequence[str], most: int, length: int = _ALL) -> str:
    shown = ", ".join(_code(name, length) for name in names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def _resources(places: Places, resources: Sequence[ObjectId], most: int) -> str:
    return _names([places.title(item) if item in places.roots else item.place for item in resources], most)


def _places(places: Places, most_environments: int, most_resources: int) -> str:
    merged = places.merged()
    parts = [
        [
            _names(labels, most_environments, 200) if any(labels) else "",
            _resources(places, resources, most_resources),
        ]
        for labels, resources in merged[:most_environments]
    ]
    more = sum(len(labels) for labels, _ in merged[most_environments:])
    rest = [f"and {wording.counted(more, 'more environment')}"] * bool(more)
    return "; ".join([*(": ".join(filter(None, part)) for part in parts), *rest])


def _cell(text: str) -> str:
    return _code(text, 200).replace("|", "\\|")


class _Page:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._alerts = alerts(report)
        self._groups = [
            (labels, group, wording.diff_lines(group.change))
            for labels, groups in sections(report).items()
            for group in groups
        ]

    def lines(self, detail: _Detail) -> Iterator[str]:
        yield from (
            f"### {wording.headline(self._report)}",
            "",
            f"Against {_code(self._report.baseline, 300)}.",
            "",
        )
        yield from self._warnings(detail)
        yield from self._table(_ALL if detail.groups else 20)
        heading = None
        for labels, group, lines in self._groups[: detail.groups]:
            if labels != heading:
                yield from ("", f"#### {_names(heading := labels, detail.names)}")
            yield from _folded(group, lines, detail)
        if detail is not _MOST_TO_LEAST[0]:
            yield from ("", _CUT)

    def _warnings(self, detail: _Detail) -> Iterator[str]:
        seen: Counter[Concern] = Counter()
        totals = Counter(alert.consequence.concern for alert in self._alerts)
        for alert in self._alerts:
            concern = alert.consequence.concern
            seen[concern] += 1
            if seen[concern] <= detail.alerts:
                yield _warning(alert, detail)
                for at, step in enumerate(alert.consequence.steps if detail.groups else (), 1):
                    yield f"  {at}. {_code(step.text, detail.line_length)}"
            elif seen[concern] == totals[concern]:
                yield f"- **{wording.LABELS[concern]}:** {totals[concern] - detail.alerts:,} more"
        yield from [""] * bool(self._alerts)

    def _table(self, rows: int) -> Iterator[str]:
        environments = self._report.environments
        has_contexts = any(environment.context for environment in environments)
        titles = [
            "Environment" if self._report.has_named_environments else "Path",
            *["Context"] * has_contexts,
        ]
        yield f"| {' | '.join([*titles, 'Resources', *(verb.capitalize() for verb in Verb)])} |"
        yield "|" + " --- |" * len(titles) + " ---: |" * (1 + len(Verb))
        for environment in environments[:rows]:
            context = [_cell(environment.context) if environment.context else ""] * has_contexts
            yield f"| {' | '.join([_cell(environment.label), *context, *_counts(environment)])} |"


def _counts(environment: Environment) -> list[str]:
    if not environment.is_previewed:
        return [wording.NOT_PREVIEWED, *[""] * len(Verb)]
    counts, changed = environment.count(), sum(bool(item.changes) for item in environment.resources)
    return [f"{changed} of {len(environment.resources)}", *(str(counts[verb]) for verb in Verb)]


def _warning(alert: Alert, detail: _Detail) -> str:
    label, message = (
        wording.LABELS[alert.consequence.concern],
        _code(alert.consequence.message, detail.line_length),
    )
    place = _places(alert.places, detail.names, min(detail.names, 10))
    return f"- **{label}:** {message}" + (f" in {place}" if place else "")


def _folded(group: ChangeGroup, lines: Sequence[str], detail: _Detail) -> Iterator[str]:
    change, places = group.change, group.places
    (_, resources), *differing = places.merged()
    # Where all its environments have the same resources, the heading is enough to name them.
    count = places.count if differing else len(resources)
    name, owner = (
        f"<code>{html.escape(printable(text))}</code>"
        for text in (change.id.short, places.title(places.first))
    )
    others = f", the same in {count:,} resources" * (count > 1)
    if not lines and count == 1:
        yield from ("", f"<p>{change.verb} {name} of {owner}</p>")
        return
    yield from ("", f"<details><summary>{change.verb} {name} of {owner}{others}</summary>", "")
    if count > 1:
        most = detail.names
        yield from (_places(places, most, most) if differing else _resources(places, resources, most), "")
    shown = [_clip(line, detail.line_length) for line in lines[: detail.diff_lines]]
    shown += [f"  ... {len(lines) - len(shown):,} more lines"] * (len(lines) > len(shown))
    if shown:
        fence = _ticks("\n".join(shown), 3)
        yield from (f"{fence}diff", *shown, fence, "")
    yield "</details>"
