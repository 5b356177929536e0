"""Puts a deleted Service back while the driver still observes, which a pod that hangs can make take seconds.

Clients fail at once without a Service, and it holds no data and starts nothing. So it can come back as it
last was. Any other object waits for the facts.
"""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any, TypeVar

from reconciler.engine.context import ApplyContext, Mode
from reconciler.engine.evaluate import Evaluation
from reconciler.engine.memory import ObjectMemory
from reconciler.engine.result import Result
from reconciler.engine.stored_status import StoredStatus
from reconciler.engine.write import apply_object
from reconciler.loop.live_cluster import LiveCluster
from reconciler.loop.triggers import intent
from reconciler.manifests.kinds import SERVICE
from reconciler.manifests.objects import Manifest
from reconciler.packs.pack import Pack

T = TypeVar("T")


class EarlyRepair:
    """For one resource, from one pass to the next."""

    def __init__(self, evaluation: Evaluation, memory: ObjectMemory) -> None:
        rendered = [item for item in evaluation.objects if item.id.group_kind == SERVICE.group_kind]
        self._evaluation = replace(
            evaluation,
            observed=replace(evaluation.observed, facts=None),
            rendering=replace(evaluation.rendering, objects=[item for item in rendered if not item.awaited]),
        )
        self._memory = memory
        self._deleted = asyncio.Event()

    @classmethod
    def after(cls, applied: Result, memory: ObjectMemory) -> "EarlyRepair | None":
        """None if the driver has a step to take, as that may be to delete a Service."""
        decision = applied.evaluation.decision
        is_steady = decision is not None and decision.action is None and applied.mode is Mode.NORMAL
        return cls(applied.evaluation, memory) if is_steady else None

    def holds_for(self, pack: Pack, live: Manifest) -> bool:
        return pack is self._evaluation.pack and intent(live) == intent(self._evaluation.resource.manifest)

    def on_deletion(self) -> None:
        self._deleted.set()

    async def beside(
        self,
        observing: Coroutine[Any, Any, T],
        new_cluster: Callable[[], LiveCluster],
        stored: StoredStatus,
        announce: Callable[[Result], None],
    ) -> T:
        task = asyncio.create_task(observing)
        task.add_done_callback(lambda _: self._deleted.set())
        try:
            while not task.done():
                self._deleted.clear()
                # A cluster reads the resource before its first write only, so each round gets a new one.
                announce(await self._repair(new_cluster(), stored))
                await self._deleted.wait()
            return task.result()
        finally:
            task.cancel()

    async def _repair(self, cluster: LiveCluster, stored: StoredStatus) -> Result:
        """What gets in its way is left for the pass to find and report."""
        context = ApplyContext(cluster, self._evaluation, stored, self._memory, Mode.REPAIR_ONLY)
        results = [
            await apply_object(context, item, None, ())
            for item in self._evaluation.objects
            if cluster.lacks(SERVICE, item.id.key)
        ]
        return Result(self._evaluation, context.mode, results)
