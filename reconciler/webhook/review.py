"""Answers an AdmissionRequest: finds what is proposed, and has it judged beside the event loop."""

import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache

from reconciler.engine.stored_status import StoredStatus
from reconciler.inputs.pack_set import PackSet
from reconciler.loop.manager import Manager
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Manifest, clone, condition, dig, is_being_deleted, same
from reconciler.manifests.schemas.catalog import builtin
from reconciler.packs.pack import Pack
from reconciler.webhook.configuration import OWN_MANAGERS
from reconciler.webhook.verdict import CannotTell, Proposal, Verdict, consequences, judge

# One thread only: each would take as much of the interpreter as the event loop has.
_THREAD = ThreadPoolExecutor(max_workers=1, thread_name_prefix="webhook")


class Reviewer:
    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        self._knows_every_field = False
        # It builds the packs' schemas, so it is kept until the packs change.
        self._pack_set = lru_cache(maxsize=1)(lambda packs: PackSet(packs, manager.services.settings))

    async def learn_the_version(self) -> None:
        """A newer cluster has fields that the shipped schemas lack. One that does not say may be newer."""
        with suppress(ApiError, LookupError, TypeError, ValueError):
            version = await self._manager.services.client.transport.request("GET", "/version")
            self._knows_every_field = _minor(version["gitVersion"]) <= _minor(builtin()["kubernetes"])

    def pack_for(self, request: Manifest) -> Pack | None:
        asked = request["resource"]["group"], request["resource"]["resource"]
        return next((pack for pack in self._manager.packs if (pack.kind.group, pack.plural) == asked), None)

    async def review(self, request: Manifest, pack: Pack, deadline: float) -> Verdict | None:
        """None if there is nothing to judge. Raises CannotTell, TooSlow, or TimeoutError at the deadline."""
        subresource = request.get("subResource") or ""
        if request["operation"] not in ("CREATE", "UPDATE") or subresource not in ("", "scale"):
            return None
        if dig(request, "options", "fieldManager") in OWN_MANAGERS:
            return None
        new, old = (
            self._scaled(request, pack) if subresource else (request["object"], request.get("oldObject"))
        )
        if is_being_deleted(new) or (old and same(old.get("spec"), new.get("spec"))):
            return None
        if not self._manager.services.resources.covers(new):
            return None
        run_in = asyncio.get_running_loop().run_in_executor
        async with asyncio.timeout(deadline - time.monotonic()):
            served = self._pack_set(tuple(self._manager.packs))
            revisions = await self._revisions(old, pack)
            proposal = Proposal(new, old, pack, revisions, served, self._knows_every_field)
            verdict = await run_in(_THREAD, judge, proposal)
        # Whoever may only scale a resource may not read its spec, which a message could quote.
        if subresource:
            hint = f"to see why, set {_replicas_path(pack)} with kubectl patch --dry-run=server"
            return Verdict(
                [f"its pack refuses this number of replicas, or its spec: {hint}"] * bool(verdict.refusals)
            )
        if verdict.refusals:
            return verdict
        with suppress(TimeoutError):
            async with asyncio.timeout(deadline - time.monotonic()):
                return Verdict(
                    warnings=[*verdict.warnings, *await run_in(_THREAD, consequences, proposal, deadline)]
                )
        return Verdict(
            warnings=[*verdict.warnings, "there was no time to find out whether pods will restart"]
        )

    def _scaled(self, request: Manifest, pack: Pack) -> tuple[Manifest, Manifest]:
        """The resource after and before a write to its scale, which itself has only the number."""
        key, seen = (request.get("namespace", ""), request["name"]), request["oldObject"]["metadata"]
        old = self._manager.services.resources.get(pack.kind, key)
        if not old or any(old["metadata"][name] != seen[name] for name in ("uid", "resourceVersion")):
            raise CannotTell("the cache does not have this version of the resource")
        parent = new = clone(old)
        *steps, last = _replicas_path(pack).split(".")
        for step in steps:
            parent = parent.setdefault(step, {})
        parent[last] = dig(request, "object", "spec", "replicas", default=0)
        return new, old

    async def _revisions(self, old: Manifest | None, pack: Pack) -> Sequence[Pack]:
        digest = StoredStatus.of(old or {}).revision
        if old is None or digest in (None, pack.digest):
            return [pack]
        stored = await self._manager.revisions.packs_like(pack) if self._manager.revisions else {}
        if digest not in stored:
            raise CannotTell(f"this replica lacks the revision {digest} of its pack, which it last used")
        is_pinned = condition(old, "Pinned").get("status") == "True"
        return [stored[digest], pack] if is_pinned else [pack, stored[digest]]


def _replicas_path(pack: Pack) -> str:
    return str(dig(pack.definition.scale, "specReplicasPath")).lstrip(".")


def _minor(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.lstrip("v").split(".")[:2]))
