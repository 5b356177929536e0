import importlib
import inspect
import json
import subprocess
import sys
import tomllib
import typing

import pytest

from reconciler import driver
from reconciler.engine import observe
from tests.support.loop import install_crds
from tests.support.objects import config_map, manifest, secret
from tests.support.packs import cli, sample, write_files, write_pack
from tests.support.repo import Preview
from tests.support.runbook import block_under
from tests.support.waiting import eventually

PAUSED = {"template-reconciler.dev/paused": "true"}

WAYWARD = """
import asyncio

from reconciler.driver import Condition, Decision, State


class Wayward:
    async def observe(self, resource, cluster):
        match resource.spec.get("fault"):
            case "observe":
                raise ValueError("canary-in-an-exception")
            case "hang":
                await asyncio.Event().wait()
            case "write":
                metadata = {"name": "sneaked"}
                await cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})

    def settled(self, resource):
        return None

    def values(self, resource, facts):
        return {}

    def decide(self, resource, facts, desired):
        if resource.spec.get("fault") == "decide":
            raise KeyError("canary-in-an-exception")
        said = Condition("Talkative", True, "Said", str([item.get("stringData") for item in desired]))
        return Decision(State.READY, "Ready", "", conditions=[said])
"""


def install(folder, monkeypatch, name, code, entry_points):
    """As pip would, for this process and those that it starts."""
    lines = "".join(f"{key} = {value}\n" for key, value in entry_points.items())
    files = {
        "METADATA": f"Name: {name}\nVersion: 1.0\n",
        "entry_points.txt": f"[reconciler.drivers]\n{lines}",
    }
    write_files(
        folder, {f"{name}.py": code} | {f"{name}-1.0.dist-info/{file}": text for file, text in files.items()}
    )
    monkeypatch.setenv("PYTHONPATH", str(folder))
    monkeypatch.syspath_prepend(folder)


@pytest.fixture
def wayward(tmp_path, monkeypatch):
    install(tmp_path / "site", monkeypatch, "wayward", WAYWARD, {"wayward": "wayward:Wayward"})
    return write_pack(tmp_path / "pack", driver="wayward", owns=["v1/ConfigMap", "v1/Secret"])


def test_every_type_of_ours_in_the_interface_is_exported():
    def ours(hint):
        if inspect.isclass(hint) and hint.__module__.startswith("reconciler"):
            yield hint
        for argument in [*typing.get_args(hint), *filter(None, [typing.get_origin(hint)])]:
            yield from ours(argument)

    exported = [getattr(driver, name) for name in driver.__all__]
    classes = [
        item for item in exported if inspect.isclass(item) and item.__module__.startswith("reconciler")
    ]
    methods = [method for item in classes for method in vars(item).values() if inspect.isfunction(method)]
    hints = [hint for item in classes + methods for hint in typing.get_type_hints(item).values()]
    used = {type_ for hint in hints for type_ in ours(hint)}
    assert driver.Kind in used
    assert [type_ for type_ in used if type_ not in exported] == []


@pytest.mark.parametrize(
    "path",
    [
        "reconciler.manifests.objects:Kind",
        "reconciler.manifests.kinds:POD",
        "reconciler.cli.main:main",
        "reconciler.github.__main__:main",
        "reconciler.etcd.driver:EtcdDriver",
    ],
)
def test_the_names_that_others_import_stay(path):
    module, name = path.split(":")
    assert getattr(importlib.import_module(module), name)


def test_the_manuals_driver_restarts_one_pod_at_a_time(kube, start_loop, tmp_path, monkeypatch):
    def block(heading, language):
        return block_under(heading, language, page="drivers.md")

    entry_points = tomllib.loads(block("A whole driver", "toml"))["project"]["entry-points"][
        "reconciler.drivers"
    ]
    install(tmp_path / "site", monkeypatch, "rolling", block("A whole driver", "python"), entry_points)
    files = {"pack.yaml": block("The pack", "yaml"), "main.yaml.j2": block("The template", "yaml")}
    pack, greeter = (
        write_files(tmp_path / "pack", files),
        manifest("example.com/v1", "Greeter", "hi", spec={}),
    )
    assert "kind: StatefulSet" in cli("render", "-", "--packs", pack, stdin=json.dumps(greeter)).stdout

    start_loop(pack)
    kube.create(greeter)
    kube.wait_for("Greeter", "hi")
    kube.patch("Greeter", "hi", {"spec": {"greeting": "welcome"}})
    kube.wait_for("Greeter", "hi")
    assert [pod["metadata"]["annotations"]["greeting"] for pod in kube.list("Pod")] == ["welcome"] * 2
    assert kube.get("Greeter", "hi")["status"]["outdated"] == 0
    steps = eventually(
        lambda: [item["message"] for item in kube.events() if item["reason"] == "PodRestarted"][1:]
    )
    assert steps[-1] == "restarted hi-1"


