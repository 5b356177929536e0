"""The CustomResourceDefinition of a pack."""

from collections.abc import Sequence

from reconciler.manifests.names import NO_PRUNE
from reconciler.manifests.objects import Kind, Manifest, Schema
from reconciler.manifests.paths import parse_path
from reconciler.manifests.schemas.validation import validate, with_defaults
from reconciler.packs.pack import Pack
from reconciler.packs.schema.spec import for_crd
from reconciler.packs.schema.status import STATUS_FIELDS


def _ready_column(name: str, field: str, **more: int) -> Manifest:
    return {
        "name": name,
        "type": "string",
        "jsonPath": f'.status.conditions[?(@.type=="Ready")].{field}',
        **more,
    }


def build_crd(pack: Pack) -> Manifest:
    resource = pack.definition["resource"]
    columns = [
        _ready_column("Ready", "status"),
        *pack.definition["printerColumns"],
        _ready_column("Reason", "reason"),
        _ready_column("Message", "message", priority=1),
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    ]
    version = {
        "name": resource["version"],
        "served": True,
        "storage": True,
        "subresources": {"status": {}}
        | ({"scale": pack.definition["scale"]} if "scale" in pack.definition else {}),
        "additionalPrinterColumns": columns,
        "schema": {"openAPIV3Schema": resource_schema(pack)},
    }
    names = {key: resource[key] for key in ("kind", "plural", "shortNames", "categories") if key in resource}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{pack.plural}.{pack.kind.group}", "annotations": dict(NO_PRUNE)},
        "spec": {"group": pack.kind.group, "names": names, "scope": resource["scope"], "versions": [version]},
    }


def resource_schema(pack: Pack) -> Schema:
    resource, status = pack.definition["resource"], for_crd(pack.definition["statusSchema"])
    spec = {"description": f"The desired state of the {pack.kind.name}."} | for_crd(pack.spec_schema)
    # Where a resource may leave spec out, the server must still fill in the defaults under it.
    needs_spec = any(validate(with_defaults({}, spec), spec))
    metadata: Schema = {"type": "object"}
    if "name" in resource:
        metadata["properties"] = {"name": {"type": "string", **resource["name"]}}
    return {
        "type": "object",
        "description": resource.get("description", f"{pack.kind.name} is managed by template-reconciler."),
        **({"required": ["spec"]} if needs_spec else {}),
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": metadata,
            "spec": spec if needs_spec else {"default": {}} | spec,
            "status": {
                "description": f"The state of the {pack.kind.name} as last observed.",
                **status,
                "default": {},
                "properties": STATUS_FIELDS | status.get("properties", {}),
            },
        },
    }


def name_references(packs: Sequence[Pack]) -> Manifest:
    """A kustomize configuration, with which the names that it generates reach the fields that packs read."""
    fields: dict[Kind, list[Manifest]] = {}
    for pack in packs:
        for rule in pack.definition["reads"].values():
            if "nameFrom" in rule:
                path = "/".join(step for step in parse_path(rule["nameFrom"]) if isinstance(step, str))
                fields.setdefault(Kind.of(rule), []).append(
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
