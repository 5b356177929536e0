"""Compares each environment with the cluster of its own context. One that fails holds up no other."""

import asyncio
import sys
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from reconciler.inputs.pack_set import PackSet, Side
from reconciler.kube.client import Client, connect
from reconciler.kube.credentials import Credentials
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.problems import InputError, Problem
from reconciler.preview.base import DiffRequest
from reconciler.preview.dry_run import Snapshot
from reconciler.preview.environments.file import Entry, read_environments
from reconciler.preview.environments.sides import (
    as_one,
    by_cluster,
    named,
    not_previewed,
    own_pack_set,
    read_all,
    scopes_of,
)
from reconciler.preview.live import against_cluster
from reconciler.preview.report import Environment, Report

_AT_A_TIME = 8
_ANSWER_SECONDS = 20.0
_SECONDS_BETWEEN_CHECKS = 5.0


@dataclass(frozen=True)
class _Target:
    context: str
    credentials: Credentials
    side: Side


def against_clusters(
    file: Path, request: DiffRequest, shared: PackSet, namespace: str | None, kubeconfig: Path | None
) -> Report:
    """Without a `namespace`, a resource that names none gets that of its environment's context."""

    def prepare(entry: Entry) -> _Target | Environment:
        if entry.context is None:
            message = "is required with --live, which never takes the current context: add it"
            return not_previewed([entry.problem(message, ("context",))])
        try:
            pack_set, credentials = (
                own_pack_set(entry, request, shared),
                Credentials(kubeconfig, entry.context),
            )
        except InputError as error:
            return not_previewed(error.problems)
        reads = read_all(scopes_of(entry, request.reader, pack_set, namespace or credentials.namespace))
        if len(clusters := by_cluster(reads)) > 1:
            listed = ", ".join(cluster or "its own" for cluster in clusters)
            message = f"deploys to several clusters ({listed}): list each one's files with its own context"
            return not_previewed([entry.problem(message, ("path",))])
        return _Target(entry.context, credentials, as_one(pack_set, reads, is_live=True))

    entries = read_environments(file, str(file))
    # Builds block, so they all run before any cluster's deadline does.
    environments = asyncio.run(_preview_all(list(map(prepare, entries))))
    return Report(
        "each environment's cluster",
        [
            replace(named(entry, environment), context=entry.context)
            for entry, environment in zip(entries, environments, strict=True)
        ],
    )


async def _preview_all(targets: list[_Target | Environment]) -> list[Environment]:
    slots, terminal = asyncio.Semaphore(_AT_A_TIME), asyncio.Lock()

    async def preview(target: _Target | Environment) -> Environment:
        if isinstance(target, Environment):
            return target
        try:
            async with slots:
                await _log_in(target.credentials, terminal)
                return await _preview(target)
        except (ApiError, InputError) as error:
            return not_previewed([Problem(f'the context "{target.context}" cannot be previewed: {error}')])

    return await asyncio.gather(*map(preview, targets))


async def _log_in(credentials: Credentials, terminal: asyncio.Lock) -> None:
    """At a terminal a credential plugin may ask for a password, so they take turns and have no deadline."""
    guard: AbstractAsyncContextManager[object] = (
        terminal if sys.stdin and sys.stdin.isatty() else asyncio.timeout(_ANSWER_SECONDS)
    )
    try:
        async with guard:
            await credentials.access()
    except TimeoutError:
        message = f"its credential plugin took more than {_ANSWER_SECONDS:g} s: log in first"
        raise InputError(Problem(message)) from None


async def _preview(target: _Target) -> Environment:
    side = target.side
    async with connect(target.credentials) as client:
        await _check(client)
        snapshot = Snapshot(client, side.pack_set.catalog)
        comparing = asyncio.create_task(
            against_cluster(snapshot, side.pack_set, {"": (side.resources, side.problems)})
        )
        try:
            # Otherwise each request to a cluster that has gone silent would wait for its own timeout.
            while not (await asyncio.wait([comparing], timeout=_SECONDS_BETWEEN_CHECKS))[0]:
                await _check(client)
        finally:
            comparing.cancel()
            await asyncio.wait([comparing])
    report = comparing.result()
    (environment,) = report.environments
    return replace(environment, consequences=environment.consequences + report.consequences)


async def _check(client: Client) -> None:
    """Raises ApiError unless the API server answers and accepts the credentials."""
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            await client.transport.request("GET", "/version")
    except TimeoutError:
        raise ApiError(0, f"no answer from the API server within {_ANSWER_SECONDS:g} s") from None
    except ApiError as error:
        # A proxy may keep this path to itself, and a busy server is still there.
        if error.code not in (403, 404, 429):
            raise
