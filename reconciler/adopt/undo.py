"""Gives an adopted release back to Helm. It deletes only the resource, and only once that owns nothing."""

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from reconciler.adopt import handover
from reconciler.adopt.plan import live_objects
from reconciler.adopt.refusals import Refusal, Risk
from reconciler.adopt.release import History, Release
from reconciler.adopt.take_over import MOVING, TO_HELM, Waiter
from reconciler.driver import Resource
from reconciler.engine.stored_status import StoredStatus
from reconciler.kube.client import Client
from reconciler.kube.errors import KindNotInstalled
from reconciler.loop import finalizer
from reconciler.manifests import names
from reconciler.manifests.kinds import CRD
from reconciler.manifests.objects import Kind, Manifest, ObjectId, annotation, dig, is_being_deleted
from reconciler.manifests.problems import InputError, Problem
from reconciler.plan import fieldsets
from reconciler.plan.ownership import Ownership, owner_of_child, ownership

_GITOPS_MANAGERS = ("kustomize-controller", "argocd-controller", "helm-controller", names.SOURCE_MANAGER)


@dataclass(frozen=True, repr=False)
class Undo:
    client: Client
    history: History
    release: Release
    # The resource, which may be gone, and so may its kind.
    id: ObjectId
    live: Manifest | None

    @classmethod
    async def of(cls, client: Client, history: History) -> "Undo":
        release = history.latest()
        if history.adopter is None:
            raise InputError(Problem(f"Helm has the release {release.name}, so there is nothing to undo"))
        id_, live = ObjectId(*history.adopter, release.namespace, release.name), None
        if kind := await client.discovery.kind_called(id_.group, id_.kind.lower()):
            id_ = id_ if (await client.discovery.endpoint(kind)).is_namespaced else id_._replace(namespace="")
            live = await client.get(kind, *id_.key)
        return cls(client, history, release, id_, live)

    async def refusals(self) -> AsyncIterator[Refusal]:
        if self.live is None or annotation(self.live, MOVING) == TO_HELM:
            return
        if is_being_deleted(self.live):
            yield Refusal(f"{self.id} is being deleted: wait until it is gone")
        if not (self.history.is_retired_in_part or annotation(self.live, MOVING)):
            yield Refusal(f"Helm has the release, and {self.id} does not come from it")
        # A cluster-scoped resource of this name may since have been made for a release elsewhere.
        places = {ObjectId.of(item).namespace for item in await self.objects()} - {""}
        if places and places.isdisjoint(id_.namespace for id_ in self.release.manifests):
            yield Refusal(f"{self.id} has its objects in {min(places)}, so it is for another release")
        for manager in {entry.get("manager") for entry in fieldsets.entries(self.live)} & {*_GITOPS_MANAGERS}:
            remedy = "suspend that sync, and take the resource out of git before you resume it"
            yield Refusal(f"{manager} applies {self.id}, and would create it again: {remedy}", Risk.GITOPS)

    async def objects(self) -> list[Manifest]:
        """The resource's, with those that it has added since the adoption."""
        selector = names.owner_selector(self.id.group, self.id.kind, self.id.name)
        found = await live_objects(self.client, self.release)
        stored = StoredStatus.of(self.live or {})
        for kind in sorted({*map(Kind.of, found), *(stored.owned_kinds or ())}):
            with suppress(KindNotInstalled):
                found += await self.client.list_all(kind, self.id.namespace, selector)
        return list({ObjectId.of(item): item for item in found if self._is_ours(item)}.values())

    def _is_ours(self, live: Manifest) -> bool:
        labels = names.owner_labels(self.id.group, self.id.kind, self.id.name)
        # A handover that was cut short leaves only the labels.
        if ObjectId.of(live) in self.release.manifests and owner_of_child(live) == tuple(labels.values()):
            return True
        gone = {"apiVersion": f"{self.id.group}/", "kind": self.id.kind, "metadata": {"name": self.id.name}}
        return ownership(live, Resource(self.live or gone, labels)) is Ownership.OURS

    async def run(self, waiter: Waiter) -> list[Manifest]:
        """Returns the objects that Helm has got back."""
        await handover.until_no_conflict(self._pause)
        given: dict[ObjectId, Manifest] = {}

        async def give_back() -> str | None:
            """A pass that began before the pause may still write, so it goes on until none is left."""
            objects = await self.objects()
            for live in objects:
                given[ObjectId.of(live)] = live
                await handover.edit_object(self.client, Kind.of(live), ObjectId.of(live), self._handed_back)
            return f"{ObjectId.of(objects[0])} to stay with Helm" if objects else None

        await waiter.until(give_back)
        await waiter.until(partial(handover.until_no_conflict, self._delete))
        await waiter.until(give_back)
        await self.history.restore(self.client)
        return list(given.values())

    def _handed_back(self, live: Manifest) -> Manifest | None:
        uid = dig(self.live, "metadata", "uid")
        return handover.handed_back(live, self.release, uid) if self._is_ours(live) else None

    async def _current(self) -> Manifest | None:
        live = self.live and await self.client.get(Kind.of(self.live), *self.id.key)
        if live and live["metadata"]["uid"] != dig(self.live, "metadata", "uid"):
            raise InputError(Problem(f"{self.id} has been created again: stop what applies it"))
        return live

    async def _pause(self) -> None:
        """Without its finalizer it runs no clean-up, and needs no reconciler to go."""
        if (live := await self._current()) and not is_being_deleted(live):
            annotations = {MOVING: TO_HELM, names.PAUSED: "true", names.ADOPT: None}
            metadata = finalizer.patch(live, is_wanted=False)["metadata"] | {"annotations": annotations}
            await self.client.merge_patch(live, {"metadata": metadata})

    async def _delete(self) -> str | None:
        """As an orphan deletion, which also spares any object that was missed."""
        if (live := await self._current()) is None:
            return None
        if not is_being_deleted(live):
            await self.client.delete(live, propagation="Orphan")
        return f"{self.id} to go: it has the finalizers {', '.join(finalizer.of(live))}"

    async def remarks(self, objects: list[Manifest]) -> AsyncIterator[str]:
        """On what Helm will not expect."""
        # The release gives a namespace also to objects of a cluster-scoped custom kind.
        found = {ObjectId.of(item) for item in await live_objects(self.client, self.release)}
        for id_ in self.release.objects:
            if found.isdisjoint({id_, id_._replace(namespace="")}):
                yield f"{id_} is in the release's last revision, but is gone: helm upgrade creates it again"
        for id_ in map(ObjectId.of, objects):
            hook = self.release.hooks.get(id_)
            # Helm does not record a chart's crds folder, and deleting a CRD deletes all objects of its kind.
            if id_ not in self.release.manifests and id_.group_kind != CRD.group_kind:
                yield f"{id_} is not in the release's last revision, and stays: delete it if it is not needed"
            elif hook and hook.delete_policies and "before-hook-creation" not in hook.delete_policies:
                yield f"Helm expects the hook {id_} to be gone when it next runs it: delete it before that"
        if self.live and self.live["metadata"]["generation"] > 1:
            yield "the spec has changed since the adoption, and Helm has the values from before it"
