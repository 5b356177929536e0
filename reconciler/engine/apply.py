"""Applies an evaluation's objects wave by wave, and prunes the rest."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby

from reconciler.driver import State
from reconciler.engine import run_once
from reconciler.engine.claims import grow_claims
from reconciler.engine.context import ApplyContext, Mode
from reconciler.engine.evaluate import evaluate_status
from reconciler.engine.findings import Reason
from reconciler.engine.prune import prune
from reconciler.engine.result import ObjectResult, Result
from reconciler.engine.slow_renders import without_blocking
from reconciler.engine.write import apply_object
from reconciler.manifests import marks
from reconciler.manifests.api_error import ApiError
from reconciler.packs.render.rendered import Rendered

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
    objects, others = await _apply_waves(context, finished_jobs)

    # A pause holds pruning back too, but lets it say what it would delete.
    reasons = {item.obstacle.reason for item in [*objects, *others] if item.obstacle}
    is_complete = len(objects) == len(evaluation.objects) and reasons <= {Reason.PAUSED}
    may_prune = is_complete and context.mode in (Mode.NORMAL, Mode.PREVIEW)
    if may_prune:
        others += await prune(context, _waiting_for(context, objects + others))
    is_pruned = may_prune and not any(item.obstacle for item in [*objects, *others])

    live = [item.live for item in objects if item.live]
    pack_status = await without_blocking(partial(evaluate_status, evaluation, live))
    return Result(
        evaluation, context.mode, tuple(objects), tuple(others), is_pruned, finished_jobs, pack_status
    )


async def _apply_waves(
    context: ApplyContext, finished_jobs: Sequence[str]
) -> tuple[list[ObjectResult], list[ObjectResult]]:
    """The results for the rendered objects, and for their claims. One object's trouble stops no other."""
    objects: list[ObjectResult] = []
    claims: list[ObjectResult] = []
    first, *waves = _in_waves(context.evaluation.objects)
    for wave in (first, *waves):
        waiting_for = "" if wave is first else _waiting_for(context, objects[len(first) :] + claims)
        for rendered in wave:
            result = await apply_object(context, rendered, waiting_for, finished_jobs)
            objects.append(result)
            claims += await grow_claims(context, rendered, result, waiting_for)
            if _ends_the_pass(result) or (result.obstacle and wave is first):
                return objects, claims
    return objects, claims


def _in_waves(objects: Sequence[Rendered]) -> list[list[Rendered]]:
    """The first list stores newly generated values, before anything in any wave can use them."""

    def wave(rendered: Rendered) -> int:
        return marks.wave(rendered.manifest)

    def by_kind(rendered: Rendered) -> int:
        kind = rendered.id.kind
        return _APPLIED_FIRST.index(kind) if kind in _APPLIED_FIRST else len(_APPLIED_FIRST)

    generates = any(rendered.fresh_keys for rendered in objects)
    first = [item for item in objects if item.fresh_keys or (generates and item.id.kind == "Namespace")]
    rest = sorted((item for item in objects if item not in first), key=wave)
    return [
        sorted(members, key=by_kind) for members in (first, *(list(same) for _, same in groupby(rest, wave)))
    ]


def _waiting_for(context: ApplyContext, earlier: Sequence[ObjectResult]) -> str:
    """Why what follows these objects has to wait, or nothing. A pack without waves never waits."""
    if not context.evaluation.has_waves:
        return ""
    findings = [item.obstacle for item in earlier if item.obstacle]
    if context.mode is Mode.PREVIEW:
        return next((finding.message for finding in findings if finding.state is State.STALLED), "")
    findings += [item.unready for item in earlier if item.unready]
    return next((item.message for item in findings if item.reason is not Reason.WAITING_FOR_WAVE), "")


def _ends_the_pass(result: ObjectResult) -> bool:
    if result.obstacle is None:
        return False
    error = result.obstacle.error
    return result.obstacle.reason is Reason.STALE_READ or (
        isinstance(error, ApiError) and error.code in _HOPELESS_CODES
    )
