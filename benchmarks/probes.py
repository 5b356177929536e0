"""200 pods that are probed every 10 s, 20 of them silent: the loop's processor time, and its repairs."""

import statistics
import time

from benchmarks import widgets
from benchmarks.figures import Figures
from benchmarks.stage import fresh_cluster, say, seconds_until
from reconciler.manifests.objects import dig
from tests.support.kube import Kube
from tests.support.loop import Loop
from tests.support.packs import sample, write_pack
from tests.support.processes import cpu_seconds

ROUNDS, RESOURCES, PODS, SECONDS = 3, 20, 10, 20
CORES, REPAIR = "processor time, in cores", "repair, ms"
# The first pod of each set stops its server, and sleeps through a command.
OBJECTS = """
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ name }}}
data:
  answering: "{{ pods | map(attribute="probes.alive") | select("known") | select | list | length }}"
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: {{ name }}}
spec:
  replicas: {{ spec.pods }}
  podManagementPolicy: Parallel
  selector: {matchLabels: {{ ownerLabels }}}
  template:
    metadata: {labels: {{ ownerLabels }}}
    spec:
      containers:
        - name: main
          image: busybox:1.37
          command:
            - sh
            - -c
            - |
              mkdir /www; echo yes > /www/index.html; httpd -f -p 8080 -h /www &
              case $HOSTNAME in *-0) sleep 1; kill -STOP $!; touch /silent; esac
              exec sleep 86400
"""
PROBES = """
alive:
  assume: "yes"
  labels: {{ {"chosen": "none"} if spec.probe == "none" else {} }}
{% if spec.probe == "exec" %}
  exec: {command: [sh, -c, "[ -e /silent ] && sleep 6; cat /www/index.html"]}
{% else %}
  http: {port: 8080, path: /}
{% endif %}
"""
NAMES = [f"w{number}" for number in range(RESOURCES)]


def create(kube: Kube, name: str) -> None:
    kube.create(sample({"pods": PODS, "probe": "none"}, name))
    seconds_until(lambda: dig(kube.get("StatefulSet", name), "status", "readyReplicas") == PODS, poll=0.3)


def switch_to(kube: Kube, probe: str) -> None:
    for name in NAMES:
        kube.patch("Sample", name, {"spec": {"probe": probe}})
    time.sleep(10)
    expected = ["0" if probe == "none" else str(PODS - 1)] * RESOURCES
    seconds_until(lambda: [kube.get("ConfigMap", name)["data"]["answering"] for name in NAMES] == expected, 1)


def main() -> None:
    figures = Figures()
    with fresh_cluster(nodes=2) as (kube, folder):
        options = {"owns": ["v1/ConfigMap", "apps/v1/StatefulSet"], "uses": ["exec", "http"]}
        pack = write_pack(folder / "pack", OBJECTS, {"_probes.yaml.j2": PROBES}, **options)
        loop = Loop(kube, [pack], folder / "loop.log", inside=True)
        try:
            say(f"starting {RESOURCES * PODS} pods")
            for name in NAMES:
                create(kube, name)
            for _ in range(ROUNDS):
                for probe in ("none", "http", "exec"):
                    switch_to(kube, probe)
                    before = cpu_seconds(loop.process.pid)
                    time.sleep(SECONDS)
                    figures.add(CORES, probe, (cpu_seconds(loop.process.pid) - before) / SECONDS)
                    repairs = widgets.repair_times(kube, RESOURCES, "ConfigMap", pause=0.5)
                    figures.add(REPAIR, probe, statistics.median(repairs))
        finally:
            loop.kill()
    figures.print()
    figures.judge(CORES, 0.2, program="http")
    for probe in ("http", "exec"):
        figures.judge(REPAIR, 1.5, program=probe, beside="none")


if __name__ == "__main__":
    main()
