"""The loop with 1,000 widgets, beside a bare client, kopf and kubectl."""

import json
import re
import statistics
import sys
import time
from pathlib import Path

from benchmarks import widgets
from benchmarks.figures import Figures
from benchmarks.stage import say, seconds_to_run, seconds_until
from tests.support.kube import Kube
from tests.support.network import socket_in
from tests.support.packs import WIDGET, cli
from tests.support.processes import cpu_seconds, mebibytes

ROUNDS, COUNT = 5, 1000
CONVERGENCE, READY, MEMORY = "first convergence, s", "until all are Ready, s", "peak memory, MiB"
REPAIR, BUSY_REPAIR = "repair, ms", "repair during resyncs, 99th percentile, ms"
RESYNC_TIME, RESYNC_REQUESTS = "processor time of a resync, s", "requests in five resyncs"
RESTART_WRITES, DIFF = "writes after a restart", "diff of 1,000 objects, s"
# For the controller manager, and our Events, to be done with the new objects.
SECONDS_TO_CALM_DOWN = 12


def converge(program: str, figures: Figures) -> None:
    with widgets.control_plane_with(COUNT) as (kube, folder):
        with widgets.serving(kube, folder, program) as process:
            seconds = widgets.seconds_until_converged(kube, COUNT)
            figures.add(CONVERGENCE, program, seconds)
            if program == "ours":
                figures.add(READY, program, seconds + widgets.seconds_until_ready(kube))
            time.sleep(SECONDS_TO_CALM_DOWN)
            figures.add(REPAIR, program, statistics.median(widgets.repair_times(kube, 50)))
            figures.add(MEMORY, program, mebibytes(process.pid))
            if program != "ours":
                return
            # The last repair has yet to reach its status.
            widgets.seconds_until_ready(kube)
        at_rest(kube, folder, figures)
        preview(kube, folder, figures)


def at_rest(kube: Kube, folder: Path, figures: Figures) -> None:
    def passes() -> int:
        with socket_in(kube.cluster) as connection:
            connection.connect(("127.0.0.1", 8080))
            connection.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
            text = connection.makefile().read()
        return int(float(re.findall(r"reconcile_time_seconds_count\S* (\S+)", text)[0]))

    audit = kube.audit()
    with widgets.serving(
        kube, folder, "ours", "--resync=2s", "--relist=1h", "--listen=127.0.0.1:8080"
    ) as process:
        time.sleep(5)
        seconds_until(lambda: passes() >= COUNT, poll=0.5)
        figures.add(RESTART_WRITES, "ours", len(audit.writes()))
        audit, first, cpu = kube.audit(), passes(), cpu_seconds(process.pid)
        time.sleep(12)
        spent, done = cpu_seconds(process.pid) - cpu, passes() - first
        figures.add(RESYNC_TIME, "ours", spent / done * COUNT)
        figures.add(RESYNC_REQUESTS, "ours", len(audit.summary()))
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
    figures.judge(CONVERGENCE, 1.6, beside="bare")
    figures.judge(CONVERGENCE, 1, beside="kopf")
    figures.judge(MEMORY, 1, beside="kopf")
    figures.judge(REPAIR, 0.8, beside="kopf")
    figures.judge(BUSY_REPAIR, 100)
    figures.judge(RESYNC_REQUESTS, 0)
    figures.judge(RESYNC_TIME, 1)
    figures.judge(RESTART_WRITES, 0)
    figures.judge(DIFF, 0.33, beside="kubectl")


if __name__ == "__main__":
    main()
