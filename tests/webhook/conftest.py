import pytest
from aiohttp.test_utils import TestClient, TestServer

from reconciler.kube.client import Client
from reconciler.kube.informer import Timing
from reconciler.loop.manager import Manager, Options
from reconciler.packs.settings import load_settings
from reconciler.webhook import verdict
from reconciler.webhook.configuration import PATH
from reconciler.webhook.server import Handler
from tests.support.waiting import DEADLINE


class Webhook:
    """The handler on loopback, in a process that has no cluster at all."""

    def __init__(self, *packs, selector="", seconds=DEADLINE):
        self.manager = Manager(
            Client(None), Options(300, Timing(relist=300), (), selector, True, load_settings())
        )
        self.manager.serve(packs)
        self.handler = Handler(self.manager, seconds)
        self.http = TestClient(TestServer(self.handler.application()))

    async def send(self, new, old=None, **more):
        pack = next(pack for pack in self.manager.packs if pack.kind.name == new["kind"])
        request = {
            "uid": "1",
            "resource": {"group": pack.kind.group, "resource": pack.plural},
            "operation": "UPDATE" if old else "CREATE",
            "name": new["metadata"]["name"],
            "object": _stored(new | ({"status": old["status"]} if old and "status" in old else {})),
            "oldObject": old and _stored(old),
        }
        return await self.http.post(PATH, json={"request": request | more})

    async def ask(self, new, old=None, **more):
        return (await (await self.send(new, old, **more)).json())["response"]

    async def refusal(self, new, old=None, **more):
        response = await self.ask(new, old, **more)
        assert not response["allowed"], response
        return response["status"]["message"]

    async def warnings(self, new, old=None, **more):
        response = await self.ask(new, old, **more)
        assert response["allowed"], response
        return response["warnings"]

    def count(self, result, controller="sample"):
        labels = {"controller": controller, "result": result}
        registry = self.manager.services.metrics.registry
        return registry.get_sample_value("template_reconciler_webhook_requests_total", labels)


def _stored(resource):
    return resource | {"metadata": {"namespace": "ns", "uid": "u", "generation": 1} | resource["metadata"]}


@pytest.fixture
async def serve(monkeypatch):
    # Nearly all that a pass has, for a slow machine.
    monkeypatch.setattr(verdict, "_RENDER_SECONDS", 1.9)
    started = []

    async def serve(*packs, **options):
        started.append(Webhook(*packs, **options))
        await started[-1].http.start_server()
        return started[-1]

    yield serve
    for webhook in started:
        await webhook.http.close()
