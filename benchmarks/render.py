"""`render` beside `helm template`, for the same objects."""

import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from benchmarks.figures import Figures
from benchmarks.stage import seconds_to_run
from benchmarks.widgets import widget
from testbed import tools
from tests.support.packs import WIDGET, write_files

ROUNDS = 11


def write_inputs(folder: Path, count: int) -> None:
    """The chart is the pack's template, with the labels and the namespace that the engine adds."""
    owner = "@kind: widget.bench.test, @name: {{ name }}".replace("@", "template-reconciler.dev/owner-")
    added = "\n  namespace: default\n  labels: {app: {{ name }}, " + owner + "}"
    body = (WIDGET / "widget.yaml.j2").read_text().replace("\n  labels: {app: {{ name }}}", added)
    body = body.replace("{{ name }}", "{{ .name }}").replace(
        '"{{ spec.greeting }}"', "{{ .greeting | quote }}"
    )
    files = {
        "chart/Chart.yaml": "{apiVersion: v2, name: widgets, version: 1.0.0}",
        "chart/templates/widgets.yaml": "{{- range .Values.widgets }}\n---\n" + body + "{{- end }}\n",
        "chart/values.yaml": yaml.dump(
            {"widgets": [{"name": f"w{at}", "greeting": "hello"} for at in range(count)]}
        ),
        "widgets.yaml": yaml.dump_all(map(widget, range(count))),
    }
    write_files(folder, files)


def objects_from(command: list) -> list[dict]:
    found = yaml.load_all(subprocess.run(command, check=True, capture_output=True).stdout, yaml.CSafeLoader)
    return sorted(found, key=lambda item: (item["kind"], item["metadata"]["name"]))


def main() -> None:
    figures, limits = Figures(), {}
    for count, limit in ((1, 2.5), (1000, 1)):
        limits[work := f"render of {count:,}, s"] = limit
        with tempfile.TemporaryDirectory() as folder:
            write_inputs(Path(folder), count)
            reconciler = Path(sys.executable).with_name("reconciler")
            ours = [reconciler, "render", f"--packs={WIDGET}", f"{folder}/widgets.yaml"]
            helm = [tools.install_clients() / "helm", "template", f"{folder}/chart"]
            assert objects_from(ours) == objects_from(helm)
            for _ in range(ROUNDS):
                figures.add(work, "ours", seconds_to_run(ours))
                figures.add(work, "helm", seconds_to_run(helm))
    figures.print()
    for work, limit in limits.items():
        figures.judge(work, limit, beside="helm")


if __name__ == "__main__":
    main()
