"""What helm makes of a chart and its values, and which fields of that differ from one render to the next."""

import bisect
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.manifests.kinds import JOB
from reconciler.manifests.objects import Json, Kind, Manifest, annotation, dig, same, without_nulls
from reconciler.manifests.paths import FieldPath, format_path
from reconciler.manifests.problems import Problem
from reconciler.manifests.yaml import tree
from reconciler.manifests.yaml.output import dump
from reconciler.manifests.yaml.values import construct
from reconciler.packs.charts import go_templates, helm
from reconciler.packs.charts.chart import Chart
from reconciler.packs.charts.helm import HelmFailed

HOOK = "helm.sh/hook"
# helm writes this above each document. The path begins with the chart's name.
_SOURCE = re.compile(r"# Source: [^/]+/(.+)")
_REMEDY = "set the value that the chart makes up"


class Release(NamedTuple):
    name: str
    namespace: str
    values: Manifest
    has_crds: bool


class Unstable(NamedTuple):
    """A field that differs between two renders."""

    path: FieldPath
    # What the second render had there.
    other: Json


@dataclass(repr=False)
class ChartObject:
    manifest: Manifest
    # Its file in the chart.
    source: str
    unstable: list[Unstable] = field(default_factory=list)
    # A Job whose name helm or the server would make up. The name in `manifest` is the part that stays.
    is_named_anew: bool = False

    @property
    def short(self) -> str:
        return f"{self.manifest['kind']}/{self.manifest['metadata']['name']}"


def hook_events(manifest: Manifest) -> set[str]:
    return {event.strip().lower() for event in str(annotation(manifest, HOOK) or "").split(",")} - {""}


def run_helm(chart: Chart, release: Release) -> list[ChartObject]:
    """Renders twice, to find the unstable fields. Test hooks are left out. Raises HelmFailed."""
    values = dump(release.values).encode()
    flags = [
        f"--namespace={release.namespace}",
        f"--kube-version={chart.rule.kube_version}",
        *(f"--api-versions={version}" for version in chart.rule.api_versions),
        *["--include-crds"] * release.has_crds,
        *["--skip-schema-validation"] * bool(chart.remote_schemas),
    ]
    text = helm.template(chart.archives[0], release.name, flags, values)
    if chart.has_clock_outside_templates or go_templates.may_read_the_clock(values):
        time.sleep(1)
    other_text = helm.template(chart.archives[1], release.name, flags, values)
    objects = list(_parse(text))
    if other_text != text:
        _compare(objects, list(_parse(other_text)))
    return objects


def _parse(output: bytes) -> Iterator[ChartObject]:
    text = output.decode(errors="replace").replace("\r\n", "\n")
    sources = [(0, "")] + [
        (number, match[1])
        for number, line in enumerate(text.split("\n"), 1)
        if (match := _SOURCE.match(line))
    ]
    for node in tree.parse(text):
        source = sources[bisect.bisect_right(sources, node.line, key=lambda pair: pair[0]) - 1][1]
        if isinstance(node, Problem):
            raise HelmFailed(f"{source}: {node.message}")
        # Of a key that is set twice Helm takes the last, as `construct` does, and charts rely on it.
        for value in _without_lists(without_nulls(construct(node, []))):
            events = hook_events(value)
            if not (events and all(event.startswith("test") for event in events)):
                yield _identified(value, source)


def _without_lists(value: Json) -> Iterator[Json]:
    kind, items = dig(value, "kind"), dig(value, "items")
    if kind == "List" or (str(kind).endswith("List") and isinstance(items, list)):
        for item in items if isinstance(items, list) else ():
            yield from _without_lists(item)
    elif value:
        yield value


def _identified(value: Json, source: str) -> ChartObject:
    def has_text(*path: str) -> bool:
        return isinstance(dig(value, *path) or None, str)

    if not (has_text("apiVersion") and has_text("kind")):
        raise HelmFailed(f"{source}: renders a document that has no apiVersion and kind")
    item = ChartObject(value, source)
    if Kind.of(value) == JOB and has_text("metadata", "generateName"):
        value["metadata"].setdefault("name", value["metadata"].pop("generateName").rstrip("-"))
        item.is_named_anew = True
    if not has_text("metadata", "name"):
        raise HelmFailed(f"{source}: renders a {value['kind']} that has no name")
    if not isinstance(dig(value, "metadata", "annotations", default={}), dict):
        raise HelmFailed(f"{source}: {item.short}: metadata.annotations must be a map")
    return item


def _compare(objects: Sequence[ChartObject], others: Sequence[ChartObject]) -> None:
    if [(item.source, Kind.of(item.manifest)) for item in objects] != [
        (item.source, Kind.of(item.manifest)) for item in others
    ]:
        raise HelmFailed(f"renders other objects each time, so none could be kept: {_REMEDY}")
    for item, other in zip(objects, others, strict=True):
        metadata, other_metadata = item.manifest["metadata"], other.manifest["metadata"]
        if metadata["name"] != other_metadata["name"] and Kind.of(item.manifest) == JOB:
            words = zip(metadata["name"].split("-"), other_metadata["name"].split("-"), strict=False)
            stem = "-".join(word for word, other_word in words if word == other_word)
            metadata["name"] = other_metadata["name"] = stem or "job"
            item.is_named_anew = True
        for path, left, right in _differences(item.manifest, other.manifest, ()):
            is_scalar = type(left) is type(right) and not isinstance(left, dict | list)
            if not is_scalar or path in (("metadata", "name"), ("metadata", "namespace")):
                what = f"{format_path(path)} of a {item.manifest['kind']}"
                raise HelmFailed(f"{item.source}: {what} differs each time, and cannot be kept: {_REMEDY}")
            item.unstable.append(Unstable(path, right))


def _differences(left: Json, right: Json, path: FieldPath) -> Iterator[tuple[FieldPath, Json, Json]]:
    if isinstance(left, dict) and isinstance(right, dict) and left.keys() == right.keys():
        for key, value in left.items():
            yield from _differences(value, right[key], (*path, key))
    elif isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
        for index, value in enumerate(left):
            yield from _differences(value, right[index], (*path, index))
    elif not same(left, right):
        yield path, left, right
