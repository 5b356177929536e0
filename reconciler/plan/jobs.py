"""Jobs that run once for each name. Status remembers those that have finished, as they may be cleaned up."""

from reconciler.manifests.objects import Kind, Manifest, condition, dig
from reconciler.plan import fieldsets

JOB = Kind("batch/v1", "Job")
_TIME_TO_LIVE = "ttlSecondsAfterFinished"
MAX_REMEMBERED = 100


def is_complete(live: Manifest | None) -> bool:
    return live is not None and condition(live, "Complete").get("status") == "True"


def is_running(live: Manifest) -> bool:
    """As opposed to waiting for a node or an image."""
    return bool(dig(live, "status", "ready"))


def to_apply(rendered: Manifest, live: Manifest | None, *, is_remembered: bool) -> Manifest:
    """It gets its time to live only once its end is on record, so it cannot vanish unseen.

    A Job that is running or has succeeded stays as it is, whatever the template now says.
    """
    spec = dig(rendered, "spec", default={})
    time_to_live = {_TIME_TO_LIVE: spec[_TIME_TO_LIVE]} if is_remembered and _TIME_TO_LIVE in spec else {}
    if live and (is_complete(live) or is_running(live)):
        spec = fieldsets.extract(live, fieldsets.our_fields(live)).get("spec", spec)
    return rendered | {
        "spec": {key: value for key, value in spec.items() if key != _TIME_TO_LIVE} | time_to_live
    }
