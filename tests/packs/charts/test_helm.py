"""How helm is confined, and when it is run."""

import asyncio
import json
import threading

import pytest

from reconciler.engine.evaluate import Observed, evaluate
from reconciler.engine.slow_renders import without_blocking
from reconciler.packs.charts import cache
from reconciler.packs.charts import helm as process
from reconciler.packs.loader import load_pack, read_files
from reconciler.packs.settings import load_settings
from reconciler.packs.templating.engine import TooSlow
from tests.support.charts import config_map_template, render_pack, write_chart_pack
from tests.support.objects import secret
from tests.support.outside import Outside
from tests.support.packs import admitted, cli, sample
from tests.support.waiting import eventually

SIZE = config_map_template('size: {{ required "no size" .Values.size | quote }}')


def test_helm_gets_values_on_stdin_and_nothing_of_ours(helm, tmp_path, monkeypatch):
    monkeypatch.setenv("HELM_PLUGINS", "/plugins")
    helm.behave(f'(/usr/bin/env; /bin/ls -A ~; /bin/cat ~/*) > {tmp_path}/seen; exec {helm.real} "$@"')
    assert "hunter22" in render_pack(write_chart_pack(tmp_path / "pack", SIZE), {"size": "hunter22"}).stdout
    environment, _, files = (tmp_path / "seen").read_bytes().partition(b"chart.tgz\n")
    variables = {line.split("=")[0] for line in environment.decode().splitlines()}
    assert variables - {"PWD", "SHLVL", "_"} == {"HOME", "TZ", "GOMAXPROCS", "GOMEMLIMIT"}
    assert b"hunter22" not in environment + files + " ".join(helm.runs).encode()


def test_a_chart_reaches_no_network(helm, tmp_path):
    with Outside() as outside:
        schema = {"values.schema.json": json.dumps({"$ref": f"{outside.url}/schema.json"})}
        pack = write_chart_pack(
            tmp_path, config_map_template('ip: "{{ getHostByName "localhost" }}"'), schema
        )
        assert 'ip: ""' in render_pack(pack).stdout
        assert "values.schema.json: refers to another file or a URL" in cli("lint", pack).output
        assert outside.requests == []


def test_the_charts_own_schema_is_enforced(helm, tmp_path):
    schema = {"values.schema.json": json.dumps({"properties": {"size": {"type": "integer"}}})}
    assert "want integer" in render_pack(write_chart_pack(tmp_path, SIZE, schema), {"size": "x"}).stderr


@pytest.mark.parametrize("value", ["p4ss", "long-password", "line-one\nline-two"])
def test_an_error_shows_no_secret_value(helm, tmp_path, value):
    pack = write_chart_pack(
        tmp_path,
        '{{ fail (printf "bad %s, %q, %s" .Values.key .Values.key (splitList "\\n" .Values.key | last)) }}',
        files={"_values.yaml.j2": "<<: {{ reads.values.data.key | b64decode | fromyaml }}"},
        reads={"values": {"apiVersion": "v1", "kind": "Secret", "name": "values"}},
    )
    said = render_pack(pack, {}, secret("values", key=json.dumps({"key": value}))).stderr
    assert 'bad (hidden), "(hidden)", (hidden)' in said


@pytest.mark.parametrize(
    ("template", "said"),
    [
        ('{{ range until 170 }}# {{ repeat 1000 "x" }}\n{{ end }}', "helm printed more than"),
        ('{{ repeat 2000000000 "x" | len }}', "helm needed more than 448 MiB"),
    ],
)
def test_output_and_memory_are_limited(helm, tmp_path, monkeypatch, template, said):
    monkeypatch.setattr(process, "MAX_OUTPUT_BYTES", 100_000)
    assert said in render_pack(write_chart_pack(tmp_path, template)).stderr


def test_memory_is_limited_where_the_kernel_lets_it_through(helm, tmp_path, monkeypatch):
    monkeypatch.setattr(process, "_limit_memory", lambda _: None)
    pack = write_chart_pack(tmp_path, '# {{ repeat 2000000000 "x" | sha256sum }}')
    assert "helm needed more than 448 MiB" in render_pack(pack).stderr


def test_time_is_limited(helm, tmp_path, monkeypatch):
    monkeypatch.setattr(process, "MAX_SECONDS", 0.2)
    helm.behave("/bin/sleep 1000")
    assert "helm took more than 0.2 s" in render_pack(write_chart_pack(tmp_path, SIZE)).stderr


@pytest.mark.parametrize(
    ("commands", "said"),
    [
        ("kill -9 $$", "ended by signal 9"),
        ("echo broken >&2; exit 3", "status 3: broken"),
        ("echo '{'", "not valid"),
    ],
)
def test_a_helm_that_breaks_renders_nothing(helm, tmp_path, commands, said):
    helm.behave(commands)
    result = render_pack(write_chart_pack(tmp_path, SIZE))
    assert (result.exit_code, result.stdout) == (2, "")
    assert said in result.stderr


def test_results_and_failures_are_cached_by_their_inputs(helm, tmp_path):
    pack = write_chart_pack(tmp_path, SIZE)
    for spec, exit_code, runs in [
        ({"size": 1}, 0, 2),
        ({}, 2, 3),
        ({"size": 2}, 0, 5),
        ({"size": 1}, 0, 5),
        ({}, 2, 5),
    ]:
        assert (render_pack(pack, spec).exit_code, len(helm.runs)) == (exit_code, runs)
    write_chart_pack(tmp_path, SIZE + "  more: data")
    assert "more: data" in render_pack(pack, {"size": 1}).stdout


def test_the_cache_drops_what_was_used_longest_ago(helm, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "SHARED", cache.Cache(max_bytes=1300))
    pack = write_chart_pack(tmp_path, SIZE)
    for size, runs in [(1, 2), (2, 4), (1, 4), (3, 6), (1, 6), (2, 8)]:
        assert (render_pack(pack, {"size": size}).exit_code, len(helm.runs)) == (0, runs)


def test_a_missing_helm_is_looked_for_again(helm, tmp_path, monkeypatch):
    pack = write_chart_pack(tmp_path, SIZE)
    monkeypatch.setattr(cache, "RETRY_SECONDS", -1)
    with monkeypatch.context() as without:
        without.setenv("PATH", str(tmp_path))
        assert "charts/app: needs helm, which is not on PATH" in render_pack(pack, {"size": 1}).stderr
    assert render_pack(pack, {"size": 1}).exit_code == 0


async def test_helm_holds_up_neither_the_event_loop_nor_slow_templates(helm, tmp_path):
    helm.behave(f'until [ -e {tmp_path}/go ]; do /bin/sleep 0.05; done; exec {helm.real} "$@"')
    pack = load_pack(read_files(write_chart_pack(tmp_path / "pack", SIZE)), "pack")

    def start(size):
        observed = Observed(admitted(pack, sample({"size": size})), load_settings())
        return asyncio.create_task(without_blocking(lambda seconds: evaluate(pack, observed, seconds)))

    def slow_template(_):
        if threading.current_thread() is threading.main_thread():
            raise TooSlow
        return "rendered"

    renders = [start(size) for size in range(1, 5)]
    await asyncio.to_thread(eventually, lambda: len(helm.runs) >= process.MAX_PROCESSES)
    assert await without_blocking(slow_template) == "rendered"
    assert len(helm.runs) == process.MAX_PROCESSES
    (tmp_path / "go").touch()
    assert [each.manifests[0]["data"]["size"] for each in await asyncio.gather(*renders)] == list("1234")
