"""What the release's users have written, and what they read from it, still holds. It needs no cluster."""

import json
import subprocess
import sys

import pytest
import yaml

from tests.support import release
from tests.support.etcd import etcd_cluster
from tests.support.objects import config_map, secret, workload
from tests.support.packs import ROOT, cli, sample, write_files, write_pack

pytestmark = pytest.mark.slow


def losses(old, new, ignored=(), path=""):
    """Where `new` does not contain `old`. It may have further keys, and further items in any order."""
    if isinstance(old, dict) and isinstance(new, dict):
        gone = [f"{path}.{key} is gone" for key in old if key not in new]
        kept = [key for key in old if key in new and not (key in ignored and isinstance(old[key], str))]
        return gone + [loss for key in kept for loss in losses(old[key], new[key], ignored, f"{path}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and new:
        nearest = (min((losses(item, other, ignored, f"{path}[]") for other in new), key=len) for item in old)
        return [loss for found in nearest for loss in found]
    return [] if old == new else [f"{path} was {old!r}, and is {new!r}"]


def test_the_released_program_has_its_own_code_driver_and_packs():
    script = """
from importlib.metadata import entry_points
from reconciler.packs.loader import bundled_folder
import reconciler, sys
(driver,) = entry_points(group="reconciler.drivers", name="etcd")
print(reconciler.__file__, driver.dist.locate_file(""), sys.modules[driver.load().__module__].__file__,
      bundled_folder(), sep="\\n")
"""
    places = release.python("-c", script).stdout.splitlines()
    assert [release.COMMIT in place for place in places] == [True] * 4


@pytest.mark.parametrize(
    ("folder", "example"),
    [
        ("templates/etcd", "examples/etcd.yaml"),
        ("templates/etcd", "templates/etcd/examples/patched.yaml"),
        ("templates/etcd", "templates/etcd/examples/secured.yaml"),
        ("templates/webapp", "templates/webapp/examples/full.yaml"),
        ("tests/authoring/alertmanager", "tests/authoring/alertmanager/examples/full.yaml"),
    ],
)
def test_released_packs_render_the_same_objects(tmp_path, folder, example):
    write_files(
        tmp_path, {"values.yaml": "{domain: other.test, imageMirror: mirror.test, images: {rclone: r}}"}
    )
    source = release.source()
    command = ["render", source / example, "--packs", source / folder, "--values", tmp_path / "values.yaml"]
    assert cli(*command).stdout == release.output(*command) != ""


def test_released_packs_pass_their_own_checks(tmp_path):
    release.output("init", tmp_path / "starter")
    folders = ("templates", "tests/authoring/alertmanager")
    for command in ("lint", "test"):
        result = cli(command, tmp_path / "starter", *(release.source() / folder for folder in folders))
        assert result.exit_code == 0, result.output


def test_the_json_report_only_gains_keys(repo):
    def files(size, *objects):
        return {"apps/etcd.json": etcd_cluster(size=size), "apps/one.json": sample({"objects": objects})}

    repo.write_pack(owns=["v1/ConfigMap", "v1/Secret", "apps/v1/Deployment"])
    repo.commit(files(3, config_map(a="1", b="2"), config_map("old"), secret(key="1"), workload(replicas=1)))
    restarted = workload(replicas=1, container={"image": "example.test/app:2"})
    repo.write(files(5, config_map(a="2", c="3"), config_map("new"), secret(key="2"), restarted))
    packs = ["--packs=pack", "--packs", release.source() / "templates/etcd"]
    command = ["diff", "apps", "--base=main", "--format=json", *packs]
    old, new = json.loads(release.cli(*command).stdout), json.loads(cli(*command).stdout)
    assert all(old["counts"][verb] for verb in ("create", "update", "delete"))
    assert any("steps" in item for item in old["consequences"])
    # Sentences are for people, and may be reworded.
    assert losses(old, new, ignored=("message", "text")) == []


_DESCRIBE_COMMANDS = """
import click, json
from reconciler.cli.main import main

def describe(command):
    return {
        spelling if spelling.startswith("-") else f"argument {index}": {
            key: item.get(key) for key in ("is_flag", "multiple", "nargs", "default", "required")
        } | {"choices": item["type"].get("choices", [])}
        for index, item in enumerate(sorted(command["params"], key=lambda item: item["param_type_name"]))
        for spelling in item["opts"] + item["secondary_opts"]
    }

with click.Context(main, **main.context_settings) as context:
    group = main.to_info_dict(context)
print(json.dumps({"": describe(group)} | {k: describe(v) for k, v in group["commands"].items()}, default=str))
"""


def test_every_released_command_and_flag_is_accepted_and_keeps_its_default():
    old = json.loads(release.python("-c", _DESCRIBE_COMMANDS).stdout)
    new = json.loads(subprocess.check_output([sys.executable, "-P", "-c", _DESCRIBE_COMMANDS]))
    assert old["run"]["--resync"]["default"] == "5m"
    # A flag may become repeatable: given once or not at all, it means what it did.
    for command, flags in old.items():
        for flag, traits in flags.items():
            if not traits["multiple"] and new[command][flag]["multiple"]:
                traits |= {"multiple": True, "default": traits["default"] and [traits["default"]]}
    # `diff` may take --environments in place of its paths. With neither, it still refuses to run.
    assert old["diff"]["argument 0"].pop("required")
    bare = cli("diff", "--live")
    assert (bare.exit_code, "give either PATH or" in bare.stderr) == (2, True)
    assert losses(old, new) == []
    for command, flags in old.items():
        assert [
            flag for flag, traits in new[command].items() if traits["required"] and flag not in flags
        ] == []
        words = [
            word
            for flag, traits in flags.items()
            if flag.startswith("-")
            for word in [flag, *["value"] * (not traits["is_flag"])]
        ]
        # --help is among them, and ends the command once its line is parsed.
        result = cli(*command.split(), "--help", *words)
        assert result.exit_code == 0, result.output


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("diff good.json --packs=pack --base-packs=pack", 0),
        ("diff good.json --packs=pack --base-packs=empty", 1),
        ("diff bad.json --packs=pack --base-packs=pack", 2),
        ("render bad.json --packs=pack", 2),
        ("render --no-such-flag", 2),
        ("test pack", 1),
        ("lint broken", 1),
        ("run --once --packs=pack", 2),
    ],
)
def test_exit_statuses_are_the_same(tmp_path, monkeypatch, line, status):
    monkeypatch.chdir(tmp_path)
    good = json.dumps(sample({"objects": [config_map()]}))
    write_pack(tmp_path / "pack", files={"examples/one.yaml": good, "examples/one.golden.yaml": ""})
    write_pack(tmp_path / "empty", "")
    write_pack(tmp_path / "broken", "{{ misspelt }}")
    write_files(tmp_path, {"good.json": good, "bad.json": json.dumps(sample({"objects": [workload()]}))})
    assert (release.cli(*line.split()).returncode, cli(*line.split()).exit_code) == (status, status)


