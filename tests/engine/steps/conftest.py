import json
import secrets

import pytest

from tests.support.loop import install_crds
from tests.support.objects import secret
from tests.support.outside import Outside, entry_pack
from tests.support.packs import cli, sample


class Entry:
    """A resource that keeps a text in an outside service, served with exactly what `rbac` grants."""

    def __init__(self, kube, start_loop, tmp_path, outside):
        self.kube, self.outside, self.token = kube, outside, secrets.token_hex(12)
        self.pack = entry_pack(tmp_path / "pack")
        install_crds(kube, self.pack)
        printed = json.loads(cli("rbac", "--packs", self.pack, "-n", kube.namespace, "-o", "json").stdout)
        config = kube.kubeconfig_for(
            kube.service_account("entry", *printed["items"][0]["rules"]), tmp_path / "config"
        )
        self._start = lambda **options: start_loop(self.pack, **{"kubeconfig": config} | options)
        kube.create(secret("token", value=self.token))

    def start(self, *hosts, **options):
        self.loop = self._start(
            flags=[f"--allow-host={host}" for host in hosts or [self.outside.host]], **options
        )

    def create(self, **spec):
        self.kube.create(sample({"url": self.outside.url, "text": "first"} | spec, kind="Entry"))

    def set_up(self, **options):
        self.start(**options)
        self.create()
        self.wait_for()
        assert self.outside.texts == {"/one": "first"}
        return self

    def get(self):
        return self.kube.get("Entry", "one")

    def wait_for(self, reason="Ready"):
        return self.kube.wait_for("Entry", "one", reason)["message"]

    def annotate(self, name, value):
        self.kube.patch(
            "Entry", "one", {"metadata": {"annotations": {f"template-reconciler.dev/{name}": value}}}
        )

    def reasons(self):
        return [event["reason"] for event in self.kube.events()]


@pytest.fixture
def outside():
    with Outside() as service:
        yield service


@pytest.fixture
def entry(kube, start_loop, tmp_path, outside):
    return Entry(kube, start_loop, tmp_path, outside)
