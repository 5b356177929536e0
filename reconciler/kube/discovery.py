"""From a kind to its address."""

import asyncio
from collections import defaultdict
from typing import NamedTuple
from urllib.parse import quote

from reconciler.kube.errors import KindNotInstalled
from reconciler.kube.transport import Transport
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Kind


def _root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


class Endpoint(NamedTuple):
    kind: Kind
    plural: str
    is_namespaced: bool

    def path(self, namespace: str = "", name: str = "") -> str:
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace and self.is_namespaced else ""
        collection = f"{_root(self.kind.api_version)}{scope}/{self.plural}"
        return f"{collection}/{quote(name, safe='')}" if name else collection


class Discovery:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._known: dict[Kind, Endpoint] = {}
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def endpoint(self, kind: Kind) -> Endpoint:
        if kind not in self._known:
            async with self._locks[kind.api_version]:
                if kind not in self._known:
                    await self._load(kind.api_version)
        if kind not in self._known:
            raise KindNotInstalled(404, f"the cluster has no kind {kind}: install its CRD")
        return self._known[kind]

    def known_plural(self, kind: Kind) -> str:
        return self._known[kind].plural if kind in self._known else kind.name

    def forget(self, kind: Kind) -> None:
        self._known.pop(kind, None)

    async def _load(self, api_version: str) -> None:
        try:
            listing = await self._transport.request("GET", _root(api_version))
        except ApiError as error:
            if error.code == 404:
                return
            raise
        for entry in listing.get("resources") or ():
            if "/" not in entry["name"]:
                kind = Kind(api_version, entry["kind"])
                self._known[kind] = Endpoint(kind, entry["name"], entry["namespaced"])
