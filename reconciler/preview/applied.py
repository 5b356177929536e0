"""What the cluster would hold once a file is applied over a live object, as kubectl would do it."""

import orjson

from reconciler.manifests.objects import Json, Manifest, annotation, dig
from reconciler.manifests.secrets import LAST_APPLIED, as_stored
from reconciler.plan import fieldsets


def applied_over(live: Manifest, given: Manifest) -> Manifest:
    """Fields that only an earlier apply had are removed. Those that others set, such as a scale, stay."""
    metadata = {
        key: given["metadata"][key] for key in ("labels", "annotations") if given["metadata"].get(key)
    }
    wanted = as_stored(
        {key: value for key, value in given.items() if key != "status"} | {"metadata": metadata}
    )
    # The names and versions in `metadata`, and the status, are never an apply's to remove.
    earlier = [
        {key: value for key, value in as_stored(manifest).items() if key != "status"}
        | {
            "metadata": {
                key: value for key in ("labels", "annotations") if (value := dig(manifest, "metadata", key))
            }
        }
        for manifest in _earlier_applies(live)
    ]
    result: Manifest = _three_way(live, wanted, earlier)
    return result


def _earlier_applies(live: Manifest) -> list[Manifest]:
    identity = {key: live[key] for key in ("apiVersion", "kind")}
    applies = [
        identity | fieldsets.extract(live, entry["fieldsV1"])
        for entry in fieldsets.entries(live)
        if entry.get("fieldsV1")
        and "subresource" not in entry
        and (entry["operation"] == "Apply" or entry.get("manager") == "helm")
    ]
    try:
        recorded = orjson.loads(annotation(live, LAST_APPLIED) or "{}")
    except ValueError:
        return applies
    return [*applies, recorded] if isinstance(recorded, dict) else applies


def _three_way(live: Json, wanted: Json, earlier: list[Json]) -> Json:
    if not (isinstance(live, dict) and isinstance(wanted, dict)):
        return wanted
    result = dict(wanted)
    for key, value in live.items():
        before = [item[key] for item in earlier if isinstance(item, dict) and key in item]
        if key in wanted:
            result[key] = _three_way(value, wanted[key], before)
        elif not before:
            result[key] = value
        elif key in ("labels", "annotations") and (others := _three_way(value, {}, before)):
            result[key] = others
    return result
