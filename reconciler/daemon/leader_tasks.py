"""The leader's work besides reconciling: installing CRDs, syncing resources, deleting old revisions."""

import asyncio
import logging
from collections.abc import Iterable

from reconciler.daemon.crds import install_crd
from reconciler.daemon.sources.content import Content
from reconciler.daemon.sources.resource_sync import ResourceSync
from reconciler.daemon.waiting import first_of
from reconciler.kube.backoff import backoff
from reconciler.kube.cache import Subscriber
from reconciler.kube.errors import KindNotInstalled, with_remedy
from reconciler.kube.store import Entry
from reconciler.loop.manager import Manager, Options
from reconciler.loop.triggers import changes_intent
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.problems import Problem

log = logging.getLogger(__name__)

_FAILURES_BEFORE_GIVING_UP = 8
_MAX_LOGGED = 20


def log_problems(problems: Iterable[Problem]) -> None:
    listed = list(problems)
    for problem in listed[:_MAX_LOGGED]:
        log.log(logging.WARNING if problem.is_warning else logging.ERROR, "%s", problem)
    if len(listed) > _MAX_LOGGED:
        log.error("and %d more", len(listed) - _MAX_LOGGED)


class LeaderTasks:
    def __init__(
        self, manager: Manager, options: Options, sync: ResourceSync | None, installs_crds: bool
    ) -> None:
        self.content = Content()
        self.problems: list[Problem] = []
        # Set once all tasks have succeeded, or retrying has not helped.
        self.has_settled = asyncio.Event()
        self._manager, self._options, self._sync, self._installs_crds = manager, options, sync, installs_crds
        self._is_due = asyncio.Event()

    def take(self, content: Content) -> None:
        self.content = content
        self._is_due.set()
        if self._sync or self._installs_crds:
            subscriber = Subscriber(self._on_resource, self._is_due.set)
            self._manager.services.resources.subscribe(
                self, dict.fromkeys(self._manager.controllers, subscriber)
            )

    def _on_resource(self, old: Entry | None, new: Entry | None) -> None:
        if self._sync and changes_intent(old, new):
            self._is_due.set()

    async def run(self) -> None:
        """Repeats the tasks on each change, failure and resync, until leadership ends."""
        failures = 0
        try:
            while True:
                self._is_due.clear()
                failures = failures + 1 if await self._sync_once() else 0
                if not 0 < failures < _FAILURES_BEFORE_GIVING_UP:
                    self.has_settled.set()
                delay = backoff(failures, 0.1, 60) if failures else self._options.resync
                await first_of(self._is_due.wait(), asyncio.sleep(delay))
        finally:
            self._manager.services.commits.clear()

    async def _sync_once(self) -> bool:
        """Runs each task once. Returns True if something must be retried."""
        await self._manager.services.resources.wait_until_tried(self._manager.controllers)
        content = self.content
        failures = await self._install_crds() if self._installs_crds else []
        if not failures and self._installs_crds and self._awaits_new_crds():
            return True
        mistakes, more = await self._sync.run(content) if self._sync else ([], [])
        failures += more + await self._drop_revisions(content)
        log_problems(problem for problem in mistakes + failures if problem not in self.problems)
        self.problems = mistakes + failures
        return bool(failures)

    async def _install_crds(self) -> list[Problem]:
        failures = []
        for pack in self._manager.packs:
            try:
                await install_crd(self._manager.services.client, pack, self._options.installation)
            except ApiError as error:
                failures.append(Problem(f"cannot install its CRD: {with_remedy(error)}", file=pack.origin))
        return failures

    def _awaits_new_crds(self) -> bool:
        reasons = map(self._manager.services.resources.why_unfilled, self._manager.controllers)
        return any(isinstance(reason, KindNotInstalled) for reason in reasons)

    async def _drop_revisions(self, content: Content) -> list[Problem]:
        """Deletes removed packs' revisions, which would be served again when another pack fails to load."""
        try:
            if self._manager.revisions and not content.pack_problems:
                await self._manager.revisions.drop_all_but_those_of(content.packs)
        except ApiError as error:
            return [Problem(f"cannot tidy the stored revisions: {with_remedy(error)}")]
        return []
