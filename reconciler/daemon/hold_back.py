"""Keeps the last good revision of a pack running while a changed one would break stored resources."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from reconciler.daemon.sources.content import Content
from reconciler.daemon.waiting import first_of
from reconciler.engine.stored_status import StoredStatus
from reconciler.inputs.resources import find_resources
from reconciler.kube.errors import KindNotInstalled, with_remedy
from reconciler.loop import finalizer
from reconciler.loop.manager import Manager
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.kinds import REVISION
from reconciler.manifests.objects import Manifest, ObjectId, is_being_deleted
from reconciler.manifests.problems import Problem
from reconciler.packs.compatibility import first_error, has_the_same_api, is_valid, lost_value
from reconciler.packs.pack import Pack

_RECHECK_SECONDS = 2
_MAX_LOGGED = 15


@dataclass(frozen=True)
class Hold:
    """Why `running` goes on in place of `candidate`."""

    running: Pack
    candidate: Pack
    reason: str
    resources: Mapping[ObjectId, str] = field(default_factory=dict)

    def problems(self) -> list[Problem]:
        listed = [f"{id_}: {why}" for id_, why in sorted(self.resources.items())]
        more = [f"and {len(listed) - _MAX_LOGGED} more"] * (len(listed) > _MAX_LOGGED)
        message = f"the revision {self.candidate.digest} is held back, as {self.reason}"
        details = [Problem(text, is_warning=True) for text in (*listed[:_MAX_LOGGED], *more)]
        return [Problem(message, file=self.candidate.origin), *details]


@dataclass(frozen=True)
class _Breakage:
    message: str
    # Otherwise it would be rendered, with a wrong value.
    would_stall: bool


class HoldBack:
    """Stands between the sources and the loop. Every replica decides for itself, from what is stored."""

    def __init__(self, manager: Manager, namespace: str, *, installs_crds: bool) -> None:
        """`namespace` is for the sources' resources that name none."""
        self.holds: list[Hold] = []
        self._manager, self._namespace, self._installs_crds = manager, namespace, installs_crds
        self._offered = Content()
        self._is_offered = asyncio.Event()
        # Each with the resource's version, so that a recheck validates only what has changed.
        self._verdicts: dict[tuple[str, str, str], tuple[str, _Breakage | None]] = {}

    def offer(self, content: Content) -> None:
        self._offered = content
        self._is_offered.set()

    async def follow(self, take: Callable[[Content], None]) -> None:
        """Passes on each content that is offered, and the last one again when what holds it back changes."""
        while True:
            await first_of(
                self._is_offered.wait(), *([asyncio.sleep(_RECHECK_SECONDS)] if self.holds else [])
            )
            is_new, before = self._is_offered.is_set(), self.holds
            self._is_offered.clear()
            content = await self.screen(self._offered)
            if is_new or self.holds != before:
                take(content)

    async def screen(self, content: Content) -> Content:
        """The content, with the last good revision in place of each pack that is held back."""
        self._offered = content
        self.holds = holds = [hold for pack in content.packs if (hold := await self._hold(pack, content))]
        if not holds:
            self._verdicts.clear()
            return content
        return replace(
            content,
            packs=[pack for pack in content.packs if all(pack is not hold.candidate for hold in holds)],
            local_problems=[*content.local_problems, *(item for hold in holds for item in hold.problems())],
            last_good_packs=[*content.last_good_packs, *(hold.running for hold in holds)],
        )

    async def _hold(self, candidate: Pack, content: Content) -> Hold | None:
        served = [pack for pack in self._manager.packs if pack.kind.group_kind == candidate.kind.group_kind]
        if served and has_the_same_api(served[0], candidate):
            return None
        stored = await self._stored_revisions(candidate)
        running = next(iter([*served, *stored.values()]), None)
        # The newest stored revision is one that a leader has already let through.
        if running is None or has_the_same_api(running, candidate) or candidate.digest in list(stored)[:1]:
            return None
        try:
            resources = await self._resources(running, candidate)
            broken = await asyncio.to_thread(self._broken, resources, running, candidate, stored, content)
            if resources and not (broken or self._installs_crds):
                await self._manager.services.client.discovery.endpoint(candidate.kind)
        except KindNotInstalled:
            reason = f"the cluster does not serve {candidate.kind}: apply the output of reconciler crd"
            return Hold(running, candidate, reason)
        except ApiError as error:
            return Hold(running, candidate, f"its resources cannot be checked: {with_remedy(error)}")
        if not broken:
            return None
        count = f"{len(broken)} stored resource" + "s" * (len(broken) > 1)
        reason = f"it would break {count}: change or migrate what is stored, or revert the schema"
        return Hold(running, candidate, reason, broken)

    async def _stored_revisions(self, pack: Pack) -> dict[str, Pack]:
        """The newest first. While they cannot be read, the rollout itself lets no resource move."""
        if revisions := self._manager.revisions:
            await revisions.cache.wait_until_tried([REVISION])
            with suppress(ApiError):
                return await revisions.packs_like(pack)
        return {}

    async def _resources(self, running: Pack, candidate: Pack) -> list[Manifest]:
        cache, kind = self._manager.services.resources, running.kind
        # The first look asks the server, as the cache may lag. The rechecks are too frequent for that.
        is_held = any(hold.candidate.digest == candidate.digest for hold in self.holds)
        if is_held and not cache.why_unfilled(kind):
            return [live for key in cache.all_keys(kind) if (live := cache.get(kind, key))]
        for kind in dict.fromkeys([running.kind, candidate.kind]):
            with suppress(KindNotInstalled):
                return await cache.list_now(kind)
        return []

    def _broken(
        self,
        resources: Iterable[Manifest],
        running: Pack,
        candidate: Pack,
        stored: Mapping[str, Pack],
        content: Content,
    ) -> dict[ObjectId, str]:
        broken = {}
        for live in resources:
            if is_being_deleted(live) and not finalizer.has_ours(live):
                continue
            key = (running.digest, candidate.digest, live["metadata"]["uid"])
            version = live["metadata"]["resourceVersion"]
            if key not in self._verdicts or self._verdicts[key][0] != version:
                pinned = stored.get(StoredStatus.of(live).revision or "")
                self._verdicts[key] = version, _breakage(live, running, candidate, pinned)
            if breakage := self._verdicts[key][1]:
                broken[ObjectId.of(live)] = breakage
        # A commit may change the schema and the resources together, and those are applied only with its pack.
        replaced = {
            item.id
            for source in (content.sources if broken else ())
            if source.manifests
            for item in find_resources(source.manifests.documents, [candidate], self._namespace, [])
        }
        return {
            id_: item.message for id_, item in broken.items() if not (item.would_stall and id_ in replaced)
        }


def _breakage(live: Manifest, running: Pack, candidate: Pack, pinned: Pack | None) -> _Breakage | None:
    if not is_valid(live, running):
        return None
    if lost := lost_value(live, running, candidate, pinned):
        return _Breakage(lost, would_stall=False)
    error = first_error(live, candidate)
    return _Breakage(str(error), would_stall=True) if error else None
