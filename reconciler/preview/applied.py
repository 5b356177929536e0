"""What the cluster would hold once a file is applied over a live object, or a preview's changes are made."""

from collections.abc import Mapping

import orjson

from reconciler.engine.result import Result
from reconciler.manifests.objects import Json, Manifest, ObjectId, annotation, dig
from reconciler.manifests.secrets import LAST_APPLIED, as_stored, is_secret
from reconciler.plan import fieldsets
from reconciler.plan.changes import Verb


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


def live_objects_after(live_objects: Mapping[ObjectId, Manifest], result: Result) -> dict[ObjectId, Manifest]:
    """For those that `live()` uses. A status stays as it is, and an object that is made anew is not known."""
    objects, rendering = dict(live_objects), result.evaluation.rendering
    rendered = {item.id: item.manifest for item in rendering.objects}
    for change in result.changes:
        if change.id not in objects or change.id not in rendering.sources.values():
            continue
        live = objects.pop(change.id)
        if change.verb is Verb.UPDATE and change.after:
            # A change hides a Secret's values.
            after = applied_over(live, rendered[change.id]) if is_secret(live) else change.after
            status = {"status": live["status"]} if "status" in live else {}
            objects[change.id] = after | status | {"metadata": live["metadata"] | after["metadata"]}
    return objects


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
