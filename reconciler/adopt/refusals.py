"""Why a release is not adopted, or not given back."""

import re
from collections.abc import Collection, Iterator
from enum import StrEnum
from typing import NamedTuple

from reconciler.adopt.draft import charts_of
from reconciler.adopt.plan import Plan
from reconciler.adopt.release import Release
from reconciler.kube.client import Client
from reconciler.manifests import marks, names
from reconciler.manifests.kinds import JOB, POD, SECRET
from reconciler.manifests.objects import Kind, Manifest, annotation, dig
from reconciler.manifests.paths import format_path
from reconciler.manifests.problems import Problem
from reconciler.manifests.schemas.catalog import is_builtin
from reconciler.plan.changes import Change, Verb
from reconciler.preview.report import Concern

_KEEP_POLICY = "helm.sh/resource-policy"
_FLUX = "helm.toolkit.fluxcd.io"
# How Go prints a float of a million or more.
_EXPONENT = re.compile(r"\b\d(?:\.\d+)?e\+\d\d\b")
_DISRUPTIVE = (Concern.RESTART, Concern.RECREATE, Concern.DATA_AT_RISK, Concern.DELETE)


class Risk(StrEnum):
    """What `--allow` accepts."""

    RESTARTS = "restarts"
    SECRET_CHANGES = "secret-changes"
    JOBS = "jobs"
    NUMBERS = "numbers"
    OTHER_CHART = "other-chart"
    LEFTOVERS = "leftovers"
    UNKEPT = "unkept"
    GITOPS = "gitops"


class Refusal(NamedTuple):
    message: str
    # None if it cannot be allowed.
    risk: Risk | None = None

    def problem(self, allowed: Collection[Risk]) -> Problem:
        if self.risk in allowed:
            return Problem(self.message, is_warning=True)
        return Problem(self.message + (f" (to accept that, pass --allow {self.risk})" if self.risk else ""))


def of_status(release: Release) -> Iterator[Refusal]:
    """Only a deployed revision says which objects exist."""
    if release.status == "deployed":
        return
    remedy = "get it deployed first, with helm rollback or helm upgrade"
    if release.status.startswith("pending"):
        remedy = "let Helm finish, or if it was cut short, run helm rollback"
    yield Refusal(f"revision {release.revision} of {release.name} is {release.status}: {remedy}")


async def of_flux(client: Client, plan: Plan) -> list[Refusal]:
    """Its helm-controller installs a release that has gone missing again, and takes the objects back."""
    labels = (dig(item, "metadata", "labels", default={}) for item in plan.release.objects.values())
    owners = {(item.get(f"{_FLUX}/namespace"), item.get(f"{_FLUX}/name")) for item in labels}
    refusals = []
    for namespace, name in sorted(filter(all, owners)):
        kind = await client.discovery.kind_called(_FLUX, "helmrelease")
        live = kind and await client.get(kind, namespace, name)
        if live and not dig(live, "spec", "suspend"):
            remedy = f"run flux suspend helmrelease {name} -n {namespace}, and remove it after the adoption"
            refusals.append(Refusal(f"Flux manages the release, and would install it again: {remedy}"))
    return refusals


def of_plan(plan: Plan) -> Iterator[Refusal]:
    if plan.release.chart not in (charts := charts_of(plan.pack)):
        theirs, ours = " ".join(plan.release.chart), ", ".join(map(" ".join, charts)) or "no chart"
        yield Refusal(f"the release has the chart {theirs}, and the pack has {ours}", Risk.OTHER_CHART)
    for item in plan.diff.consequences:
        if item.concern is Concern.REFUSED:
            yield Refusal(item.message)
        elif item.concern in _DISRUPTIVE:
            yield Refusal(item.message, Risk.RESTARTS)
        elif item.concern is Concern.STEPS:
            yield Refusal("the pack's steps would run, and may restart pods", Risk.RESTARTS)
    for change in plan.diff.changes:
        yield from _of_change(change, plan)
        yield from _of_numbers(change)
    if plan.result is None:
        yield Refusal("the pack does not render the release")
        return
    if awaited := plan.result.evaluation.rendering.awaited:
        unknown = f"as the pack waits for {awaited[0]}"
        yield Refusal(f"cannot tell whether pods would restart, {unknown}", Risk.RESTARTS)
        yield Refusal(f"cannot tell whether a Secret would change, {unknown}", Risk.SECRET_CHANGES)
    yield from _of_objects(plan)


def _of_change(change: Change, plan: Plan) -> Iterator[Refusal]:
    name, kind = change.id.short, change.id.group_kind
    changed = {field.path[0] for field in change.fields}
    if kind == SECRET.group_kind:
        # A Secret that the release has lost would get new random values.
        if "data" in changed or (change.verb is Verb.CREATE and change.id in plan.release.objects):
            yield Refusal(f"the data of {name} would change", Risk.SECRET_CHANGES)
    elif change.verb in (Verb.CREATE, Verb.RECREATE) and kind in (JOB.group_kind, POD.group_kind):
        yield Refusal(f"{name} would run", Risk.JOBS)
    elif change.before and change.after and changed - {"metadata"}:
        before, after = (dig(item, "spec", "replicas") for item in (change.before, change.after))
        if kind == POD.group_kind or not is_builtin(Kind.of(change.after)):
            yield Refusal(f"{name} would change, which may restart pods", Risk.RESTARTS)
        elif isinstance(before, int) and isinstance(after, int) and 0 < after < before:
            yield Refusal(f"{name} would go from {before} pods to {after}", Risk.RESTARTS)


def _of_numbers(change: Change) -> Iterator[Refusal]:
    """Helm takes a number from `--set` as an integer, and one from a file, as ours are, as a float."""
    for field in change.fields:
        before = str(field.before)
        if any(f"{float(text):.0f}" in before for text in _EXPONENT.findall(str(field.after))):
            place = f"{format_path(field.path)} of {change.id.short}"
            remedy = "have the pack's values template pass it as a string, or the chart pipe it to int64"
            yield Refusal(f"a number in {place} would be written like 1e+06: {remedy}", Risk.NUMBERS)


def _of_objects(plan: Plan) -> Iterator[Refusal]:
    rendered = plan.rendered
    for id_, live in plan.live.items():
        manifest = plan.release.objects.get(id_) or plan.release.objects.get(
            id_._replace(namespace=plan.release.namespace)
        )
        if id_ not in rendered:
            if manifest:
                yield Refusal(f"the pack does not render {id_}, so nothing would manage it", Risk.LEFTOVERS)
        elif any(map(_is_kept_by_helm, (live, manifest or {}))) and not marks.is_set(
            rendered[id_], names.KEEP
        ):
            remedy = f"have the chart's values or the pack give it {_KEEP_POLICY}: keep"
            message = f"Helm keeps {id_.short}, and it would be deleted with the resource: {remedy}"
            yield Refusal(message, Risk.UNKEPT)


def _is_kept_by_helm(manifest: Manifest) -> bool:
    return str(annotation(manifest, _KEEP_POLICY)).strip().lower() == "keep"
