"""API discovery: finds the URL path and the scope of a kind."""

import asyncio
from collections import defaultdict
from typing import NamedTuple
from urllib.parse import quote

from reconciler.kube.errors import KindNotInstalled
from reconciler.kube.transport import Transport
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Kind, Manifest, dig

_ALL_GROUPS = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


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
        self._status_fields: dict[Kind, frozenset[str]] = {}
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

    async def kinds_called(self, name: str) -> list[Kind]:
        """Those outside the core group, by any name that kubectl would take."""
        word, _, wanted_group = name.lower().partition(".")
        listing = await self._transport.request("GET", "/apis", accept=_ALL_GROUPS)
        kinds: dict[tuple[str, str], Kind] = {}
        for group, version in (
            (item["metadata"]["name"], each) for item in listing["items"] for each in item["versions"]
        ):
            for entry in version.get("resources") or ():
                kind = Kind(f"{group}/{version['version']}", dig(entry, "responseKind", "kind", default=""))
                if word in (
                    entry["resource"],
                    kind.name.lower(),
                    *entry.get("shortNames", ()),
                ) and wanted_group in ("", group):
                    kinds.setdefault(kind.group_kind, kind)
        return list(kinds.values())

    async def has_conditions(self, kind: Kind) -> bool | None:
        return await self.has_status_field(kind, "conditions")

    async def has_status_field(self, kind: Kind, field: str) -> bool | None:
        """None while its schema is not published, as for a new CRD."""
        if kind not in self._status_fields:
            document = await self._document(f"/openapi/v3{_root(kind.api_version)}")
            schemas = dig(document, "components", "schemas", default={})
            for schema in schemas.values():
                for name in schema.get("x-kubernetes-group-version-kind", ()):
                    fields = dig(schema, "properties", "status", "properties", default={})
                    self._status_fields[Kind(kind.api_version, name["kind"])] = frozenset(fields)
        return field in self._status_fields[kind] if kind in self._status_fields else None

    def known_plural(self, kind: Kind) -> str:
        return self._known[kind].plural if kind in self._known else kind.name

    def forget(self, kind: Kind) -> None:
        self._known.pop(kind, None)
        self._status_fields.pop(kind, None)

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
