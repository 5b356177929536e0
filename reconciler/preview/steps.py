"""What a pack's steps and clean-up will do, for the report."""

from collections.abc import Iterator

from reconciler.driver import Finalizer, PlannedStep
from reconciler.engine.clean_up import CLEAN_UP_STARTED, CLEANED_UP
from reconciler.engine.evaluate import Evaluation
from reconciler.engine.findings import Reason
from reconciler.engine.steps.forecast import Start, StepForecast, forecast_steps
from reconciler.engine.steps.progress import STEP_STARTED
from reconciler.manifests import marks
from reconciler.preview.report import Concern, Consequence


def settled(evaluation: Evaluation) -> Evaluation:
    """Where a new resource's own steps end. Raises InputError."""
    return forecast_steps(evaluation).evaluation if evaluation.pack.has_steps else evaluation


def after_a_change(before: Evaluation | None, after: Evaluation) -> StepForecast:
    """`before` is settled. Raises InputError."""
    return forecast_steps(after, Start.at(before) if before else None)


def told(forecast: StepForecast, how_known: str = "Assumes") -> list[Consequence]:
    steps = tuple(PlannedStep(STEP_STARTED, name) for name in forecast.steps)
    start = f"{how_known} {forecast.start}" if forecast.start else "they run in this order"
    return [*[Consequence(Concern.STEPS, start, steps)] * bool(steps), *_how_it_ends(forecast)]


def clean_up(before: Evaluation, deleted: Evaluation) -> list[Consequence]:
    """`before` is the resource as it was, settled. Raises InputError."""
    pack, forecast = deleted.pack, None
    if pack.has_steps and pack.always_cleans_up:
        forecast = forecast_steps(deleted, Start.at(before))
        deleted = forecast.evaluation
    steps = [PlannedStep(STEP_STARTED, name) for name in (forecast.steps if forecast else ())]
    jobs = sorted(deleted.on_delete, key=lambda job: marks.wave(job.manifest))
    steps += [PlannedStep(CLEAN_UP_STARTED, f"run {job.id.short}") for job in jobs]
    steps += [PlannedStep(CLEANED_UP, "its driver cleans up")] * isinstance(pack.driver, Finalizer)
    start = f". Assumes {forecast.start}" if forecast and forecast.start else ""
    listed = [Consequence(Concern.STEPS, f"before it goes, it cleans up{start}", tuple(steps))] * bool(steps)
    return [*listed, *(_how_it_ends(forecast) if forecast else ())]


def changed_clean_up(before: Evaluation | None, after: Evaluation) -> Iterator[Consequence]:
    """An on-delete Job is no object until the deletion, so no diff would show it."""
    old = {job.id: job.digest for job in (before.on_delete if before else ())}
    new = {job.id: job.digest for job in after.on_delete}
    for id_ in old | new:
        if old.get(id_) != new.get(id_):
            verb = (
                "no longer runs" if id_ not in new else "runs" if id_ not in old else "has changed, and runs"
            )
            yield Consequence(Concern.NOTE, f"{id_.short} {verb} when the resource is deleted")


def _how_it_ends(forecast: StepForecast) -> list[Consequence]:
    if (end := forecast.end) is None:
        return []
    if forecast.is_endless:
        return [Consequence(Concern.ERROR, end.message)]
    if end.reason is Reason.STEPS_STALLED:
        return [
            Consequence(Concern.REFUSED, f"the steps {'then ' * bool(forecast.steps)}stall: {end.message}")
        ]
    if end.reason is Reason.WAITING:
        return [Consequence(Concern.NOTE, f"the steps {'then ' * bool(forecast.steps)}wait: {end.message}")]
    return [Consequence(Concern.NOTE, f"further steps may follow, as {end.message}")]
