"""Random valid objects of twelve kinds, and edits to them.

A shape is plain data in which `Maybe`, `OneOf` and `SomeOf` stand for choices.
"""

from dataclasses import dataclass


@dataclass
class Maybe:
    shape: object


class OneOf:
    def __init__(self, *shapes):
        self.shapes = shapes


class SomeOf(OneOf):
    """A list of any of them, in any order."""


WORD = OneOf("a", "b", "no", "")
TEXTS = {key: Maybe(WORD) for key in ("one", "two", "three")}
NUMBER = OneOf(1, 2, 30)
SELECTOR = {"matchLabels": {"app": "x"}}
AMOUNTS = {"cpu": Maybe(OneOf("1000m", 1, 0.5, "500m")), "memory": Maybe(OneOf("1024Mi", "1Gi", "64Mi"))}
ENV = SomeOf(
    {"name": "A", "value": Maybe(WORD)},
    {"name": "B", "value": WORD},
    {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": OneOf("metadata.name", "status.podIP")}}},
)


def container(name):
    return {
        "name": name,
        "image": OneOf("example.test/a:1", "example.test/a:2"),
        "args": Maybe(SomeOf("-a", "-b")),
        "env": Maybe(ENV),
        "ports": Maybe(
            SomeOf(
                {"containerPort": 53, "protocol": Maybe("TCP")},
                {"containerPort": 53, "protocol": "UDP"},
                {"containerPort": 80},
            )
        ),
        "resources": Maybe({"limits": Maybe(AMOUNTS)}),
        "readinessProbe": Maybe({"tcpSocket": {"port": OneOf(80, "http")}, "periodSeconds": Maybe(NUMBER)}),
        "tty": Maybe(OneOf(True, False)),
    }


def pod(**spec):
    app, sidecar = container("app"), container("sidecar")
    return {
        "metadata": {"labels": {"app": "x", **TEXTS}, "annotations": Maybe(TEXTS)},
        "spec": {
            "containers": OneOf([app], [app, sidecar], [sidecar, app]),
            "volumes": Maybe(
                SomeOf(
                    {"name": "tmp", "emptyDir": {}},
                    {"name": "config", "configMap": {"name": OneOf("a", "b")}},
                )
            ),
            "tolerations": Maybe(SomeOf({"operator": "Exists"}, {"key": "a", "value": WORD})),
            "nodeSelector": {"no-such-node": "true", **TEXTS},
            "securityContext": Maybe({"runAsUser": Maybe(NUMBER)}),
            **spec,
        },
    }


WORKLOAD = {"selector": SELECTOR, "template": pod(), "minReadySeconds": Maybe(OneOf(0, 5))}
CLAIM = {
    "metadata": {"name": "data"},
    "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1024Mi"}}},
}
ROUTES = SomeOf(
    {"id": "a", "weight": Maybe(NUMBER)}, {"id": "a", "zone": "b"}, {"id": "b", "zone": Maybe("a")}
)
METRIC = {
    "type": "Resource",
    "resource": {"name": "cpu", "target": {"type": "AverageValue", "averageValue": OneOf("1000m", "2")}},
}
SHAPES = {
    "v1/ConfigMap": {"data": Maybe(TEXTS)},
    "v1/Secret": {"stringData": Maybe(TEXTS), "data": Maybe({"raw": OneOf("", "YQ==")})},
    "v1/ServiceAccount": {
        "automountServiceAccountToken": Maybe(OneOf(True, False)),
        "imagePullSecrets": Maybe(SomeOf({"name": "a"}, {"name": "b"})),
        "secrets": Maybe(SomeOf({"name": "a"}, {"name": "b"})),
    },
    "v1/Service": {
        "spec": {
            "clusterIP": "None",
            "selector": {"app": "x", **TEXTS},
            "sessionAffinity": Maybe(OneOf("None", "ClientIP")),
            "ports": SomeOf(
                {"name": "http", "port": OneOf(80, 81), "targetPort": Maybe(OneOf(8080, "http"))},
                {"name": "tcp", "port": 53, "protocol": Maybe("TCP")},
                {"name": "udp", "port": 53, "protocol": "UDP"},
            ),
        }
    },
    "apps/v1/Deployment": {
        "spec": WORKLOAD
        | {"replicas": 0, "paused": True, "strategy": Maybe({"type": OneOf("Recreate", "RollingUpdate")})}
    },
    "apps/v1/StatefulSet": {
        "spec": WORKLOAD
        | {
            "replicas": 0,
            "volumeClaimTemplates": [CLAIM],
            "updateStrategy": Maybe({"type": OneOf("OnDelete", "RollingUpdate")}),
        }
    },
    "batch/v1/CronJob": {
        "spec": {
            "schedule": OneOf("0 0 1 1 *", "@yearly"),
            "suspend": True,
            "jobTemplate": {"spec": {"template": pod(restartPolicy="Never")}},
        }
    },
    "policy/v1/PodDisruptionBudget": {
        "spec": {"minAvailable": Maybe(OneOf(0, 1, "50%")), "selector": Maybe({"matchLabels": Maybe(TEXTS)})}
    },
    "rbac.authorization.k8s.io/v1/Role": {
        "rules": Maybe(
            SomeOf({"apiGroups": [""], "resources": ["pods"], "verbs": OneOf(["get"], ["get", "list"])})
        )
    },
    "networking.k8s.io/v1/NetworkPolicy": {
        "spec": {
            "podSelector": {"matchLabels": Maybe(TEXTS)},
            "ingress": Maybe(SomeOf({}, {"ports": [{"port": NUMBER}]})),
        }
    },
    "autoscaling/v2/HorizontalPodAutoscaler": {
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "none"},
            "minReplicas": Maybe(OneOf(1, 2)),
            "maxReplicas": OneOf(2, 3),
            "metrics": Maybe(SomeOf(METRIC)),
        }
    },
    "others.example.com/v1/Gadget": {
        "spec": {
            "routes": Maybe(ROUTES),
            "steps": Maybe(ROUTES),
            "tags": Maybe(SomeOf("a", "b", "c")),
            "settings": Maybe(TEXTS),
            "frozen": Maybe(TEXTS),
            "anything": Maybe({"deep": Maybe(TEXTS), "value": OneOf(1, True, "1", 0, False, [1], [True])}),
            "mode": Maybe(OneOf("auto", "manual")),
        }
    },
}
KINDS = [name.rpartition("/")[2] for name in SHAPES]


