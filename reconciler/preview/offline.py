"""Compares what two revisions of resources and packs evaluate to. It needs no cluster."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile

from reconciler.driver import State
from reconciler.engine.clean_up import has_clean_up
from reconciler.engine.evaluate import Evaluation, evaluate_status
from reconciler.engine.findings import Finding
from reconciler.inputs.nesting import children_of
from reconciler.inputs.pack_set import PackSet, Side, about, settled_facts, uncertainties
from reconciler.inputs.resources import InputResource
from reconciler.manifests import marks, names
from reconciler.manifests.objects import ObjectId
from reconciler.manifests.problems import Category, InputError, Problem
from reconciler.manifests.schemas import cel
from reconciler.manifests.secrets import Redactor
from reconciler.manifests.yaml.output import dump_json
from reconciler.packs.render.reads import Read
from reconciler.packs.versions import for_revision
from reconciler.plan.changes import Change, Verb
from reconciler.preview import steps
from reconciler.preview.consequences import forecast, resource_diff, steps_of, steps_of_creation
from reconciler.preview.progress import with_progress
from reconciler.preview.renderings import Comparer, Entry, by_id, changes_in, may_come_back
from reconciler.preview.report import Concern, Consequence, Environment, ResourceDiff, from_problems
from reconciler.preview.windows import at_other_times

# A nested resource, in the base and now.
_Pair = tuple[InputResource | None, InputResource | None]


def broken_base(problems: Iterable[Problem]) -> list[Consequence]:
    message = "the base does not render, so anything that it would have made counts as new"
    return [Consequence(Concern.NOTE, f"{message}: {problem}") for problem in list(problems)[:1]]


def compare_sides(path: str, base: Side, head: Side) -> Environment:
    old, new = ({item.id: item for item in side.resources} for side in (base, head))
    served = {pack.kind.group_kind for pack in head.pack_set.packs}
    # A resource that has an error, or no pack, is missing from `new` without having been removed.
    removed = [] if head.errors else [id_ for id_ in old if id_ not in new and id_.group_kind in served]
    diffs = [
        diff
        for id_ in with_progress("comparing", sorted([*new, *removed]))
        for diff in Comparison(base.pack_set, head.pack_set).run(old.get(id_), new.get(id_))
    ]
    return Environment(path, diffs, from_problems(head.problems) + broken_base(base.errors))


@dataclass(frozen=True)
class Comparison:
    """For one resource and those below it, which share their secret values."""

    base: PackSet
    head: PackSet
    redactor: Redactor = field(default_factory=Redactor)

    def run(self, old: InputResource | None, new: InputResource | None) -> list[ResourceDiff]:
        """The resource's own diff, and then those of the resources that it renders."""
        item, children = new or old, list[_Pair]()
        assert item is not None
        try:
            entries, children = self._changed(old, new) if new else self._removed(item)
        except InputError as error:
            entries = list(from_problems(error.problems))
        consequences = [entry for entry in entries if isinstance(entry, Consequence)]
        own = resource_diff(item, changes_in(entries), consequences, self.redactor)
        return [own, *(diff for pair in children for diff in self.run(*pair))]

    @cached_property
    def _comparer(self) -> Comparer:
        return Comparer(self.head.catalog, self.redactor)

    def _removed(self, old: InputResource) -> tuple[list[Entry], list[_Pair]]:
        entries: list[Entry] = []
        children: dict[ObjectId, InputResource] = {}
        try:
            evaluation = self.base.evaluate(old, self.redactor, is_deleted=True)
            deletion = evaluation.deletion
            assert deletion is not None
            entries += [Consequence(Concern.DATA_AT_RISK, deletion.warning)] if deletion.warning else ()
            entries += self._comparer.compare(by_id([*deletion.objects, *evaluation.kept]), {})
            entries += [Consequence(Concern.NOTE, text) for text in uncertainties(evaluation.rendering)]
            if has_clean_up(evaluation):
                before = self._settled(old)
                with about(old, self.redactor):
                    entries += steps.clean_up(before, evaluation)
            if any(kind in old.pack.owns for pack in self.base.packs for kind in pack.kinds):
                children = self._children(old, self.base.evaluate(old, self.redactor), self.base, entries)
        except InputError as error:
            entries += broken_base(error.problems)
        if old.parent is None:
            message = "the resource is removed, and what it owns goes once it is deleted from the cluster"
            entries.append(Consequence(Concern.DELETE, message))
        return entries, _pairs(children, {}, entries)

    def _changed(self, old: InputResource | None, new: InputResource) -> tuple[list[Entry], list[_Pair]]:
        """For a resource that is new, too."""
        entries: list[Entry] = []
        before, twin, old_children = None, None, dict[ObjectId, InputResource]()
        if old:
            # An object that enters or leaves the files may be the same in the cluster, so that is no change.
            if old.parent is None:
                entries += _reads_that_move(old, new)
                old, new = (
                    old.beside(old.neighbours, new.neighbours),
                    new.beside(new.neighbours, old.neighbours),
                )
            twin = self.head.evaluate(new, self.redactor) if self._render_alike(old, new) else None
            try:
                before = twin or self._settled(old)
                old_children = self._children(old, before, self.base, [])
            except InputError as error:
                entries += broken_base(error.problems)
            old = _with_the_names_of(new, old)
            entries += _refused_transitions(old, new)
        after, own = (twin, []) if twin else self._up_to_the_last_step(before, old, new)
        entries += [*own, *_status_errors(after, new), *_fed_by(after, changes_in(own))]
        entries += steps.changed_clean_up(before, after)
        if before is None or changes_in(own) or not _has_the_same_inputs(before, after):
            entries += [Consequence(Concern.NOTE, text) for text in uncertainties(after.rendering)]
            entries += at_other_times(new, before, after, own, self.head)
        if marks.is_set(new.resource.manifest, names.PAUSED) and changes_in(own):
            entries.append(
                Consequence(Concern.NOTE, "it is paused, so these changes wait until it is resumed")
            )
        new_children = self._children(new, after, self.head, entries)
        return entries, _pairs(old_children, new_children, entries)

    def _render_alike(self, old: InputResource, new: InputResource) -> bool:
        """So it is with most resources of a pull request, and one evaluation then serves both sides."""
        pack = new.pack
        if pack.driver or pack.has_steps or pack.uses_live or pack.digest != old.pack.digest:
            return False

        def inputs(item: InputResource, pack_set: PackSet) -> object:
            # As text, in which true is not 1.
            given = dump_json([item.resource.manifest, dict(pack_set.settings), *item.readings().values()])
            return given, list(item.readings()), pack_set.now

        with suppress(InputError):
            return inputs(old, self.base) == inputs(new, self.head)
        return False

    def _settled(self, old: InputResource) -> Evaluation:
        evaluation = self.base.evaluate(old, self.redactor)
        with about(old, self.redactor):
            return steps.settled(evaluation)

    def _children(
        self, item: InputResource, evaluation: Evaluation, pack_set: PackSet, entries: list[Entry]
    ) -> dict[ObjectId, InputResource]:
        problems: list[Problem] = []
        try:
            with about(item, self.redactor):
                return children_of(item, evaluation, pack_set.packs, problems)
        except InputError as error:
            problems += error.problems
            return {}
        finally:
            entries += from_problems(problems)

    def _up_to_the_last_step(
        self, before: Evaluation | None, old: InputResource | None, new: InputResource
    ) -> tuple[Evaluation, list[Entry]]:
        """The steps start from the old resource, settled. The changes lead to where they end."""
        with about(new, self.redactor):
            is_alike = old and old.pack.definition.driver == new.pack.definition.driver
            facts = settled_facts(replace(new, resource=old.resource)) if old and is_alike else None
        evaluation = self.head.evaluate(new, self.redactor, facts)
        if new.pack.has_steps:
            with about(new, self.redactor):
                sequence = steps.after_a_change(before, evaluation)
            is_news = before is None or not _has_the_same_inputs(before, evaluation)
            return sequence.evaluation, [
                *self._compare(before, sequence.evaluation),
                *steps.told(sequence) * is_news,
            ]
        entries, decision = self._compare(before, evaluation), evaluation.decision
        changes = changes_in(entries)
        if decision and facts is not None and (changes or decision.state is not State.READY):
            refusals = [Consequence(Concern.REFUSED, decision.message)] * (decision.state is State.STALLED)
            with about(new, self.redactor):
                planned = forecast(evaluation, changes)
            if planned:
                evaluation = self.head.evaluate(new, self.redactor, planned.facts)
                entries = [*self._compare(before, evaluation), *steps_of(planned)]
            entries = [*refusals, *entries]
        elif old is None:
            with about(new, self.redactor):
                entries += steps_of_creation(evaluation)
        return evaluation, entries

    def _compare(self, before: Evaluation | None, after: Evaluation) -> list[Entry]:
        old, new = by_id(before.manifests if before else ()), by_id(after.manifests)
        undecided = may_come_back(before, after) if before else []
        entries = self._comparer.compare({id_: old[id_] for id_ in old if id_ not in undecided}, new)
        message = "is deleted only if it is still not rendered once the live values are known"
        return [*entries, *(Consequence(Concern.NOTE, f"{id_.short} {message}") for id_ in undecided)]


