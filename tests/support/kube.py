"""The tests' own way to the cluster. It shares no code with the product's client."""

import json
import subprocess

import requests

from testbed.control_plane import kubeconfig
from tests.support.audit import Audit
from tests.support.waiting import eventually

_ENDPOINTS = {}
_INSTALLED = {}


class Kube:
    def __init__(self, cluster, namespace):
        """With "" for the namespace, it lists and audits them all."""
        self.cluster, self.namespace = cluster, namespace
        config = json.loads(cluster.kubeconfig.read_text())
        self.server = config["clusters"][0]["cluster"]["server"]
        self.authority = config["clusters"][0]["cluster"]["certificate-authority"]
        self.token = config["users"][0]["user"]["token"]
        self.session = requests.Session()
        self.session.trust_env = False
        self.session.verify = self.authority
        self.session.headers.update({"Authorization": f"Bearer {self.token}", "User-Agent": "tests"})
        self._cluster_scoped, self._custom_kinds = [], set()

    def path(self, kind, name=""):
        if kind not in _ENDPOINTS:
            eventually(lambda: self._discover() or kind in _ENDPOINTS)
        root, plural, is_namespaced = _ENDPOINTS[kind]
        scope = f"/namespaces/{self.namespace}" if is_namespaced and self.namespace else ""
        return f"{root}{scope}/{plural}/{name}".rstrip("/")

    def _discover(self):
        accept = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}
        for base in ("/api", "/apis"):
            for group in self.request("GET", base, headers=accept).json()["items"]:
                version = group["versions"][0]
                root = "/".join(filter(None, [base, group["metadata"].get("name"), version["version"]]))
                for resource in version.get("resources", ()):
                    endpoint = (root, resource["resource"], resource["scope"] == "Namespaced")
                    _ENDPOINTS.setdefault(resource["responseKind"]["kind"], endpoint)

    def request(self, method, path, **options):
        return self.session.request(method, self.server + path, timeout=60, **options)

    def _checked(self, method, path, **options):
        response = self.request(method, path, **options)
        assert response.ok, response.text
        return response.json()

    def get(self, kind, name):
        response = self.request("GET", self.path(kind, name))
        assert response.status_code in (200, 404), response.text
        return response.json() if response.ok else None

    def list(self, kind):
        return self._checked("GET", self.path(kind))["items"]

    def create(self, manifest, manager="tests"):
        path = self.path(manifest["kind"])
        created = self._checked("POST", path, json=manifest, params={"fieldManager": manager})
        if not _ENDPOINTS[manifest["kind"]][2]:
            self._cluster_scoped.append(f"{path}/{manifest['metadata']['name']}")
        elif "status" in created and "observedGeneration" in created["status"]:
            self._custom_kinds.add(manifest["kind"])
        return created

    def patch(self, kind, name, patch, manager="kubectl-patch", subresource="", style=None):
        style = style or ("json" if isinstance(patch, list) else "merge")
        return self._checked(
            "PATCH",
            f"{self.path(kind, name)}/{subresource}".rstrip("/"),
            data=json.dumps(patch),
            params={"fieldManager": manager},
            headers={"Content-Type": f"application/{style}-patch+json"},
        )

    def delete(self, kind, name, **options):
        self._checked("DELETE", self.path(kind, name), json=options)

    def delete_and_wait(self, kind, *names):
        """For objects that are made anew. `kubectl delete` may then wait for the new one, for ever."""
        uids = {self.uid(kind, name) for name in names}
        for name in names:
            self.delete(kind, name, propagationPolicy="Background")
        eventually(lambda: uids.isdisjoint(item["metadata"]["uid"] for item in self.list(kind)))

    def uid(self, kind, name):
        return self.get(kind, name)["metadata"]["uid"]

    def kubectl(self, *arguments, stdin=None, check=True):
        result = subprocess.run(
            ["kubectl", "--cache-dir", self.cluster.home / "kubectl-cache", "-n", self.namespace, *arguments],
            env=self.cluster.environment(),
            input=stdin,
            text=True,
            capture_output=True,
        )
        assert not (check and result.returncode), result.stderr
        return result.stdout if check else result

    def install(self, crd):
        """For a CRD that tests share. It stays installed."""
        path = self.path("CustomResourceDefinition", crd["metadata"]["name"])
        # Applying a large CRD is costly even when it changes nothing.
        brief = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}
        live, text = self.request("GET", path, headers=brief).json()["metadata"], json.dumps(crd)
        if _INSTALLED.get((live.get("uid"), live.get("generation"))) != text:
            live = self._checked(
                "PATCH",
                path,
                data=text,
                params={"fieldManager": "tests", "force": "true"},
                headers={"Content-Type": "application/apply-patch+yaml"},
            )["metadata"]
            _INSTALLED[live["uid"], live["generation"]] = text
        self.wait_until_served(crd["spec"]["names"]["kind"])

    def wait_until_served(self, kind):
        eventually(lambda: self.request("GET", self.path(kind)).ok)

    def condition(self, kind, name, type_="Ready"):
        """Empty unless it describes the current generation."""
        resource = self.get(kind, name)
        if resource["status"]["observedGeneration"] != resource["metadata"]["generation"]:
            return {}
        return next((item for item in resource["status"]["conditions"] if item["type"] == type_), {})

    def wait_for(self, kind, name, reason="Ready", type_="Ready"):
        def reached():
            found = self.condition(kind, name, type_)
            assert found.get("reason") == reason, json.dumps(found)  # pytest would shorten a dict
            return found

        return eventually(reached)

    def wait_for_message(self, kind, name, words):
        def is_said():
            assert words in self.condition(kind, name)["message"]
            return True

        eventually(is_said)

    def node_readiness(self, name):
        conditions = self.get("Node", name)["status"]["conditions"]
        return next(item["status"] for item in conditions if item["type"] == "Ready")

    def events(self):
        ours = [
            event for event in self.list("Event") if event["source"].get("component") == "template-reconciler"
        ]
        return sorted(ours, key=lambda event: int(event["metadata"]["resourceVersion"]))

    def service_account(self, name, *rules):
        """A token for a new account that has these rules in the namespace."""
        rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": name}}
        self.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
        self.create(rbac | {"kind": "Role", "rules": rules})
        subject = {"kind": "ServiceAccount", "name": name, "namespace": self.namespace}
        self.create(
            rbac | {"kind": "RoleBinding", "roleRef": {"kind": "Role", "name": name}, "subjects": [subject]}
        )
        return self._checked("POST", self.path("ServiceAccount", name) + "/token", json={})["status"]["token"]

    def kubeconfig_for(self, token, file):
        file.write_text(json.dumps(kubeconfig(self.server, self.authority, {"token": token})))
        return file

    def forbid_new(self, resource):
        """By a quota, whose name is "no-" and the resource."""
        quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": f"no-{resource}"}}
        self.create(quota | {"spec": {"hard": {f"count/{resource}": "0"}}})
        eventually(lambda: self.get("ResourceQuota", f"no-{resource}")["status"]["used"])

    def enforce_restricted_pods(self):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.patch("Namespace", self.namespace, {"metadata": {"labels": labels}})

    @property
    def flags(self):
        """Those that point a command at this namespace."""
        return ["--kubeconfig", self.cluster.kubeconfig, "--namespace", self.namespace]

    def audit(self):
        return Audit(self)

    def clean_up(self):
        for path in self._cluster_scoped:
            self.request("DELETE", path)
        # No reconciler is left to remove its finalizer, which would keep the namespace for ever.
        for kind in self._custom_kinds:
            brief = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}
            listing = self.request("GET", self.path(kind), headers=brief)
            # A test may have deleted the CRD.
            for item in (listing.ok and listing.json()["items"]) or ():
                if "template-reconciler.dev/clean-up" in item["metadata"].get("finalizers", ()):
                    headers = {"Content-Type": "application/merge-patch+json"}
                    path = self.path(kind, item["metadata"]["name"])
                    self.request("PATCH", path, json={"metadata": {"finalizers": None}}, headers=headers)
        self.session.close()
