import asyncio
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from reconciler.daemon.process import Daemon, Duties
from reconciler.daemon.sources.feed import Feed
from reconciler.kube.client import connect
from reconciler.kube.credentials import Credentials
from reconciler.kube.informer import Timing
from reconciler.loop.controller import Controller
from reconciler.loop.manager import Options
from reconciler.loop.reconcile import Pass
from reconciler.packs.settings import load_settings
from tests.support.loop import install_crds
from tests.support.objects import secret
from tests.support.packs import WIDGET, sample, widget, write_pack
from tests.support.waiting import steadily, until

COPIES_A_SECRET = """
apiVersion: v1
kind: Secret
metadata: {name: copy}
data: {{ reads.source.data }}
"""


@pytest.fixture
def calls(monkeypatch):
    """Counts the resyncs, as `_serve`, and the passes among them, as `run`."""
    counted = Counter()

    def count(owner, name):
        method = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *given, **named: counted.update([name]) or method(*given, **named)
        )

    count(Controller, "_serve")
    count(Pass, "run")
    return counted


async def resyncs(calls, count):
    before = calls["_serve"]
    await until(lambda: calls["_serve"] > before + count)


@asynccontextmanager
async def at_rest(kube, calls, pack, resource):
    install_crds(kube, pack)
    kube.create(resource)
    options = Options(0.05, Timing(), [kube.namespace], "", False, load_settings())
    async with connect(Credentials(kube.cluster.kubeconfig)) as client, asyncio.TaskGroup() as tasks:
        daemon = Daemon(client, Feed([pack], None, None), options, Duties())
        tasks.create_task(daemon.run())
        await asyncio.to_thread(kube.wait_for, resource["kind"], "one")
        await until(kube.events)
        await resyncs(calls, 2)
        yield
        daemon.stop()


async def test_ten_resyncs_make_no_request_and_render_nothing(kube, calls):
    async with at_rest(kube, calls, WIDGET, widget()):
        audit, passes = kube.audit(), calls["run"]
        await resyncs(calls, 10)
        assert (audit.summary(), calls["run"]) == ([], passes)
        kube.delete("Service", "one")
        await until(lambda: "patch services/one" in audit.summary())


async def test_a_resync_makes_up_for_every_missed_trigger(kube, calls, monkeypatch, tmp_path):
    reads = {"source": {"apiVersion": "v1", "kind": "Secret", "name": "source"}}
    pack = write_pack(tmp_path, COPIES_A_SECRET, owns=["v1/Secret"], kind="Mirror", reads=reads)
    kube.create(secret("source", word="first"))
    monkeypatch.setattr(Controller, "wake", lambda *_: None)

    def is_in_order():
        is_copied = kube.get("Secret", "copy")["data"] == kube.get("Secret", "source")["data"]
        return is_copied and kube.condition("Mirror", "one")["status"] == "True"

    async with at_rest(kube, calls, pack, sample(kind="Mirror")):
        for disturb in (
            lambda: kube.delete("Secret", "copy"),
            lambda: kube.delete("Secret", "copy"),
            lambda: kube.patch("Secret", "copy", {"stringData": {"word": "edited"}}),
            lambda: kube.patch("Secret", "source", {"stringData": {"word": "second"}}),
            lambda: kube.patch("Mirror", "one", {"spec": {"new": "field"}}),
            lambda: kube.patch("Mirror", "one", {"status": {"conditions": []}}, subresource="status"),
        ):
            disturb()
            await until(is_in_order)
            await resyncs(calls, 3)


def test_a_restart_makes_no_write(kube, start_loop):
    loop = start_loop(WIDGET)
    kube.create(widget())
    kube.wait_for("Widget", "one")
    loop.stop()
    audit = kube.audit()
    again = start_loop(WIDGET, flags=["--once"])
    assert again.wait() == 0
    assert "1 ready" in again.log
    assert {request.split()[0] for request in audit.summary()} == {"list"}


def test_our_own_write_is_not_repeated_while_the_watch_lags(kube, start_loop, proxy):
    proxy.withhold = "."
    install_crds(kube, WIDGET)
    kube.create(widget())
    audit = kube.audit()
    loop = start_loop(WIDGET, resync="50ms", flags=["--relist=1h"], kubeconfig=proxy.kubeconfig)
    kube.wait_for("Widget", "one", "Progressing")
    steadily(lambda: len(audit.summary()) <= 11)
    loop.stop()
    patches = sorted(
        request for request in audit.summary() if not request.startswith(("list", "create events"))
    )
    assert patches == [
        "patch configmaps/one",
        "patch serviceaccounts/one",
        "patch services/one",
        "patch statefulsets/one",
        "patch widgets/one/status",
    ]