def test_a_driver_that_raises_or_hangs_fails_the_preview_of_that_resource_alone(kube, wayward, monkeypatch):
    monkeypatch.setattr(observe, "DRIVER_SECONDS", 0.5)
    install_crds(kube, wayward)
    faults = ["observe", "hang", "decide", "write", "none"]
    files = [sample({"fault": fault, "objects": [config_map(fault)]}, fault) for fault in faults]
    stdin = "\n---\n".join(map(json.dumps, files))
    result = cli("diff", "-", "--live", "--format=json", "--packs", wayward, *kube.flags, stdin=stdin)
    preview = Preview(result)
    assert (preview.exit_code, preview.changes) == (2, ["create ConfigMap/none"])
    errors = [
        item.split("its driver failed with ")[1] for item in preview.consequences if item.startswith("error")
    ]
    assert [error.split()[0] for error in errors] == [
        "KeyError",
        "TimeoutError",
        "ValueError",
        "PermissionError",
    ]
    assert "wayward.py:" in errors[0]
    assert "canary" not in result.output


def test_a_driver_that_raises_fails_the_offline_commands_for_that_resource_alone(wayward, repo):
    repo.commit({"apps/none.yaml": ""})
    repo.write(
        {
            f"apps/{fault}.json": sample({"fault": fault, "objects": [config_map(fault)]}, fault)
            for fault in ("decide", "none")
        }
    )
    preview = Preview(cli("diff", "apps", "--base=main", "--format=json", "--packs", wayward))
    assert (preview.exit_code, preview.changes) == (2, ["create ConfigMap/none"])
    rendered = subprocess.run(
        [sys.executable, "-m", "reconciler", "render", "apps", "--packs", wayward],
        text=True,
        capture_output=True,
    )
    assert (rendered.returncode, "Traceback" in rendered.stderr) == (2, False)
    assert "apps/decide.json:1: its driver failed with KeyError" in rendered.stderr


def test_a_driver_shows_no_secret_value_and_writes_nothing_while_paused(kube, wayward, start_loop):
    start_loop(wayward)
    kube.create(sample({"objects": [secret(password="canary-value")]}))
    assert kube.wait_for("Sample", "one", "Said", "Talkative")["message"] == "[{'password': '(hidden)'}]"
    kube.create(sample({"fault": "write", "objects": []}, "paused", annotations=PAUSED))
    assert kube.wait_for("Sample", "paused", "Paused")["message"] == "paused, so its driver may not write"
    assert kube.get("ConfigMap", "sneaked") is None


SLOW = """
import asyncio
from pathlib import Path

from wayward import Wayward


class Slow(Wayward):
    async def observe(self, resource, cluster):
        while (file := Path(resource.spec["file"])).exists():
            file.with_suffix(".waiting").touch()
            await asyncio.sleep(0.05)
"""


@pytest.fixture
def hanging(wayward, kube, start_loop, tmp_path, monkeypatch):
    """A file, while which exists the driver observes. The ConfigMap's deletion has started that pass."""
    install(tmp_path / "site", monkeypatch, "slow", SLOW, {"slow": "slow:Slow"})
    start_loop(write_pack(tmp_path / "slow", driver="slow", owns=["v1/ConfigMap", "v1/Service"]))
    file = tmp_path / "file"
    service = manifest("v1", "Service", "door", spec={"ports": [{"port": 80}]})
    kube.create(sample({"file": str(file), "objects": [config_map("settings"), service]}))
    kube.wait_for("Sample", "one")
    file.touch()
    kube.delete("ConfigMap", "settings")
    eventually(file.with_suffix(".waiting").exists)
    return file


def test_a_deleted_service_comes_back_while_the_driver_hangs_and_all_else_waits(kube, hanging):
    for _ in range(2):
        kube.delete("Service", "door")
        eventually(lambda: kube.get("Service", "door"))
    eventually(lambda: "repaired drift: created Service/door" in [item["message"] for item in kube.events()])
    assert kube.get("ConfigMap", "settings") is None
    hanging.unlink()
    eventually(lambda: kube.get("ConfigMap", "settings"))


@pytest.mark.parametrize("edit", [{"metadata": {"annotations": PAUSED}}, {"spec": {"objects": []}}])
def test_a_service_stays_away_if_the_resource_changed_while_the_driver_hung(kube, hanging, edit):
    kube.patch("Sample", "one", edit)
    audit = kube.audit()
    kube.delete("Service", "door")
    eventually(lambda: "get samples/one" in audit.summary())
    hanging.unlink()
    kube.wait_for("Sample", "one", "Paused" if "metadata" in edit else "Ready")
    assert "patch services/door" not in audit.writes()


TIDY = """
from pathlib import Path

from reconciler.driver import NotYet
from wayward import Wayward


class Tidy(Wayward):
    async def finalize(self, resource, facts, cluster):
        if Path(resource.spec["file"]).exists():
            raise NotYet("the file is still there")
"""


def test_a_drivers_finalize_keeps_the_resource_until_it_returns(
    wayward, kube, start_loop, tmp_path, monkeypatch
):
    install(tmp_path / "site", monkeypatch, "tidy", TIDY, {"tidy": "tidy:Tidy"})
    start_loop(write_pack(tmp_path / "tidy", driver="tidy"))
    (file := tmp_path / "file").touch()
    kube.create(sample({"objects": [], "file": str(file)}))
    kube.wait_for("Sample", "one")
    kube.delete("Sample", "one")
    assert "the file is still there" in kube.wait_for("Sample", "one", "Deleting")["message"]
    file.unlink()
    eventually(lambda: kube.get("Sample", "one") is None)
