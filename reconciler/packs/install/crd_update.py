"""Updates an installed CRD without dropping anything. The server would prune a dropped field's values."""

from reconciler.manifests.objects import Manifest, Schema, dig
from reconciler.manifests.schemas.validation import PRESERVE_UNKNOWN


def updated_spec(installed: Manifest, wanted: Manifest) -> Manifest:
    version, names = wanted["versions"][0], {item["name"] for item in wanted["versions"]}
    others = [old | {"storage": False} for old in installed["versions"] if old["name"] not in names]
    schema = version["schema"]["openAPIV3Schema"]
    # Without conversion, all versions are one stored object, so each must know the others' fields.
    for old in sorted(installed["versions"], key=lambda old: old["name"] != version["name"]):
        schema = _keeping_fields(dig(old, "schema", "openAPIV3Schema", default={}), schema)
    shared = {"schema": {"openAPIV3Schema": schema}}
    return wanted | {"versions": [item | shared for item in (*wanted["versions"], *others)]}


def lacks_fields(installed: Manifest, wanted: Manifest) -> bool:
    version = wanted["versions"][0]
    schemas = [old["schema"] for old in installed["versions"] if old["name"] == version["name"]]
    return not schemas or _lacks(schemas[0]["openAPIV3Schema"], version["schema"]["openAPIV3Schema"])


def _lacks(old: Schema, new: Schema) -> bool:
    if _would_lose_fields(old, new):
        return False
    fields = old.get("properties", {})
    return any(
        name not in fields or _lacks(fields[name], field) for name, field in new.get("properties", {}).items()
    ) or any(_lacks(old[key], new[key]) for key in _nested(old, new))


def _nested(old: Schema, new: Schema) -> list[str]:
    keys = ("items", "additionalProperties")
    return [key for key in keys if isinstance(old.get(key), dict) and isinstance(new.get(key), dict)]


def _would_lose_fields(old: Schema, new: Schema) -> bool:
    """Whether the schemas have incompatible types, so that the installed one has to stay."""
    if old.get("type") not in ("object", "array"):
        return False
    was_map, is_map = ("additionalProperties" in schema for schema in (old, new))
    return old["type"] != new.get("type") or was_map != is_map


def _keeping_fields(old: Schema, new: Schema) -> Schema:
    if _would_lose_fields(old, new):
        return old
    result = new | {key: _keeping_fields(old[key], new[key]) for key in _nested(old, new)}
    if fields := old.get("properties"):
        result["properties"] = fields | {
            name: _keeping_fields(fields.get(name, {}), field)
            for name, field in new.get("properties", {}).items()
        }
    is_open = old.get(PRESERVE_UNKNOWN) and new.get("type") in ("object", None)
    return result | ({PRESERVE_UNKNOWN: True} if is_open else {})
