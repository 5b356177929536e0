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
from reconciler.preview.formats.grouping import Alert, ChangeGroup, alerts, group_changes
from reconciler.preview.report import Concern, Report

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


def _names(resources: Sequence[ObjectId], most: int) -> str:
    names = ", ".join(_code(resource.place) for resource in resources[:most])
    return f"{names} and {len(resources) - most:,} more" if len(resources) > most else names


class _Page:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._alerts = alerts(report)
        self._groups = [
            (environment.path, group, wording.diff_lines(group.change))
            for environment in report.environments
            for group in group_changes(environment)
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
        for path, group, lines in self._groups[: detail.groups]:
            if path != heading:
                yield from ("", f"#### {_code(heading := path)}")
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
        yield f"| Path | Resources | {' | '.join(verb.capitalize() for verb in Verb)} |"
        yield "| --- |" + " ---: |" * (1 + len(Verb))
        for environment in self._report.environments[:rows]:
            counts, changed = environment.count(), sum(bool(item.changes) for item in environment.resources)
            cells = [
                _code(environment.path, 200).replace("|", "\\|"),
                f"{changed} of {len(environment.resources)}",
            ]
            yield f"| {' | '.join([*cells, *(str(counts[verb]) for verb in Verb)])} |"


def _warning(alert: Alert, detail: _Detail) -> str:
    label, message = (
        wording.LABELS[alert.consequence.concern],
        _code(alert.consequence.message, detail.line_length),
    )
    place = ": ".join(
        filter(None, [alert.path and _code(alert.path, 200), _names(alert.resources, min(detail.names, 10))])
    )
    return f"- **{label}:** {message}" + (f" in {place}" if place else "")


def _folded(group: ChangeGroup, lines: Sequence[str], detail: _Detail) -> Iterator[str]:
    change, count = group.change, len(group.resources)
    name, owner = (
        f"<code>{html.escape(printable(text))}</code>" for text in (change.id.short, str(group.resources[0]))
    )
    others = f", the same in {count:,} resources" * (count > 1)
    if not lines and count == 1:
        yield from ("", f"<p>{change.verb} {name} of {owner}</p>")
        return
    yield from ("", f"<details><summary>{change.verb} {name} of {owner}{others}</summary>", "")
    if count > 1:
        yield from (_names(group.resources, detail.names), "")
    shown = [_clip(line, detail.line_length) for line in lines[: detail.diff_lines]]
    shown += [f"  ... {len(lines) - len(shown):,} more lines"] * (len(lines) > len(shown))
    if shown:
        fence = _ticks("\n".join(shown), 3)
        yield from (f"{fence}diff", *shown, fence, "")
    yield "</details>"
