"""The loop with 1,000 widgets, beside a bare client, kopf and kubectl."""

import json
import re
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

from benchmarks import widgets
from benchmarks.stage import cpu_seconds, mebibytes, say, seconds_to_run, seconds_until
from tests.support.kube import Kube
from tests.support.packs import WIDGET, cli
from tests.support.writer import socket_in

ROUNDS, COUNT = 3, 1000
Results = dict[str, list[float]]


def converge(program: str, results: Results) -> None:
    with widgets.control_plane_with(COUNT) as (kube, folder):
        with widgets.serving(kube, folder, program) as process:
            results[f"{program}: first convergence, s"].append(widgets.seconds_until_converged(kube, COUNT))
            if program == "bare":
                return
            # The controller manager is still busy with the new objects.
            time.sleep(15)
            repairs = widgets.repair_times(kube, 50)
            results[f"{program}: repair, ms"].append(statistics.median(repairs))
            results[f"{program}: peak memory, MiB"].append(mebibytes(process.pid))
        if program == "ours":
            at_rest(kube, folder, results)
            preview(kube, folder, results)


def at_rest(kube: Kube, folder: Path, results: Results) -> None:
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
        results["ours: writes after a restart"].append(len(audit.writes()))
        audit, first, cpu = kube.audit(), passes(), cpu_seconds(process.pid)
        time.sleep(10)
        spent, done = cpu_seconds(process.pid) - cpu, passes() - first
        results["ours: processor time of a resync, s"].append(spent / done * COUNT)
        results["ours: requests in five resyncs"].append(len(audit.summary()))
    # Resyncs follow each other without a gap.
    with widgets.serving(kube, folder, "ours", "--resync=100ms", "--relist=1h"):
        time.sleep(4)
        repairs = widgets.repair_times(kube, 200)
        results["ours: repair during a resync, 99th percentile, ms"].append(
            statistics.quantiles(repairs, n=100)[98]
        )


def preview(kube: Kube, folder: Path, results: Results) -> None:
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
        results[f"{program}: diff, s"].append(seconds)


def main(programs: list[str]) -> None:
    results: Results = defaultdict(list)
    for number in range(ROUNDS):
        for program in programs:
            say(f"round {number + 1} of {ROUNDS}: {program}")
            converge(program, results)
    for title, samples in sorted(results.items(), key=lambda item: item[0].partition(":")[2]):
        print(
            f"{title}: {statistics.median(samples):.3g}  ({', '.join(f'{sample:.3g}' for sample in samples)})"
        )


if __name__ == "__main__":
    main(sys.argv[1:] or ["ours", "bare", "kopf"])
