"""Gathers from the cluster what a render depends on, and renders. The loop and `diff --live` share it."""

import asyncio
import secrets
import string
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from reconciler.driver import Resource, State
from reconciler.loop.findings import Obstacle
from reconciler.loop.objects import Objects
from reconciler.loop.slots import slot_lent_out
from reconciler.manifests import marks, names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.kinds import SECRET
from reconciler.manifests.objects import Json, Manifest
from reconciler.manifests.secrets import Redactor
from reconciler.packs.pack import Pack
from reconciler.packs.render.objects import Inputs, render
from reconciler.packs.render.reads import wanted_reads
from reconciler.packs.render.rendered import Rendered
from reconciler.packs.settings import Settings
from reconciler.packs.templating import budget
from reconciler.packs.templating.engine import TooSlow
from reconciler.plan.ownership import Ownership, ownership

Result = TypeVar("Result")

# A render that needs longer starts again in a thread, where it holds up neither watches nor other passes.
_INLINE_SECONDS = 0.02
# Slow renders take turns: each running thread would take as much of the interpreter as the loop has.
_SLOW_RENDERS = ThreadPoolExecutor(max_workers=1, thread_name_prefix="render")
# Safe in URLs, shells and connection strings.
_ALPHABET = string.ascii_letters + string.digits


def random_text(length: int) -> str:
    return "".join(secrets.choice(_ALPHABET) for _ in range(length))


async def without_blocking(work: Callable[[float], Result]) -> Result:
    """`work` is pure, and raises TooSlow after the seconds that it is given."""
    with suppress(TooSlow):
        return work(_INLINE_SECONDS)
    async with slot_lent_out():
        return await asyncio.get_running_loop().run_in_executor(_SLOW_RENDERS, work, budget.MAX_SECONDS)


async def gather_inputs(
    pack: Pack,
    resource: Resource,
    cluster: Objects,
    settings: Settings,
    driver_values: Mapping[str, Json],
    redactor: Redactor,
) -> Inputs:
    readings = {read: await cluster.read(read.kind, read.name) for read in wanted_reads(pack, resource)}
    if missing := [str(read) for read, found in readings.items() if found is None and not read.is_optional]:
        raise Obstacle(
            State.WAITING,
            "ReadMissing",
            f"waiting for {', '.join(missing)} to be created in {resource.namespace}",
        )
    owned: list[Manifest] = []
    if SECRET in pack.owns:
        # Where they cannot be listed, applying them fails and says why.
        with suppress(ApiError):
            owned = await cluster.labelled(SECRET, frozenset())
    # Before any change is recorded: other objects may hold copies of these values.
    redactor.learn([*readings.values(), *owned])
    live_secrets = {item["metadata"]["name"]: item for item in owned if _may_use(item, resource)}
    return Inputs(
        resource,
        settings,
        driver_values,
        readings,
        live_secrets,
        resource.status.get("lastReadySpec"),
        redactor=redactor,
    )


async def render_for_cluster(
    pack: Pack, inputs: Inputs, cluster: Objects, redactor: Redactor
) -> list[Rendered]:
    objects = await without_blocking(lambda seconds: render(pack, inputs, seconds))
    # The cache misses a Secret that has lost our label. Its values must not be made anew.
    found = [
        await cluster.get(SECRET, item.id.name, item.id.namespace) for item in objects if item.fresh_keys
    ]
    if usable := {
        item["metadata"]["name"]: item for item in found if item and _may_use(item, inputs.resource)
    }:
        redactor.learn(usable.values())
        complete = replace(inputs, live_secrets={**inputs.live_secrets, **usable})
        objects = await without_blocking(lambda seconds: render(pack, complete, seconds))
    redactor.learn(item.manifest for item in objects)
    return objects


def _may_use(secret: Manifest, resource: Resource) -> bool:
    whose = ownership(secret, resource)
    return whose is Ownership.OURS or (
        whose is Ownership.NOBODYS and marks.is_set(resource.manifest, names.ADOPT)
    )
