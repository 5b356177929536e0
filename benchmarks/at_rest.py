"""What resyncs cost for 1,000 resources that use `live()` and a window, and for 1,000 that use a chart."""

import os
import time
from pathlib import Path

from benchmarks import widgets
from benchmarks.figures import Figures
from benchmarks.stage import fresh_cluster, say
from testbed import tools
from tests.support.charts import Helm, config_map_template, write_chart_pack
from tests.support.packs import sample, write_pack

COUNT = 1000
PROCESSES = "helm runs in five resyncs"
WIRED = """
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ name }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ name }}}
data:
  account: {{ live("ServiceAccount", name).metadata.uid }}
  night: "{{ windows.night }}"
"""


def write_packs(folder: Path) -> dict[str, Path]:
    # It opens only on a leap day, as an opening is no rest.
    windows = {"night": {"start": "0 0 29 2 *", "duration": "1h"}}
    chart = config_map_template("greeting: {{ .Values.greeting }}", name="{{ .Release.Name }}")
    return {
        "live()": write_pack(
            folder / "wired", WIRED, owns=["v1/ServiceAccount", "v1/ConfigMap"], windows=windows
        ),
        "chart": write_chart_pack(folder / "chart", chart, owns=["v1/ConfigMap"]),
    }


def main() -> None:
    figures = Figures()
    os.environ["PATH"] += f"{os.pathsep}{tools.install_clients()}"
    for name in ("live()", "chart"):
        with fresh_cluster(nodes=0) as (kube, folder):
            helm, pack = Helm(folder), write_packs(folder)[name]
            os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"
            widgets.create_all(kube, pack, [sample({"greeting": "hi"}, f"s{at}") for at in range(COUNT)])
            say(f"{name}: {COUNT:,} resources")
            with widgets.resyncing(kube, folder, pack, 2) as process:
                widgets.seconds_until_ready(kube, "Sample")
                time.sleep(widgets.SECONDS_TO_CALM_DOWN)
                runs = len(helm.runs)
                assert (runs >= COUNT) == (name == "chart")
                widgets.measure_resyncs(kube, process, 5 * COUNT, figures, name)
                figures.add(PROCESSES, name, len(helm.runs) - runs)
    figures.print()
    for name in ("live()", "chart"):
        figures.judge(widgets.RESYNC_REQUESTS, 0, program=name)
        figures.judge(PROCESSES, 0, program=name)


if __name__ == "__main__":
    main()
