import asyncio
import logging
import weakref
from contextlib import asynccontextmanager
from itertools import pairwise

import pytest

from reconciler.kube import client as client_module
from reconciler.kube import credentials
from reconciler.kube.cache import Cache, Subscriber
from reconciler.kube.client import connect
from reconciler.kube.credentials import Credentials
from reconciler.kube.errors import KindNotInstalled
from reconciler.kube.informer import Informer, Scope, Timing
from reconciler.kube.store import Store
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.kinds import SECRET
from reconciler.manifests.objects import Kind
from tests.support.objects import config_map, secret
from tests.support.waiting import until


@asynccontextmanager
async def watching(kube, kubeconfig, listener=lambda old, new: None, **timing):
    async with connect(Credentials(kubeconfig)) as client:
        store = Store(lambda manifest: None, listener)
        informer = Informer(client, Scope(SECRET, kube.namespace), store, Timing(**timing), lambda: None)
        task = asyncio.create_task(informer.run())
        yield informer
        assert not task.done()
        task.cancel()


def names(informer):
    return sorted(name for _, name in informer.store.all_keys())


async def test_after_410_it_lists_in_pages_and_swaps_the_cache_whole(kube, proxy, monkeypatch):
    monkeypatch.setattr(client_module, "PAGE_SIZE", 2)
    for name in "abcde":
        kube.create(secret(name))
    seen = []
    listener = lambda old, new: seen.append(((old or new).key[1], new is not None, names(informer)))  # noqa: E731
    async with watching(kube, proxy.kubeconfig, listener) as informer:
        await until(lambda: proxy.count("watch=true") == 1)
        kube.patch("Secret", "e", {"type": "Opaque", "metadata": {"labels": {"watched": "yes"}}})
        await until(lambda: len(seen) == 6)
        proxy.withhold = "."
        kube.delete("Secret", "a")
        kube.create(secret("f"))
        seen.clear()
        proxy.expire_watches()
        await until(lambda: len(seen) == 2)
    assert seen == [("a", False, list("bcdef")), ("f", True, list("bcdef"))]
    assert proxy.count("continue=") == 4


async def test_a_silent_connection_is_reopened_where_it_left_off(kube, proxy):
    proxy.withhold = "."
    async with watching(kube, proxy.kubeconfig, silence=0.5) as informer:
        await informer.tried.wait()
        kube.create(secret("missed"))
        await until(lambda: proxy.count("watch=true&allowWatchBookmarks=true") >= 2)
        assert names(informer) == []
        proxy.withhold = None
        await until(lambda: names(informer) == ["missed"])
    assert proxy.count("limit=") == 1


async def test_an_event_of_more_than_a_mebibyte_arrives(kube):
    async with watching(kube, kube.cluster.kubeconfig) as informer:
        await informer.tried.wait()
        kube.create(secret("big", key="x" * 1_000_000))
        entry = await until(lambda: informer.store.get((kube.namespace, "big")))
    assert len(entry.json) > 1 << 20


@pytest.mark.parametrize("status", [403, 500, 503])
@pytest.mark.parametrize("refused", ["limit=", "watch=true"])
async def test_a_refusal_backs_off_is_said_once_and_ends(kube, proxy, caplog, status, refused):
    rule = proxy.add(refused, status=status, times=4)
    async with watching(kube, proxy.kubeconfig) as informer:
        await until(lambda: len(rule.hits) == 4)
        kube.create(secret("late"))
        await until(lambda: names(informer) == ["late"])
    assert rule.hits[-1] - rule.hits[0] >= 0.1 + 0.2 + 0.4
    assert [record.levelno for record in caplog.records if "cannot watch" in record.message] == [
        logging.WARNING
    ]


async def test_retry_after_is_obeyed(kube, proxy):
    rule = proxy.add("limit=", status=429, headers={"Retry-After": "1"}, times=3)
    async with watching(kube, proxy.kubeconfig):
        await until(lambda: len(rule.hits) == 3)
    assert all(later - earlier >= 1 for earlier, later in pairwise(rule.hits))


@pytest.mark.parametrize("trigger", ["age", "refusal"])
async def test_a_rotated_service_account_token_is_picked_up(kube, tmp_path, monkeypatch, trigger):
    rule = {"apiGroups": [""], "resources": ["secrets"], "verbs": ["list", "watch"]}
    kube.create(secret("visible"))
    (tmp_path / "ca.crt").symlink_to(kube.authority)
    (tmp_path / "token").write_text(kube.service_account("without-rights") if trigger == "age" else "expired")
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setattr(credentials, "_RELOAD_SECONDS", 0.5 if trigger == "age" else 3600)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", kube.server.rpartition(":")[2])
    async with watching(kube, None) as informer:
        await informer.tried.wait()
        assert informer.error.code == (403 if trigger == "age" else 401)
        (tmp_path / "token").write_text(kube.service_account("rotated", rule))
        await until(lambda: names(informer) == ["visible"])


async def test_an_apply_with_nothing_seen_never_overwrites(kube):
    body = config_map(key="first") | {"metadata": {"name": "child", "namespace": kube.namespace}}
    async with connect(Credentials(kube.cluster.kubeconfig)) as client:
        await client.apply(body, None)
        with pytest.raises(ApiError, match="has been modified"):
            await client.apply(body | {"data": {"key": "second"}}, None)
    assert kube.get("ConfigMap", "child")["data"] == {"key": "first"}


async def test_the_error_of_a_kind_that_is_not_installed_keeps_nothing_of_those_who_ask(kube):
    class Facts:
        pass

    def one_pass():
        facts = Facts()
        try:
            cache.require_filled(kind)
        except KindNotInstalled:
            return weakref.ref(facts)

    kind = Kind("absent.example.com/v1", "Absent")
    async with connect(Credentials(kube.cluster.kubeconfig)) as client:
        cache = Cache(client, [kube.namespace], "", Timing(), lambda manifest: None)
        cache.subscribe("test", {kind: Subscriber(lambda old, new: None, lambda: None)})
        task = asyncio.create_task(cache.run())
        await cache.wait_until_tried([kind])
        assert one_pass()() is None
        task.cancel()
