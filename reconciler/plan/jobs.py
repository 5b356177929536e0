"""Jobs that run once for each name. Status remembers those that succeeded, as they may be cleaned up."""

from collections.abc import Collection, Iterable

from reconciler.manifests import marks, names
from reconciler.manifests.objects import Manifest, ObjectId, dig, is_being_deleted
from reconciler.plan import fieldsets
from reconciler.plan.health import Readiness, health

_TIME_TO_LIVE = "ttlSecondsAfterFinished"
_MAX_REMEMBERED = 100


def is_under_way(live: Manifest) -> bool:
    """Whether a run-once Job is unfinished. A pod that has yet to start counts as running."""
    return (
        marks.is_set(live, names.RUN_ONCE)
        and health(live).readiness is Readiness.PROGRESSING
        and not is_being_deleted(live)
    )


def with_succeeded(
    remembered: Iterable[str], owned: Iterable[Manifest], rendered: Collection[str]
) -> tuple[str, ...]:
    """The succeeded Jobs to keep in status: all rendered ones, and the newest others for rollbacks."""
    succeeded = [
        ObjectId.of(job).place
        for job in owned
        if marks.is_set(job, names.RUN_ONCE) and health(job).readiness is Readiness.READY
    ]
    places = list(dict.fromkeys([*remembered, *succeeded]))
    # One that still exists would only be added again in the next pass.
    needed = {*rendered, *succeeded}
    forgotten = set([place for place in places if place not in needed][:-_MAX_REMEMBERED])
    return tuple(place for place in places if place not in forgotten)


def to_apply(rendered: Manifest, live: Manifest | None, *, is_remembered: bool) -> Manifest:
    """The Job to apply. It gets its TTL only once its success is in status, so it cannot vanish unseen.

    Unless it has failed, a Job stays as it was started, whatever the template now says.
    """
    spec = dig(rendered, "spec", default={})
    time_to_live = {_TIME_TO_LIVE: spec[_TIME_TO_LIVE]} if is_remembered and _TIME_TO_LIVE in spec else {}
    if live and health(live).readiness is not Readiness.FAILED:
        spec = fieldsets.extract(live, fieldsets.our_fields(live)).get("spec", spec)
    return rendered | {
        "spec": {key: value for key, value in spec.items() if key != _TIME_TO_LIVE} | time_to_live
    }
