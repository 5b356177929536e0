"""The CustomResourceDefinition of a pack."""

import re
from collections.abc import Sequence

from reconciler.manifests.names import NO_PRUNE
from reconciler.manifests.objects import Kind, Manifest, Schema, without_nulls
from reconciler.manifests.schemas.cel import RULES
from reconciler.manifests.schemas.validation import field_schema, with_defaults
from reconciler.packs.pack import Pack
from reconciler.packs.schema.renames import RENAMED_FROM, spellings
from reconciler.packs.schema.spec import accepts, for_crd, with_valid_default
from reconciler.packs.schema.status import PROGRESS_FIELDS, STATUS_FIELDS, VERSION_FIELDS

_REQUIRING_KEYWORDS = ("required", "minProperties", "allOf", "anyOf", "oneOf", "not", RULES)


def _ready_column(name: str, field: str, **more: int) -> Manifest:
    return {
        "name": name,
        "type": "string",
        "jsonPath": f'.status.conditions[?(@.type=="Ready")].{field}',
        **more,
    }


def _for_both_names(column: Manifest, pack: Pack) -> Manifest:
    """In JSONPath, `['new','old']` gives each that is set, and a column shows the first."""
    if not (pack.has_renames and column["jsonPath"].startswith(".spec.")):
        return column
    schema, steps = {"properties": {"spec": pack.spec_schema}}, []
    for step in re.findall(r"\.[\w-]+|\[[^\]]*\]|.", column["jsonPath"]):
        schema = (field_schema(schema, step[1:]) if step[0] == "." else schema.get("items")) or {}
        steps.append(f"['{step[1:]}','{schema[RENAMED_FROM]}']" if RENAMED_FROM in schema else step)
    return column | {"jsonPath": "".join(steps)}


def build_crd(pack: Pack) -> Manifest:
    definition, resource = pack.definition, pack.definition.resource
    columns = [
        _ready_column("Ready", "status"),
        *(_for_both_names(column, pack) for column in definition.printer_columns),
        _ready_column("Reason", "reason"),
        _ready_column("Message", "message", priority=1),
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    ]
    version = {
        "name": resource.version,
        "served": True,
        "storage": True,
        "subresources": without_nulls({"status": {}, "scale": definition.scale}),
        "additionalPrinterColumns": columns,
        "schema": {"openAPIV3Schema": resource_schema(pack)},
    }
    older = [
        version
        | {"name": name, "storage": False, "deprecated": True}
        | {"deprecationWarning": f"{name} is an older version of {pack.kind.name}: use {resource.version}"}
        for name in pack.older_versions
    ]
    names = {"kind": pack.kind.name, "plural": pack.plural}
    names |= without_nulls({"shortNames": resource.short_names, "categories": resource.categories})
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{pack.plural}.{pack.kind.group}", "annotations": dict(NO_PRUNE)},
        "spec": {
            "group": pack.kind.group,
            "names": names,
            "scope": resource.scope,
            "versions": [version, *older],
        },
    }


def resource_schema(pack: Pack) -> Schema:
    resource = pack.definition.resource
    spec = {"description": f"The desired state of the {pack.kind.name}."} | for_crd(pack.stored_schema)
    # Where a resource may leave spec out, the server must still fill in the defaults under it.
    needs_spec = not accepts(spec, with_defaults({}, spec))
    metadata: Schema = {"type": "object"}
    if resource.name_schema is not None:
        metadata["properties"] = {"name": {"type": "string", **resource.name_schema}}
    return {
        "type": "object",
        "description": resource.description or f"{pack.kind.name} is managed by template-reconciler.",
        **({"required": ["spec"]} if needs_spec else {}),
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": metadata,
            "spec": spec if needs_spec else with_valid_default({"default": {}} | spec),
            "status": _status_schema(pack),
        },
    }


def _status_schema(pack: Pack) -> Schema:
    status = for_crd(pack.definition.status_schema)
    # A resource that is new or does not render has none of the pack's fields, so none can be demanded.
    if not accepts(status, {}):
        status = {key: value for key, value in status.items() if key not in _REQUIRING_KEYWORDS}
    return {
        "description": f"The state of the {pack.kind.name} as last observed.",
        **status,
        "default": {},
        "properties": STATUS_FIELDS
        | (VERSION_FIELDS if pack.definition.version else {})
        | {key: PROGRESS_FIELDS[key] for key in pack.progress_fields}
        | status.get("properties", {}),
    }


def name_references(packs: Sequence[Pack]) -> Manifest:
    """A kustomize configuration, with which the names that it generates reach the fields that packs read."""
    fields: dict[Kind, list[Manifest]] = {}
    for pack in packs:
        for rule in pack.definition.reads.values():
            schema = {"properties": {"spec": pack.spec_schema}}
            for spelling in spellings(rule.name_from, schema) if rule.name_from else ():
                path = "/".join(step for step in spelling if isinstance(step, str))
                fields.setdefault(rule.kind, []).append(
                    {"group": pack.kind.group, "kind": pack.kind.name, "path": path}
                )
    return {
        "nameReference": [
            {"kind": kind.name, **({"group": kind.group} if kind.group else {}), "fieldSpecs": specs}
            for kind, specs in fields.items()
        ]
    }


_ARGOCD_HEALTH = """\
local status = obj.status or {}
if status.observedGeneration ~= obj.metadata.generation then
  return {status = "Progressing", message = "the reconciler has not seen this generation"}
end
local holds, message = {}, ""
for _, condition in ipairs(status.conditions or {}) do
  holds[condition.type] = condition.status == "True"
  if condition.type == "Ready" then message = condition.message or "" end
end
if holds.Stalled then return {status = "Degraded", message = message} end
if holds.Paused then return {status = "Suspended", message = message} end
if holds.Ready then return {status = "Healthy", message = message} end
return {status = "Progressing", message = message}
"""


def argocd_health(packs: Sequence[Pack]) -> Manifest:
    """A patch for Argo CD's ConfigMap."""
    keys = (f"resource.customizations.health.{pack.kind.group}_{pack.kind.name}" for pack in packs)
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "argocd-cm"},
        "data": dict.fromkeys(keys, _ARGOCD_HEALTH),
    }
