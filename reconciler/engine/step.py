"""Takes the step that a driver has decided on, once the objects that it needs are applied."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace

from reconciler.driver import Action, NotYet, State, Unreachable
from reconciler.engine.context import ApplyContext, Mode
from reconciler.engine.findings import Finding, Reason, StaleRead, crashed, headline
from reconciler.engine.observe import DRIVER_SECONDS
from reconciler.engine.refusals import request_failed
from reconciler.engine.result import Result, StepResult
from reconciler.manifests import marks, names
from reconciler.manifests.api_error import ApiError

_NOT_YET_SECONDS = 1


def hindrance(context: ApplyContext, result: Result) -> Finding | None:
    """Why no step of a template may be sent after this apply."""
    if marks.is_set(context.resource.manifest, names.PAUSED):
        return Reason.PAUSED.finding("paused before its next step")
    if context.mode is Mode.REPAIR_ONLY:
        return Reason.RENDER_FAILED.finding("the steps wait for a spec that renders")
    # These objects may be waiting for the very step that is due.
    waiting = (Reason.WAITING_FOR_VALUE, Reason.WAITING_FOR_WAVE)
    if obstacles := [item for item in result.obstacles if item.reason not in waiting or item.again_in == 0]:
        return replace(headline(obstacles), message="the steps wait for that")
    return Reason.STEP_UNDER_WAY.finding("looking for the next step", again_in=0) if result.changes else None


async def take_step(
    context: ApplyContext, result: Result, confirm: Callable[[], Awaitable[None]]
) -> StepResult:
    """`confirm` raises StaleRead if the resource has changed. So does a step whose preconditions fail."""
    driver, decision = context.evaluation.pack.driver, context.evaluation.decision
    if not (driver and decision):
        return StepResult()
    action, verdict = (
        decision.action,
        Finding(decision.state, decision.reason, decision.message, decision.look_again_in),
    )
    if action is None or context.mode is Mode.REPAIR_ONLY:
        return StepResult([verdict])
    if marks.is_set(context.resource.manifest, names.PAUSED):
        return StepResult([Reason.PAUSED.finding(f"paused before the step {action.reason}")])
    # A step's own text is in the past tense, so status may show it only once the step is taken.
    meanwhile = [] if decision.message == action.message else [verdict]
    if not _has_what_it_needs(action, result):
        # It takes the obstacle's reason, which says what to mend.
        held = replace(headline(result.obstacles), message=f"the step {action.reason} waits for that")
        return StepResult([*meanwhile, replace(held, again_in=decision.look_again_in)])
    try:
        await confirm()
        await asyncio.wait_for(driver.act(action, context.cluster), DRIVER_SECONDS)
    except StaleRead:
        raise
    except Exception as error:  # a driver's fault stays with this resource
        return StepResult(meanwhile, failure=_why_it_failed(action, error))
    return StepResult(
        [verdict, Finding(State.WORKING, action.reason, action.message, again_in=0)], taken=action
    )


def _has_what_it_needs(action: Action, result: Result) -> bool:
    if not (action.needs_objects_applied and result.obstacles):
        return True
    in_place = {id_.short for id_ in result.in_place}
    return action.needed_objects is not None and in_place.issuperset(action.needed_objects)


def _why_it_failed(action: Action, error: Exception) -> Finding:
    if isinstance(error, NotYet | Unreachable):
        return Reason.STEP_WAITING.finding(
            f"the step {action.reason} is tried again: {error}", _NOT_YET_SECONDS
        )
    if not isinstance(error, ApiError):
        return crashed(f"the step {action.reason}", error)
    # A precondition failed, which is how a step is meant to end when its facts were out of date.
    if error.code == 409:
        raise StaleRead from None
    return request_failed(f"the step {action.reason} failed", error)
