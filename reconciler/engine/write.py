"""Brings one rendered object to its desired state."""

from collections.abc import Sequence
from dataclasses import replace

from reconciler.engine import predecessors, run_once
from reconciler.engine.context import ApplyContext, Mode
from reconciler.engine.findings import Finding, Obstacle, Reason, StaleRead, waiting_for_deletion
from reconciler.engine.memory import ConflictBackoff
from reconciler.engine.planner import PlannedWrite, Planner
from reconciler.engine.readiness import why_unready
from reconciler.engine.refusals import STALE_READ, cannot_apply
from reconciler.engine.result import ObjectResult
from reconciler.manifests import marks, names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Kind, Manifest, dig
from reconciler.manifests.secrets import as_stored
from reconciler.packs.render.rendered import Rendered
from reconciler.plan.changes import Change, Verb, record

_ATTEMPTS = 4


async def apply_object(
    context: ApplyContext, rendered: Rendered, wait: Finding | None, finished_jobs: Sequence[str]
) -> ObjectResult:
    """Whatever goes wrong is in the result."""
    id_ = rendered.id
    try:
        result = await _converge(context, rendered, wait)
    except Obstacle as obstacle:
        result = ObjectResult(id_, obstacle=obstacle.finding, held=obstacle.held)
    except StaleRead:
        result = ObjectResult(id_, obstacle=STALE_READ)
    except ApiError as error:
        result = ObjectResult(id_, obstacle=_cannot_apply(context, rendered, error))
    if result.obstacle:
        return replace(result, live=_as_it_is(context, rendered))
    if result.live and not (marks.is_set(result.live, names.RUN_ONCE) and id_.place in finished_jobs):
        unready = await why_unready(context, rendered, result.live)
        return replace(result, unready=unready) if unready else result
    return result


def hold(context: ApplyContext, rendered: Rendered, why: Finding) -> ObjectResult:
    """For an object with a pending value. A preview shows a new one with its placeholders."""
    live = _as_it_is(context, rendered)
    if context.mode is Mode.PREVIEW and live is None:
        change = record(Verb.CREATE, None, as_stored(rendered.manifest), context.evaluation.redactor)
        return ObjectResult(rendered.id, change=change)
    return ObjectResult(rendered.id, live, obstacle=why)


def _as_it_is(context: ApplyContext, rendered: Rendered) -> Manifest | None:
    """The status template gets to see what exists, also where it cannot be changed."""
    try:
        return context.cluster.cached(Kind.of(rendered.manifest), *rendered.id.key)
    except ApiError:
        return None


async def _converge(context: ApplyContext, rendered: Rendered, wait: Finding | None) -> ObjectResult:
    cluster, id_ = context.cluster, rendered.id
    kind, attempts = Kind.of(rendered.manifest), 0
    live = cluster.cached(kind, *id_.key)
    if live and context.memory.compared.get(id_) == _comparison(context, rendered, live):
        return ObjectResult(id_, live)
    planner = planner_for(context)
    while True:
        try:
            if live and predecessors.is_left_behind(context, live):
                return await predecessors.collect(context, live, wait)
            wanted = await run_once.to_apply(context, rendered, live)
            if wanted and (planned := await planner.plan(wanted, live)):
                result = await _write(context, rendered, planned, wait)
                if result.live:
                    planner.remember(planned, result.live)
                    # An update's body depends on what was live before, so only a create needs no second look.
                    # A preview has stored nothing.
                    if live is None and wanted is rendered and context.mode is not Mode.PREVIEW:
                        context.memory.compared[id_] = _comparison(context, rendered, result.live)
                return result
            if live and wanted is rendered:
                context.memory.compared[id_] = _comparison(context, rendered, live)
            return ObjectResult(id_, live)
        except ApiError as error:
            attempts += 1
            if error.code != 409 or attempts == _ATTEMPTS:
                raise
            # The object has changed, or exists without our labels.
            live = await cluster.get(kind, id_.name, id_.namespace)


def planner_for(context: ApplyContext) -> Planner:
    cluster, evaluation = context.cluster, context.evaluation
    return Planner(
        cluster.client,
        evaluation.pack,
        evaluation.resource,
        evaluation.redactor,
        context.memory.verdicts,
        cluster.excuses,
        cluster.catalog,
    )


def _comparison(context: ApplyContext, rendered: Rendered, live: Manifest) -> int:
    metadata = live["metadata"]
    return hash(
        (rendered.digest, context.evaluation.pack.digest, metadata["uid"], metadata["resourceVersion"])
    )


async def _write(
    context: ApplyContext, rendered: Rendered, planned: PlannedWrite, wait: Finding | None
) -> ObjectResult:
    cluster, live, change = context.cluster, planned.live, planned.change
    if any(dig(live, "data", key) for key in rendered.fresh_keys) or (live and rendered.assumes_absence):
        raise StaleRead  # someone has stored a value since we generated ours
    is_repair = context.was_in_place(rendered.id)
    context.require_go_ahead(change, wait, is_repair=is_repair)
    backoff = _require_no_fight(context, change, is_repair=is_repair)
    if live and change.verb is Verb.RECREATE:
        await cluster.delete(live)
        return replace(
            await _create_again(context, rendered, planned.body), change=change, is_repair=is_repair
        )
    if live and planned.rewrite:
        live = await cluster.rewrite(live, planned.rewrite)
    applied = await cluster.apply(planned.body, live)
    backoff.repaired()
    return ObjectResult(rendered.id, applied, change, is_repair)


async def _create_again(context: ApplyContext, rendered: Rendered, body: Manifest) -> ObjectResult:
    """It raises nothing, so that the deletion is reported even if this fails."""
    try:
        return ObjectResult(rendered.id, await context.cluster.apply(body, None))
    except ApiError as error:
        if error.code != 409:
            return ObjectResult(rendered.id, obstacle=_cannot_apply(context, rendered, error))
        # A finalizer holds the old object.
        return ObjectResult(rendered.id, obstacle=waiting_for_deletion(rendered.id, again_in=0.2))


def _require_no_fight(context: ApplyContext, change: Change, *, is_repair: bool) -> ConflictBackoff:
    if not is_repair:
        context.memory.conflicts.pop(change.id, None)
        return ConflictBackoff()
    backoff = context.memory.conflicts.setdefault(change.id, ConflictBackoff())
    if seconds := backoff.seconds_to_wait():
        rivals = ", ".join(change.managers) or "another client"
        message = f"{rivals} keeps undoing our changes to {change.id.short}, so repairs are slowed down"
        raise Obstacle(Reason.CONTESTED.finding(f"{message}: stop it, or leave the field to it", seconds))
    return backoff


def _cannot_apply(context: ApplyContext, rendered: Rendered, error: ApiError) -> Finding:
    plural = context.cluster.client.discovery.known_plural(Kind.of(rendered.manifest))
    return cannot_apply(rendered, plural, context.evaluation.pack, error)
