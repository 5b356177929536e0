"""What a change does only inside a window of time, or only outside one that is open now."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from reconciler.engine.evaluate import Evaluation, evaluate
from reconciler.engine.findings import Finding
from reconciler.inputs.pack_set import PackSet, about, as_input_error
from reconciler.inputs.resources import InputResource
from reconciler.manifests.problems import InputError
from reconciler.packs.windows import Window
from reconciler.plan.changes import Change, describe_field
from reconciler.preview.consequences import consequences_of
from reconciler.preview.renderings import Comparer, Entry, by_id, changes_in, may_come_back
from reconciler.preview.report import Concern, Consequence, from_problems


def at_other_times(
    item: InputResource,
    before: Evaluation | None,
    after: Evaluation,
    shown: Sequence[Entry],
    pack_set: PackSet,
) -> Iterator[Consequence]:
    """Compares again with each window the other way, and gives what `shown` does not already say."""
    old, new = (
        {window.name: window for window in each.inputs.windows} if each else {} for each in (before, after)
    )
    for name, window in (old | new).items():
        yield from _new_times(name, old.get(name), new.get(name))
        try:
            with about(item, after.redactor):
                consequences = list(_with_the_window_flipped(window, before, after, shown, pack_set))
        except InputError as error:
            consequences = from_problems(error.problems)
        when = f"{'outside' if window.is_open else 'inside'} the window {name}"
        yield from (replace(each, message=f"{when}: {each.message}") for each in consequences)


def _new_times(name: str, old: Window | None, new: Window | None) -> Iterator[Consequence]:
    if new is None:
        yield Consequence(Concern.WINDOW, f"the window {name} is removed")
    elif old is None:
        yield Consequence(Concern.WINDOW, f"the window {name} is open {new.schedule}")
    elif old.schedule != new.schedule:
        yield Consequence(Concern.WINDOW, f"the window {name} is open {new.schedule}, and was {old.schedule}")


def _with_the_window_flipped(
    window: Window, before: Evaluation | None, after: Evaluation, shown: Sequence[Entry], pack_set: PackSet
) -> Iterator[Consequence]:
    def flipped(evaluation: Evaluation) -> Evaluation | Finding:
        forced = {window.name: not window.is_open}
        return evaluate(evaluation.pack, replace(evaluation.observed, forced_windows=forced))

    if isinstance(new := flipped(after), Finding):
        raise as_input_error(new)
    pack_set.check(new.objects)
    # For what is new, the window's own effect is shown.
    old = flipped(before) if before else after
    old = after if isinstance(old, Finding) else old
    changes = {change.id: change for change in changes_in(shown)}
    created = {
        item.id: item.manifest for item in after.objects if item.id in changes and not changes[item.id].before
    }
    undecided = may_come_back(old, new)
    baseline = created | {item.id: item.manifest for item in old.objects if item.id not in undecided}
    said = {*(entry for entry in shown if isinstance(entry, Consequence))}
    said |= {each for change in changes.values() for each in consequences_of(change)}
    for entry in Comparer(pack_set.catalog, after.redactor).compare(baseline, by_id(new.manifests)):
        consequences = [entry] if isinstance(entry, Consequence) else _beyond(entry, changes.get(entry.id))
        yield from (each for each in consequences if each not in said)


def _beyond(change: Change, shown: Change | None) -> list[Consequence]:
    fields = [field for field in change.fields if not (shown and field in shown.fields)]
    if shown and shown.verb is change.verb and not fields:
        return []
    details = f": {', '.join(map(describe_field, fields))}" * bool(fields)
    return [
        Consequence(Concern.WINDOW, f"{change.verb} {change.id.short}{details}"),
        *consequences_of(change),
    ]
