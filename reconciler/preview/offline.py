"""Compares what two revisions of resources and packs evaluate to. It needs no cluster."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from reconciler.driver import State
from reconciler.engine.evaluate import Evaluation, evaluate_status
from reconciler.engine.findings import Finding
from reconciler.inputs.pack_set import PackSet, Side, about, settled_facts
from reconciler.inputs.resources import InputResource
from reconciler.manifests import marks, names
from reconciler.manifests.objects import Kind, Manifest, ObjectId, same
from reconciler.manifests.paths import remove
from reconciler.manifests.problems import Category, InputError, Problem
from reconciler.manifests.schemas import cel
from reconciler.manifests.schemas.catalog import Catalog
from reconciler.manifests.secrets import Redactor, as_stored
from reconciler.plan import immutable, volumes
from reconciler.plan.changes import Change, Verb, record
from reconciler.plan.desired import left_paths
from reconciler.plan.normal_form import normal_form
from reconciler.preview.consequences import forecast, resource_diff, steps_of
from reconciler.preview.progress import with_progress
from reconciler.preview.report import Concern, Consequence, Environment, ResourceDiff, from_problems

Objects = dict[ObjectId, Manifest]
# What the comparison of a resource gives, item by item.
Entry = Change | Consequence


def broken_base(problems: Iterable[Problem]) -> list[Consequence]:
    message = "the base does not render, so what it would have made is shown as new"
    return [Consequence(Concern.NOTE, f"{message}: {problem}") for problem in list(problems)[:1]]


def compare_sides(path: str, base: Side, head: Side) -> Environment:
    old, new = ({item.id: item for item in side.resources} for side in (base, head))
    served = {pack.kind.group_kind for pack in head.pack_set.packs}
    # A resource that has an error, or no pack, is missing from `new` without having been removed.
    removed = [] if head.errors else [id_ for id_ in old if id_ not in new and id_.group_kind in served]
    diffs = [
        _Comparison(base.pack_set, head.pack_set).run(id_, old.get(id_), new.get(id_))
        for id_ in with_progress("comparing", sorted([*new, *removed]))
    ]
    return Environment(path, diffs, from_problems(head.problems) + broken_base(base.errors))


@dataclass(frozen=True)
class _Comparison:
    base: PackSet
    head: PackSet
    redactor: Redactor = field(default_factory=Redactor)

    def run(self, id_: ObjectId, old: InputResource | None, new: InputResource | None) -> ResourceDiff:
        try:
            entries = list(self._changed(old, new) if new else self._removed(old) if old else ())
        except InputError as error:
            entries = list(from_problems(error.problems))
        changes = [entry for entry in entries if isinstance(entry, Change)]
        return resource_diff(
            id_, changes, [entry for entry in entries if isinstance(entry, Consequence)], self.redactor
        )

    def _removed(self, old: InputResource) -> Iterator[Entry]:
        try:
            evaluation = self.base.evaluate(old, self.redactor, is_deleted=True)
        except InputError as error:
            yield from broken_base(error.problems)
        else:
            deletion = evaluation.deletion
            assert deletion is not None
            yield from [Consequence(Concern.DATA_AT_RISK, deletion.warning)] if deletion.warning else ()
            yield from self._compare_all(_by_id([*deletion.objects, *evaluation.kept]), {})
        message = "the resource is removed, and what it owns goes once it is deleted from the cluster"
        yield Consequence(Concern.DELETE, message)

    def _changed(self, old: InputResource | None, new: InputResource) -> Iterator[Entry]:
        """For a resource that is new, too."""
        before: Objects = {}
        if old:
            yield from _reads_that_move(old, new)
            # An object that enters or leaves the files may be the same in the cluster, so that is no change.
            old, new = (
                replace(side, neighbours={**other.neighbours, **side.neighbours})
                for side, other in ((old, new), (new, old))
            )
            try:
                before = _by_id(self.base.evaluate(old, self.redactor).manifests)
            except InputError as error:
                yield from broken_base(error.problems)
            yield from _refused_transitions(old, new)
        entries = list(self._up_to_the_last_step(before, old, new))
        yield from entries
        if marks.is_set(new.resource.manifest, names.PAUSED) and any(
            isinstance(item, Change) for item in entries
        ):
            yield Consequence(Concern.NOTE, "it is paused, so these changes wait until it is resumed")

    def _up_to_the_last_step(
        self, before: Objects, old: InputResource | None, new: InputResource
    ) -> Iterator[Entry]:
        """The driver starts from the old resource, settled. The changes lead to where its steps end."""
        with about(new, self.redactor):
            is_alike = old and old.pack.definition.driver == new.pack.definition.driver
            facts = settled_facts(replace(new, resource=old.resource)) if old and is_alike else None
        evaluation = self.head.evaluate(new, self.redactor, facts)
        entries, decision = self._compare_all(before, _by_id(evaluation.manifests)), evaluation.decision
        changes = [entry for entry in entries if isinstance(entry, Change)]
        if decision and facts is not None and (changes or decision.state is not State.READY):
            yield from [Consequence(Concern.REFUSED, decision.message)] * (decision.state is State.STALLED)
            with about(new, self.redactor):
                planned = forecast(evaluation, changes)
            if planned:
                evaluation = self.head.evaluate(new, self.redactor, planned.facts)
                entries = [*self._compare_all(before, _by_id(evaluation.manifests)), *steps_of(planned)]
        yield from entries
        yield from _status_errors(evaluation, new)

    def _compare_all(self, before: Objects, after: Objects) -> list[Entry]:
        self.redactor.learn([*before.values(), *after.values()])
        entries = {id_: list(self._compare(before.get(id_), after.get(id_))) for id_ in after | before}
        refused = [marks.wave(after[id_]) for id_, listed in entries.items() if any(map(_is_refusal, listed))]

        def is_held(id_: ObjectId) -> bool:
            """After a refusal the loop changes no later wave, and prunes nothing."""
            return bool(refused) and (id_ not in after or marks.wave(after[id_]) > min(refused))

        return [
            _as_held(entry) if isinstance(entry, Change) and is_held(id_) else entry
            for id_, listed in entries.items()
            for entry in listed
        ]

    def _compare(self, before: Manifest | None, after: Manifest | None) -> Iterator[Entry]:
        if before and after:
            yield from () if same(before, after) else self._update_with_claims(before, after)
        elif after:
            yield record(Verb.CREATE, None, as_stored(after), self.redactor)
        elif before and marks.is_set(before, names.KEEP):
            yield Consequence(Concern.NOTE, f"{ObjectId.of(before).short} is no longer rendered, and is kept")
        elif before:
            yield record(Verb.DELETE, as_stored(before), None, self.redactor)

    def _update_with_claims(self, before: Manifest, after: Manifest) -> Iterator[Entry]:
        entries = list(self._update(before, after))
        yield from entries
        if not any(map(_is_refusal, entries)):
            for claim, size in volumes.expected_claims(before, volumes.growth(before, after)):
                yield record(Verb.UPDATE, claim, volumes.with_size(claim, size), self.redactor)

    def _update(self, before: Manifest, after: Manifest) -> Iterator[Entry]:
        catalog = self.head.catalog
        old, new = (
            _comparable(item, after, catalog) for item in (before, volumes.without_growth(before, after))
        )
        if same(old, new):
            return
        change = record(Verb.UPDATE, old, new, self.redactor, partial(catalog.list_keys, Kind.of(after)))
        if marks.is_set(before, names.RUN_ONCE) and marks.is_set(after, names.RUN_ONCE):
            message = f"{change.id.short} keeps its name, so it does not run again if it has succeeded"
            yield Consequence(Concern.NOTE, message)
        elif not (frozen := immutable.predict_immutable(old, new, change.fields)):
            yield change
        elif refusal := immutable.why_refused(old, new, frozen):
            yield Consequence(Concern.REFUSED, refusal)
        else:
            yield replace(change, verb=Verb.RECREATE)


def _is_refusal(entry: Entry) -> bool:
    return isinstance(entry, Consequence) and entry.concern is Concern.REFUSED


def _as_held(change: Change) -> Consequence:
    return Consequence(Concern.NOTE, f"{change.id.short} is {change.verb}d only once nothing is refused")


def _by_id(manifests: Iterable[Manifest]) -> Objects:
    return {ObjectId.of(manifest): manifest for manifest in manifests}


def _reads_that_move(old: InputResource, new: InputResource) -> Iterator[Consequence]:
    both = {**old.neighbours, **new.neighbours}
    with suppress(InputError):
        for read in replace(new, neighbours=both).readings().keys() - new.readings().keys():
            yield Consequence(
                Concern.NOTE, f"{read} has left the files: if it is deleted too, nothing more is applied"
            )
        for read in replace(old, neighbours=both).readings().keys() - old.readings().keys():
            yield Consequence(
                Concern.NOTE, f"{read} is new in the files, so whether it changes anything is unknown"
            )


def _refused_transitions(old: InputResource, new: InputResource) -> Iterator[Consequence]:
    """By the schema's rules that use `oldSelf`."""
    spec, earlier = new.resource.spec, old.resource.spec
    for problem in cel.check_rules(spec, new.pack.spec_schema, ("spec",), earlier) if spec != earlier else ():
        if not problem.is_warning:
            yield Consequence(
                Concern.REFUSED, f"the API server will not accept {new.document.locate(problem)}"
            )


def _status_errors(evaluation: Evaluation, item: InputResource) -> list[Consequence]:
    """Rendered objects stand in for live ones, so a field that only a cluster fills in is no error."""
    failure = evaluate_status(evaluation, evaluation.manifests)
    problems = failure.problems if isinstance(failure, Finding) else ()
    certain = (problem for problem in problems if problem.category is not Category.MISSING_LIVE_FIELD)
    return from_problems(item.explain(problem, evaluation.redactor) for problem in certain)


def _comparable(manifest: Manifest, marked: Manifest, catalog: Catalog) -> Manifest:
    """A field that is left to others keeps its live value, whatever either revision renders."""
    result = normal_form(manifest, catalog)
    for path in left_paths(marked):
        remove(result, path)
    return result
