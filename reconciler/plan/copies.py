"""Fields that the API server once filled in from another field, and does not update when that one changes."""

from collections.abc import Iterator
from functools import reduce

from reconciler.manifests.names import FIELD_MANAGER
from reconciler.manifests.objects import Json, Kind, Manifest
from reconciler.manifests.schemas.catalog import is_builtin
from reconciler.plan import fieldsets
from reconciler.plan.fieldsets import ABSENT, SetPath

# From each field to the one beside it that the server fills in. The first two are aliases of each other.
_FILLS = {
    "f:serviceAccountName": "f:serviceAccount",
    "f:serviceAccount": "f:serviceAccountName",
    "f:image": "f:imagePullPolicy",
}


def stale_copies(body: Manifest, live: Manifest) -> Iterator[SetPath]:
    """Those that would bring a dropped value back, or keep a default that no longer fits."""
    if not is_builtin(Kind.of(live)):
        return
    # A rewrite of ours is listed as the owner of what the server defaulted during it.
    others = (entry for entry in fieldsets.entries(live) if entry.get("manager") != FIELD_MANAGER)
    owned = {path for entry in others for path in fieldsets.to_paths(entry.get("fieldsV1") or {})}
    for source in fieldsets.to_paths(fieldsets.our_fields(live)):
        if source[-1] not in _FILLS:
            continue
        copy = (*source[:-1], _FILLS[source[-1]])
        if copy in owned or fieldsets.contains(body, copy):
            continue
        old, new = (_filled_in(source[-1], _at(manifest, source)) for manifest in (live, body))
        if old != new and _at(live, copy) == old:
            yield copy


def _at(manifest: Manifest, path: SetPath) -> Json:
    return reduce(fieldsets.child, path, manifest)


def _filled_in(key: str, value: Json) -> Json:
    if key != "f:image" or value is ABSENT:
        return value
    name, _, image_digest = str(value).rpartition("/")[2].partition("@")
    tag = name.partition(":")[2]
    return "Always" if tag == "latest" or not (tag or image_digest) else "IfNotPresent"
