"""Jobs that run once for each name. Status remembers those that succeeded, as they may be cleaned up."""

from collections.abc import Iterable

from reconciler.manifests import marks, names
from reconciler.manifests.objects import Manifest, ObjectId, dig, is_being_deleted
from reconciler.plan import fieldsets
from reconciler.plan.health import Phase, health

_TIME_TO_LIVE = "ttlSecondsAfterFinished"
_MAX_REMEMBERED = 100


def is_under_way(live: Manifest) -> bool:
    """A Job's status cannot tell a pod that has yet to start from one that is just ending, so both count."""
    return (
        marks.is_set(live, names.RUN_ONCE)
        and health(live).phase is Phase.PROGRESSING
        and not is_being_deleted(live)
    )


def with_succeeded(remembered: list[str], owned: Iterable[Manifest]) -> list[str]:
    """Also those that are no longer rendered, as their version may come back."""
    succeeded = [
        job for job in owned if marks.is_set(job, names.RUN_ONCE) and health(job).phase is Phase.READY
    ]
    return list(dict.fromkeys(remembered + [ObjectId.of(job).place for job in succeeded]))[-_MAX_REMEMBERED:]


def to_apply(rendered: Manifest, live: Manifest | None, *, is_remembered: bool) -> Manifest:
    """It gets its time to live only once its success is on record, so it cannot vanish unseen.

    Unless it has failed, a Job stays as it was started, whatever the template now says.
    """
    spec = dig(rendered, "spec", default={})
    time_to_live = {_TIME_TO_LIVE: spec[_TIME_TO_LIVE]} if is_remembered and _TIME_TO_LIVE in spec else {}
    if live and health(live).phase is not Phase.FAILED:
        spec = fieldsets.extract(live, fieldsets.our_fields(live)).get("spec", spec)
    return rendered | {
        "spec": {key: value for key, value in spec.items() if key != _TIME_TO_LIVE} | time_to_live
    }
