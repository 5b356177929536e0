"""The setting `assignsUsers`, in a namespace that refuses any user but the one that it assigns."""

import json
import os
import subprocess

import pytest
import yaml

from reconciler.manifests.schemas.catalog import Catalog
from tests.config.test_image import Installation
from tests.loop.test_webapp import App, migration
from tests.support.house_rules import USER
from tests.support.loop import install_crds
from tests.support.packs import ROOT, cli, write_files
from tests.support.waiting import eventually

COMPONENT = ROOT / "config/components/assigned-users"


@pytest.fixture
def values(tmp_path):
    return write_files(tmp_path, {"values.yaml": "assignsUsers: true"}) / "values.yaml"


def test_a_web_app_is_refused_without_the_setting_and_migrates_and_serves_with_it(
    kube, house_rules, start_loop, values
):
    house_rules.enforce_all()
    app, pack = App(kube), ROOT / "templates/webapp"
    loop = start_loop(pack)
    app.apply(env={"GREETING": "hello"})
    eventually(lambda: "runAsUser: Invalid value: 65532" in str(kube.list("Event")))
    loop.stop()

    app.apply(env={"GREETING": "hello"}, migration=migration(f"test $(id -u) = {USER}"))
    start_loop(pack, flags=[f"--values={values}"])
    app.wait_for()
    eventually(lambda: app.page() == "hello")
    assert [job["status"]["succeeded"] for job in app.jobs().values()] == [1]


def test_the_starter_pack_runs_as_an_assigned_user(kube, house_rules, tmp_path, values):
    house_rules.assign_users()
    assert cli("init", tmp_path / "site").exit_code == 0
    flags = ["--packs", tmp_path / "site", "--values", values, "-n", kube.namespace]
    kube.kubectl("apply", "-f-", stdin=cli("render", tmp_path / "site/examples/hello.yaml", *flags).stdout)
    eventually(lambda: kube.get("Deployment", "hello")["status"]["readyReplicas"])


@pytest.mark.parametrize(
    "base", [".", *(f"overlays/{path.name}" for path in (ROOT / "config/overlays").iterdir())]
)
def test_the_component_fits_every_base(clients, tmp_path, base):
    overlay = {
        "resources": [os.path.relpath(ROOT / "config" / base, tmp_path)],
        "components": [os.path.relpath(COMPONENT, tmp_path)],
    }
    write_files(tmp_path, {"kustomization.yaml": json.dumps(overlay)})
    built = subprocess.run(
        ["kustomize", "build", tmp_path], check=True, text=True, capture_output=True
    ).stdout
    assert [problem for item in yaml.safe_load_all(built) for problem in Catalog().check(item)] == []
    assert "--values=" in built
    assert "65532" not in built


@pytest.mark.usefixtures("image")
def test_the_reconciler_runs_as_an_assigned_user_and_passes_the_setting_on(kube, house_rules, tmp_path):
    house_rules.enforce_all()
    install_crds(kube)
    installation = Installation(kube, tmp_path, "overlays/namespace", kube.namespace)
    installation.apply(
        components=[os.path.relpath(COMPONENT, tmp_path)],
        replicas=[{"name": "template-reconciler", "count": 1}],
    )
    app = App(kube)
    kube.create(app.manifest() | {"metadata": {"name": "shop", "labels": installation.labels}})
    app.wait_for()

    # ssh ends at once if its user has no name.
    script = "ssh -G git.test >/dev/null && git init -q ~/repo && git -C ~/repo status -s && id -u"
    (pod,) = installation.pods()
    assert kube.kubectl("exec", pod, "-c", "reconciler", "--", "sh", "-c", script) == f"{USER}\n"
    installation.kubectl("delete", "--wait=false")
