"""Small valid objects."""


def manifest(api_version, kind, name="child", annotations=None, **fields):
    metadata = {"name": name} | ({"annotations": annotations} if annotations else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def config_map(name="child", annotations=None, **data):
    return manifest("v1", "ConfigMap", name, annotations, data=data or {"key": "value"})


def secret(name="child", **text):
    return manifest("v1", "Secret", name, stringData=text)


def service(*ports, annotations=None, **spec):
    return manifest("v1", "Service", "child", annotations, spec={"ports": list(ports), **spec})


def pod_template(**container):
    containers = [{"name": "app", "image": "example.test/app:1", **container}]
    return {"metadata": {"labels": {"app": "child"}}, "spec": {"containers": containers}}


def in_pod(**spec):
    """A patch for a workload."""
    return {"spec": {"template": {"spec": spec}}}


def workload(kind="Deployment", container=None, annotations=None, **spec):
    """It starts no pod, unless `spec` says so."""
    base = {
        "replicas": 0,
        "selector": {"matchLabels": {"app": "child"}},
        "template": pod_template(**container or {}),
    }
    return manifest("apps/v1", kind, "child", annotations, spec=base | spec)


def claim(annotations=None, **spec):
    base = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return manifest("v1", "PersistentVolumeClaim", "child", annotations, spec=base | spec)


def job(script, name="child", annotations=None):
    container = {"name": "job", "image": "busybox:1.35", "command": ["sh", "-c", script]}
    spec = {"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}
    return manifest("batch/v1", "Job", name, annotations, spec=spec)


def crd(kind, spec_schema, group="others.example.com"):
    """Another project's kind."""
    status = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"type": "object", "properties": {"spec": spec_schema, "status": status}}
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": schema},
    }
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": f"{kind.lower()}s"},
        "versions": [version],
    }
    return manifest(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{kind.lower()}s.{group}", spec=spec
    )


_ROUTE = {
    "type": "object",
    "required": ["id"],
    "properties": {
        "id": {"type": "string"},
        "zone": {"type": "string", "default": "a"},
        "weight": {"type": "integer", "default": 1},
    },
}
GADGET_CRD = crd(
    "Gadget",
    {
        "type": "object",
        "properties": {
            "routes": {
                "type": "array",
                "items": _ROUTE,
                "x-kubernetes-list-type": "map",
                "x-kubernetes-list-map-keys": ["id", "zone"],
            },
            "steps": {"type": "array", "items": _ROUTE},
            "tags": {"type": "array", "items": {"type": "string"}, "x-kubernetes-list-type": "set"},
            "settings": {"type": "object", "additionalProperties": {"type": "string"}},
            "frozen": {
                "type": "object",
                "additionalProperties": {"type": "string"},
                "x-kubernetes-map-type": "atomic",
            },
            "anything": {"x-kubernetes-preserve-unknown-fields": True},
            "mode": {"type": "string", "default": "auto"},
            "serial": {
                "type": "string",
                "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "is immutable"}],
            },
        },
    },
)


def gadget(annotations=None, **spec):
    return manifest("others.example.com/v1", "Gadget", "child", annotations, spec=spec)
