"""Small Helm charts for tests, and packs around them."""

import json
import os
import shutil
import subprocess

import pytest

from reconciler.packs.charts import cache
from tests.support.packs import cli, definition, sample, write_files

OWNS = ("v1/ConfigMap", "v1/Secret", "v1/ServiceAccount", "batch/v1/Job", "apps/v1/Deployment")
CHART = {"Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\n"}
SPEC_AS_VALUES = '{{ spec | omit("patches") }}'
# A password that is looked up or made up, with a checksum of it, the date, and a random argument.
RANDOM_CHART = {
    "templates/login.yaml": """{{- $old := lookup "v1" "Secret" .Release.Namespace "login" }}
{{- $password := .Values.password | default (dig "data" "password" "" $old | b64dec) | default (randAlphaNum 16) }}
apiVersion: v1
kind: Secret
metadata: {name: login}
data:
  password: {{ b64enc $password }}
stringData:
  url: db://{{ $password }}@{{ .Values.host | default "db" }}
""",  # noqa: E501
    "templates/settings.yaml": """
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {size: "{{ .Values.size }}"}}
""",
    "templates/app.yaml": """
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  replicas: 0
  selector: {matchLabels: {app: app}}
  template:
    metadata:
      labels: {app: app}
      annotations:
        checksum: {{ include (print .Template.BasePath "/login.yaml") . | sha256sum | quote }}
        day: {{ now | date "2006-01-02" | quote }}
    spec:
      containers:
        - name: main
          image: busybox:1.35
          args: [{{ range .Values.first }}{{ . }}, {{ end }}--seed={{ randAlphaNum 12 }}, --last]
          envFrom: [{secretRef: {name: login}}, {configMapRef: {name: settings}}]
""",
}


def config_map_template(data, name="settings"):
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  {data}\n"


def hook(name, events, weight=None, kind="Job", command="true", **annotations):
    annotations |= {"helm.sh/hook": events} | ({} if weight is None else {"helm.sh/hook-weight": str(weight)})
    container = {"name": "main", "image": "busybox:1.35", "command": ["sh", "-c", command]}
    pod = {"spec": {"restartPolicy": "Never", "containers": [container]}}
    body = {"Job": {"spec": {"backoffLimit": 0, "template": pod}}, "Pod": pod}.get(kind, {})
    metadata = {"name": name, "annotations": annotations}
    manifest = {"apiVersion": "batch/v1" if kind == "Job" else "v1", "kind": kind, "metadata": metadata}
    return f"---\n{json.dumps(manifest | body)}\n"


def chart_pack_files(template, chart=None, files=None, rule=None, owns=OWNS, **options):
    """`chart` has further files of the chart, and `files` further ones of the pack."""
    charts = [{"path": "charts/app", "values": "_values.yaml.j2"} | (rule or {})]
    in_chart = CHART | {"templates/main.yaml": template} | (chart or {})
    return {
        "pack.yaml": json.dumps(definition(owns, charts=charts, **options), indent=2),
        "_values.yaml.j2": SPEC_AS_VALUES,
        "examples/one.yaml": json.dumps(sample(kind=options.get("kind", "Sample"))),
        **{f"charts/app/{name}": text for name, text in in_chart.items()},
        **(files or {}),
    }


def write_chart_pack(folder, *arguments, **options):
    return write_files(folder, chart_pack_files(*arguments, **options))


def render_pack(folder, spec=None, *others):
    documents = "\n---\n".join(map(json.dumps, [sample(spec), *others]))
    return cli("render", "-", "--packs", folder, stdin=documents)


class Helm:
    """Stands before the real helm on PATH, and notes each run."""

    def __init__(self, folder):
        self.real, self._script, self._log = shutil.which("helm"), folder / "helm", folder / "runs"
        self._log.touch()
        self.behave(f'exec {self.real} "$@"')

    def behave(self, commands):
        self._script.write_text(f'#!/bin/sh\necho "$*" >> {self._log}\n{commands}\n')
        self._script.chmod(0o755)

    def template(self, chart):
        """What helm itself makes of a chart."""
        environment = {"HOME": str(self._log.parent)}
        return subprocess.check_output([self.real, "template", "one", chart], env=environment, text=True)

    @property
    def runs(self):
        return self._log.read_text().splitlines()


def forget_renders(monkeypatch):
    """As a restart does."""
    monkeypatch.setattr(cache, "SHARED", cache.Cache())


@pytest.fixture
def helm(clients, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("helm")
    helm = Helm(folder)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    forget_renders(monkeypatch)
    return helm
