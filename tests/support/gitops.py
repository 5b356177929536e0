"""Repositories that Flux or Argo CD would deploy."""

import json

import pytest
import yaml

from tests.support.loop import install_crds
from tests.support.packs import cli, sample

URL = "https://git.example.test/team/fleet.git"
_TEMPLATE = """apiVersion: v1
kind: ConfigMap
metadata: {name: {{ name }}}
data: {text: {{ spec.text }}, count: "{{ spec.count }}"}
"""
_SCHEMA = {
    "type": "object",
    "properties": {"text": {"type": "string", "default": "old"}, "count": {"type": "integer", "default": 1}},
}


@pytest.fixture
def gitops(repo, clients):
    """A repository with a pack, whose resources each render one ConfigMap."""
    repo.write_pack(_TEMPLATE, schema=_SCHEMA)
    repo.git("remote", "add", "origin", "git@git.example.test:team/fleet")
    repo.commit()
    return repo


@pytest.fixture
def live_gitops(gitops, kube):
    """With the schema that every other test's Sample has, as they share one cluster and so one CRD."""
    gitops.write_pack(_TEMPLATE.replace("spec.count", "1"))
    install_crds(kube, gitops.folder / "pack")
    return gitops


def resource(name="one", namespace=None, **spec):
    return sample(spec, name, **{"namespace": namespace} if namespace else {})


def stream(*objects):
    return yaml.safe_dump_all(objects)


def kustomization(*resources, **fields):
    return {"resources": list(resources), **fields}


def flux(path, name="apps", source="flux-system", **spec):
    return {
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": {"name": name, "namespace": "flux-system"},
        "spec": {"path": path, "sourceRef": {"kind": "GitRepository", "name": source}, **spec},
    }


def git_repository(name="flux-system", url=URL, **spec):
    return {
        "apiVersion": "source.toolkit.fluxcd.io/v1",
        "kind": "GitRepository",
        "metadata": {"name": name, "namespace": "flux-system"},
        "spec": {"url": url, **spec},
    }


def application(path, name="app", destination=None, **source):
    return {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": {"name": name},
        "spec": {
            "source": {"repoURL": URL, "path": path, **source},
            "destination": destination or {"server": "https://kubernetes.default.svc", "namespace": "shop"},
        },
    }


class Rendered:
    def __init__(self, *paths):
        result = cli("render", "--packs=pack", "--output=json", *paths or ["."])
        self.exit_code, self.stderr = result.exit_code, result.stderr
        self.items = json.loads(result.stdout)["items"] if result.stdout else []
        self.names = [f"{item['metadata']['namespace']}/{item['metadata']['name']}" for item in self.items]
        self.texts = [item["data"]["text"] for item in self.items]


def changes(preview):
    return [
        f"{item['path']}: {item['action']} {item['namespace']}/{item['name']}" for item in preview.records
    ]
