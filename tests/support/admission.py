"""The reconciler's webhook, installed as a chart would, for replicas that run on the control plane."""

import json
import subprocess
import sys

import yaml

from testbed.control_plane import API_PORT, kubeconfig
from testbed.network import CONTROL_PLANE_IP
from tests.support.packs import cli

SERVICE = "reconciler"
CONFIGURATIONS = "ValidatingWebhookConfiguration"
_FREE_PORTS = """
import socket
sockets = [socket.create_server(("", 0)) for _ in range(2)]
print(*(item.getsockname()[1] for item in sockets))
"""
_GET = """
import sys, urllib.request
print(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(sys.argv[1]).read().decode())
"""


class Installation:
    def __init__(self, kube, start_loop, folder, *packs):
        self._kube, self._start_loop, self._packs = kube, start_loop, packs
        self.name = f"{SERVICE}.{kube.namespace}.template-reconciler.dev"
        self._kubeconfig, user = folder / "webhook-kubeconfig", {"token": kube.service_account(SERVICE)}
        self._kubeconfig.write_text(
            json.dumps(kubeconfig(f"https://127.0.0.1:{API_PORT}", kube.authority, user))
        )
        ports = [{"name": "https", "port": 443}]
        kube.create(
            {"apiVersion": "v1", "kind": "Service", "metadata": {"name": SERVICE}, "spec": {"ports": ports}}
        )
        kube.create(
            {
                "apiVersion": "discovery.k8s.io/v1",
                "kind": "EndpointSlice",
                "metadata": {"name": SERVICE, "labels": {"kubernetes.io/service-name": SERVICE}},
                "addressType": "IPv4",
                "endpoints": [{"addresses": [CONTROL_PLANE_IP]}],
            }
        )

    def grant(self, *flags):
        """Exactly what `rbac` prints."""
        kube = self._kube
        flags += (f"--namespace={kube.namespace}", f"--service-account={SERVICE}", f"--name={kube.namespace}")
        printed = cli("rbac", *flags, *(f"--packs={pack}" for pack in self._packs))
        for item in yaml.safe_load_all(printed.stdout):
            if kube.get(item["kind"], item["metadata"]["name"]):
                kube.patch(item["kind"], item["metadata"]["name"], item)
            else:
                kube.create(item)

    def create_configuration(self):
        kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": CONFIGURATIONS}
        self._kube.create(kind | {"metadata": {"name": self.name}})

    @property
    def webhook(self):
        (entry,) = self._kube.get(CONFIGURATIONS, self.name).get("webhooks") or [None]
        return entry

    def start(self, *flags, **options):
        ports = self._python(_FREE_PORTS).stdout.split()
        flags += (
            f"--webhook-service={SERVICE}",
            f"--webhook-port={ports[0]}",
            f"--listen=127.0.0.1:{ports[1]}",
        )
        # The webhook's rules then select only this namespace, so other tests' writes never reach it.
        flags += (f"--installation={self._kube.namespace}/{SERVICE}", f"--namespace={self._kube.namespace}")
        replica = self._start_loop(
            *self._packs, flags=flags, kubeconfig=self._kubeconfig, inside=True, namespaces=[], **options
        )
        replica.webhook_port, replica.port = map(int, ports)
        return replica

    def send_to(self, replica):
        self._kube.patch(
            "EndpointSlice", SERVICE, {"ports": [{"name": "https", "port": replica.webhook_port}]}
        )

    def get(self, replica, path):
        """Empty unless it answers with success."""
        return self._python(_GET, f"http://127.0.0.1:{replica.port}{path}").stdout

    def certificate_of(self, replica):
        program = (
            f"import ssl; print(ssl.get_server_certificate(('127.0.0.1', {replica.webhook_port})), end='')"
        )
        return self._python(program).stdout

    def _python(self, program, *arguments):
        command = self._kube.cluster.inside(sys.executable, "-c", program, *arguments)
        return subprocess.run(command, capture_output=True, text=True)
