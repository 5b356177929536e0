import asyncio

from reconciler.daemon.feed import Feed
from reconciler.daemon.process import Daemon, Duties
from reconciler.kube.client import connect
from reconciler.kube.credentials import Credentials
from reconciler.kube.informer import Timing
from reconciler.loop.manager import Options
from reconciler.loop.reconcile import Pass
from reconciler.packs.settings import load_settings
from tests.support.loop import install_crds
from tests.support.packs import WIDGET, widget
from tests.support.waiting import eventually, steadily


async def test_ten_resyncs_make_no_request(kube, monkeypatch):
    passes = []
    run = Pass.run
    monkeypatch.setattr(
        Pass, "run", lambda self, *given, **named: passes.append(self) or run(self, *given, **named)
    )
    install_crds(kube, WIDGET)
    kube.create(widget())
    options = Options(0.05, Timing(), [kube.namespace], "", False, load_settings())
    async with connect(Credentials(kube.cluster.kubeconfig)) as client:
        daemon = Daemon(client, Feed([WIDGET], None, None), options, Duties())
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(daemon.run())
            await asyncio.to_thread(kube.wait_for, "Widget", "one")
            await asyncio.to_thread(eventually, kube.events)
            settled = len(passes) + 2
            await asyncio.to_thread(eventually, lambda: len(passes) > settled)
            audit, before = kube.audit(), len(passes)
            await asyncio.to_thread(eventually, lambda: len(passes) > before + 10)
            assert audit.summary() == []

            kube.delete("Service", "one")
            await asyncio.to_thread(eventually, lambda: "patch services/one" in audit.summary())
            daemon.stop()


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
