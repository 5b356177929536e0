"""The widget pack's objects, for the programs that it is compared with."""

PATHS = {
    "ConfigMap": "/api/v1/namespaces/{}/configmaps/{}",
    "ServiceAccount": "/api/v1/namespaces/{}/serviceaccounts/{}",
    "Service": "/api/v1/namespaces/{}/services/{}",
    "StatefulSet": "/apis/apps/v1/namespaces/{}/statefulsets/{}",
}


def children(name: str, uid: str, greeting: str) -> list[dict]:
    labels = {"app": name}
    owner = {"apiVersion": "bench.test/v1", "kind": "Widget", "name": name, "uid": uid}
    owner |= {"controller": True, "blockOwnerDeletion": True}
    common = {"apiVersion": "v1", "metadata": {"name": name, "labels": labels, "ownerReferences": [owner]}}
    container = {
        "name": "app",
        "image": "example.test/app:1",
        "envFrom": [{"configMapRef": {"name": name}}],
        "ports": [{"name": "http", "containerPort": 80}],
        "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}},
    }
    template = {
        "metadata": {"labels": labels},
        "spec": {"serviceAccountName": name, "containers": [container]},
    }
    service = {"clusterIP": "None", "selector": labels, "ports": [{"name": "http", "port": 80}]}
    workload = {"replicas": 0, "serviceName": name, "selector": {"matchLabels": labels}, "template": template}
    return [
        common | {"kind": "ConfigMap", "data": {"greeting": greeting}},
        common | {"kind": "ServiceAccount"},
        common | {"kind": "Service", "spec": service},
        common | {"apiVersion": "apps/v1", "kind": "StatefulSet", "spec": workload},
    ]
