"""The API's verbs, on plain dicts. Every write names the version of the object that it was meant for."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import NamedTuple

from reconciler.kube import errors
from reconciler.kube.credentials import Credentials
from reconciler.kube.discovery import Discovery
from reconciler.kube.transport import JSON, Transport, open_transport
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.kinds import EVENT
from reconciler.manifests.names import FIELD_MANAGER, READABLE_BY
from reconciler.manifests.objects import Json, Kind, Manifest, annotation
from reconciler.manifests.queries import Query

PAGE_SIZE = 500
# Small, because each page arrives with its annotations before it is cut down to versions.
_METADATA_PAGE_SIZE = 50
_METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"
# No object has this version, and the server ignores a version when it creates.
# So an apply that carries it creates the object, or fails with 409 if the name is taken.
_ONLY_IF_ABSENT = {"resourceVersion": "1"}


class Page(NamedTuple):
    items: list[Manifest]
    version: str


def _preconditions(seen: Manifest) -> Manifest:
    return {key: seen["metadata"][key] for key in ("uid", "resourceVersion")}


def _version_of(item: Manifest) -> Manifest:
    """What a Query needs, and the version. Other annotations go: kubectl copies whole objects into one."""
    kept, consent = ("name", "namespace", "uid", "resourceVersion", "labels"), annotation(item, READABLE_BY)
    metadata = {key: value for key, value in item["metadata"].items() if key in kept}
    return {"metadata": metadata | {"annotations": {READABLE_BY: consent}}}


def _write_options(dry_run: bool) -> dict[str, str]:
    return {"fieldManager": FIELD_MANAGER, "fieldValidation": "Strict"} | (
        {"dryRun": "All"} if dry_run else {}
    )


class Client:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.discovery = Discovery(transport)

    async def get(self, kind: Kind, namespace: str, name: str) -> Manifest | None:
        path = (await self.discovery.endpoint(kind)).path(namespace, name)
        try:
            live: Manifest = await self.transport.request("GET", path)
        except ApiError as error:
            if error.code == 404:
                return None
            raise
        return live

    async def pages(
        self,
        kind: Kind,
        namespace: str = "",
        selector: str = "",
        name: str = "",
        *,
        versions_only: bool = False,
    ) -> AsyncIterator[Page]:
        path = (await self.discovery.endpoint(kind)).path(namespace)
        query = {"limit": str(_METADATA_PAGE_SIZE if versions_only else PAGE_SIZE), "labelSelector": selector}
        if name:
            query["fieldSelector"] = f"metadata.name={name}"
        while True:
            page = await self.transport.request(
                "GET", path, query, accept=_METADATA.format("List") if versions_only else JSON
            )
            if not (isinstance(page, dict) and "items" in page):
                raise ApiError(0, f"the server's answer is not a list of {kind}")
            identity = {"apiVersion": kind.api_version, "kind": kind.name}
            items = (_version_of(item) if versions_only else item for item in page["items"] or ())
            yield Page([identity | item for item in items], page["metadata"]["resourceVersion"])
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    async def list_all(
        self, kind: Kind, namespace: str = "", selector: str = "", name: str = ""
    ) -> list[Manifest]:
        return [item async for page in self.pages(kind, namespace, selector, name) for item in page.items]

    async def find(self, query: Query) -> list[Manifest]:
        """Sorted by name, and at most one over the limit. Without its consent, only metadata is fetched."""
        kind, namespace = query.kind, query.namespace
        if (await self.discovery.endpoint(kind)).is_namespaced != bool(namespace):
            scope = "Cluster" if namespace else "Namespaced"
            raise ApiError(0, f"the cluster has {kind} with another scope: give its read scope: {scope}")
        found: Sequence[Manifest | None]
        if query.reader:
            names = [item["metadata"]["name"] for item in await self._first_matches(query)]
            found = [await self.get(kind, namespace, name) for name in names]
        elif query.labels:
            found = await self._first_matches(query)
        else:
            found = [await self.get(kind, namespace, query.name)]
        matches = (item for item in found if item and query.matches(item))
        return sorted(matches, key=lambda item: item["metadata"]["name"])

    async def _first_matches(self, query: Query) -> list[Manifest]:
        matches: list[Manifest] = []
        async for page in self.pages(
            query.kind, query.namespace, query.selector, query.name, versions_only=bool(query.reader)
        ):
            matches += filter(query.matches, page.items)
            if len(matches) > query.limit:
                break
        return matches[: query.limit + 1]

    async def events_about(self, seen: Manifest) -> list[Manifest]:
        path = (await self.discovery.endpoint(EVENT)).path(seen["metadata"].get("namespace", ""))
        query = {"fieldSelector": f"involvedObject.uid={seen['metadata']['uid']}"}
        return list((await self.transport.request("GET", path, query))["items"] or ())

    async def watch(
        self,
        kind: Kind,
        namespace: str,
        selector: str,
        name: str = "",
        *,
        since: str,
        seconds: int,
        silence: float,
        versions_only: bool = False,
    ) -> AsyncGenerator[tuple[str, Manifest], None]:
        path = (await self.discovery.endpoint(kind)).path(namespace)
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "labelSelector": selector,
            "resourceVersion": since,
            "timeoutSeconds": str(seconds),
        } | ({"fieldSelector": f"metadata.name={name}"} if name else {})
        async with aclosing(
            self.transport.stream(path, query, silence, _METADATA.format("") if versions_only else JSON)
        ) as events:
            async for event in events:
                if event["type"] == "ERROR":
                    raise errors.from_status(event["object"].get("code", 500), event["object"])
                yield event["type"], _version_of(event["object"]) if versions_only else event["object"]

    async def apply(
        self,
        body: Manifest,
        seen: Manifest | None,
        *,
        dry_run: bool = False,
        subresource: str = "",
        manager: str = FIELD_MANAGER,
    ) -> Manifest:
        """A forced server-side apply over the version `seen`. If that is None, it only creates."""
        path = await self._path(body) + (f"/{subresource}" if subresource else "")
        guarded = body | {"metadata": body["metadata"] | (_preconditions(seen) if seen else _ONLY_IF_ABSENT)}
        query = _write_options(dry_run) | {"force": "true", "fieldManager": manager}
        result: Manifest = await self.transport.request(
            "PATCH", path, query, guarded, "application/apply-patch+yaml"
        )
        return result

    async def create(self, body: Manifest, *, dry_run: bool = False) -> Manifest:
        path = (await self.discovery.endpoint(Kind.of(body))).path(body["metadata"].get("namespace", ""))
        result: Manifest = await self.transport.request("POST", path, _write_options(dry_run), body)
        return result

    async def merge_patch(self, seen: Manifest, patch: Manifest, *, dry_run: bool = False) -> Manifest:
        guarded = patch | {
            "metadata": patch.get("metadata", {}) | {"resourceVersion": seen["metadata"]["resourceVersion"]}
        }
        return await self._patch(seen, guarded, "application/merge-patch+json", dry_run=dry_run)

    async def rewrite(self, seen: Manifest, replacement: Manifest, *, dry_run: bool = False) -> Manifest:
        """Replaces an object by a patch, to need no `update` verb. `replacement` has `seen`'s version."""
        operations = [{"op": "remove", "path": f"/{key}"} for key in seen if key not in replacement]
        operations += [{"op": "add", "path": f"/{key}", "value": value} for key, value in replacement.items()]
        return await self._patch(seen, operations, "application/json-patch+json", dry_run=dry_run)

    async def delete(self, seen: Manifest, *, dry_run: bool = False, propagation: str = "Background") -> None:
        options: Manifest = {"preconditions": _preconditions(seen), "propagationPolicy": propagation}
        # The server obeys the body; the query is what an audit log shows.
        options |= {"dryRun": ["All"]} if dry_run else {}
        try:
            await self.transport.request(
                "DELETE", await self._path(seen), {"dryRun": "All"} if dry_run else {}, options
            )
        except ApiError as error:
            if error.code != 404:
                raise

    async def _patch(self, seen: Manifest, patch: Json, content_type: str, *, dry_run: bool) -> Manifest:
        path = await self._path(seen)
        result: Manifest = await self.transport.request(
            "PATCH", path, _write_options(dry_run), patch, content_type
        )
        return result

    async def _path(self, manifest: Manifest) -> str:
        metadata = manifest["metadata"]
        return (await self.discovery.endpoint(Kind.of(manifest))).path(
            metadata.get("namespace", ""), metadata["name"]
        )


@asynccontextmanager
async def connect(credentials: Credentials) -> AsyncIterator[Client]:
    async with open_transport(credentials) as transport:
        yield Client(transport)
