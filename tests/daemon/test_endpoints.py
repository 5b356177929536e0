import asyncio
import json
import re
import subprocess
import threading

import pytest
import yaml

from reconciler.daemon import endpoints
from reconciler.daemon.process import Daemon, Duties
from reconciler.daemon.sources.feed import Feed
from reconciler.kube.client import connect
from reconciler.kube.credentials import Credentials
from reconciler.kube.informer import Timing
from reconciler.loop.manager import Options
from reconciler.loop.reconcile import Pass
from reconciler.packs.settings import load_settings
from tests.support.loop import install_crds
from tests.support.network import fetch, free_port
from tests.support.packs import ROOT, WIDGET, widget, write_pack
from tests.support.waiting import DEADLINE, eventually, steadily

RULES = yaml.safe_load((ROOT / "config/monitoring/rules.yaml").read_text())["spec"]


def test_it_is_alive_first_then_ready_and_only_then_asks_for_the_lease(kube, start_loop, proxy):
    port, release = free_port(), threading.Event()
    slow_list = proxy.add("GET .*/statefulsets", before=lambda: release.wait(DEADLINE))
    flags = [f"--listen=127.0.0.1:{port}", "--leader-elect", f"--installation={kube.namespace}/one"]
    loop = start_loop(WIDGET, flags=flags, kubeconfig=proxy.kubeconfig)
    eventually(lambda: slow_list.hits)
    steadily(lambda: fetch(port, "/readyz").status_code == 503 and not proxy.count("leases"), 0.5)
    assert fetch(port, "/healthz").ok
    assert fetch(port, "/metrics").ok
    release.set()
    loop.wait_for_line("leading as")
    assert fetch(port, "/readyz").ok


async def test_liveness_fails_for_a_stuck_pass_unless_the_api_server_was_away(kube, monkeypatch):
    monkeypatch.setattr(Pass, "run", lambda *_, **__: asyncio.Event().wait())
    install_crds(kube, WIDGET)
    kube.create(widget())
    options, port = Options(3600, Timing(), [kube.namespace], "", False, load_settings()), free_port()
    async with connect(Credentials(kube.cluster.kubeconfig)) as client:
        daemon = Daemon(client, Feed([WIDGET], None, None), options, Duties())
        async with endpoints.endpoints(daemon, kube.server, ("127.0.0.1", port), lambda: True):
            task = asyncio.create_task(daemon.run())
            await asyncio.to_thread(
                eventually, lambda: 'workers{controller="widget"} 1' in fetch(port, "/metrics").text
            )
            assert (await asyncio.to_thread(fetch, port, "/healthz")).ok
            (controller,) = daemon.manager.controllers.values()
            controller.in_flight[kube.namespace, "one"] -= endpoints.STUCK_SECONDS
            answer = await asyncio.to_thread(fetch, port, "/healthz")
            assert (answer.status_code, "/one does not end" in answer.text) == (503, True)
            client.transport.traffic.count("GET", 0)
            assert (await asyncio.to_thread(fetch, port, "/healthz")).ok
            task.cancel()
            await asyncio.wait([task])


def test_json_logs_name_the_resource(kube, start_loop):
    loop = start_loop(WIDGET, flags=["--log-format=json"])
    kube.create(widget())
    loop.wait_for_line("new resource")
    loop.stop()
    entries = list(map(json.loads, loop.log.splitlines()))
    (created,) = (entry for entry in entries if "new resource" in entry["msg"])
    assert (
        created.items()
        >= {"level": "info", "kind": "Widget", "namespace": kube.namespace, "name": "one"}.items()
    )


@pytest.fixture
def prometheus(clients, testbed, tmp_path):
    """Scrapes a port as the ServiceMonitor would, and evaluates the shipped rules."""
    target, own = free_port(), free_port()
    job = {
        "job_name": "template-reconciler",
        "honor_labels": True,
        "static_configs": [{"targets": [f"127.0.0.1:{target}"]}],
    }
    often = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    (tmp_path / "rules.yaml").write_text(json.dumps(RULES))
    (tmp_path / "prometheus.yml").write_text(
        json.dumps({"global": often, "rule_files": ["rules.yaml"], "scrape_configs": [job]})
    )
    check = ["promtool", "check", "rules", "--lint-fatal", "rules.yaml"]
    subprocess.run(check, cwd=tmp_path, env=testbed.environment(), check=True)
    server = subprocess.Popen(
        ["prometheus", f"--web.listen-address=127.0.0.1:{own}", "--log.level=error"], cwd=tmp_path
    )

    def query(expression):
        answer = fetch(own, f"/api/v1/query?query={expression}")
        assert answer.ok
        return answer.json()["data"]["result"]

    yield target, query
    server.kill()
    server.wait()


def test_prometheus_scrapes_every_metric_that_the_rules_use_and_an_alert_starts(
    kube, fleet, start_loop, prometheus
):
    port, query = prometheus
    flags = [
        f"--listen=127.0.0.1:{port}",
        "--leader-elect",
        "--max-updating=1",
        f"--installation={kube.namespace}/a",
    ]
    start_loop(fleet.write_pack("good"), flags=flags)
    fleet.create(2)
    fleet.wait_until_all_run("good", 2)
    kube.delete("ConfigMap", "r0")
    digest = kube.get("Sample", "r0")["status"]["packDigest"]
    for expression in (
        'template_reconciler_drift_repairs_total{controller="sample"} == 1',
        f'template_reconciler_resource_ready{{namespace="{kube.namespace}",name="r1"}} == 1',
        f'template_reconciler_pack_info{{digest="{digest}"}}',
        'controller_runtime_reconcile_total{result="success"} >= 3',
        "controller_runtime_reconcile_time_seconds_count >= 3",
        'workqueue_depth{name="sample"} == 0',
        'rest_client_requests_total{method="PATCH",code="201"} == 3',
        *set(re.findall(r"\b[a-z]+(?:_[a-z]+){2,}\b", json.dumps(RULES))),
    ):
        eventually(lambda: query(expression))  # noqa: B023
    served, environment = fetch(port, "/metrics").content, kube.cluster.environment()
    subprocess.run(["promtool", "check", "metrics"], input=served, env=environment, check=True)
    fleet.write_pack("fatal")
    eventually(lambda: query('ALERTS{alertname="TemplateReconcilerRolloutHalted"}'))
    assert not query('ALERTS{alertname="TemplateReconcilerHasNoLeader"}')


def test_one_kind_in_two_groups_has_metrics_for_each(kube, start_loop, tmp_path):
    groups, port = ["left.example.com", "right.example.com"], free_port()
    packs = [write_pack(tmp_path / group, "", kind="Twin", resource={"group": group}) for group in groups]
    start_loop(*packs, WIDGET, flags=[f"--listen=127.0.0.1:{port}"])

    def labels(metric):
        return set(re.findall(rf'(?m)^{metric}\{{controller="(.*?)"', fetch(port, "/metrics").text))

    expected = {"widget", *(f"twin.{group}" for group in groups)}
    eventually(lambda: labels("template_reconciler_pack_info") == expected)
    assert labels("controller_runtime_reconcile_errors_total") == expected
