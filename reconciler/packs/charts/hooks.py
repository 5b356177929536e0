"""Turns Helm's hooks and its resource policy into marks."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

from reconciler.manifests import marks, names
from reconciler.manifests.kinds import CLAIM, CRD, JOB, POD
from reconciler.manifests.objects import Kind, Manifest, ObjectId, annotation, dig
from reconciler.packs.charts.chart import is_in_crds_folder
from reconciler.packs.charts.output import ChartObject, hook_events
from reconciler.packs.render.rendered import Rendered

_POLICY = "helm.sh/resource-policy"
_WEIGHT = "helm.sh/hook-weight"
_INSTALL, _UPGRADE = {"pre-install", "post-install"}, {"pre-upgrade", "post-upgrade"}
_DELETE = {"pre-delete", "post-delete"}
_TEST = {"test", "test-success", "test-failure"}
# Helm leaves hooks behind when it uninstalls, and these hold data.
_KEPT_AS_HOOKS = (CLAIM, CRD, Kind("v1", "Namespace"), Kind("v1", "PersistentVolume"))
_MAX_JOB_NAME = 63


@dataclass(frozen=True, repr=False)
class Mapped:
    item: ChartObject
    # The hook event that decides its wave, if any.
    event: str = ""
    # A Job that is not for this event, such as an upgrade hook during the install.
    is_skipped: bool = False


class Note(NamedTuple):
    """Something that does not work as it does with Helm."""

    item: ChartObject
    message: str


def hook_jobs(objects: Iterable[Rendered]) -> list[Rendered]:
    """The Jobs that were install or upgrade hooks. `status.finishedJobs` lists a Job by its `id.place`."""
    return [
        item for item in objects if hook_events(item.manifest) and marks.is_set(item.manifest, names.RUN_ONCE)
    ]


def map_hooks(
    objects: Sequence[ChartObject], revision: str, *, is_installed: bool
) -> tuple[list[Mapped], list[Note]]:
    """Marks the objects, and leaves out those that cannot be mapped.

    `revision` changes when the release does. It goes into the names of the Jobs that then run again.
    """
    mapped: list[Mapped] = []
    notes: list[Note] = []
    for item in objects:
        events, kind = hook_events(item.manifest) - _TEST, Kind.of(item.manifest)
        usable = events & (_INSTALL | _UPGRADE | _DELETE) if kind != POD else set()
        notes += [Note(item, message) for message in _differences(kind, events, usable)]
        if events and not usable:
            continue
        is_kept = str(annotation(item.manifest, _POLICY)).strip().lower() == "keep"
        if is_kept or is_in_crds_folder(item.source) or (events and kind in _KEPT_AS_HOOKS):
            _mark(item.manifest, names.KEEP)
        if kind == JOB:
            mapped += _jobs(item, usable, revision, is_installed=is_installed)
        else:
            # It stays for as long as the resource, so one that serves a delete hook needs no wave.
            mapped.append(Mapped(item, _earliest(usable - _DELETE)))
    _assign_waves(mapped)
    return _without_repeats(mapped), notes


def _differences(kind: Kind, events: set[str], usable: set[str]) -> Iterable[str]:
    if events and kind == POD:
        yield "is left out, as only a Job can be a hook that runs: make it a Job, or turn it off"
        return
    if unmapped := sorted(events - usable):
        what = "does not run on" if usable else "is left out, as it is a hook for"
        yield f"{what} {', '.join(unmapped)}, an event that does not exist here"
    if kind == JOB and "post-delete" in events:
        yield "is a post-delete hook, and runs before the objects are deleted, not after"
    for pair in (_INSTALL, _UPGRADE, _DELETE):
        if kind == JOB and pair <= events:
            yield f"runs once, as {_earliest(pair)}, and not again as {min(pair)}"


def _earliest(events: set[str]) -> str:
    """A pre- event sorts after a post- event."""
    return max(events, default="")


def _jobs(item: ChartObject, events: set[str], revision: str, *, is_installed: bool) -> Iterable[Mapped]:
    if events & _DELETE:
        last = deepcopy(item) if events - _DELETE else item
        _mark(last.manifest, names.ON_DELETE)
        # The Job goes with the resource, and its result must be seen before that.
        dig(last.manifest, "spec", default={}).pop("ttlSecondsAfterFinished", None)
        if last is not item:
            _add_to_name(last.manifest, "delete")
        yield Mapped(last, _earliest(events & _DELETE))
        if last is item:
            return
    _mark(item.manifest, names.RUN_ONCE)
    if events & _UPGRADE or (item.is_named_anew and not events):
        _add_to_name(item.manifest, revision)
    elif events:
        # Only a Job that has failed is ever changed, so this lets a corrected spec try again.
        _mark(item.manifest, names.RECREATE)
    due = events & (_UPGRADE if is_installed else _INSTALL)
    yield Mapped(item, _earliest(due or events - _DELETE), is_skipped=bool(events) and not due)


def _assign_waves(mapped: Sequence[Mapped]) -> None:
    """Helm runs hooks one at a time, by weight and name. So each Job ends a wave."""
    before, after, last = (
        [each for each in mapped if each.event in events]
        for events in (("pre-install", "pre-upgrade"), ("post-install", "post-upgrade"), _DELETE)
    )
    first_wave = -len(list(_in_waves(before)))
    for start, hooks in ((first_wave, before), (1, after), (1, last)):
        for number, wave in enumerate(_in_waves(hooks), start):
            for each in wave:
                _mark(each.item.manifest, names.WAVE, str(number))
    for each in mapped if before else ():
        if is_in_crds_folder(each.item.source):
            _mark(each.item.manifest, names.WAVE, str(first_wave - 1))


def _in_waves(hooks: Sequence[Mapped]) -> Iterable[list[Mapped]]:
    def order(each: Mapped) -> tuple[bool, int, bool, str]:
        manifest = each.item.manifest
        is_job = Kind.of(manifest) == JOB
        return each.event == "post-delete", _number(manifest, _WEIGHT), is_job, each.item.short

    wave: list[Mapped] = []
    for each in sorted(hooks, key=order):
        wave.append(each)
        if Kind.of(each.item.manifest) == JOB:
            yield wave
            wave = []
    if wave:
        yield wave


def _number(manifest: Manifest, key: str) -> int:
    try:
        return int(str(annotation(manifest, key)))
    except ValueError:
        return 0


def _without_repeats(mapped: Sequence[Mapped]) -> list[Mapped]:
    """A chart may render an account as a hook and again as an ordinary object, or once for each event."""
    result: list[Mapped] = []
    places: dict[ObjectId, int] = {}
    for each in mapped:
        manifest = each.item.manifest
        place = places.setdefault(ObjectId.of(manifest), len(result))
        earlier = result[place].item.manifest if place < len(result) else None
        if earlier is None or not (hook_events(earlier) or hook_events(manifest)):
            result.append(each)
        elif Kind.of(manifest) == JOB:
            _add_to_name(manifest, each.event or "job")
            result.append(each)
        else:
            wave = min(_number(earlier, names.WAVE), _number(manifest, names.WAVE))
            result[place] = result[place] if hook_events(manifest) else each
            result[place].item.manifest["metadata"].setdefault("annotations", {})[names.WAVE] = str(wave)
    return result


def _mark(manifest: Manifest, mark: str, value: str = "true") -> None:
    """A mark that the chart has set, or its values have, stays."""
    manifest["metadata"].setdefault("annotations", {}).setdefault(mark, value)


def _add_to_name(job: Manifest, suffix: str) -> None:
    stem = names.shorten(job["metadata"]["name"], _MAX_JOB_NAME - len(suffix) - 1)
    job["metadata"]["name"] = f"{stem}-{suffix}"
