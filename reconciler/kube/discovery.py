"""API discovery: finds the URL path and the scope of a kind."""

import asyncio
from collections import defaultdict
from typing import NamedTuple
from urllib.parse import quote

from reconciler.kube.errors import KindNotInstalled
from reconciler.kube.transport import Transport
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Kind, Manifest, dig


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
        self._has_conditions: dict[Kind, bool] = {}
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def endpoint(self, kind: Kind) -> Endpoint:
        if kind not in self._known:
            async with self._locks[kind.api_version]:
                if kind not in self._known:
                    await self._load(kind.api_version)
        if kind not in self._known:
            raise KindNotInstalled(404, f"the cluster has no kind {kind}: install its CRD")
        return self._known[kind]

    async def kind_called(self, group: str, lower_case_name: str) -> Kind | None:
        """None if the server does not serve it, in any version."""
        served = await self._document(f"/apis/{quote(group, safe='')}")
        for version in served.get("versions", ()):
            for entry in (await self._document(_root(version["groupVersion"]))).get("resources") or ():
                if "/" not in entry["name"] and entry["kind"].lower() == lower_case_name:
                    return Kind(version["groupVersion"], entry["kind"])
        return None

    async def has_conditions(self, kind: Kind) -> bool | None:
        """Whether its schema has `status.conditions`. None while that is not published, as for a new CRD."""
        if kind not in self._has_conditions:
            document = await self._document(f"/openapi/v3{_root(kind.api_version)}")
            schemas = dig(document, "components", "schemas", default={})
            for schema in schemas.values():
                for name in schema.get("x-kubernetes-group-version-kind", ()):
                    conditions = dig(schema, "properties", "status", "properties", "conditions")
                    self._has_conditions[Kind(kind.api_version, name["kind"])] = conditions is not None
        return self._has_conditions.get(kind)

    def known_plural(self, kind: Kind) -> str:
        return self._known[kind].plural if kind in self._known else kind.name

    def forget(self, kind: Kind) -> None:
        self._known.pop(kind, None)
        self._has_conditions.pop(kind, None)

    async def _document(self, path: str) -> Manifest:
        """Empty if the server has none."""
        try:
            document: Manifest = await self._transport.request("GET", path)
        except ApiError as error:
            if error.code == 404:
                return {}
            raise
        return document

    async def _load(self, api_version: str) -> None:
        for entry in (await self._document(_root(api_version))).get("resources") or ():
            if "/" not in entry["name"]:
                kind = Kind(api_version, entry["kind"])
                self._known[kind] = Endpoint(kind, entry["name"], entry["namespaced"])
