"""What adopting a release would change: the live preview, on its objects as they are once handed over."""

from dataclasses import dataclass, replace

from reconciler.adopt import handover
from reconciler.adopt.draft import Draft, charts_of, draft
from reconciler.adopt.release import Release
from reconciler.adopt.values import Overrides, split
from reconciler.driver import Resource
from reconciler.engine.result import Result
from reconciler.inputs.pack_set import PackSet
from reconciler.kube.client import Client
from reconciler.kube.errors import KindNotInstalled
from reconciler.manifests import marks, names
from reconciler.manifests.objects import Kind, Manifest, ObjectId, annotation, without_nulls
from reconciler.manifests.secrets import Redactor
from reconciler.packs.pack import Pack
from reconciler.plan.changes import Change, Verb
from reconciler.preview.dry_run import Snapshot
from reconciler.preview.live import LivePreview, lacking_permissions
from reconciler.preview.report import Concern, ResourceDiff


@dataclass(frozen=True, repr=False)
class Plan:
    release: Release
    draft: Draft
    # Those of the release's objects and hooks that exist.
    live: dict[ObjectId, Manifest]
    # What the resource's status must say before the loop may act on it.
    status: Manifest
    # Without the changes that only say who owns an object.
    diff: ResourceDiff
    # None if the pack does not render.
    result: Result | None

    @property
    def pack(self) -> Pack:
        return self.draft.item.pack

    @property
    def rendered(self) -> dict[ObjectId, Manifest]:
        return {item.id: item.manifest for item in self.result.evaluation.objects} if self.result else {}


class _AfterHandover(Client):
    """Reads the release's objects as the resource will find them."""

    def __init__(self, client: Client, release: Release, resource: Resource, live: list[Manifest]) -> None:
        self.transport, self.discovery = client.transport, client.discovery
        self._release, self._resource, self._live = release, resource, live

    async def get(self, kind: Kind, namespace: str, name: str) -> Manifest | None:
        live = await super().get(kind, namespace, name)
        return live and self._shown(live)

    async def list_all(
        self, kind: Kind, namespace: str = "", selector: str = "", name: str = ""
    ) -> list[Manifest]:
        listed = await super().list_all(kind, namespace, selector, name)
        if selector == names.OWNER_KIND:
            ids = set(map(ObjectId.of, listed))
            listed += [item for item in self._live if Kind.of(item) == kind and ObjectId.of(item) not in ids]
        return list(map(self._shown, listed))

    def _shown(self, live: Manifest) -> Manifest:
        is_helms = handover.is_helms(live, self._release, self._resource)
        return handover.for_a_preview(live, self._release, self._resource) if is_helms else live


@dataclass(frozen=True, repr=False)
class AdoptionPlanner:
    """Persists nothing."""

    client: Client
    pack_set: PackSet
    pack: Pack
    release: Release
    overrides: Overrides
    secret_name: str
    # That of the resource, if an earlier run has created it.
    uid: str | None

    async def plan(self) -> Plan:
        live, manifests = await self._live_objects(), list(self.release.manifests.values())
        plan = await self._preview(self._draft(manifests), live, [])
        # The pack may put more values into Secrets than the release did, and only a render names its Jobs.
        second = self._draft([*manifests, *plan.rendered.values()])
        finished = self._finished_jobs(plan)
        if finished or second.manifest != plan.draft.manifest:
            plan = await self._preview(second, live, finished)
        return plan

    def _draft(self, manifests: list[Manifest]) -> Draft:
        values = split(self.release.values, manifests, self.overrides)
        return draft(self.release, self.pack, values, self.secret_name)

    async def _live_objects(self) -> dict[ObjectId, Manifest]:
        found = await live_objects(self.client, self.release, self.pack.owns)
        return {ObjectId.of(item): item for item in found}

    def _finished_jobs(self, plan: Plan) -> list[str]:
        """All that Helm has had its turn to run. Another chart is an upgrade, whose hooks are still due."""
        is_upgrade = self.release.chart not in charts_of(self.pack)

        def is_finished(id_: ObjectId, job: Manifest) -> bool:
            if events := annotation(job, handover.HOOK):
                return not (is_upgrade and "-upgrade" in events)
            # The loop judges one that still exists.
            return id_ in self.release.objects and id_ not in plan.live

        return [
            id_.place
            for id_, manifest in plan.rendered.items()
            if marks.is_set(manifest, names.RUN_ONCE) and is_finished(id_, manifest)
        ]

    async def _preview(self, drafted: Draft, live: dict[ObjectId, Manifest], finished: list[str]) -> Plan:
        resource, redactor = drafted.item.resource, Redactor(self.release.manifests.values())
        redactor.learn(live.values())
        redactor.learn_texts(drafted.values.texts)
        # With a spec that has been Ready, a chart counts as installed.
        last_ready = resource.spec if self.pack.uses_last_ready else None
        status = without_nulls({"finishedJobs": finished or None, "lastReadySpec": last_ready})
        metadata = resource.manifest["metadata"] | ({"uid": self.uid} if self.uid else {})
        resource = replace(resource, manifest=resource.manifest | {"metadata": metadata, "status": status})
        client = _AfterHandover(self.client, self.release, resource, list(live.values()))
        snapshot = Snapshot(client, self.pack_set.catalog)
        diff, result = await LivePreview(snapshot, self.pack_set, drafted.item, redactor).run(resource)
        # An estimate is not enough to promise that nothing restarts.
        unknown = [replace(item, concern=Concern.ERROR) for item in lacking_permissions(snapshot)]
        diff = replace(
            diff,
            changes=tuple(filter(None, map(without_bookkeeping, diff.changes))),
            consequences=(*diff.consequences, *unknown),
        )
        return Plan(self.release, drafted, live, status, diff, result)


async def live_objects(client: Client, release: Release, preferred: tuple[Kind, ...] = ()) -> list[Manifest]:
    """Those that exist, in the `preferred` versions of their kinds."""
    found, versions = [], {kind.group_kind: kind for kind in preferred}
    for id_, manifest in release.manifests.items():
        kind: Kind | None = versions.get(id_.group_kind, Kind.of(manifest))
        try:
            await client.discovery.endpoint(kind or Kind.of(manifest))
        except KindNotInstalled:
            # The release may be older than the removal of its API version.
            kind = await client.discovery.kind_called(id_.group, id_.kind.lower())
        if kind and (live := await client.get(kind, *id_.key)):
            found.append(live)
    return found


def without_bookkeeping(change: Change) -> Change | None:
    if change.verb is not Verb.UPDATE:
        return change
    fields = tuple(field for field in change.fields if not handover.is_bookkeeping(field))
    return replace(change, fields=fields) if fields else None