def _pairs(
    old: dict[ObjectId, InputResource], new: dict[ObjectId, InputResource], entries: list[Entry]
) -> list[_Pair]:
    """A child that is missing from `new` has gone only if it is shown as deleted."""
    deleted = {change.id for change in changes_in(entries) if change.verb is Verb.DELETE}
    recreated = {change.id for change in changes_in(entries) if change.verb is Verb.RECREATE}
    gone: list[_Pair] = [(old[id_], None) for id_ in old if id_ in deleted | recreated]
    return [*gone, *((None if id_ in recreated else old.get(id_), new[id_]) for id_ in new)]


def _has_the_same_inputs(before: Evaluation, after: Evaluation) -> bool:
    def inputs(evaluation: Evaluation) -> object:
        observed = evaluation.observed
        return evaluation.pack.digest, observed.resource.manifest, observed.settings, observed.readings

    return inputs(before) == inputs(after)


def _fed_by(evaluation: Evaluation, changes: list[Change]) -> Iterator[Consequence]:
    """A placeholder reads the same on both sides, also where its value is about to change."""
    rendering, changed = evaluation.rendering, {change.id: change for change in changes}
    for item in (item for item in rendering.objects if item.id not in changed):
        for awaited in item.awaited:
            change = changed.get(rendering.sources.get(awaited.source))  # type: ignore[arg-type]
            # Lists are keyed differently on the two sides, so only the names before the first one count.
            start = tuple(takewhile(lambda step: isinstance(step, str), awaited.path))
            if change and (
                change.verb is Verb.RECREATE
                or any(edit.path[: len(start)] == start[: len(edit.path)] for edit in change.fields)
            ):
                yield Consequence(Concern.NOTE, f"{item.id.short} may change too, as it uses {awaited}")


