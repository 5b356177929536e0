"""A real mutating webhook that moves every Deployment's image to a mirror, and stamps each write."""

import base64
import json
import ssl
import subprocess
import sys
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

MIRROR = "mirror.test/"


@contextmanager
def mutating_webhook(kube):
    from tests.support.objects import workload
    from tests.support.waiting import eventually

    command = kube.cluster.inside(sys.executable, "-P", __file__, str(kube.cluster.home))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            kube.create(_configuration(kube, port=int(server.stdout.readline())))
            eventually(
                lambda: (
                    MIRROR
                    in kube.request("POST", kube.path("Deployment") + "?dryRun=All", json=workload()).text
                )
            )
            yield
        finally:
            server.kill()


def _configuration(kube, port):
    webhook = {
        "name": "mirror.example.com",
        "clientConfig": {
            "url": f"https://127.0.0.1:{port}/",
            "caBundle": base64.b64encode(Path(kube.authority).read_bytes()).decode(),
        },
        "rules": [
            {
                "apiGroups": ["apps"],
                "apiVersions": ["v1"],
                "resources": ["deployments"],
                "operations": ["CREATE", "UPDATE"],
            }
        ],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": kube.namespace}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
    return kind | {"metadata": {"name": kube.namespace}, "webhooks": [webhook]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        image = request["object"]["spec"]["template"]["spec"]["containers"][0]["image"]
        patch = [
            {
                "op": "add",
                "path": "/spec/template/spec/containers/0/image",
                "value": MIRROR + image.removeprefix(MIRROR),
            },
            {
                "op": "add",
                "path": "/spec/template/metadata/annotations",
                "value": {"stamp": str(time.time())},
            },
        ]
        encoded = base64.b64encode(json.dumps(patch).encode()).decode()
        body = json.dumps(
            review
            | {
                "response": {
                    "uid": request["uid"],
                    "allowed": True,
                    "patchType": "JSONPatch",
                    "patch": encoded,
                }
            }
        )
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


if __name__ == "__main__":
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(f"{sys.argv[1]}/tls.crt", f"{sys.argv[1]}/tls.key")
    server = HTTPServer(("127.0.0.1", 0), _Handler)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    print(server.server_port, flush=True)
    server.serve_forever()