def _shape(kind):
    api_version, shape = next(
        (name.rpartition("/")[0], shape) for name, shape in SHAPES.items() if name.endswith(f"/{kind}")
    )
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"labels": Maybe(TEXTS), "annotations": Maybe(TEXTS)},
        **shape,
    }


def _draw(shape, random):
    if isinstance(shape, Maybe):
        return _draw(shape.shape, random) if random.random() < 0.6 else None
    if isinstance(shape, SomeOf):
        return _draw(random.sample(shape.shapes, random.randint(0, len(shape.shapes))), random)
    if isinstance(shape, OneOf):
        return _draw(random.choice(shape.shapes), random)
    if isinstance(shape, dict):
        return {key: value for key, item in shape.items() if (value := _draw(item, random)) is not None}
    return [_draw(item, random) for item in shape] if isinstance(shape, list) else shape


def generate(kind, random):
    return _draw(_shape(kind), random)


def vary(manifest, random):
    """Takes some fields from another object of the kind."""

    def mix(old, new):
        if isinstance(old, dict) and isinstance(new, dict):
            mixed = {key: mix(old.get(key), new.get(key)) for key in old | new}
            return {key: value for key, value in mixed.items() if value is not None}
        if (
            isinstance(old, list)
            and isinstance(new, list)
            and old
            and new
            and isinstance(old[0], dict)
            and "image" in old[0]
        ):
            others = {item["name"]: item for item in new}
            return (
                new if random.random() < 0.2 else [mix(item, others.get(item["name"], item)) for item in old]
            )
        return new if random.random() < 0.3 else old

    return mix(manifest, generate(manifest["kind"], random))
