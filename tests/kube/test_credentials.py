import json

import pytest

from reconciler.kube.credentials import Credentials
from tests.support.packs import cli


def write_config(file, name, port):
    config = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": f"{name}-ns"}}],
        "clusters": [{"name": name, "cluster": {"server": f"http://127.0.0.1:{port}"}}],
        "users": [{"name": name, "user": {"token": f"{name}-token"}}],
    }
    file.write_text(json.dumps(config))
    return str(file)


@pytest.mark.parametrize(("context", "name", "port"), [(None, "first", 1), ("second", "second", 2)])
async def test_the_first_kubeconfig_chooses_the_context_unless_one_is_named(
    tmp_path, monkeypatch, context, name, port
):
    files = [write_config(tmp_path / "a", "first", 1), write_config(tmp_path / "b", "second", 2)]
    monkeypatch.setenv("KUBECONFIG", ":".join(files))
    credentials = Credentials(context=context)
    access = await credentials.access()
    assert (access.server, access.authorization) == (f"http://127.0.0.1:{port}", f"Bearer {name}-token")
    assert credentials.namespace == f"{name}-ns"


def test_no_kubeconfig_is_a_clear_error():
    result = cli("run")
    assert (result.exit_code, result.stderr) == (
        2,
        "error: no kubeconfig at /nonexistent: set KUBECONFIG or pass --kubeconfig\n",
    )


def test_a_misspelt_context_gets_a_suggestion(tmp_path):
    result = cli(
        "run", "--kubeconfig", write_config(tmp_path / "a", "production", 1), "--context", "prodution"
    )
    assert result.exit_code == 2
    assert 'did you mean "production"?' in result.stderr
