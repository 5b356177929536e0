"""What a resource owns, down to pods and claims, each with its health and drift."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from reconciler.driver import Resource
from reconciler.engine.stored_status import StoredStatus
from reconciler.inputs.nesting import pack_of, stored_child
from reconciler.inputs.pack_set import PackSet
from reconciler.inputs.resources import InputResource
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.kinds import CLAIM, JOB, POD
from reconciler.manifests.objects import Kind, Manifest, ObjectId, controller_of, dig
from reconciler.manifests.problems import InputError
from reconciler.manifests.secrets import Redactor
from reconciler.packs.pack import Pack
from reconciler.plan.changes import Change, Verb, describe_field
from reconciler.plan.health import Health, health
from reconciler.plan.ownership import Ownership, ownership
from reconciler.preview.dry_run import DryRunCluster, Snapshot, missing_permission
from reconciler.preview.live import LivePreview, lacking_permissions
from reconciler.preview.report import Concern, Consequence, from_problems

_MAKES = {
    "Deployment": Kind("apps/v1", "ReplicaSet"),
    "CronJob": JOB,
    **dict.fromkeys(["ReplicaSet", "StatefulSet", "DaemonSet", "Job"], POD),
}
_SHOWN = (Concern.ERROR, Concern.REFUSED, Concern.NOTE)


@dataclass
class Node:
    id: ObjectId
    # None for an object that is rendered and does not exist.
    health: Health | None
    drift: str = ""
    children: list["Node"] = field(default_factory=list)

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


class TreeBuilder:
    def __init__(
        self, snapshot: Snapshot, pack_set: PackSet, item: InputResource, redactor: Redactor | None = None
    ) -> None:
        """`redactor` is that of the parent, which may have passed a secret value down."""
        self._redactor = redactor or Redactor()
        self._snapshot, self._pack_set, self._item = snapshot, pack_set, item
        self._changes: dict[ObjectId, Change] = {}
        self._placed: set[ObjectId] = set()
        self.remarks: list[Consequence] = []

    async def build(self, resource: Resource, *, is_valid: bool) -> Node:
        if is_valid:
            await self._find_drift(resource)
        pack, dry_run_cluster = self._item.pack, DryRunCluster(self._snapshot, resource)
        labelled = []
        for kind in dict.fromkeys(
            [*pack.owns, *sorted(StoredStatus.of(resource.manifest).owned_kinds or ()), *pack.observes]
        ):
            try:
                labelled += await dry_run_cluster.labelled(kind, frozenset())
            except ApiError as error:
                self._cannot_list(kind, error)
        root = Node(self._item.id, health(resource.manifest))
        root.children = [
            await self._node(live) for live in labelled if ownership(live, resource) is Ownership.OURS
        ]
        # What a driver looks after without owning it, such as a claim that no pod mounts.
        for live in labelled:
            if Kind.of(live) in pack.observes and ObjectId.of(live) not in self._placed:
                root.children.append(await self._node(live))
        root.children += [
            Node(id_, None, _drift(change))
            for id_, change in self._changes.items()
            if id_ not in self._placed
        ]
        return root

    async def _find_drift(self, resource: Resource) -> None:
        preview = LivePreview(self._snapshot, self._pack_set, self._item, self._redactor)
        diff, result = await preview.run(resource)
        self._changes = {change.id: change for change in (*diff.changes, *(result.held if result else ()))}
        about = f"{diff.id.short}: " * bool(diff.ancestors)
        shown = (item for item in diff.consequences if item.concern in _SHOWN)
        self.remarks += [replace(item, message=about + item.message) for item in shown]
        self.remarks += lacking_permissions(self._snapshot)

    async def _nested(self, live: Manifest, pack: Pack) -> list[Node]:
        try:
            child = stored_child(self._item, live, pack)
        except InputError as error:
            self.remarks += from_problems(error.problems)
            return []
        builder = TreeBuilder(self._snapshot, self._pack_set, child, self._redactor)
        node = await builder.build(child.resource, is_valid=True)
        self.remarks += [item for item in builder.remarks if item not in self.remarks]
        return node.children

    async def _node(self, live: Manifest) -> Node:
        id_ = ObjectId.of(live)
        self._placed.add(id_)
        node = Node(
            id_,
            health(live, self._item.pack.definition.readiness),
            _drift(self._changes[id_]) if id_ in self._changes else "",
        )
        if pack := pack_of(live, self._pack_set.packs):
            node.children = await self._nested(live, pack)
            return node
        below: list[Manifest] = []
        if id_.group in ("apps", "batch") and id_.kind in _MAKES:
            made = await self._all(_MAKES[id_.kind], id_.namespace)
            below = [
                item
                for item in made
                if dig(controller_of(item), "uid") == live["metadata"]["uid"]
                and not _is_old_replica_set(item)
            ]
        elif Kind.of(live) == POD:
            mounted = {
                dig(volume, "persistentVolumeClaim", "claimName")
                for volume in dig(live, "spec", "volumes", default=[])
            } - {None}
            claims = await self._all(CLAIM, id_.namespace) if mounted else []
            below = [claim for claim in claims if claim["metadata"]["name"] in mounted]
        node.children = [await self._node(item) for item in below]
        return node

    async def _all(self, kind: Kind, namespace: str) -> list[Manifest]:
        listing = await self._snapshot.listing(kind, namespace, selector="")
        if isinstance(listing, ApiError):
            self._cannot_list(kind, listing)
            return []
        return list(listing.by_key.values())

    def _cannot_list(self, kind: Kind, error: ApiError) -> None:
        if error.code != 404:
            why = f"that needs {permission}" if (permission := missing_permission(error)) else error
            self.remarks.append(Consequence(Concern.NOTE, f"no {kind.name} is shown: {why}"))


def _is_old_replica_set(live: Manifest) -> bool:
    return (
        live["kind"] == "ReplicaSet"
        and not dig(live, "spec", "replicas")
        and not dig(live, "status", "replicas")
    )


def _drift(change: Change) -> str:
    if change.verb in (Verb.CREATE, Verb.DELETE):
        return "to be created" if change.verb is Verb.CREATE else "to be pruned"
    return f"to be {change.verb}d: {', '.join(map(describe_field, change.fields)) or 'field ownership only'}"
