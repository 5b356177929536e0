"""A pack before and after it gets a new version and renames fields of every shape."""

import json

from tests.support.packs import cli, pack_files, write_files
from tests.support.waiting import eventually

GROUP = "tests.example.com"
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
TEMPLATE = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ name }}}
data:
  page: {{ spec.<content> }}
  was: "{{ lastReady.<content> if lastReady else spec.<content> }}"
  host: "{{ spec.<database>.<host> if spec.<database> }}"
  ports: "{% for port in spec.ports or [] %}{{ port.<number> }} {% endfor %}"
  paths: "{% for key, route in (spec.routes or {}).items() %}{{ key }}={{ route.<target> }} {% endfor %}"
  steps: "{% for step in spec.steps or [] %}{{ step.<command> }} {% endfor %}"
"""
OLD_NAMES = {
    "content": "page",
    "database": "db",
    "host": "server",
    "number": "port",
    "target": "to",
    "command": "run",
    "storageClass": "class",
}
OLD_SPEC = {
    "page": "mine",
    "db": {"server": "pg"},
    "ports": [{"name": "web", "port": 80}],
    "routes": {"page": {"to": "home"}},
    "steps": [{"run": "a"}, {"run": "b"}],
    "class": "fast",
}
NEW_SPEC = {
    "content": "mine",
    "database": {"host": "pg"},
    "ports": [{"name": "web", "number": 80}],
    "routes": {"page": {"target": "home"}},
    "steps": [{"command": "a"}, {"command": "b"}],
    "storageClass": "fast",
}


def obj(**fields):
    return {"type": "object", "properties": fields}


def site_pack(stage, kind="Site", template=TEMPLATE, fields=None, **options):
    """`stage` is "old", "both" while the old version and names work too, or "new" once they are gone."""

    def called(name):
        return OLD_NAMES[name] if stage == "old" else name

    def field(name, schema):
        return {called(name): schema | ({"x-renamed-from": OLD_NAMES[name]} if stage == "both" else {})}

    by_name = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}
    fixed = {"x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "is fixed"}]}
    schema = obj(
        **field("content", TEXT | {"default": "hello"}),
        **field("database", obj(**field("host", TEXT)) | {"required": [called("host")]}),
        **field("storageClass", TEXT | fixed),
        ports={"type": "array", "items": obj(name=TEXT, **field("number", NUMBER)) | {"required": ["name"]}}
        | by_name,
        routes={"type": "object", "additionalProperties": obj(**field("target", TEXT))},
        steps={"type": "array", "items": obj(**field("command", TEXT))},
        **fields or {},
    )
    rule = {"rule": f"self.{called('content')} != 'forbidden'", "message": "not that page"}
    for name in OLD_NAMES:
        template = template.replace(f"<{name}>", called(name))
    return pack_files(
        template,
        kind=kind,
        schema=schema | {"x-kubernetes-validations": [rule]},
        resource={"version": "v1alpha1" if stage == "old" else "v1"}
        | ({"olderVersions": ["v1alpha1"]} if stage == "both" else {}),
        printerColumns=[{"name": "Page", "type": "string", "jsonPath": f".spec.{called('content')}"}],
        **options,
    )


def write_site_pack(folder, stage, **options):
    """Swaps the folder, so that a running loop never reads half of it."""
    revision = folder.with_name(f".{folder.name}-{len(list(folder.parent.glob(f'.{folder.name}-*')))}")
    write_files(revision, site_pack(stage, **options))
    link = folder.with_name(".link")
    link.symlink_to(revision)
    link.replace(folder)
    return folder


def site(spec, name="one", version="v1alpha1", kind="Site"):
    return {"apiVersion": f"{GROUP}/{version}", "kind": kind, "metadata": {"name": name}, "spec": spec}


class Sites:
    """A kind of the test's own. It goes through kubectl, as its version changes."""

    def __init__(self, kube, folder, kind):
        self.kube, self.pack, self.kind = kube, folder / "pack", kind
        self.crd = f"{kind.lower()}s.{GROUP}"

    def publish(self, stage, **options):
        return write_site_pack(self.pack, stage, kind=self.kind, **options)

    def apply_crd(self, stage, **options):
        folder = write_site_pack(self.pack.with_name("crd"), stage, kind=self.kind, **options)
        return self.kube.kubectl("apply", "-f-", stdin=cli("crd", "--packs", folder).stdout, check=False)

    def path(self, version, name=""):
        root = f"/apis/{GROUP}/{version}/namespaces/{self.kube.namespace}"
        return f"{root}/{self.kind.lower()}s/{name}".rstrip("/")

    def serves(self, version):
        return self.kube.request("GET", self.path(version)).ok

    def wait_until_served(self, version):
        """Discovery, which kubectl and migrate ask, lags behind the endpoint itself."""
        eventually(lambda: self.apply({}, "trial", version, "--dry-run=server").returncode == 0)

    def apply(self, spec, name="one", version="v1alpha1", *flags):
        text = json.dumps(site(spec, name, version, self.kind))
        return self.kube.kubectl("apply", "-f-", *flags, stdin=text, check=False)

    def get(self, name="one"):
        responses = (self.kube.request("GET", self.path(version, name)) for version in ("v1", "v1alpha1"))
        return next((response.json() for response in responses if response.ok), None)

    def conditions(self, name="one"):
        """Those that are true."""
        live = self.get(name)
        assert live["status"]["observedGeneration"] == live["metadata"]["generation"]
        return {
            item["type"]: item["message"] for item in live["status"]["conditions"] if item["status"] == "True"
        }

    def migrate(self, *flags, kubeconfig=None):
        kubeconfig = kubeconfig or self.kube.cluster.kubeconfig
        return cli("migrate", "--live", "--packs", self.pack, "--kubeconfig", kubeconfig, *flags)

    def stored_versions(self):
        return self.kube.get("CustomResourceDefinition", self.crd)["status"]["storedVersions"]
