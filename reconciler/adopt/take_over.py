"""Carries out an adoption. Each stage first looks at what is there, so the command can be run again.

The resource stays paused until the running reconciler has shown that it, too, would change nothing.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from reconciler.adopt import handover
from reconciler.adopt.plan import Plan, without_bookkeeping
from reconciler.adopt.release import History
from reconciler.driver import Resource
from reconciler.engine.findings import Obstacle
from reconciler.engine.planner import Planner
from reconciler.engine.stored_status import StoredStatus, object_key
from reconciler.kube.client import Client
from reconciler.manifests import marks, names
from reconciler.manifests.kinds import SECRET
from reconciler.manifests.objects import Kind, Manifest, ObjectId, annotation, condition, is_being_deleted
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.secrets import Redactor
from reconciler.packs.render.rendered import Rendered
from reconciler.plan import fieldsets

# On the resource, while it is on its way from Helm or back.
MOVING = names.PREFIX + "moving"
FROM_HELM, TO_HELM = "from-helm", "to-helm"
_STATUS_MANAGER = f"{names.FIELD_MANAGER}-adopt"
_POLL_SECONDS = 0.2
_PATIENCE_SECONDS = 5


@dataclass(frozen=True)
class Waiter:
    seconds: float
    say: Callable[[str], None]

    async def until(self, why_not: Callable[[], Awaitable[str | None]]) -> None:
        start, shown = time.monotonic(), ""
        while reason := await why_not():
            if (waited := time.monotonic() - start) > self.seconds:
                raise InputError(Problem(f"gave up waiting for {reason}"))
            if waited > _PATIENCE_SECONDS and reason != shown:
                self.say(f"waiting for {(shown := reason)}")
            await asyncio.sleep(_POLL_SECONDS)


async def check_writes(client: Client, plan: Plan, existing: Manifest | None) -> None:
    """Dry runs of the first writes. Raises InputError or ApiError."""
    if existing is None:
        await client.create(plan.draft.manifest, dry_run=True)
    if (secret := plan.draft.secret) and await _is_missing(client, secret):
        await client.create(secret, dry_run=True)


async def _is_missing(client: Client, secret: Manifest) -> bool:
    live = await client.get(SECRET, *ObjectId.of(secret).key)
    if live and live.get("data") != secret["data"]:
        remedy = "choose another with --secret-name, or delete it if an earlier adoption has left it"
        raise InputError(Problem(f"{ObjectId.of(secret)} exists with other data: {remedy}"))
    return live is None


@dataclass(frozen=True, repr=False)
class TakeOver:
    client: Client
    history: History
    plan: Plan
    waiter: Waiter

    async def run(self) -> None:
        plan, say = self.plan, self.waiter.say
        await self.history.note_adopter(self.client, plan.pack.kind)
        if (secret := plan.draft.secret) and await _is_missing(self.client, secret):
            await self.client.create(secret)
            say(f"created {ObjectId.of(secret)}")
        await handover.until_no_conflict(self._create_paused)
        say(f"created {plan.draft.item.id}, paused")
        await self.waiter.until(self._why_not_served)
        live = await handover.until_no_conflict(self._write_status)
        await self.history.retire(self.client, plan.release.revision)
        say(f"retired the Helm release {plan.release.name}")
        resource = Resource(live, plan.draft.item.resource.labels)
        await self._take_objects(resource)
        # This also brings a pass, which sees all that was written above.
        await self._edit(partial(_without_annotations, names.ADOPT))
        await self.waiter.until(self._why_not_confirmed)
        await self._edit(_set_going)

    async def _resource(self) -> Manifest:
        live = await self.client.get(self.plan.pack.kind, *self.plan.draft.item.id.key)
        return self._still_ours(live)

    def _still_ours(self, live: Manifest | None) -> Manifest:
        is_moving = live and annotation(live, MOVING) == FROM_HELM and not is_being_deleted(live)
        if not (live and is_moving):
            raise InputError(Problem(f"someone else has changed or deleted {self.plan.draft.item.id}"))
        return live

    async def _edit(self, edit: Callable[[Manifest], Manifest]) -> None:
        async def once() -> Manifest:
            return await handover.edit_metadata(self.client, await self._resource(), edit)

        await handover.until_no_conflict(once)

    async def _create_paused(self) -> Manifest:
        """With `adopt`, its status says that it is paused, and not that its objects' names are taken."""
        manifest = self.plan.draft.manifest
        annotations = {MOVING: FROM_HELM, names.PAUSED: "true", names.ADOPT: "true"}
        live = await self.client.get(self.plan.pack.kind, *ObjectId.of(manifest).key)
        if live is None:
            return await self.client.create(
                manifest | {"metadata": manifest["metadata"] | {"annotations": annotations}}
            )
        metadata = self._still_ours(live)["metadata"]
        metadata = metadata | {"annotations": metadata["annotations"] | annotations}
        return await self.client.rewrite(live, live | {"metadata": metadata, "spec": manifest["spec"]})

    async def _why_not_served(self) -> str | None:
        live = await self._resource()
        stored, name = StoredStatus.of(live), ObjectId.of(live).short
        if stored.observed_generation != live["metadata"]["generation"]:
            return f"a reconciler to see {name}: one must serve its pack and namespace, and select its labels"
        if stored.pack_digest is None:
            return f"the reconciler to render {name}: {condition(live, 'Ready').get('message')}"
        if stored.pack_digest != self.plan.pack.digest:
            digests = f"{stored.pack_digest}, and the preview used {self.plan.pack.digest}"
            return f"the reconciler to serve the same pack: it has {digests}"
        return None

    async def _write_status(self) -> Manifest:
        live = await self._resource()
        body = {key: self.plan.draft.manifest[key] for key in ("apiVersion", "kind", "metadata")}
        if not self.plan.status:
            return live
        return await self.client.apply(
            body | {"status": self.plan.status}, live, subresource="status", manager=_STATUS_MANAGER
        )

    @property
    def _unchanged(self) -> list[Rendered]:
        """The objects that exist, and that the preview found to be as rendered."""
        assert self.plan.result
        objects = self.plan.result.evaluation.objects
        # The loop stores a new random value before it looks at any other object, and cannot while paused.
        if any(item.fresh_keys and item.id.kind == SECRET.name for item in objects):
            return []
        ids = {item.id for item in self.plan.result.objects if item.live and not item.obstacle}
        ids -= {change.id for change in self.plan.diff.changes}
        return [
            item for item in objects if item.id in ids and not marks.is_set(item.manifest, names.RUN_ONCE)
        ]

    async def _take_objects(self, resource: Resource) -> None:
        """All real changes are left to the loop, which makes them in their waves."""
        release, count = self.plan.release, 0

        def edit(live: Manifest) -> Manifest | None:
            is_helms = handover.is_helms(live, release, resource)
            return handover.handed_over(live, release, resource) if is_helms else None

        for id_, manifest in self.plan.rendered.items():
            count += bool(await handover.edit_object(self.client, Kind.of(manifest), id_, edit))
        planner = Planner(self.client, self.plan.pack, resource, Redactor(), {})
        for rendered in self._unchanged:
            await handover.until_no_conflict(partial(self._apply_unchanged, planner, rendered))
        self.waiter.say(f"took over {count} object{'s' * (count != 1)}")

    async def _apply_unchanged(self, planner: Planner, rendered: Rendered) -> None:
        live = await self.client.get(Kind.of(rendered.manifest), *rendered.id.key)
        try:
            planned = await planner.plan(rendered, live)
        except Obstacle as obstacle:
            raise InputError(Problem(f"{rendered.id.short} is refused: {obstacle.finding.reason}")) from None
        if planned is None:
            return
        if live is None or without_bookkeeping(planned.change):
            raise InputError(Problem(f"{rendered.id.short} is no longer as it was in the preview"))
        if planned.rewrite:
            live = await self.client.rewrite(live, planned.rewrite)
        await self.client.apply(planned.body, live)

    async def _why_not_confirmed(self) -> str | None:
        """Other settings or another helm could make the reconciler render what the preview did not show."""
        live = await self._resource()
        render = StoredStatus.of(live).last_good_render
        # An object has a digest there once the loop has found it to be as rendered.
        digests = render.objects if render else {}
        doubts = digests.keys() ^ {object_key(id_, live) for id_ in self.plan.rendered}
        doubts |= {key for item in self._unchanged if not digests.get(key := object_key(item.id, live))}
        if not doubts:
            return None
        return (
            f"the reconciler to agree with the preview on {', '.join(sorted(doubts))}: "
            f"does it have the same --values? It says: {condition(live, 'Ready').get('message')}"
        )


def _without_annotations(key: str, live: Manifest) -> Manifest:
    annotations = {name: value for name, value in live["metadata"]["annotations"].items() if name != key}
    return live | {"metadata": live["metadata"] | {"annotations": annotations}}


def _set_going(live: Manifest) -> Manifest:
    """We also give up the spec's fields, or an apply from git could never remove one."""
    result = _without_annotations(MOVING, _without_annotations(names.PAUSED, live))
    result["metadata"]["managedFields"] = [
        entry
        for entry in fieldsets.entries(live)
        if entry.get("manager") != _STATUS_MANAGER and not handover.is_our_entry(entry)
    ]
    return result