def _reads_that_move(old: InputResource, new: InputResource) -> Iterator[Consequence]:
    with suppress(InputError):
        for read, name in _read_only_in(old, new):
            effect = "what comes from it changes" if read.is_optional else "nothing more is applied"
            yield Consequence(Concern.NOTE, f"{name} has left the files: if it is deleted too, {effect}")
        for _, name in _read_only_in(new, old):
            yield Consequence(
                Concern.NOTE, f"{name} is new in the files, so whether it changes anything is unknown"
            )


def _read_only_in(other: InputResource, item: InputResource) -> Iterator[tuple[Read, str]]:
    """What the resource would read from the other side's files, and its own lack."""
    for read, objects in item.beside(item.neighbours, other.neighbours).readings().items():
        for id_ in map(ObjectId.of, objects):
            if id_ not in item.neighbours:
                yield read, id_.short if read.query.labels else str(read)


def _with_the_names_of(new: InputResource, old: InputResource) -> InputResource:
    """From here on, the new pack's rules and driver look at the old resource."""
    if not (old.pack.has_renames or new.pack.has_renames):
        return old
    return replace(old, resource=for_revision(old.resource, old.pack, new.pack))


def _refused_transitions(old: InputResource, new: InputResource) -> Iterator[Consequence]:
    """By the schema's rules that use `oldSelf`."""
    spec, earlier = new.resource.spec, old.resource.spec
    for problem in cel.check_rules(spec, new.pack.spec_schema, ("spec",), earlier) if spec != earlier else ():
        if not problem.is_warning:
            yield Consequence(Concern.REFUSED, f"the API server will not accept {new.locate(problem)}")


def _status_errors(evaluation: Evaluation, item: InputResource) -> list[Consequence]:
    """Rendered objects stand in for live ones, so a field that only a cluster fills in is no error."""
    if item.rendered and item.rendered.awaited:
        return []  # the template would see the placeholders in the spec
    failure = evaluate_status(evaluation, evaluation.manifests)
    problems = failure.problems if isinstance(failure, Finding) else ()
    certain = (problem for problem in problems if problem.category is not Category.MISSING_LIVE_FIELD)
    return from_problems(item.explain(problem, evaluation.redactor) for problem in certain)
