"""Starts the packs, the caches, the election and the loop in that order, and shuts them down."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, replace

from reconciler.daemon.hold_back import HoldBack
from reconciler.daemon.leader_tasks import LeaderTasks, log_problems
from reconciler.daemon.sources.content import Content
from reconciler.daemon.sources.feed import Feed
from reconciler.daemon.sources.resource_sync import ResourceSync
from reconciler.daemon.waiting import first_of
from reconciler.kube.client import Client
from reconciler.kube.lease import Elector
from reconciler.loop.controller import Outcome
from reconciler.loop.manager import Manager, Options
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.kinds import REVISION
from reconciler.manifests.objects import ObjectId
from reconciler.packs.pack import Pack

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Duties:
    # None for a process that needs no lease.
    lease_seconds: float | None = None
    installs_crds: bool = False
    prunes: bool = False
    # Stops when nothing is left to apply.
    once: bool = False


class Daemon:
    def __init__(self, client: Client, feed: Feed, options: Options, duties: Duties) -> None:
        home = options.installation
        self.elector: Elector | None = None
        if duties.lease_seconds:
            self.elector = Elector(client, home.namespace, home.name, duties.lease_seconds)
            client = Client(replace(client.transport, require_leadership=self.elector.require_leadership))
        self.manager = Manager(client, options)
        namespace = options.namespaces[0] if len(options.namespaces) == 1 else "default"
        sync = ResourceSync(self.manager, namespace, prunes=duties.prunes) if feed.has_resources else None
        self.leader_tasks = LeaderTasks(self.manager, options, sync, duties.installs_crds)
        self.hold_back = HoldBack(self.manager, namespace, installs_crds=duties.installs_crds)
        self.is_ready = self.has_finished = self.has_nothing_to_serve = False
        # Each resource's outcome when this process last stopped leading.
        self.outcomes: dict[ObjectId, Outcome] = {}
        self._feed, self._options, self._once = feed, options, duties.once
        self._is_stopping = asyncio.Event()

    def stop(self) -> None:
        self._is_stopping.set()

    async def run(self) -> None:
        """Returns once it is stopped, or at once if there is nothing that it could ever serve."""
        await first_of(self.manager.watch(), self._feed.fetch(once=self._once), self._start_and_serve())

    async def _start_and_serve(self) -> None:
        await first_of(self._take_first(), self._is_stopping.wait())
        if self._is_stopping.is_set():
            return
        if not self.manager.packs and (self._once or not self._feed.is_remote):
            self.has_nothing_to_serve = True
            return
        await first_of(self._serve(), *([] if self._once else [self._follow()]))

    async def _take_first(self) -> None:
        content = await self._feed.first(self._choose_packs, once=self._once)
        self._take(await self.hold_back.screen(content))

    async def _follow(self) -> None:
        await first_of(
            self._feed.follow(self._choose_packs, self.hold_back.offer), self.hold_back.follow(self._take)
        )

    async def _choose_packs(self, content: Content) -> Content:
        if self._options.namespaces:
            content = content.without_cluster_scoped_packs()
        if content.pack_problems:
            content = replace(content, last_good_packs=await self._last_good_packs(content))
        return content

    def _take(self, content: Content) -> None:
        _log_changes(self.leader_tasks.content, content)
        self.manager.serve(content.served_packs)
        self.leader_tasks.take(content)

    async def _last_good_packs(self, content: Content) -> list[Pack]:
        earlier = self.manager.packs
        if (revisions := self.manager.revisions) and not earlier:
            while not (revisions.cache.is_warm or self._once):  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            await revisions.cache.wait_until_tried([REVISION])
            with suppress(ApiError):
                earlier = await revisions.newest_of_each_kind()
        loaded = {pack.kind.group_kind for pack in content.packs}
        # What runs, or is stored in the cluster, may be newer than this machine's cache.
        by_kind = {pack.kind.group_kind: pack for pack in (*content.cached_packs, *earlier)}
        return [pack for kind, pack in by_kind.items() if kind not in loaded]

    async def _serve(self) -> None:
        await first_of(self._warm_up(), self._is_stopping.wait())
        if self.elector:
            await first_of(self.elector.watch(), self._campaign(self.elector))
        elif not self._is_stopping.is_set():
            await self._lead()

    async def _warm_up(self) -> None:
        while not ((self.manager.packs and self.manager.is_warm) or self._once):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        self.is_ready = True

    async def _campaign(self, elector: Elector) -> None:
        async with elector.released_afterwards():
            while not self._is_stopping.is_set():
                await first_of(elector.acquire(), self._is_stopping.wait())
                if elector.is_leading:
                    await first_of(self._lead(), elector.renew_until_lost())
                if not self._is_stopping.is_set():
                    self.leader_tasks.problems = []

    async def _lead(self) -> None:
        await first_of(self.manager.lead(), self._work_and_finish())

    async def _work_and_finish(self) -> None:
        await first_of(
            self.leader_tasks.run(), self._is_stopping.wait(), *([self._settle()] if self._once else [])
        )
        self.stop()
        await self.manager.finish()
        self.outcomes = self.manager.outcomes()

    async def _settle(self) -> None:
        await self.leader_tasks.has_settled.wait()
        await self.manager.until_settled()
        self.has_finished = True


def _log_changes(before: Content, content: Content) -> None:
    new_commits = [commit for commit in content.commits if commit not in before.commits]
    for commit in new_commits:
        log.info("read the commit %s", commit)
    if not new_commits and (content.problems, content.last_good_packs) == (
        before.problems,
        before.last_good_packs,
    ):
        return
    log_problems(content.problems)
    for source in content.sources:
        if source.remote_problem and source.commit:
            log.warning("the commit %s keeps running", source.commit)
    if before.problems and not content.problems:
        log.info("the sources are in order again")
    for pack in content.last_good_packs:
        log.warning("%s keeps running from its last good revision, %s", pack.kind.name, pack.digest)
