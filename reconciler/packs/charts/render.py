"""A resource and a chart's values in, the chart's objects out, ready for the checks that all objects get."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote_plus

from reconciler.driver import Resource
from reconciler.manifests import names
from reconciler.manifests.kinds import CRD, JOB
from reconciler.manifests.objects import Json, Kind, Manifest, ObjectId, clone, dig, digest
from reconciler.manifests.paths import format_path, remove, select
from reconciler.manifests.problems import Category, InputError, Problem
from reconciler.manifests.schemas.catalog import Catalog
from reconciler.manifests.secrets import MASK, MIN_TRACKED_LENGTH, Redactor, is_secret
from reconciler.packs.charts import cache
from reconciler.packs.charts.chart import Chart
from reconciler.packs.charts.first_values import Field, keep_first_values
from reconciler.packs.charts.helm import HelmFailed
from reconciler.packs.charts.hooks import map_hooks
from reconciler.packs.charts.output import ChartObject, Release, hook_events
from reconciler.packs.pack import Pack
from reconciler.packs.render.rendered import Rendered
from reconciler.packs.templating import budget
from reconciler.packs.templating.engine import TooSlow
from reconciler.packs.templating.skeleton import Output

if TYPE_CHECKING:
    from reconciler.packs.render.objects import Inputs

_MAX_MESSAGE = 1500
_FOLDED_AT = 60


def render_chart(
    pack: Pack, chart: Chart, inputs: "Inputs", variables: Mapping[str, Any]
) -> tuple[list[Rendered], list[Problem]]:
    """The objects, and warnings for `lint`. Raises InputError, NotKnown or MustWait."""
    resource = inputs.resource
    values = pack.engine.run(chart.rule.values, variables) if chart.rule.values else []
    release = Release(resource.name, _namespace(chart, resource), _one_map(values), CRD in pack.owns)
    for secret in inputs.redactor.secrets_within(release.values):
        inputs.redactor.learn_texts(_spellings(secret))
    try:
        objects = cache.SHARED.objects(chart, release, resource.uid or "")
        budget.check_clock()
    except HelmFailed as error:
        message = _without_secrets(str(error), release.values, inputs.redactor)
        category = Category.TRANSIENT if error.may_pass else Category.OTHER
        problem = Problem(" ".join(message.split())[:_MAX_MESSAGE], file=chart.label, category=category)
        raise InputError(problem) from None
    except budget.OutOfTime as error:
        raise TooSlow(Problem(str(error), file=chart.label)) from None
    _put_in_namespaces(objects, chart, release.namespace)
    mapped, notes = map_hooks(objects, _revision(objects), is_installed=inputs.last_ready is not None)
    fields = keep_first_values(
        [each.item for each in mapped], inputs.existing, has_cluster=inputs.new_value is not None
    )
    rendered = [
        Rendered(
            each.item.manifest,
            partial(_locate, chart, each.item),
            fresh_keys=frozenset(
                str(field.path[-1])
                for field in fields
                if field.item is each.item and field.is_in_secret and not field.stored
            ),
            is_skipped=each.is_skipped,
            assumes_absence=_assumes_absence(each.item, inputs),
        )
        for each in mapped
    ]
    warnings = [_locate(chart, item, Problem(message, is_warning=True)) for item, message in notes]
    return rendered, [*warnings, *(_about(chart, field) for field in fields if not field.is_derived)]


def _one_map(values: Sequence[Output]) -> Manifest:
    if len(values) > 1 or (values and not isinstance(values[0].value, dict)):
        raise InputError(values[-1].locate(Problem("a chart's values must be one map")))
    if values and values[0].awaited:
        # The chart could branch or compute on a placeholder, and nothing would tell.
        raise values[0].not_known()
    return values[0].value if values else {}


def _namespace(chart: Chart, resource: Resource) -> str:
    rule = chart.rule
    given = select(resource.manifest, rule.namespace_from) if rule.namespace_from else ()
    namespace = resource.namespace or next((value for _, value in given if value), None)
    namespace = namespace or rule.namespace.replace("{name}", resource.name)
    if not (isinstance(namespace, str) and names.DNS_LABEL.fullmatch(namespace)):
        message = "the release's namespace must be at most 63 lower-case letters, digits and '-'"
        raise InputError(Problem(message, rule.namespace_from or (), file=chart.label))
    return namespace


def _put_in_namespaces(objects: Sequence[ChartObject], chart: Chart, namespace: str) -> None:
    """As Helm does when it installs: it asks the cluster for each kind's scope, which a preview cannot."""
    definitions = [dig(item.manifest, "spec") for item in objects if Kind.of(item.manifest) == CRD]
    cluster_scoped = [
        *chart.rule.cluster_scoped_kinds,
        *(dig(spec, "names", "kind") for spec in definitions if dig(spec, "scope") == "Cluster"),
    ]
    for item in objects:
        kind, metadata = Kind.of(item.manifest), item.manifest["metadata"]
        known = Catalog().is_namespaced(kind)
        if kind.name not in cluster_scoped if known is None else known:
            metadata["namespace"] = str(metadata.get("namespace") or namespace)
        else:
            metadata.pop("namespace", None)


