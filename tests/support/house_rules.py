"""What a shared cluster's administrators impose on a namespace, enforced by the real API server."""

import base64
import json
import ssl
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.network import socket_in
from tests.support.objects import manifest
from tests.support.waiting import eventually

# From a range such as OpenShift gives a namespace. No image has an account for it.
USER = 1000680000
SIDECAR = "sidecar"
_SMALL = {"cpu": "10m", "memory": "16Mi"}


@pytest.fixture
def house_rules(kube):
    """No rule holds until the test calls `enforce_all`, or the method for that rule."""
    with closing(HouseRules(kube)) as rules:
        yield rules


def restricted_container(name, script):
    """It keeps every rule."""
    return {
        "name": name,
        "image": "busybox:1.35",
        "command": ["sh", "-c", script],
        "resources": {"requests": _SMALL, "limits": {"cpu": "200m", "memory": "64Mi"}},
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": USER,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }


class HouseRules:
    """Each rule holds for new pods once its method returns. Call a method again to change its rule."""

    def __init__(self, kube):
        self._kube = kube
        self._mutations = {}
        self._server = None

    def enforce_all(self, *, defaults=True, native=True):
        self.quota()
        self.limit_range(defaults=defaults)
        self.restricted()
        self.inject_sidecar(native=native)
        self.assign_users()

    def quota(self, cpu="32", memory="32Gi"):
        """Any quota on limits also refuses a container that has none. Give amounts in canonical form."""
        hard = {"limits.cpu": cpu, "limits.memory": memory}
        self._apply(manifest("v1", "ResourceQuota", "house-rules", spec={"hard": hard}))
        # Admission reads the status, which a controller fills in.
        eventually(lambda: self._kube.get("ResourceQuota", "house-rules")["status"]["hard"] == hard)

    def limit_range(self, *, defaults=True, cpu="4", memory="4Gi"):
        """The maximum is for a container with `defaults`, and for a pod without."""
        # The server would take a container's maximum for its default.
        limit = {"type": "Container" if defaults else "Pod", "max": {"cpu": cpu, "memory": memory}}
        if defaults:
            limit |= {"default": {"cpu": "1", "memory": "512Mi"}, "defaultRequest": _SMALL}
        self._apply(manifest("v1", "LimitRange", "house-rules", spec={"limits": [limit]}))

    def restricted(self):
        self._kube.enforce_restricted_pods()

    def inject_sidecar(self, *, native=True):
        """It runs until SIGTERM and then exits with 143. Unless it is native, a Job's pod never ends."""
        self._mutate("sidecar", lambda spec: _inject_sidecar(spec, native))

    def assign_users(self):
        """As OpenShift's restricted-v2 does, but filling in none of the restricted level's other fields."""
        self._mutate("users", _assign_users)

    def close(self):
        if self._server:
            self._kube.delete("MutatingWebhookConfiguration", self._webhook_name)
            self._server.shutdown()
            self._server.server_close()

    @property
    def _webhook_name(self):
        return f"house-rules-{self._kube.namespace}"

    def _apply(self, rule):
        if self._kube.get(rule["kind"], "house-rules"):
            self._kube.patch(rule["kind"], "house-rules", {"spec": rule["spec"]})
        else:
            self._kube.create(rule)

    def _mutate(self, name, mutation):
        self._mutations[name] = mutation
        if self._server:
            return
        kube, self._server = self._kube, _Webhook(self._kube.cluster, self._mutations)
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        kube.create(_configuration(kube, self._webhook_name, self._server.socket.getsockname()[1]))
        probe = manifest("v1", "Pod", "probe", spec={"containers": [restricted_container("probe", "true")]})

        def is_called():
            kube.request("POST", kube.path("Pod") + "?dryRun=All", json=probe)
            return self._server.was_called

        eventually(is_called)


class _Refused(Exception):
    pass


def _inject_sidecar(spec, native):
    """It goes first, as Linkerd's does, so nothing may take a pod's first container for its own."""
    sidecar = restricted_container(SIDECAR, "trap 'exit 143' TERM; sleep 2147483647 & wait")
    if native:
        spec["initContainers"] = [sidecar | {"restartPolicy": "Always"}, *spec.get("initContainers", ())]
    else:
        spec["containers"].insert(0, sidecar)


def _assign_users(spec):
    of_pod = spec.setdefault("securityContext", {})
    containers = [*spec.get("initContainers", ()), *spec["containers"]]
    of_containers = [container.setdefault("securityContext", {}) for container in containers]
    for context in (of_pod, *of_containers):
        for field in ("runAsUser", "runAsGroup", "fsGroup"):
            if context.get(field, USER) != USER:
                raise _Refused(f"{field}: Invalid value: {context[field]}: must be {USER}")
    of_pod["fsGroup"] = USER
    for context in of_containers:
        context["runAsUser"] = USER


def _configuration(kube, name, port):
    authority = base64.b64encode(Path(kube.authority).read_bytes()).decode()
    webhook = {
        "name": "house-rules.example.com",
        "clientConfig": {"url": f"https://127.0.0.1:{port}/", "caBundle": authority},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}
        ],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": kube.namespace}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
    }
    return manifest(
        "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", name, webhooks=[webhook]
    )


class _Webhook(ThreadingHTTPServer):
    """Runs in the test's process, and listens on the API server's loopback."""

    def __init__(self, cluster, mutations):
        super().__init__(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self.mutations, self.was_called = mutations, False
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(cluster.home / "tls.crt", cluster.home / "tls.key")
        self.socket.close()
        self.socket = tls.wrap_socket(socket_in(cluster), server_side=True, do_handshake_on_connect=False)
        self.socket.bind(self.server_address)
        self.server_activate()

    def answer(self, spec):
        self.was_called = True
        try:
            for mutation in list(self.mutations.values()):
                mutation(spec)
        except _Refused as refusal:
            return {"allowed": False, "status": {"code": 403, "message": str(refusal)}}
        patch = json.dumps([{"op": "replace", "path": "/spec", "value": spec}]).encode()
        return {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(patch).decode()}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        review["response"] = {"uid": request["uid"]} | self.server.answer(request["object"]["spec"])
        body = json.dumps(review).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
