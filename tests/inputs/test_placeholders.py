"""Files that SOPS has encrypted are previewed without a key."""

import json

import pytest

from tests.support.gitops import Rendered, resource, stream
from tests.support.packs import cli
from tests.support.repo import Preview

SOPS = {"sops": {"version": "3.9.0", "lastmodified": "2030-01-01T00:00:00Z"}}
WEB_APP = {
    "apiVersion": "webapp.template-reconciler.dev/v1alpha1",
    "kind": "WebApp",
    "metadata": {"name": "store"},
    "spec": {"image": "example.test/store:1", "secrets": [{"name": "login"}]},
}


def encrypted(data):
    return f"ENC[AES256_GCM,data:{data},iv:aXY=,tag:dGFn,type:str]"


@pytest.mark.parametrize("field", ["data", "stringData"])
def test_a_changed_encrypted_secret_restarts_its_reader(repo, field):
    def files(data, sops):
        login = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "login"},
            field: {"key": encrypted(data)},
        }
        return {"all.yaml": stream(WEB_APP, login | sops)}

    def preview():
        return Preview(cli("diff", ".", "--base=main", "--format=json"))

    repo.commit(files("b2xk", SOPS))
    assert "is encrypted, so placeholders stand in for its values" in cli("render", ".").stderr
    repo.write(files("b2xk", {"sops": {"version": "3.10.0"}}))
    assert (preview().exit_code, preview().consequences) == (0, [])
    repo.write(files("bmV3", SOPS))
    assert [item.partition(":")[0] for item in preview().consequences] == ["restart"]


def test_an_encrypted_resource_renders_and_its_change_shows(gitops):
    gitops.commit({"one.yaml": resource(text=encrypted("b2xk")) | SOPS})
    assert Rendered("one.yaml").texts[0].startswith("(unknown: encrypted ")
    gitops.write({"one.yaml": resource(text=encrypted("bmV3")) | SOPS})
    assert gitops.preview(".").fields == ["data.text"]


def test_a_field_that_no_placeholder_fits_says_how_to_decrypt(gitops):
    gitops.write({"one.yaml": resource(count=encrypted("Mw==")) | SOPS})
    assert "spec.count: is encrypted: decrypt it with --build" in Rendered().stderr


def test_a_placeholder_is_never_compared_with_the_cluster_or_applied(live_gitops, kube, start_loop):
    live_gitops.write({"apps/one.yaml": resource(text=encrypted("b2xk"), namespace=kube.namespace) | SOPS})
    preview = Preview(cli("diff", "apps", "--live", "--packs=pack", "--format=json", *kube.flags))
    assert (preview.exit_code, preview.changes) == (2, [])
    assert "is encrypted" in json.dumps(preview.consequences)
    loop = start_loop(live_gitops.folder / "pack", flags=[f"--resources={live_gitops.folder}/apps", "--once"])
    assert (loop.wait(), kube.list("Sample")) == (2, [])
    assert "sops: only previews read what SOPS has encrypted" in loop.log
