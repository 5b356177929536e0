"""`diff . --base` of 5,000 widgets in 50 overlays, with one overlay changed and with all."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks.figures import Figures
from benchmarks.widgets import widget
from testbed import tools
from tests.support.packs import WIDGET
from tests.support.repo import Repo

ROUNDS, OVERLAYS, WIDGETS = 3, 50, 100
TIME = "diff . --base, s"


def overlay(number: int, greeting: str) -> dict[str, dict]:
    patch = json.dumps([{"op": "replace", "path": "/spec/greeting", "value": greeting}])
    patches = [{"target": {"kind": "Widget"}, "patch": patch}]
    kustomization = {"resources": ["../../base"], "namespace": f"team-{number}", "patches": patches}
    return {f"overlays/team-{number}/kustomization.yaml": kustomization}


def seconds_to_compare(repo: Repo, changed: int) -> float:
    for number in range(OVERLAYS):
        repo.write(overlay(number, "after" if number < changed else "before"))
    command = [sys.executable, "-m", "reconciler", "diff", ".", "--base=main", f"--packs={WIDGET}"]
    environment = os.environ | {"PATH": f"{tools.install_clients()}:{os.environ['PATH']}"}
    start = time.perf_counter()
    result = subprocess.run(
        [*command, "--format=json"], cwd=repo.folder, env=environment, capture_output=True
    )
    seconds, report = time.perf_counter() - start, json.loads(result.stdout)
    assert sum(len(item["resources"]) for item in report["environments"]) == OVERLAYS * WIDGETS
    assert (result.returncode, report["counts"]["update"]) == (1, changed * WIDGETS)
    return seconds


def main() -> None:
    figures = Figures()
    with tempfile.TemporaryDirectory() as folder:
        repo = Repo(Path(folder))
        for number in range(OVERLAYS):
            repo.write(overlay(number, "before"))
        widgets = yaml.dump_all(map(widget, range(WIDGETS)))
        repo.commit(
            {"base/kustomization.yaml": {"resources": ["widgets.yaml"]}, "base/widgets.yaml": widgets}
        )
        for _ in range(ROUNDS):
            figures.add(TIME, "one", seconds_to_compare(repo, 1))
            figures.add(TIME, "all", seconds_to_compare(repo, OVERLAYS))
    figures.print()
    figures.judge(TIME, 0.25, program="one", beside="all")


if __name__ == "__main__":
    main()
