"""Keeps the resources of a folder or a repository applied, and prunes those that have left it."""

import asyncio
import logging
from collections.abc import Sequence

from reconciler.daemon.sources.content import Content
from reconciler.inputs.resources import InputResource, find_resources
from reconciler.kube.errors import with_remedy
from reconciler.loop.manager import Manager
from reconciler.loop.triggers import intent
from reconciler.manifests import marks, names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import (
    Kind,
    Manifest,
    ObjectId,
    dig,
    digest,
    is_being_deleted,
    without_nulls,
)
from reconciler.manifests.problems import Problem
from reconciler.manifests.schemas.catalog import is_builtin
from reconciler.plan import fieldsets
from reconciler.plan.compare import doubts

log = logging.getLogger(__name__)


class ResourceSync:
    def __init__(self, manager: Manager, namespace: str, *, prunes: bool) -> None:
        """`namespace` is for the resources that name none."""
        self._manager, self._namespace, self._prunes = manager, namespace, prunes
        self._client, self._cache = manager.services.client, manager.services.resources
        self._content = Content()
        self._found: Sequence[InputResource] = ()
        self._mistakes: list[Problem] = []
        # What each apply was given and returned, which settles what the server spells differently.
        self._applied: dict[ObjectId, list[object]] = {}

    async def run(self, content: Content) -> tuple[list[Problem], list[Problem]]:
        """What is wrong with the source, and what failed and may work the next time."""
        if content is not self._content:
            self._content, self._mistakes = content, []
            self._found = await asyncio.to_thread(
                find_resources, content.documents, self._manager.packs, self._namespace, self._mistakes
            )
        mistakes, failures = list(self._mistakes), []
        for found in self._found:
            try:
                await self._apply(found)
            except ApiError as error:
                failures.append(found.document.problem(f"cannot apply {found.id}: {with_remedy(error)}"))
        if not self._prunes:
            return mistakes, failures
        is_whole = all(problem.is_warning for problem in (*content.problems, *mistakes, *failures))
        for live in self._departed():
            if doubt := self._doubt(live, is_whole=is_whole):
                mistakes.append(Problem(f"{ObjectId.of(live)} is not pruned: {doubt}", is_warning=True))
            else:
                failures += await self._prune(live)
        return mistakes, failures

    async def _apply(self, found: InputResource) -> None:
        body, kind, key = _body(found), found.pack.kind, found.id.key
        if not self._cache.covers(body):
            return
        if error := self._cache.why_unfilled(kind, key[0]):
            raise error
        live, commits = self._cache.get(kind, key), self._manager.services.commits
        if live and is_being_deleted(live):
            return
        is_written = not self._is_applied(found.id, body, live)
        if is_written:
            live = live or await self._client.get(kind, *key)
            applied = await self._client.apply(body, live, manager=names.SOURCE_MANAGER)
            if self._cache.covers(applied):
                self._cache.record(applied)
            self._applied[found.id] = [digest(body), *intent(applied)]
            if live is None or intent(live) != intent(applied):
                log.info("%s: %s from %s", found.id, "updated" if live else "created", found.document.file)
        if is_written or commits.get(found.id, "") != self._content.commit:
            commits[found.id] = self._content.commit
            self._manager.wake(kind, key)

    def _is_applied(self, id_: ObjectId, body: Manifest, live: Manifest | None) -> bool:
        return live is not None and (
            not doubts(body, live, fieldsets.our_fields(live, manager=names.SOURCE_MANAGER))
            or self._applied.get(id_) == [digest(body), *intent(live)]
        )

    def _departed(self) -> list[Manifest]:
        wanted = {found.id for found in self._found}
        stored = (
            self._cache.get(kind, key)
            for kind in self._manager.controllers
            for key in self._cache.all_keys(kind)
            if kind.object_id(*key) not in wanted
        )
        return [
            live
            for live in stored
            if live
            and fieldsets.our_fields(live, manager=names.SOURCE_MANAGER)
            and not is_being_deleted(live)
        ]

    def _doubt(self, live: Manifest, *, is_whole: bool) -> str | None:
        if not is_whole:
            return "the source has errors"
        if not self._found:
            return "the source holds no resource at all, so delete it with kubectl"
        if marks.is_set(live, names.PAUSED):
            return "it is paused"
        for document in self._content.documents:
            kind = Kind(str(dig(document.value, "apiVersion")), str(dig(document.value, "kind")))
            is_unknown = kind not in self._manager.controllers and not is_builtin(kind)
            if is_unknown and dig(document.value, "metadata", "name") == live["metadata"]["name"]:
                return f"{document.file} has that name with a kind that no pack defines, which may be a typo"
        return None

    async def _prune(self, live: Manifest) -> list[Problem]:
        id_ = ObjectId.of(live)
        try:
            await self._client.delete(live)
        except ApiError as error:
            return [Problem(f"cannot prune {id_}: {with_remedy(error)}")]
        self._cache.record_deletion(live)
        self._applied.pop(id_, None)
        self._manager.services.commits.pop(id_, None)
        log.info("%s: pruned, as it has left the source", id_)
        return []


def _body(found: InputResource) -> Manifest:
    """As it is written: a default that we applied would be ours, and could not be changed by hand."""
    given = found.document.value
    metadata = {key: given["metadata"].get(key) or None for key in ("name", "labels", "annotations")}
    metadata["namespace"] = found.resource.namespace or None
    body: Manifest = without_nulls(
        {key: given.get(key) for key in ("apiVersion", "kind")}
        | {"metadata": metadata, "spec": given.get("spec") or {}}
    )
    return body
