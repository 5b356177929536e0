"""Gathers from a cluster all that `evaluate` needs."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from reconciler.driver import Resource
from reconciler.engine.adoption import may_take
from reconciler.engine.cluster import ClusterAccess
from reconciler.engine.evaluate import Evaluation, Observed, evaluate
from reconciler.engine.findings import Finding, Obstacle, StaleRead, crashed, render_failed
from reconciler.engine.refusals import request_failed
from reconciler.engine.slow_renders import without_blocking
from reconciler.engine.steps.pods import observed_pods
from reconciler.engine.stored_status import StoredStatus
from reconciler.kube.errors import KindNotInstalled, with_remedy
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.kinds import SECRET, WORKLOADS
from reconciler.manifests.objects import Kind, Manifest, ObjectId
from reconciler.manifests.problems import InputError
from reconciler.packs.pack import Pack
from reconciler.packs.render.reads import wanted_reads
from reconciler.packs.steps.application import Application
from reconciler.plan.ownership import Ownership, ownership

# The longest that a driver's `observe` or `act` may take.
DRIVER_SECONDS = 60


async def observe_and_evaluate(cluster: ClusterAccess, pack: Pack, given: Observed) -> Evaluation | Finding:
    """`given` has what does not come from the cluster. Raises StaleRead."""
    try:
        facts = await _ask_the_driver(cluster, pack, given.resource)
        observed = await observe_objects(cluster, pack, replace(given, facts=facts))
        evaluation = await without_blocking(partial(evaluate, pack, observed))
        if isinstance(evaluation, Evaluation):
            secrets, others = (
                await _uncached_secrets(cluster, evaluation),
                await _uncached(cluster, evaluation),
            )
            if secrets or others:
                observed = replace(
                    observed,
                    own_secrets={**observed.own_secrets, **secrets},
                    existing={**observed.existing, **others},
                )
                evaluation = await without_blocking(partial(evaluate, pack, observed))
    except Obstacle as obstacle:
        return obstacle.finding
    except InputError as error:
        return render_failed(error.problems)
    except ApiError as error:
        return request_failed("the pass stopped", error)
    return evaluation


async def observe_objects(cluster: ClusterAccess, pack: Pack, given: Observed) -> Observed:
    """The objects that the resource reads, and those of its own that templates see."""
    resource, secrets = given.resource, []
    readings = {read: await cluster.find(read.query) for read in wanted_reads(pack, resource)}
    if SECRET in pack.owns:
        # If they cannot be listed, applying them fails too, and says why.
        with suppress(ApiError):
            secrets = await cluster.labelled(SECRET, frozenset())
    given.redactor.learn(secrets)
    own = await _own_objects(cluster, pack, resource) if pack.uses_live or pack.charts else {}
    return replace(
        given,
        readings=readings,
        own_secrets=await _usable(cluster, secrets, resource),
        live_objects=own if pack.uses_live else {},
        existing=own,
        application=await _with_pods(cluster, pack, given) if pack.pod_kinds else given.application,
        last_ready_spec=StoredStatus.of(resource.manifest).last_ready_spec,
    )


async def _with_pods(cluster: ClusterAccess, pack: Pack, given: Observed) -> Application:
    kinds = [
        *(kind for kind in pack.owns if kind.group_kind in WORKLOADS or kind.name == "CronJob"),
        *pack.pod_kinds,
    ]
    try:
        labelled = [
            live for kind in dict.fromkeys(kinds) for live in await cluster.labelled(kind, frozenset())
        ]
        found = observed_pods(given.resource, labelled)
    except ApiError as error:
        found = Application(why_no_pods=with_remedy(error))
    known = given.application or Application()
    return replace(found, answers=known.answers, unasked=known.unasked)


async def _own_objects(cluster: ClusterAccess, pack: Pack, resource: Resource) -> dict[ObjectId, Manifest]:
    labelled: list[Manifest] = []
    for kind in pack.owns:
        # The values of a kind that cannot be listed are pending, and applying its objects says why.
        with suppress(ApiError):
            labelled += await cluster.labelled(kind, frozenset())
    return {ObjectId.of(live): live for live in labelled if ownership(live, resource) is Ownership.OURS}


async def _ask_the_driver(cluster: ClusterAccess, pack: Pack, resource: Resource) -> object:
    if pack.driver is None:
        return None
    try:
        return await asyncio.wait_for(pack.driver.observe(resource, cluster), DRIVER_SECONDS)
    except (ApiError, InputError, Obstacle, StaleRead):
        raise
    except Exception as error:  # a driver's fault stays with this resource
        raise Obstacle(crashed("its driver", error)) from None


async def _uncached_secrets(cluster: ClusterAccess, evaluation: Evaluation) -> dict[str, Manifest]:
    """The cache misses a Secret that has lost our labels, and its values must not be generated anew."""
    ids = [rendered.id for rendered in evaluation.objects if rendered.fresh_keys]
    secrets = [await cluster.get(SECRET, id_.name, id_.namespace) for id_ in ids]
    return await _usable(cluster, filter(None, secrets), evaluation.resource)


async def _uncached(cluster: ClusterAccess, evaluation: Evaluation) -> dict[ObjectId, Manifest]:
    """An object that is being adopted has no labels of ours yet, and its first values must be kept too."""
    found = {}
    for rendered in (item for item in evaluation.objects if item.assumes_absence):
        with suppress(KindNotInstalled):
            live = await cluster.get(Kind.of(rendered.manifest), rendered.id.name, rendered.id.namespace)
            if live and await may_take(cluster.client, live, evaluation.resource):
                found[rendered.id] = live
    return found


async def _usable(
    cluster: ClusterAccess, secrets: Iterable[Manifest], resource: Resource
) -> dict[str, Manifest]:
    return {
        secret["metadata"]["name"]: secret
        for secret in secrets
        if await may_take(cluster.client, secret, resource)
    }
