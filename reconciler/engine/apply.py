"""Applies an evaluation's objects wave by wave, and prunes the rest."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby

from reconciler.driver import State
from reconciler.engine import run_once, waiting
from reconciler.engine.claims import grow_claims
from reconciler.engine.context import ApplyContext, Mode
from reconciler.engine.evaluate import evaluate_status
from reconciler.engine.findings import Finding, Reason
from reconciler.engine.prune import prune
from reconciler.engine.result import ObjectResult, Result
from reconciler.engine.slow_renders import without_blocking
from reconciler.engine.write import apply_object, hold
from reconciler.manifests import marks
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import ObjectId
from reconciler.packs.render.rendered import Rendered
from reconciler.plan.ownership import Ownership, ownership

# Pods fail or restart if what they refer to comes after them.
_APPLIED_FIRST = (
    "Namespace",
    "CustomResourceDefinition",
    "ServiceAccount",
    "Secret",
    "ConfigMap",
    "Role",
    "RoleBinding",
)
# No answer, no valid credentials, or too many requests: the next object would fare no better.
_HOPELESS_CODES = (0, 401, 429)


async def apply(context: ApplyContext) -> Result:
    evaluation = context.evaluation
    context.memory.keep_only({rendered.id for rendered in evaluation.objects})
    finished_jobs = await run_once.finished_jobs(context)
    results, others = await _apply_waves(context, finished_jobs)
    objects, rendering = list(results.values()), evaluation.rendering
    waits = [waiting.held_template(held, rendering, results) for held in rendering.held_templates]
    new_values = (
        None if context.mode is Mode.PREVIEW else waiting.for_new_values(rendering.sources.values(), results)
    )
    waits += filter(None, [new_values])

    # A pause or a pending value holds pruning back too, but lets it say what it would delete.
    reasons = {item.obstacle.reason for item in [*objects, *others] if item.obstacle}
    is_complete = len(objects) == len(evaluation.objects) and reasons <= {
        Reason.PAUSED,
        Reason.WAITING_FOR_VALUE,
    }
    may_prune = is_complete and not waits and context.mode in (Mode.NORMAL, Mode.PREVIEW)
    if may_prune:
        others += await prune(context, _earlier_waves(context, objects + others))
    is_pruned = may_prune and not any(item.obstacle for item in [*objects, *others])

    # What is in an object's way may be a stranger's of that name.
    live = [
        item.live
        for item in objects
        if item.live and (not item.obstacle or ownership(item.live, context.resource) is Ownership.OURS)
    ]
    is_cleaning_up = context.mode is Mode.CLEAN_UP
    pack_status = {} if is_cleaning_up else await without_blocking(partial(evaluate_status, evaluation, live))
    return Result(
        evaluation,
        context.mode,
        tuple(objects),
        tuple(others),
        tuple(waits),
        is_pruned,
        finished_jobs,
        pack_status,
    )


async def _apply_waves(
    context: ApplyContext, finished_jobs: Sequence[str]
) -> tuple[dict[ObjectId, ObjectResult], list[ObjectResult]]:
    """The results for the rendered objects, and for their claims. One object's trouble stops no other."""
    rendering, is_preview = context.evaluation.rendering, context.mode is Mode.PREVIEW
    results: dict[ObjectId, ObjectResult] = {}
    claims: list[ObjectResult] = []
    first, *waves = _in_waves(rendering.objects)
    for wave in (first, *waves):
        earlier = list(results.values())[len(first) :]
        wait = None
        if wave is not first:
            wait = _held_templates(context, earlier, results) or _earlier_waves(context, earlier + claims)
        for rendered in wave:
            if rendered.awaited:
                results[rendered.id] = hold(
                    context, rendered, waiting.held_object(rendered, rendering, results)
                )
                continue
            turn = wait or (None if is_preview else waiting.for_new_values(rendered.needs, results))
            result = results[rendered.id] = await apply_object(context, rendered, turn, finished_jobs)
            claims += await grow_claims(context, rendered, result, turn)
            if _ends_the_pass(result) or (result.obstacle and wave is first):
                return results, claims
    return results, claims


def _in_waves(objects: Sequence[Rendered]) -> list[list[Rendered]]:
    """The first list stores newly generated values, before anything in any wave can use them."""

    def wave(rendered: Rendered) -> int:
        return marks.wave(rendered.manifest)

    def within_a_wave(rendered: Rendered) -> tuple[int, int]:
        kind = rendered.id.kind
        return rendered.depth, _APPLIED_FIRST.index(kind) if kind in _APPLIED_FIRST else len(_APPLIED_FIRST)

    generates = any(rendered.fresh_keys for rendered in objects)
    first = [
        item
        for item in objects
        if item.fresh_keys or (generates and item.id.kind == "Namespace" and not item.awaited)
    ]
    rest = sorted((item for item in objects if item not in first), key=wave)
    return [
        sorted(members, key=within_a_wave)
        for members in (first, *(list(same) for _, same in groupby(rest, wave)))
    ]


def _earlier_waves(context: ApplyContext, earlier: Sequence[ObjectResult]) -> Finding | None:
    """Why what follows these objects has to wait. A pack without waves never waits."""
    if not context.evaluation.has_waves:
        return None
    findings = [item.obstacle for item in earlier if item.obstacle]
    if context.mode is Mode.PREVIEW:
        findings = [finding for finding in findings if finding.state is State.STALLED]
    else:
        findings += [item.unready for item in earlier if item.unready]
    cause = next((item for item in findings if item.reason is not Reason.WAITING_FOR_WAVE), None)
    return cause and Reason.WAITING_FOR_WAVE.finding(f"later waves wait for {cause.message}")


def _held_templates(
    context: ApplyContext, earlier: Sequence[ObjectResult], results: waiting.Results
) -> Finding | None:
    """A held template's objects may be in any wave from that of the value on, such as a migration."""
    rendering = context.evaluation.rendering
    if context.mode is Mode.PREVIEW or not rendering.held_templates:
        return None
    passed = {item.id for item in earlier}
    for held in rendering.held_templates:
        if any(rendering.sources.get(field.source) in passed for field in held.awaited):
            return waiting.held_template(held, rendering, results)
    return None


def _ends_the_pass(result: ObjectResult) -> bool:
    if result.obstacle is None:
        return False
    error = result.obstacle.error
    return result.obstacle.reason is Reason.STALE_READ or (
        isinstance(error, ApiError) and error.code in _HOPELESS_CODES
    )
