"""Migrates a kind's stored resources, and then tells its CRD that no other version is stored."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from reconciler.engine.stored_status import StoredStatus
from reconciler.kube.backoff import backoff
from reconciler.kube.client import Client
from reconciler.kube.errors import KindNotInstalled
from reconciler.manifests import names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.kinds import CRD
from reconciler.manifests.objects import Json, Kind, Manifest, ObjectId, dig
from reconciler.manifests.problems import InputError, Problem
from reconciler.migration import resource
from reconciler.migration.managed_fields import MIGRATION_MANAGER, given_back, renamed_path
from reconciler.migration.resource import Rewrite
from reconciler.packs.install.crd import build_crd
from reconciler.packs.install.crd_update import lacks_fields
from reconciler.packs.pack import Pack
from reconciler.plan import fieldsets

_ATTEMPTS = 10

T = TypeVar("T")


@dataclass
class KindMigration:
    client: Client
    pack: Pack
    # Empty for all.
    namespace: str
    dry_run: bool
    say: Callable[[str], None]
    changed: int = 0
    problems: list[Problem] = field(default_factory=list)

    async def run(self) -> None:
        """What fails for one object is in `problems`. Raises ApiError or InputError for the whole kind."""
        crd = await self._installed_crd()
        version = self.pack.definition.resource.version
        other_versions = [name for name in crd["status"]["storedVersions"] if name != version]
        child_kinds = set(self.pack.watched_kinds)
        done: set[str] = set()
        # List twice: a create that was under way when the CRD changed may have stored the old version.
        for _ in range(2):
            for live in await self.client.list_all(self.pack.kind, self.namespace):
                if live["metadata"]["uid"] not in done:
                    done.add(live["metadata"]["uid"])
                    child_kinds |= StoredStatus.of(live).owned_kinds or set()
                    await self._migrate(live, is_resource=True, must_write=bool(other_versions))
        await self._migrate_children(child_kinds)
        if not other_versions:
            return
        if self.problems or self.namespace:
            reason = "not all was migrated" if self.problems else "only one namespace was migrated"
            message = f"{', '.join(other_versions)} cannot be dropped yet, as {reason}"
            self.problems.append(Problem(message, file=self._crd_name, is_warning=True))
            return
        await self._trim_stored_versions(crd)
        self._report(self._crd_name, [f"stored versions {', '.join(other_versions)} -> {version}"])

    @property
    def _crd_name(self) -> str:
        return f"{self.pack.plural}.{self.pack.kind.group}"

    async def _installed_crd(self) -> Manifest:
        crd = await self.client.get(CRD, "", self._crd_name)
        version = self.pack.definition.resource.version
        if crd is None:
            raise KindNotInstalled(404, f"the cluster has no CRD {self._crd_name}")
        stores_it = any(item["storage"] and item["name"] == version for item in crd["spec"]["versions"])
        if not stores_it or lacks_fields(crd["spec"], build_crd(self.pack)["spec"]):
            message = "is not this pack's CRD: apply the output of reconciler crd first"
            raise InputError(Problem(message, file=self._crd_name))
        return crd

    async def _migrate_children(self, kinds: set[Kind]) -> None:
        selector = f"{names.OWNER_KIND}={names.owner_kind_label(*self.pack.kind.group_kind)}"
        seen: set[str] = set()
        for kind in sorted(kinds):
            try:
                children = await self.client.list_all(kind, self.namespace, selector)
            except KindNotInstalled:
                continue
            except ApiError as error:
                self.problems.append(Problem(f"cannot list {kind} for its owner references: {error}"))
                continue
            for live in children:
                if live["metadata"]["uid"] not in seen:
                    seen.add(live["metadata"]["uid"])
                    await self._migrate(live, is_resource=False, must_write=False)

    async def _migrate(self, live: Manifest, *, is_resource: bool, must_write: bool) -> None:
        """Any write stores the current version, also one that changes nothing."""
        id_, planned = ObjectId.of(live), Rewrite({}, [])

        async def write_values(seen: Manifest) -> tuple[Manifest, Manifest]:
            nonlocal planned
            if is_resource and (obstacle := next(resource.obstacles(seen, self.pack), None)):
                raise InputError(Problem(obstacle, file=str(id_)))
            planned = (resource.of_resource if is_resource else resource.of_child)(seen, self.pack)
            return seen, await self._patch(seen, planned.values) if planned.values or must_write else seen

        try:
            if written := await self._until_no_conflict(live, write_values):
                before, after = written
                if not self.dry_run:
                    await self._until_no_conflict(after, partial(self._give_back, before, is_resource))
                if is_resource and (changes := resource.of_status(after, self.pack).changes):
                    planned.changes.extend(changes)
                    await self._migrate_status(after)
                self._report(str(id_), planned.changes + ["stored anew"] * must_write)
        except InputError as error:
            self.problems += error.problems
        except ApiError as error:
            self.problems.append(Problem(f"cannot be migrated: {error}", file=str(id_)))

    async def _migrate_status(self, live: Manifest) -> None:
        async def write(seen: Manifest) -> tuple[Manifest, Manifest]:
            values = resource.of_status(seen, self.pack).values
            return seen, await self._patch(seen, values, "/status") if values else seen

        if not self.dry_run and (written := await self._until_no_conflict(live, write)):
            before, after = written
            await self._until_no_conflict(after, partial(self._give_back, before, True))

    async def _give_back(self, before: Manifest, is_resource: bool, live: Manifest) -> None:
        """An entry for a version that is no longer served would make every server-side apply fail."""
        version, entries = self.pack.kind.api_version if is_resource else None, fieldsets.entries(live)
        if any(resource.is_outdated(entry, version) for entry in entries):
            schema = {"properties": {"spec": self.pack.spec_schema}} if is_resource else {}
            rename = partial(renamed_path, schema=schema)
            wanted = given_back(fieldsets.entries(before), entries, rename, version)
            # The server takes an empty list for "as it is".
            await self._patch(live, {"/metadata/managedFields": wanted or [{}]})

    async def _until_no_conflict(self, live: Manifest, write: Callable[[Manifest], Awaitable[T]]) -> T | None:
        """None only if the server says that the object is gone."""
        for attempt in range(1, _ATTEMPTS):
            try:
                return await write(live)
            except ApiError as error:
                if error.code not in (404, 409):
                    raise
            await asyncio.sleep(backoff(attempt, 0.01, 1))
            # Unlike a get, a list does not answer 404 both for a missing object and for a missing version.
            namespace, name = ObjectId.of(live).key
            listed = await self.client.list_all(Kind.of(live), namespace, name=name)
            if not listed or listed[0]["metadata"]["uid"] != live["metadata"]["uid"]:
                return None
            live = listed[0]
        return await write(live)

    async def _patch(self, seen: Manifest, values: dict[str, Json], subresource: str = "") -> Manifest:
        guarded = values | {"/metadata/resourceVersion": seen["metadata"]["resourceVersion"]}
        operations = [{"op": "add", "path": path, "value": value} for path, value in guarded.items()]
        path = (await self.client.discovery.endpoint(Kind.of(seen))).path(*ObjectId.of(seen).key)
        query = {"fieldManager": MIGRATION_MANAGER, "fieldValidation": "Strict"}
        written: Manifest = await self.client.transport.request(
            "PATCH",
            path + subresource,
            query | ({"dryRun": "All"} if self.dry_run else {}),
            operations,
            "application/json-patch+json",
        )
        if dig(written, "metadata", "uid") != seen["metadata"]["uid"]:
            raise ApiError(0, "the server's answer is not the object that was written")
        return written

    async def _trim_stored_versions(self, crd: Manifest) -> None:
        now = await self._installed_crd()
        if any(now["metadata"][key] != crd["metadata"][key] for key in ("uid", "generation")):
            raise InputError(Problem("has changed during the migration: run it again", file=self._crd_name))
        await self._patch(now, {"/status/storedVersions": [self.pack.definition.resource.version]}, "/status")

    def _report(self, subject: str, changes: list[str]) -> None:
        if changes:
            self.changed += 1
            self.say(f"{subject}: {'; '.join(changes)}")
