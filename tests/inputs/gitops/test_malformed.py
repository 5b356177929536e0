"""No value in a deployer or a kustomization ends in a traceback."""

import copy

import pytest

from reconciler.inputs.placeholders import leaves
from tests.support.gitops import Rendered, application, flux, git_repository, kustomization, resource
from tests.support.objects import config_map

FILES = {
    "cluster/flux.json": flux(
        "./apps",
        targetNamespace="shop",
        commonMetadata={"labels": {"a": "b"}},
        kubeConfig={"secretRef": {"name": "far"}},
        postBuild={"substitute": {"A": "a"}, "substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]},
    ),
    "cluster/source.json": git_repository(ref={"tag": "v1"}),
    "cluster/vars.json": config_map("vars", B="b"),
    "cluster/argo.json": application("apps", directory={"include": "*"}, kustomize={"images": ["a:1"]}),
    "apps/one.yaml": resource(text="${A}"),
    "overlay/kustomization.yaml": kustomization(
        "https://example.test/a", patches=[{"path": "a"}], transformers=["b"]
    ),
}
ODD_VALUES = [None, 1, "\0\n${", "x" * 5000, [1], {"a": []}]


def with_value(content, path, value):
    result = holder = copy.deepcopy(content)
    for step in path[:-1]:
        holder = holder[step]
    holder[path[-1]] = value
    return result


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_any_value_in_any_field(gitops, monkeypatch, name):
    gitops.write(FILES)
    # Without kustomize nothing is built, and so nothing is fetched.
    monkeypatch.setenv("PATH", "")
    for path in sorted({leaf[:end] for leaf, _ in leaves(FILES[name]) for end in range(1, len(leaf) + 1)}):
        for value in ODD_VALUES:
            gitops.write({name: with_value(FILES[name], path, value)})
            rendered = Rendered()
            assert (rendered.exit_code, "error: " in rendered.stderr) in [(0, False), (2, True)], (
                path,
                value,
            )
