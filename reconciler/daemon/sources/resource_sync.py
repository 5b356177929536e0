"""Keeps the resources of the sources applied, and prunes those that have left them."""

import asyncio
import logging
from dataclasses import replace

from reconciler.daemon.sources.content import Content
from reconciler.daemon.sources.pruning import SourceState, reason_to_keep
from reconciler.inputs.resources import InputResource, find_resources
from reconciler.kube.errors import with_remedy
from reconciler.loop.manager import Manager
from reconciler.loop.triggers import intent
from reconciler.manifests import names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import (
    Manifest,
    ObjectId,
    annotation,
    digest,
    is_being_deleted,
    without_nulls,
)
from reconciler.manifests.problems import Problem
from reconciler.plan import fieldsets
from reconciler.plan.compare import doubts

log = logging.getLogger(__name__)


class ResourceSync:
    def __init__(self, manager: Manager, namespace: str, *, prunes: bool) -> None:
        """`namespace` is for the resources that name none."""
        self._manager, self._namespace, self._prunes = manager, namespace, prunes
        self._client, self._cache = manager.services.client, manager.services.resources
        self._content = Content()
        self._sources: dict[str, SourceState] = {}
        self._mistakes: list[Problem] = []
        # What each apply sent and got back, so that a value which the server rewrites is not applied again.
        self._applied: dict[ObjectId, list[object]] = {}

    async def run(self, content: Content) -> tuple[list[Problem], list[Problem]]:
        """What is wrong with the sources, and what failed and may work the next time."""
        if content is not self._content:
            self._sources, self._mistakes = await asyncio.to_thread(self._admit, content)
            self._content = content
        sources, mistakes, failures = dict(self._sources), list(self._mistakes), []
        for source, item in self._to_apply(mistakes):
            try:
                await self._apply(item, source)
            except ApiError as error:
                failures.append(item.document.problem(f"cannot apply {item.id}: {with_remedy(error)}"))
                sources[source.content.name] = replace(source, is_whole=False)
        if not self._prunes or any(source.is_catching_up for source in content.sources):
            return mistakes, failures
        for live in self._departed():
            if reason := reason_to_keep(live, sources):
                mistakes.append(Problem(f"{ObjectId.of(live)} is not pruned: {reason}", is_warning=True))
            else:
                failures += await self._prune(live)
        return mistakes, failures

    def _admit(self, content: Content) -> tuple[dict[str, SourceState], list[Problem]]:
        states: dict[str, SourceState] = {}
        mistakes: list[Problem] = []
        for source in content.sources:
            invalid: list[Problem] = []
            documents = source.manifests.documents if source.manifests else ()
            resources = find_resources(documents, content.served_packs, self._namespace, invalid)
            problems = (*content.local_problems, *source.problems, *invalid)
            is_whole = source.manifests is not None and all(problem.is_warning for problem in problems)
            held = {item.id for item in resources}
            if not is_whole and source.name in self._sources:
                held |= self._sources[source.name].held
            states[source.name] = SourceState(source, resources, is_whole, held)
            mistakes += invalid
        return states, mistakes

    def _to_apply(self, mistakes: list[Problem]) -> list[tuple[SourceState, InputResource]]:
        """Of a resource in two sources, the copy that is already applied wins, and otherwise the first."""
        copies: dict[ObjectId, dict[str, InputResource]] = {}
        for name, source in self._sources.items():
            for item in source.resources:
                copies.setdefault(item.id, {})[name] = item
        chosen = []
        for id_, by_source in copies.items():
            first_name, first = next(iter(by_source.items()))
            stamp = annotation(self._cache.get(first.pack.kind, id_.key) or {}, names.SOURCE) or ""
            if stamp not in by_source and self._may_still_hold(stamp, id_):
                message = f"{id_} is not applied: it came from {stamp}, which cannot be read in full"
                mistakes.append(first.document.problem(message, is_warning=True))
                continue
            name = stamp if stamp in by_source else first_name
            winner = by_source[name]
            message = f"{id_} is also defined at {winner.document.file}, of another source: remove one"
            mistakes += [item.document.problem(message) for item in by_source.values() if item is not winner]
            chosen.append((self._sources[name], winner))
        return chosen

    def _may_still_hold(self, name: str, id_: ObjectId) -> bool:
        source = self._sources.get(name)
        return source is not None and (source.content.manifests is None or id_ in source.held)

    async def _apply(self, item: InputResource, source: SourceState) -> None:
        body = _body(item, source.content.name if len(self._sources) > 1 else None)
        kind, key, commit = item.pack.kind, item.id.key, source.content.commit
        if not self._cache.covers(body):
            return
        self._cache.require_filled(kind, key[0])
        live, commits = self._cache.get(kind, key), self._manager.services.commits
        if live and is_being_deleted(live):
            return
        is_written = not self._is_applied(item.id, body, live)
        if is_written:
            live = live or await self._client.get(kind, *key)
            applied = await self._client.apply(body, live, manager=names.SOURCE_MANAGER)
            if self._cache.covers(applied):
                self._cache.record(applied)
            self._applied[item.id] = [digest(body), *intent(applied)]
            if live is None or intent(live) != intent(applied):
                log.info("%s: %s from %s", item.id, "updated" if live else "created", item.document.file)
        if is_written or commits.get(item.id, "") != commit:
            commits[item.id] = commit
            self._manager.wake(kind, key)

    def _is_applied(self, id_: ObjectId, body: Manifest, live: Manifest | None) -> bool:
        return live is not None and (
            not doubts(body, live, fieldsets.our_fields(live, manager=names.SOURCE_MANAGER))
            or self._applied.get(id_) == [digest(body), *intent(live)]
        )

    def _departed(self) -> list[Manifest]:
        wanted = {item.id for source in self._sources.values() for item in source.resources}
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
            and fieldsets.our_fields(live, manager=names.SOURCE_MANAGER, any_version=True)
            and not is_being_deleted(live)
        ]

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


def _body(item: InputResource, source: str | None) -> Manifest:
    """As it is written: a default that we applied would be ours, and could not be changed by hand."""
    given = item.document.value
    metadata = {key: given["metadata"].get(key) or None for key in ("name", "labels", "annotations")}
    # An export from a cluster may carry another source's name.
    annotations = without_nulls((metadata["annotations"] or {}) | {names.SOURCE: source})
    metadata["annotations"] = annotations or None
    metadata["namespace"] = item.resource.namespace or None
    body: Manifest = without_nulls(
        # The cache has the current version. Old field names stay, so that a reverted pack finds them.
        {key: item.resource.manifest[key] for key in ("apiVersion", "kind")}
        | {"metadata": metadata, "spec": given.get("spec") or {}}
    )
    return body
