"""A loaded chart."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import orjson

from reconciler.manifests.objects import Json
from reconciler.manifests.problems import InputError, Problem
from reconciler.packs.charts import go_templates
from reconciler.packs.charts.files import (
    METADATA,
    from_archive,
    require_storable,
    to_archive,
    with_subcharts_unpacked,
)
from reconciler.packs.definition import ChartRule
from reconciler.packs.fetched import label_of

_TEMPLATE = re.compile(r"(charts/[^/]+/)*templates/.+")
_SCHEMA = re.compile(r"(charts/[^/]+/)*values\.schema\.json")
# Helm has these built in.
_KNOWN_DRAFT = re.compile(r"https?://json-schema\.org/(draft-0[467]/|draft/2019-09/|draft/2020-12/)?schema#?")


@dataclass(frozen=True, eq=False, repr=False)
class Chart:
    rule: ChartRule
    # What messages call it.
    label: str
    # By their names in the chart. Subcharts are folders, also those that came as archives.
    files: Mapping[str, bytes]

    @classmethod
    def of(cls, rule: ChartRule, pack_files: Mapping[str, bytes], origin: str) -> "Chart":
        """Raises InputError."""
        label, prefix = label_of(origin, rule.path), f"{rule.path}/"
        if rule.path in pack_files:
            files = from_archive(pack_files[rule.path], label)
        else:
            files = {
                name[len(prefix) :]: data for name, data in pack_files.items() if name.startswith(prefix)
            }
        if METADATA not in files:
            message = f"is not a chart: it has no {METADATA}, or its .helmignore leaves that out"
            raise InputError(Problem(message, file=label))
        chart = cls(rule, label, with_subcharts_unpacked(files, label))
        if not (chart.templates or any(map(is_in_crds_folder, chart.files))):
            # Rendering nothing would prune everything.
            raise InputError(Problem("has no templates: copy the whole chart in", file=label))
        return chart

    @cached_property
    def digest(self) -> str:
        hashed = hashlib.sha256()
        for name, data in sorted(self.files.items()):
            hashed.update(f"{name}\0{len(data)}\0".encode(errors="surrogateescape") + data)
        return hashed.hexdigest()

    @cached_property
    def templates(self) -> dict[str, bytes]:
        return {name: data for name, data in self.files.items() if _TEMPLATE.fullmatch(name)}

    @cached_property
    def archives(self) -> tuple[bytes, bytes]:
        """What helm renders, and the same with its clock moved, which shows what depends on the time."""
        present = {name: go_templates.with_sorted_keys(data) for name, data in self.templates.items()}
        later = {name: go_templates.with_a_later_clock(data) for name, data in present.items()}
        first = to_archive({**self.files, **present}, level=1)
        return first, first if later == present else to_archive({**self.files, **later}, level=1)

    @cached_property
    def has_clock_outside_templates(self) -> bool:
        """In values or files that a template may hand to `tpl`."""
        others = (data for name, data in self.files.items() if name not in self.templates)
        return any(go_templates.may_read_the_clock(data) for data in others)

    def mentions(self, *texts: str) -> bool:
        return any(text.encode() in data for text in texts for data in self.files.values())

    @cached_property
    def remote_schemas(self) -> list[str]:
        """The schemas for which helm would fetch a URL or open a file."""
        return [name for name, data in self.files.items() if _SCHEMA.fullmatch(name) and _is_remote(data)]


def is_in_crds_folder(name: str) -> bool:
    return re.match(r"(charts/[^/]+/)*crds/", name) is not None


def load_charts(rules: Sequence[ChartRule], files: Mapping[str, bytes], origin: str) -> tuple[Chart, ...]:
    """`files` are by their names in the pack. Raises InputError."""
    require_storable(files, origin)
    return tuple(Chart.of(rule, files, origin) for rule in rules)


def _is_remote(schema: bytes) -> bool:
    try:
        texts = list(_texts_by_key(orjson.loads(schema)))
    except (ValueError, RecursionError):
        return True  # helm might read it all the same
    return any(
        (key in ("$ref", "$dynamicRef", "$recursiveRef") and not text.startswith("#"))
        or (key == "$schema" and not _KNOWN_DRAFT.fullmatch(text))
        for key, text in texts
    )


def _texts_by_key(value: Json) -> Iterator[tuple[Json, str]]:
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        if isinstance(item, str):
            yield key, item
        yield from _texts_by_key(item)
