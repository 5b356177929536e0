"""Compares what two revisions of resources and packs render. It needs no cluster."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from reconciler.driver import DeletionForecaster, State
from reconciler.inputs.pack_set import PackSet
from reconciler.inputs.resources import InputResource
from reconciler.manifests import marks, names
from reconciler.manifests.objects import Kind, Manifest, ObjectId, same
from reconciler.manifests.paths import remove
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.schemas import cel
from reconciler.manifests.schemas.catalog import Catalog
from reconciler.manifests.secrets import Redactor, as_stored
from reconciler.plan import immutable
from reconciler.plan.changes import Change, Verb, record
from reconciler.plan.desired import left_paths
from reconciler.plan.normal_form import normal_form
from reconciler.preview import steps
from reconciler.preview.consequences import consequences_of
from reconciler.preview.progress import with_progress
from reconciler.preview.report import Concern, Consequence, Environment, ResourceDiff
from reconciler.preview.side import Side

Objects = dict[ObjectId, Manifest]


def from_problems(problems: Iterable[Problem]) -> list[Consequence]:
    return [
        Consequence(Concern.NOTE if item.is_warning else Concern.ERROR, str(item))
        for item in dict.fromkeys(problems)
    ]


def broken_base(problems: Iterable[Problem]) -> list[Consequence]:
    message = "the base does not render, so what it would have made is shown as new"
    return [Consequence(Concern.NOTE, f"{message}: {problem}") for problem in list(problems)[:1]]


def compare_sides(path: str, base: Side, head: Side) -> Environment:
    old, new = ({found.id: found for found in side.resources} for side in (base, head))
    served = {pack.kind.group_kind for pack in head.pack_set.packs}
    # A resource that has an error, or no pack, is missing from `new` without having been removed.
    removed = [] if head.errors else [id_ for id_ in old if id_ not in new and id_.group_kind in served]
    diffs = [
        _Comparison(base.pack_set, head.pack_set, old.get(id_), new.get(id_)).run(id_)
        for id_ in with_progress("comparing", sorted([*new, *removed]))
    ]
    return Environment(path, diffs, from_problems(head.problems) + broken_base(base.errors))


class _Comparison:
    def __init__(
        self, base: PackSet, head: PackSet, old: InputResource | None, new: InputResource | None
    ) -> None:
        self._base, self._head, self._old, self._new = base, head, old, new
        self._redactor = Redactor()
        self._consequences: list[Consequence] = []

    def run(self, id_: ObjectId) -> ResourceDiff:
        self._share_reads()
        before = self._render_base()
        try:
            changes, planned = self._changes(before)
        except InputError as error:
            return ResourceDiff(id_, (), tuple(from_problems(error.problems)))
        if changes and self._new and marks.is_set(self._new.resource.manifest, names.PAUSED):
            self._say(Concern.NOTE, "it is paused, so these changes wait until it is resumed")
        if self._new is None:
            self._say(
                Concern.DELETE,
                "the resource is removed, and what it owns goes once it is deleted from the cluster",
            )
        found = [item for change in changes for item in consequences_of(change, has_steps=bool(planned))]
        return ResourceDiff(id_, tuple(changes), tuple(dict.fromkeys(self._consequences + planned + found)))

    def _changes(self, before: Objects) -> tuple[list[Change], list[Consequence]]:
        """Up to where the driver's steps lead, and those steps."""
        old, new = self._old, self._new
        if new is None:
            return self._compare_all(before | self._deleted_by_the_driver(before), {}), []
        driver = new.pack.driver
        is_alike = old and driver and old.pack.definition.get("driver") == new.pack.definition["driver"]
        facts = driver.settled(old.resource) if old and driver and is_alike else None
        after = self._render_head(new, facts)
        changes = self._compare_all(before, after)
        self._check_transition(new)
        if driver is None or facts is None:
            return changes, []
        decision = driver.decide(new.resource, facts, list(after.values()))
        if decision.state is State.STALLED:
            self._say(Concern.REFUSED, decision.message)
        elif decision.state is State.READY and not changes:
            return [], []
        if found := steps.forecast(driver, new.resource, facts, list(after.values()), changes):
            changes = self._compare_all(before, self._render_head(new, found.facts))
        return changes, steps.as_consequences(found)

    def _deleted_by_the_driver(self, before: Objects) -> Objects:
        if not (before and self._old and (driver := self._old.pack.driver)):
            return {}
        resource, facts = self._old.resource, driver.settled(self._old.resource)
        if not isinstance(driver, DeletionForecaster):
            return {}
        deletion = driver.deleted_with(resource, facts, list(before.values()))
        if deletion.warning:
            self._say(Concern.DATA_AT_RISK, deletion.warning)
        return {ObjectId.of(item): item for item in deletion.objects}

    def _compare_all(self, before: Objects, after: Objects) -> list[Change]:
        self._redactor.learn([*before.values(), *after.values()])
        compared = (self._compare(before.get(key), after.get(key)) for key in after | before)
        return [change for change in compared if change]

    def _say(self, concern: Concern, message: str) -> None:
        self._consequences.append(Consequence(concern, self._redactor.text(message)))

    def _share_reads(self) -> None:
        """An object that enters or leaves the files may be the same in the cluster, so it is no change."""
        old, new = self._old, self._new
        if not (old and new):
            return
        self._old = replace(old, neighbours={**new.neighbours, **old.neighbours})
        self._new = replace(new, neighbours={**old.neighbours, **new.neighbours})
        with suppress(InputError):
            for read in self._new.readings().keys() - new.readings().keys():
                self._say(
                    Concern.NOTE, f"{read} has left the files: if it is deleted too, nothing more is applied"
                )
            for read in self._old.readings().keys() - old.readings().keys():
                self._say(
                    Concern.NOTE, f"{read} is new in the files, so whether it changes anything is unknown"
                )

    def _render_base(self) -> Objects:
        try:
            return (
                {item.id: item.manifest for item in self._base.render(self._old, redactor=self._redactor)}
                if self._old
                else {}
            )
        except InputError as error:
            self._consequences += broken_base(error.problems)
            return {}

    def _render_head(self, new: InputResource, facts: Any) -> Objects:
        return {item.id: item.manifest for item in self._head.render(new, facts, self._redactor)}

    def _check_transition(self, new: InputResource) -> None:
        if not self._old or self._old.resource.spec == new.resource.spec:
            return
        spec, earlier = new.resource.spec, self._old.resource.spec
        for problem in cel.check_rules(spec, new.pack.spec_schema, ("spec",), earlier):
            if not problem.is_warning:
                self._say(Concern.REFUSED, f"the API server will not accept {new.document.locate(problem)}")

    def _compare(self, before: Manifest | None, after: Manifest | None) -> Change | None:
        catalog = self._head.catalog
        if before is None:
            return record(Verb.CREATE, None, after and as_stored(after), self._redactor)
        if after is None:
            if marks.is_set(before, names.KEEP):
                self._say(Concern.NOTE, f"{ObjectId.of(before).short} is no longer rendered, and is kept")
                return None
            return record(Verb.DELETE, as_stored(before), None, self._redactor)
        if same(before, after):
            return None
        old, new = _comparable(before, after, catalog), _comparable(after, after, catalog)
        if same(old, new):
            return None
        change = record(Verb.UPDATE, old, new, self._redactor, partial(catalog.list_keys, Kind.of(after)))
        if marks.is_set(before, names.RUN_ONCE) and marks.is_set(after, names.RUN_ONCE):
            self._say(
                Concern.NOTE,
                f"{change.id.short} keeps its name, so it does not run again if it has succeeded",
            )
            return None
        if frozen := immutable.predict_immutable(old, change.fields):
            if remedy := immutable.why_not_recreate(new, old):
                self._say(Concern.REFUSED, f"{change.id.short}: {', '.join(frozen)} cannot change: {remedy}")
                return None
            return replace(change, verb=Verb.RECREATE)
        return change


def _comparable(manifest: Manifest, marked: Manifest, catalog: Catalog) -> Manifest:
    """A field that is left to others keeps its live value, whatever either revision renders."""
    result = normal_form(manifest, catalog)
    for path in left_paths(marked):
        remove(result, path)
    return result
