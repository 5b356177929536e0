"""An etcd in a plain StatefulSet, as a chart would make it. The reconciler has no part in it."""

import json
import time

from reconciler.manifests.certificates import CertificateRequest, issue
from tests.support.etcd import NEW, Etcd
from tests.support.objects import secret
from tests.support.waiting import eventually

_DAY = 86_400


class PlainEtcd(Etcd):
    def __init__(self, kube, size=3, password=None, version=NEW, options=(), pod=None):
        """With a password, it also has mutual TLS from a CA of its own."""
        super().__init__(kube, "old")
        self.size, self.scheme = size, "https" if password else "http"
        self.version, self.options, self.pod = version, options, pod or {}
        self.hosts = [f"old-{at}.old.{kube.namespace}.svc" for at in range(size)]
        self.endpoints = [f"{self.scheme}://{host}:2379" for host in self.hosts]
        if password:
            self.ca = issue(CertificateRequest(_DAY, ["old"], "old CA"), None, time.time())
            kube.create(secret("old-ca", **{"ca.crt": self.ca.certificate}))
            client = ["old-client", f"old-client.{kube.namespace}.svc"]
            self.certify("old-tls", [*self.hosts, *client])
            self.certify("old-client-tls")
        for manifest in (self._service("old", None), self._service("old-client"), self._stateful_set()):
            kube.create(manifest)
        self.write_keys()
        self.wait_until_whole()
        if password:
            for command in (f"user add root:{password}", "user grant-role root root", "auth enable"):
                self.etcdctl(*command.split())
            self.password = password

    def certify(self, name, hosts=()):
        """A Secret with a certificate from its CA: a member's, or without hosts a client's."""
        names = [*hosts, *(f"{host}.cluster.local" for host in hosts)]
        usages = ["client auth", *["server auth"] * bool(hosts)]
        request = CertificateRequest(_DAY, ["old"], None, names, ["127.0.0.1"] * bool(hosts), usages)
        entries = issue(request, self.ca, time.time()).entries()
        authorities = dict.fromkeys(("ca.crt", "peer-ca.crt"), self.ca.certificate)
        self.kube.create(secret(name, **entries, **authorities))

    def trust(self, authorities, *files):
        """It restarts every member."""
        self.kube.patch("Secret", "old-tls", {"stringData": dict.fromkeys(files, authorities)})
        self.kube.delete_and_wait("Pod", *(f"old-{at}" for at in range(self.size)))
        self.wait_until_whole()

    def wait_until_whole(self):
        for at in range(self.size):
            eventually(lambda: self.etcdctl("get", "key0", host=f"old-{at}.old"))  # noqa: B023
        eventually(lambda: self.kube.get("StatefulSet", "old")["status"]["readyReplicas"] == self.size)

    def leader(self):
        (status,) = json.loads(self.etcdctl("endpoint", "status", "-w", "json"))
        return next(
            name for name, id_ in self.member_ids().items() if int(id_, 16) == status["Status"]["leader"]
        )

    def _service(self, name, address=""):
        spec = {"selector": {"app": "old"}, "ports": [{"port": 2379}]}
        if address is None:
            spec |= {"clusterIP": "None", "publishNotReadyAddresses": True}
        return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}

    def _flags(self):
        own = f"{self.scheme}://$(NAME).old.{self.kube.namespace}.svc"
        peers = (f"old-{at}={self.scheme}://{host}:2380" for at, host in enumerate(self.hosts))
        flags = {
            "name": "$(NAME)",
            "data-dir": "/data/etcd",
            "listen-client-urls": f"{self.scheme}://0.0.0.0:2379",
            "listen-peer-urls": f"{self.scheme}://0.0.0.0:2380",
            "listen-metrics-urls": "http://0.0.0.0:2381",
            "advertise-client-urls": f"{own}:2379",
            "initial-advertise-peer-urls": f"{own}:2380",
            "initial-cluster": ",".join(peers),
        }
        for side in ("", "peer-") if self.scheme == "https" else ():
            flags |= {
                f"{side}cert-file": "/tls/tls.crt",
                f"{side}key-file": "/tls/tls.key",
                f"{side}trusted-ca-file": f"/tls/{side}ca.crt",
                f"{side}client-cert-auth": "true",
            }
        return [f"--{name}={value}" for name, value in flags.items()]

    def _stateful_set(self):
        container = {
            "name": "etcd",
            "image": f"gcr.io/etcd-development/etcd:v{self.version}",
            "command": ["/usr/local/bin/etcd", *self._flags(), *self.options],
            "env": [{"name": "NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
            # With none, other tests' pods starve it. With more, four joins would not fit on two cores.
            "resources": {"requests": {"cpu": "50m"}},
            "readinessProbe": {
                "httpGet": {"path": "/health", "port": 2381},
                "periodSeconds": 1,
                "timeoutSeconds": 5,
            },
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
            "volumeMounts": [{"name": "data", "mountPath": "/data"}, {"name": "tls", "mountPath": "/tls"}],
        }
        user = {"runAsNonRoot": True, "runAsUser": 1001, "fsGroup": 1001}
        pod = {
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": 1,
            "securityContext": user | {"seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [container],
            "volumes": [{"name": "tls", "secret": {"secretName": "old-tls", "optional": True}}],
        }
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        spec = {
            "replicas": self.size,
            "serviceName": "old",
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": {"app": "old"}},
            "template": {"metadata": {"labels": {"app": "old"}}, "spec": pod | self.pod},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        }
        return {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "old"}, "spec": spec}