def _required(schema, path=""):
    found = {f"{path}.{name}" for name in schema.get("required", ())}
    inner = schema.get("properties", {}) | ({"[]": schema["items"]} if "items" in schema else {})
    return found.union(*(_required(child, f"{path}.{name}") for name, child in inner.items()))


def test_the_bundled_crds_only_gain_fields():
    def by_name(text):
        return {crd["metadata"]["name"]: crd["spec"] for crd in yaml.safe_load_all(text)}

    def required(crd):
        return _required(crd["versions"][0]["schema"]["openAPIV3Schema"])

    old, new = by_name(release.output("crd")), by_name(cli("crd").stdout)
    assert len(old) == 2
    # Whether a changed rule or pattern admits less cannot be told from its text.
    assert losses(old, new, ignored=("description", "message", "rule", "pattern", "example")) == []
    for name, crd in old.items():
        for path in required(new[name]) - required(crd):
            assert not _has_field(crd, path.rpartition(".")[0]), f"{path} has become required"


def _has_field(crd, path):
    schema = crd["versions"][0]["schema"]["openAPIV3Schema"]
    for name in path.split(".")[1:]:
        schema = schema.get("items", {}) if name == "[]" else schema.get("properties", {}).get(name, {})
    return bool(schema)


def test_the_github_action_keeps_its_inputs_and_outputs():
    old, new = (yaml.safe_load((root / "action.yml").read_text()) for root in (release.source(), ROOT))
    # A workflow that gives an input loses nothing when that becomes optional.
    assert old["inputs"]["paths"].pop("required")
    for part in ("inputs", "outputs"):
        assert losses(old[part], new[part], ignored=("description", "value")) == []
