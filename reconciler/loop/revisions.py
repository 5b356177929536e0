"""The revisions of packs that are in use, kept in the cluster so that they outlast this process."""

import asyncio
import base64
import gzip
import zlib
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass

import orjson

from reconciler.kube.cache import Cache, Subscriber
from reconciler.kube.client import Client
from reconciler.kube.informer import Timing
from reconciler.manifests import names
from reconciler.manifests.kinds import REVISION
from reconciler.manifests.objects import Manifest, annotation, dig, timestamp
from reconciler.manifests.problems import InputError
from reconciler.packs.charts.files import from_archive, to_archive
from reconciler.packs.loader import load_pack
from reconciler.packs.pack import Pack

_INSTALLATION = names.PREFIX + "installation"
_KIND = names.PREFIX + "pack-kind"
_DIGEST = names.PREFIX + "pack-digest"
_SINCE = names.PREFIX + "current-since"
# The newest revisions are kept even if unused: a resource that is not cached yet may use one.
_ALWAYS_KEPT = 3


@dataclass(frozen=True)
class Installation:
    """One deployment of the reconciler: the namespace and name of its Lease and stored revisions."""

    namespace: str
    name: str


def _kind_label(pack: Pack) -> str:
    return names.owner_kind_label(pack.kind.group, pack.kind.name)


def _label(revision: Manifest, key: str) -> str:
    return str(dig(revision, "metadata", "labels", key, default=""))


class Revisions:
    """Methods raise ApiError while the stored revisions cannot be listed."""

    def __init__(self, client: Client, installation: Installation, timing: Timing) -> None:
        self._client, self._installation = client, installation
        selector = f"{_INSTALLATION}={installation.name}"
        self.cache = Cache(client, [installation.namespace], selector, timing, lambda _: None)
        self._loaded: dict[str, Pack | None] = {}
        self.on_change(self, lambda: None)

    def on_change(self, who: Hashable, listener: Callable[[], None] | None) -> None:
        subscribers = {REVISION: Subscriber(lambda *_: listener(), listener)} if listener else {}
        self.cache.subscribe(who, subscribers)

    def current_since(self, pack: Pack) -> str | None:
        """When the pack became the newest stored revision of its kind, or None if it is not."""
        newest = next(iter(self._of(pack)), None)
        return annotation(newest, _SINCE) if newest and _label(newest, _DIGEST) == pack.digest else None

    async def packs_like(self, pack: Pack) -> dict[str, Pack]:
        loaded = [await self._load(revision) for revision in self._of(pack)]
        return {earlier.digest: earlier for earlier in loaded if earlier}

    async def newest_of_each_kind(self) -> list[Pack]:
        newest = {_label(revision, _KIND): revision for revision in reversed(self._all())}
        return [pack for revision in newest.values() if (pack := await self._load(revision))]

    async def make_current(self, pack: Pack) -> None:
        if self.current_since(pack):
            return
        stored = self._of(pack)
        newest = {"revision": stored[0]["revision"] + 1 if stored else 1}
        annotations = {"annotations": {_SINCE: timestamp()}}
        if earlier := next((item for item in stored if _label(item, _DIGEST) == pack.digest), None):
            self.cache.record(await self._client.merge_patch(earlier, newest | {"metadata": annotations}))
            return
        metadata = annotations | {
            "name": f"{self._installation.name}-{pack.plural}-{pack.digest}",
            "namespace": self._installation.namespace,
            "labels": {
                _INSTALLATION: self._installation.name,
                _KIND: _kind_label(pack),
                _DIGEST: pack.digest,
            },
        }
        data = {"gzippedFiles": base64.b64encode(gzip.compress(orjson.dumps(pack.texts))).decode()}
        if pack.chart_files:
            data["chartFiles"] = base64.b64encode(
                await asyncio.to_thread(to_archive, pack.chart_files)
            ).decode()
        body = {"apiVersion": REVISION.api_version, "kind": REVISION.name, "metadata": metadata}
        self.cache.record(await self._client.create(body | newest | {"data": data}))

    async def drop_unused(self, pack: Pack, in_use: Callable[[], Collection[str | None]]) -> None:
        if old := self._of(pack)[_ALWAYS_KEPT:]:
            used = in_use()
            await self._drop([revision for revision in old if _label(revision, _DIGEST) not in used])

    async def drop_all_but_those_of(self, packs: Collection[Pack]) -> None:
        kinds = set(map(_kind_label, packs))
        await self._drop([revision for revision in self._all() if _label(revision, _KIND) not in kinds])

    async def _drop(self, revisions: list[Manifest]) -> None:
        for revision in revisions:
            await self._client.delete(revision)
            self.cache.record_deletion(revision)
            self._loaded.pop(revision["metadata"]["uid"], None)

    def _all(self) -> list[Manifest]:
        """The newest first."""
        self.cache.require_filled(REVISION)
        stored = [entry.load() for entry in self.cache.in_group(REVISION, None, None)]
        return sorted(stored, key=lambda revision: -revision["revision"])

    def _of(self, pack: Pack) -> list[Manifest]:
        return [revision for revision in self._all() if _label(revision, _KIND) == _kind_label(pack)]

    async def _load(self, revision: Manifest) -> Pack | None:
        uid = revision["metadata"]["uid"]
        if uid not in self._loaded:
            self._loaded[uid] = await asyncio.to_thread(_unpack, revision)
        return self._loaded[uid]


def _unpack(revision: Manifest) -> Pack | None:
    """The stored pack, or None if it is damaged or in a format that this release does not know."""
    try:
        texts = orjson.loads(gzip.decompress(base64.b64decode(revision["data"]["gzippedFiles"])))
        files = {name: text.encode() for name, text in texts.items()}
        if "chartFiles" in revision["data"]:
            files |= from_archive(base64.b64decode(revision["data"]["chartFiles"]), "")
        pack = load_pack(files, f"revision {_label(revision, _DIGEST)}")
    except (InputError, AttributeError, LookupError, TypeError, ValueError, OSError, EOFError, zlib.error):
        return None
    return pack if pack.digest == _label(revision, _DIGEST) else None
