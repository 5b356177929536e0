"""Each test also runs on the release, which shows that the driver is one that the release served."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.support import release
from tests.support.objects import manifest, secret
from tests.support.waiting import eventually

PACKAGE = Path(__file__).with_name("third_party")
PACK = PACKAGE / "pack"


def work_tree(*arguments):
    return subprocess.run(
        [sys.executable, "-P", "-m", "reconciler", *arguments], text=True, capture_output=True
    )


def desk(count):
    return manifest("tickets.example.com/v1", "TicketDesk", "desk", spec={"count": count})


@pytest.fixture(autouse=True)
def _installed(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(PACKAGE))


@pytest.mark.slow
@pytest.mark.parametrize("run", [release.cli, work_tree], ids=["release", "work tree"])
def test_it_gives_values_and_steps_to_a_preview(repo, run):
    repo.commit({"desk.json": desk(1)})
    repo.write({"desk.json": desk(2)})
    result = run("diff", "desk.json", "--base=main", "--format=json", "--packs", PACK)
    assert result.returncode == 1, result.stderr
    report = json.loads(result.stdout)
    (change,) = report["environments"][0]["resources"][0]["changes"]
    assert [(field["before"], field["after"]) for field in change["fields"]] == [("1", "2")]
    assert [item["steps"] for item in report["consequences"] if "steps" in item] == [
        [{"reason": "Issued", "text": "issue ticket 1"}]
    ]


@pytest.mark.parametrize("is_released", [True, False], ids=["release", "work tree"])
def test_it_observes_decides_and_acts_in_the_loop(kube, start_loop, is_released):
    def tickets():
        found = (item for item in kube.list("ConfigMap") if item["metadata"]["name"].startswith("ticket-"))
        return [item.get("data") for item in found]

    kube.install(json.loads(release.output("crd", "--packs", PACK, "-o", "json"))["items"][0])
    start = partial(release.start, start_loop) if is_released else partial(start_loop, install=False)
    start(PACK)
    kube.create(desk(2))
    eventually(lambda: "the seal is missing" in kube.condition("TicketDesk", "desk")["message"])
    kube.create(secret("seal"))
    assert kube.wait_for("TicketDesk", "desk", "AllIssued", "Open")["message"] == "desk has 1 object"
    assert tickets() == [{"stamp": "Opaque"}] * 2
    assert kube.get("Service", "desk")["metadata"]["annotations"]["issued"] == "2"

    kube.patch("TicketDesk", "desk", {"spec": {"count": 1}})
    eventually(lambda: kube.get("TicketDesk", "desk")["status"]["issued"] == len(tickets()) == 1)
    eventually(lambda: {"Issued", "Stamped", "Withdrawn"} <= {event["reason"] for event in kube.events()})
