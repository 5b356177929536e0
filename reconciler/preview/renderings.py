"""The changes from one set of rendered objects to another, as far as they can be told without a server."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath

from reconciler.engine.evaluate import Evaluation
from reconciler.manifests import marks, names
from reconciler.manifests.objects import Kind, Manifest, ObjectId, same
from reconciler.manifests.paths import remove
from reconciler.manifests.schemas.catalog import Catalog
from reconciler.manifests.secrets import Redactor, as_stored
from reconciler.plan import immutable, volumes
from reconciler.plan.changes import Change, Verb, record
from reconciler.plan.desired import left_paths
from reconciler.plan.normal_form import normal_form
from reconciler.preview.report import Concern, Consequence

Objects = dict[ObjectId, Manifest]
# What the comparison of a resource gives, item by item.
Entry = Change | Consequence


def by_id(manifests: Iterable[Manifest]) -> Objects:
    return {ObjectId.of(manifest): manifest for manifest in manifests}


def changes_in(entries: Iterable[Entry]) -> list[Change]:
    return [entry for entry in entries if isinstance(entry, Change)]


def may_come_back(before: Evaluation, after: Evaluation) -> list[ObjectId]:
    """The objects that `after` lacks, and may lack only for want of a live value."""

    def in_the_pack(evaluation: Evaluation, labels: Iterable[str]) -> set[PurePath]:
        return {PurePath(label).relative_to(evaluation.pack.origin) for label in labels}

    if not (unsettled := in_the_pack(after, after.rendering.unsettled)):
        return []
    # An object may have moved to a template that waits only now.
    has_new_ones = not unsettled <= in_the_pack(before, before.rendering.unsettled)
    rendered = {item.id for item in after.objects}
    return [
        item.id
        for item in before.objects
        if item.id not in rendered and (has_new_ones or in_the_pack(before, [item.template]) <= unsettled)
    ]


@dataclass(frozen=True)
class Comparer:
    catalog: Catalog
    redactor: Redactor

    def compare(self, before: Objects, after: Objects) -> list[Entry]:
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
        catalog = self.catalog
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


def _comparable(manifest: Manifest, marked: Manifest, catalog: Catalog) -> Manifest:
    """A field that is left to others keeps its live value, whatever either revision renders."""
    result = normal_form(manifest, catalog)
    for path in left_paths(marked):
        remove(result, path)
    return result
