"""Takes a changed pack to a few resources at a time. All that it relies on is in their status.

A resource holds a slot from when it takes the new revision until it is Ready. The others are pinned:
they are rendered, and so healed, from the revision that they have.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice

from reconciler.driver import Condition
from reconciler.engine.stored_status import RolloutSlot, StoredStatus
from reconciler.kube.cache import Cache
from reconciler.kube.errors import with_remedy
from reconciler.loop.revisions import Revisions
from reconciler.manifests import marks, names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.kinds import REVISION
from reconciler.manifests.objects import Key, Manifest, ObjectId, condition, is_being_deleted, timestamp
from reconciler.packs.pack import Pack
from reconciler.packs.versions import have_one_api

log = logging.getLogger(__name__)

_TEND_SECONDS = 5


@dataclass(frozen=True)
class Limits:
    max_updating: int
    # How long a resource may take to be Ready on a new revision.
    timeout: float


@dataclass(frozen=True)
class Turn:
    """What one pass renders with."""

    pack: Pack
    slot: RolloutSlot | None = None
    pinned: Condition | None = None
    # The revision that last rendered the resource, if it is another and is stored.
    last_used: Pack | None = None


@dataclass(frozen=True)
class _Holder:
    name: str
    since: datetime
    is_stalled: bool


class Rollout:
    """For one pack, during one term as the leader."""

    def __init__(
        self, pack: Pack, limits: Limits, revisions: Revisions, resources: Cache, wake: Callable[[Key], None]
    ) -> None:
        self._pack, self._limits, self._revisions = pack, limits, revisions
        self._resources, self._wake = resources, wake
        self.holders: dict[Key, _Holder] = {}
        self.waiting: dict[Key, None] = {}
        self.halt = ""
        # The stored revisions, or why they are unknown.
        self._stored: dict[str, Pack] | ApiError = {}
        # When the pack became the newest stored revision. Nothing moves before it has.
        self._since: str | None = None
        self._trouble = ""
        self._is_due = asyncio.Event()
        self._is_tended = asyncio.Event()

    def change_pack(self, pack: Pack) -> None:
        self._pack, self._since = pack, None
        self._is_tended.clear()
        self._is_due.set()

    async def run(self, watch_for: Callable[[list[Pack]], None]) -> None:
        """`watch_for` is told the revisions that passes may be given."""
        await self._revisions.cache.wait_until_tried([REVISION])
        self._revisions.on_change(self, self._is_due.set)
        try:
            while True:
                self._is_due.clear()
                await self._tend(watch_for)
                with suppress(TimeoutError):
                    async with asyncio.timeout(_TEND_SECONDS):
                        await self._is_due.wait()
        finally:
            self._revisions.on_change(self, None)

    async def _tend(self, watch_for: Callable[[list[Pack]], None]) -> None:
        pack, before = self._pack, (self._since, self._trouble)
        try:
            self._stored = await self._revisions.packs_like(pack)
            watch_for(list(self._stored.values()))
        except ApiError as error:
            self._stored = error
        try:
            await self._revisions.make_current(pack)
            if self._since is None:
                await self._count_holders()
                await self._revisions.drop_unused(pack, self._revisions_in_use)
            since, self._trouble = self._revisions.current_since(pack), ""
        except ApiError as error:
            since, self._trouble = None, f"the pack's revisions cannot be stored: {with_remedy(error)}"
        if pack is not self._pack:
            return
        self._since = since
        if not self._is_tended.is_set():
            self._is_due.set()  # to load what was just stored
        self._is_tended.set()
        if before != (self._since, self._trouble):
            self._announce(self._trouble)
        self._advance()

    async def _count_holders(self) -> None:
        """Asks the server, as the cache may not yet show the previous leader's last writes."""
        for resource in await self._resources.list_now(self._pack.kind):
            key = ObjectId.of(resource).key
            if key not in self.holders and (holder := _as_holder(resource)):
                self.holders[key] = holder
                self._wake(key)

    def _revisions_in_use(self) -> set[str | None]:
        self._resources.require_filled(self._pack.kind)
        keys = self._resources.all_keys(self._pack.kind)
        return {StoredStatus.of(self._resources.get(self._pack.kind, key) or {}).revision for key in keys}

    async def turn_of(self, resource: Manifest) -> Turn:
        """Raises ApiError if the revision that the resource has cannot be looked up."""
        while not self._is_tended.is_set():
            await self._is_tended.wait()
        stored = StoredStatus.of(resource)
        turn = self._choose(resource, stored)
        if stored.pack_digest in (None, turn.pack.digest) or isinstance(self._stored, ApiError):
            return turn
        return replace(turn, last_used=self._earlier(stored.pack_digest))

    def _choose(self, resource: Manifest, stored: StoredStatus) -> Turn:
        key, current = ObjectId.of(resource).key, self._pack
        has, slot = stored.revision, stored.rollout
        earlier = None if has in (None, current.digest) else self._earlier(has)
        if earlier is None:
            self.waiting.pop(key, None)
            return Turn(current, slot if has == current.digest else None)
        is_paused = marks.is_set(resource, names.PAUSED)
        if obstacle := ("Paused", "it is paused") if is_paused else self._obstacle(resource, slot):
            if is_paused:
                self.waiting.pop(key, None)
            else:
                self.waiting[key] = None
            message = f"it stays on the revision {has}, and does not take {current.digest}: {obstacle[1]}"
            return Turn(earlier, slot, Condition("Pinned", True, obstacle[0], message))
        self.waiting.pop(key, None)
        origin = slot.from_revision if slot else earlier.digest
        # An unready resource cannot show whether a revision is good, and a revert needs no trial: no slot.
        if origin == current.digest or not (slot or condition(resource, "Ready").get("status") == "True"):
            return Turn(current)
        self.holders[key] = _Holder(str(ObjectId.of(resource)), datetime.now(UTC), is_stalled=False)
        return Turn(current, RolloutSlot(origin, current.digest, timestamp()))

    def _earlier(self, digest: str | None) -> Pack | None:
        """The stored revision with this digest. None if it is gone, or is for another API or driver."""
        if isinstance(self._stored, ApiError):
            raise self._stored.anew()
        earlier, current = self._stored.get(digest or ""), self._pack
        is_alike = earlier and have_one_api(current, earlier) and type(earlier.driver) is type(current.driver)
        return earlier if is_alike else None

    def _obstacle(self, resource: Manifest, slot: RolloutSlot | None) -> tuple[str, str] | None:
        if self._since is None:
            return "RevisionNotStored", self._trouble
        ready = condition(resource, "Ready")
        # A resource that was unready before the rollout may need the revision. One that fails later waits.
        was_unready = ready.get("status") != "True" and ready.get("lastTransitionTime", "") < self._since
        if slot or was_unready:
            return None
        if self.halt:
            return "RolloutHalted", f"{self.halt}. Fix or revert the pack, or pause that resource"
        return None if self._free_slots() else ("WaitingForSlot", "other resources go first")

    def after_pass(self, key: Key) -> None:
        resource = self._resources.get(self._pack.kind, key)
        if resource is None or is_being_deleted(resource):
            self.waiting.pop(key, None)
        if holder := resource and _as_holder(resource):
            self.holders[key] = holder
        elif self.holders.pop(key, None) is None and key in self.waiting:
            return
        self._advance()

    def _free_slots(self) -> int:
        return max(0, self._limits.max_updating - len(self.holders))

    def _advance(self) -> None:
        now = datetime.now(UTC)
        failed = sorted(
            holder.name
            for holder in self.holders.values()
            if holder.is_stalled or (now - holder.since).total_seconds() > self._limits.timeout
        )
        halt = f"the rollout is halted, as {failed[0]} did not become Ready" if failed else ""
        if halt != self.halt:
            self.halt = halt
            self._announce(halt)
        elif self._since and not halt:
            for key in list(islice(self.waiting, self._free_slots())):
                self._wake(key)

    def _announce(self, warning: str) -> None:
        if warning:
            log.warning("%s, revision %s: %s", self._pack.kind.name, self._pack.digest, warning)
        for key in self._resources.all_keys(self._pack.kind):
            self._wake(key)


def _as_holder(resource: Manifest) -> _Holder | None:
    slot = StoredStatus.of(resource).rollout
    if slot is None or is_being_deleted(resource) or marks.is_set(resource, names.PAUSED):
        return None
    is_stalled = condition(resource, "Stalled").get("status") == "True"
    return _Holder(str(ObjectId.of(resource)), datetime.fromisoformat(slot.since), is_stalled)