def _revision(objects: Sequence[ChartObject]) -> str:
    """Changes with the objects. It goes into names, so it says nothing about the Secrets' values."""
    if not any(Kind.of(item.manifest) == JOB for item in objects):
        return ""
    parts = []
    for item in objects:
        stable = clone(item.manifest) if item.unstable else item.manifest
        for path, _ in reversed(item.unstable):
            remove(stable, path)
        parts.append(stable["metadata"] if is_secret(stable) else stable)
    return digest(parts)[:8]


def _assumes_absence(item: ChartObject, inputs: "Inputs") -> bool:
    # A hook's Job stays as it was started anyway, and may be absent for good.
    is_hook_job = Kind.of(item.manifest) == JOB and hook_events(item.manifest)
    return bool(item.unstable) and not is_hook_job and ObjectId.of(item.manifest) not in inputs.existing


def _locate(chart: Chart, item: ChartObject, problem: Problem) -> Problem:
    """helm does not say which line of a template wrote a field, so the object is named."""
    message = ": ".join(filter(None, [item.short, format_path(problem.path), problem.message]))
    return replace(problem, message=message, path=(), file=f"{chart.label}/{item.source}", line=0)


def _about(chart: Chart, field: Field) -> Problem:
    message = "differs in each render, so all of it keeps its first value"
    if not field.is_checksum:
        message += ": if that is not wanted, set it in the values, as with generated()"
    return _locate(chart, field.item, Problem(message, field.place, is_warning=True))


def _spellings(secret: str) -> list[str]:
    """What indent, toYaml, toJson and urlquery make of it. The redactor cannot follow it through helm."""
    in_json = json.dumps(secret, ensure_ascii=False)[1:-1]
    for_html = re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", in_json)
    # toYaml folds a long line at its spaces.
    pieces = secret.split() if len(secret) > _FOLDED_AT and "\n" not in secret else secret.split("\n")
    texts = [*pieces, secret.replace("'", "''"), in_json, for_html, quote_plus(secret)]
    return [text for text in texts if len(text.strip()) >= MIN_TRACKED_LENGTH]


def _without_secrets(message: str, values: Manifest, redactor: Redactor) -> str:
    """Also hides short values, and single lines of long ones, which the redactor would let through."""
    lines = {
        line.strip()
        for text in _scalars(values)
        if redactor.holds_a_secret(text)
        for line in text.split("\n")
    }
    message = redactor.text(message)
    for line in sorted(filter(None, lines), key=len, reverse=True):
        message = re.sub(rf"(?<![A-Za-z0-9]){re.escape(line)}(?![A-Za-z0-9])", MASK, message)
    return message


def _scalars(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _scalars(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
