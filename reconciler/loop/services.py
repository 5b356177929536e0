"""What the passes of one process share."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from reconciler.engine.steps.caller import Caller
from reconciler.kube.cache import Cache
from reconciler.kube.client import Client
from reconciler.kube.dialer import Dialer
from reconciler.loop.events import Recorder
from reconciler.loop.metrics import Metrics
from reconciler.loop.probing import AT_ONCE_IN_ALL
from reconciler.loop.reading import ReadCache
from reconciler.manifests.objects import Kind, ObjectId
from reconciler.packs.settings import Settings


@dataclass(frozen=True)
class Services:
    client: Client
    resources: Cache
    children: Cache
    reads: ReadCache
    # Those that are served. Empty for all.
    namespaces: Sequence[str]
    dialer: Dialer
    caller: Caller
    recorder: Recorder
    settings: Settings
    metrics: Metrics
    probe_slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(AT_ONCE_IN_ALL))
    # The commit that each resource was applied from, or None where that was a folder.
    commits: dict[ObjectId, str | None] = field(default_factory=dict)
    # The fields of the status that a kind's installed CRD lacks, each with the time of the next try.
    old_crds: dict[tuple[Kind, str], float] = field(default_factory=dict)
