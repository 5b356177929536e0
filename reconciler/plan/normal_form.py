"""One spelling for objects that the server stores alike, for comparing them without a server.

It errs towards showing a difference: only what is known to be the same is made the same.
"""

from reconciler.manifests.objects import Json, Kind, Manifest, Schema, same
from reconciler.manifests.quantity import format_quantity, parse_quantity
from reconciler.manifests.schemas.catalog import Catalog, is_builtin
from reconciler.manifests.schemas.validation import QUANTITY, field_schema, with_defaults
from reconciler.manifests.secrets import as_stored

# The schemas do not say for which fields "" or false is the same as nothing, and for some it is not.
_SAME_AS_ABSENT: dict[str, Json] = {
    **dict.fromkeys(["value", "subPath", "workingDir", "host", "effect", "prefix", "priorityClassName"], ""),
    **dict.fromkeys(["hostNetwork", "hostPID", "hostIPC", "tty", "stdin", "publishNotReadyAddresses"], False),
}
# Defaults inside values that are applied whole, by the field that holds them.
_INNER_DEFAULTS: dict[str, dict[str, Json]] = {
    "volumeClaimTemplates": {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "status": {"phase": "Pending"},
    },
    "spec": {"volumeMode": "Filesystem"},
    "fieldRef": {"apiVersion": "v1"},
    "resourceFieldRef": {"divisor": "0"},
    "ports": {"protocol": "TCP"},
    "volumeMounts": {"readOnly": False},
}


def normal_form(manifest: Manifest, catalog: Catalog) -> Manifest:
    kind = Kind.of(manifest)
    schema, stored = catalog.schema(kind), as_stored(manifest)
    if is_builtin(kind):
        result: Manifest = _normalise(stored, schema, "")
        return result
    # A custom resource is stored as it is written, but for its defaults and its metadata.
    metadata = _normalise(stored["metadata"], schema["properties"]["metadata"], "metadata")
    return dict(with_defaults(stored, schema)) | {"metadata": metadata}


def _normalise(value: Json, schema: Schema, holder: str) -> Json:
    if schema.get(QUANTITY) and (amount := parse_quantity(value)) is not None:
        return format_quantity(amount)
    if isinstance(value, list):
        return [_normalise(item, schema.get("items", {}), holder) for item in value]
    if not isinstance(value, dict):
        return value
    result = {}
    for name, item in value.items():
        field = field_schema(schema, name) or {}
        result[name] = _normalise(item, field, name)
        if name in schema.get("properties", ()) and _is_implied(result[name], field, name, holder):
            del result[name]
    return result


def _is_implied(value: Json, field: Schema, name: str, holder: str) -> bool:
    implied = [table[name] for table in (_SAME_AS_ABSENT, _INNER_DEFAULTS.get(holder, {})) if name in table]
    implied += [field["default"]] if "default" in field else []
    implied += [[]] if "items" in field else [{}] if "additionalProperties" in field else []
    return any(same(value, other) for other in implied)
