"""Steps and clean-up in `diff --base`, `reconciler test` and `lint`."""

import json
import shutil

import pytest

from tests.support.outside import entry_pack
from tests.support.packs import ROOT, cli, sample, write_files, write_pack

RING = ROOT / "tests/engine/steps/ring"
STAGE = {"apiVersion": "template-reconciler.dev/v1alpha1", "kind": "Stage"}


def consequences(repo, pack, before, after):
    def write(resource):
        (repo.folder / "resource.yaml").write_text(json.dumps(resource) if resource else "")

    write(before)
    repo.commit()
    write(after)
    report = json.loads(cli("diff", "resource.yaml", "--base=HEAD", "--packs", pack, "--format=json").stdout)
    return {
        item["concern"]: (item["message"], [step["text"] for step in item.get("steps", ())])
        for item in report["consequences"]
    }


def test_diff_prints_the_whole_sequence_and_its_start(repo):
    before, after = (sample({"replicas": 3, "image": image}, "db", "Ring") for image in ("a", "b"))
    assert consequences(repo, RING, before, after)["steps"] == (
        "Assumes db-0, db-1, db-2: ready; db-0: role is primary; db-1, db-2: role is replica",
        ["restart db-2", "restart db-1", "db-0 steps down", "promote db-1", "restart db-0"],
    )


def test_an_unchanged_resource_has_no_steps(repo):
    assert consequences(repo, RING, *[sample({}, "db", "Ring")] * 2) == {}


@pytest.mark.parametrize(
    ("before", "after", "steps"),
    [(None, "a", ["write a"]), ("a", "b", ["write b"]), ("a", None, ["remove it"])],
)
def test_a_records_whole_life_is_previewed(repo, tmp_path, before, after, steps):
    sides = (
        text and sample({"url": "http://a.test", "text": text}, kind="Entry") for text in (before, after)
    )
    assert consequences(repo, entry_pack(tmp_path / "pack"), *sides)["steps"][1] == steps


JOB = """\
{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}
{% if spec.drop %}
---
apiVersion: batch/v1
kind: Job
metadata: {name: drop, annotations: {template-reconciler.dev/on-delete: "true"}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: i}]}}}
{% endif %}
"""


def test_an_on_delete_job_is_no_object_until_the_deletion(repo, tmp_path):
    pack = write_pack(tmp_path / "pack", JOB, owns=["v1/ConfigMap", "batch/v1/Job"])
    kept, dropped = (sample({"drop": drop}) for drop in (False, True))
    assert "Job" not in cli("render", "-", "--packs", pack, stdin=json.dumps(dropped)).stdout
    assert consequences(repo, pack, kept, dropped) == {
        "note": ("Job/drop runs when the resource is deleted", [])
    }
    assert consequences(repo, pack, dropped, None)["steps"][1] == ["run Job/drop"]


@pytest.fixture
def ring(tmp_path):
    return shutil.copytree(RING, tmp_path / "ring")


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_the_golden_file_holds_the_sequence(ring):
    assert (cli("test", ring).exit_code, cli("lint", ring).stderr) == (0, "0 errors, 0 warnings\n")
    edit(ring / "_steps.yaml.j2", "steps down", "resigns")
    result = cli("test", ring)
    assert (result.exit_code, "+  - db-0 resigns" in result.stdout) == (1, True)


def test_steps_that_never_end_fail_even_if_no_example_stages_them(ring):
    (ring / "examples/upgrade.yaml").write_text(json.dumps(sample({}, "db", "Ring")))
    edit(ring / "_steps.yaml.j2", "  expect: { {{ primary.name }}: {role: replica} }\n", "")
    result = cli("test", ring, "--update")
    assert result.exit_code == 1
    assert 'when all pods are outdated, the steps never end, as with "db-0 steps down"' in result.stdout
    assert "while its name is not in done" in result.stdout


@pytest.mark.parametrize(
    ("stage", "ending"),
    [
        ({"pods": {"db-1": {"probes": {"role": "primary"}}}}, "StepsStalled: db-0 and db-1 each say"),
        (
            {"pods": {"db-1": {"outdated": True, "probes": {"role": None}}}},
            'steps: []\nthen: "WaitingForValue',
        ),
        (
            {"pods": {"db-1": {"outdated": True, "ready": False, "probes": {"role": None}}}},
            "- restart db-1, which is down",
        ),
        ({"request": "note pod=db-1 times=2"}, "steps:\n  - note 0\n  - note 1\n"),
    ],
)
def test_a_stage_sets_the_scene(ring, stage, ending):
    write_files(
        ring,
        {"examples/scene.yaml": f"{json.dumps(sample({}, 'db', 'Ring'))}\n---\n{json.dumps(STAGE | stage)}"},
    )
    assert cli("test", ring, "--update").exit_code == 0
    assert ending in (ring / "examples/scene.golden.yaml").read_text()


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        (
            "_steps.yaml.j2",
            "{% if request %}",
            "{% if deleting and reqest %}{% elif request %}",
            '"reqest" is undefined',
        ),
        ("_steps.yaml.j2", "{% if request %}", "{% if pods[0].ready and request %}", "before it has pods: "),
        (
            "ring.yaml.j2",
            "{{ spec.replicas }}",
            "{{ spec.replicas if not pods or pods[0].probes.role else 1 }}",
            "is held while no probe answers",
        ),
        ("ring.yaml.j2", "  updateStrategy: {type: OnDelete}\n", "", "add updateStrategy"),
        ("ring.yaml.j2", "{{ ownerLabels }}", "{app: ring}", "lacks ownerLabels"),
    ],
)
def test_lint_finds_what_only_a_bad_day_would_show(ring, file, old, new, words):
    edit(ring / file, old, new)
    assert words in cli("lint", ring).stderr
