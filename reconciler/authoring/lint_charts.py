"""Names what in a pack's charts works differently here than with Helm."""

import re
from collections.abc import Iterator, Sequence

from reconciler.engine.evaluate import Evaluation
from reconciler.manifests.kinds import CRD
from reconciler.manifests.problems import Problem
from reconciler.manifests.schemas.catalog import builtin
from reconciler.packs.charts.chart import Chart, is_in_crds_folder
from reconciler.packs.charts.go_templates import lines_using
from reconciler.packs.pack import Pack

_FIXED = {
    b"lookup": "lookup finds nothing, as helm has no cluster: put what it needs in the values, with reads",
    b"values": "values has no fixed order, so its output may change or be kept as random: sort it",
    b".Release.IsInstall": ".Release.IsInstall is always true: what depends on it stays after the install",
    b".Release.IsUpgrade": ".Release.IsUpgrade is always false: what depends on it is never rendered",
    b".Release.Revision": ".Release.Revision is always 1: a Job that is named by it runs only once",
}
_ASKS_FOR_AN_API = re.compile(rb'\.APIVersions\.Has +"([\w.-]+/v[\w/]+)"')


def check_charts(pack: Pack, evaluations: Sequence[Evaluation]) -> Iterator[Problem]:
    for chart in pack.charts:
        yield from _check_files(chart, pack)
    yield from dict.fromkeys(problem for each in evaluations for problem in each.rendering.chart_warnings)


def _check_files(chart: Chart, pack: Pack) -> Iterator[Problem]:
    def warning(message: str, name: str, line: int = 0) -> Problem:
        return Problem(message, file=f"{chart.label}/{name}", line=line, is_warning=True)

    # The chart's own come first. NOTES.txt is only printed.
    templates = [name for name in sorted(chart.templates, reverse=True) if not name.endswith("NOTES.txt")]
    for word, message in _FIXED.items():
        if places := [(name, line) for name in templates for line in lines_using(word, chart.files[name])]:
            yield warning(
                message + f" (and in {len(places) - 1} more places)" * (len(places) > 1), *places[0]
            )
    for version, place in _missing_apis(chart, templates, pack).items():
        message = f"is told that the cluster has no {version}: if it has, add that to the chart's apiVersions"
        yield warning(message, *place)
    for name in chart.remote_schemas:
        yield warning("refers to another file or a URL, or is not JSON, so helm checks no values", name)
    if CRD not in pack.owns and (crds := [name for name in sorted(chart.files) if is_in_crds_folder(name)]):
        message = f"crds/ is left out: install its CRDs first, or let a cluster-scoped pack own {CRD.name}"
        yield warning(message, crds[0])


def _missing_apis(chart: Chart, templates: Sequence[str], pack: Pack) -> dict[str, tuple[str, int]]:
    """Those that the chart asks for in vain though the pack owns a kind of theirs, and where it asks."""
    groups = {kind.group for kind in pack.owns} - {key.partition("/")[0] for key in builtin()["kinds"]}
    places: dict[str, tuple[str, int]] = {}
    for name in templates:
        for match in _ASKS_FOR_AN_API.finditer(text := chart.files[name]):
            version = match[1].decode()
            if version.partition("/")[0] in groups and version not in chart.rule.api_versions:
                places.setdefault(version, (name, text.count(b"\n", 0, match.start()) + 1))
    return places
