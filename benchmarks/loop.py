"""The loop with 1,000 widgets, beside a bare client, kopf and kubectl."""

import json
import statistics
import sys
import time
from pathlib import Path

from benchmarks import widgets
from benchmarks.figures import Figures
from benchmarks.stage import say, seconds_to_run, seconds_until
from tests.support.kube import Kube
from tests.support.packs import WIDGET, cli
from tests.support.processes import mebibytes

ROUNDS, COUNT = 5, 1000
CONVERGENCE, READY, MEMORY = "first convergence, s", "until all are Ready, s", "peak memory, MiB"
REPAIR, BUSY_REPAIR = "repair, ms", "repair during resyncs, 99th percentile, ms"
RESTART_WRITES, DIFF = "writes after a restart", "diff of 1,000 objects, s"


def converge(program: str, figures: Figures) -> None:
    with widgets.control_plane_with(COUNT) as (kube, folder):
        with widgets.serving(kube, folder, program) as process:
            seconds = widgets.seconds_until_converged(kube, COUNT)
            figures.add(CONVERGENCE, program, seconds)
            if program == "ours":
                seconds += widgets.seconds_until_ready(kube)
            # The peers write no status, so they are done once their objects exist.
            figures.add(READY, program, seconds)
            time.sleep(widgets.SECONDS_TO_CALM_DOWN)
            figures.add(REPAIR, program, statistics.median(widgets.repair_times(kube, 50)))
            figures.add(MEMORY, program, mebibytes(process.pid))
            if program != "ours":
                return
            # The last repair has yet to reach its status.
            widgets.seconds_until_ready(kube)
        at_rest(kube, folder, figures)
        preview(kube, folder, figures)


def at_rest(kube: Kube, folder: Path, figures: Figures) -> None:
    audit = kube.audit()
    with widgets.resyncing(kube, folder, WIDGET, 2) as process:
        time.sleep(5)
        seconds_until(lambda: widgets.passes(kube) >= COUNT, poll=0.5)
        figures.add(RESTART_WRITES, "ours", len(audit.writes()))
        widgets.measure_resyncs(kube, process, 5 * COUNT, figures, "ours")
    # Resyncs follow each other without a gap.
    with widgets.serving(kube, folder, "ours", "--resync=100ms", "--relist=1h"):
        time.sleep(4)
        repairs = widgets.repair_times(kube, 200)
        figures.add(BUSY_REPAIR, "ours", statistics.quantiles(repairs, n=100)[98])
        widgets.seconds_until_ready(kube)


def preview(kube: Kube, folder: Path, figures: Figures) -> None:
    """250 widgets own 1,000 objects. The other 750 stay in the namespace."""
    resources, objects = folder / "widgets.json", folder / "objects.json"
    resources.write_text(
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [widgets.widget(at) for at in range(250)]})
    )
    objects.write_text(cli("render", resources, "--packs", WIDGET, "-o", "json").stdout)
    commands = {
        "ours": [sys.executable, "-m", "reconciler", "diff", "--live", f"--packs={WIDGET}", str(resources)],
        "kubectl": ["kubectl", f"--cache-dir={folder}/cache", "diff", "--server-side", "-f", str(objects)],
    }
    for program, command in commands.items():
        seconds = seconds_to_run(kube.cluster.inside(*command), env=kube.cluster.environment())
        figures.add(DIFF, program, seconds)


def main() -> None:
    figures = Figures()
    for number in range(ROUNDS):
        for program in widgets.COMMANDS:
            say(f"round {number + 1} of {ROUNDS}: {program}")
            converge(program, figures)
    figures.print()
    figures.judge(CONVERGENCE, 1.25, beside="bare")
    figures.judge(READY, 1, beside="kopf")
    figures.judge(MEMORY, 1, beside="kopf")
    figures.judge(REPAIR, 1.1, beside="kopf")
    figures.judge(BUSY_REPAIR, 100)
    figures.judge(widgets.RESYNC_REQUESTS, 0)
    figures.judge(widgets.RESYNC_TIME, 1)
    figures.judge(RESTART_WRITES, 0)
    figures.judge(DIFF, 0.12, beside="kubectl")


if __name__ == "__main__":
    main()
