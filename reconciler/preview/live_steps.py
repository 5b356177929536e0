"""The steps of `diff --live` and `request --dry-run`, which start from the real pods."""

import asyncio
from collections.abc import Collection
from dataclasses import replace

from reconciler.driver import Resource
from reconciler.engine.evaluate import Evaluation, evaluate
from reconciler.engine.findings import Finding
from reconciler.engine.result import Result
from reconciler.engine.steps.caller import Caller
from reconciler.engine.steps.forecast import Start, evaluate_as_new, forecast_steps, operation_of
from reconciler.packs.steps.application import Answer, Application, Question
from reconciler.preview import steps
from reconciler.preview.dry_run import Snapshot
from reconciler.preview.report import Concern, Consequence

NOT_PROBED = Application(
    unasked=Answer(why_not="a preview runs no probe without --run-probes", is_skippable=False)
)
_AT_A_TIME = 32


async def with_answers(
    evaluation: Evaluation, snapshot: Snapshot, allowed_hosts: Collection[str]
) -> Evaluation | Finding:
    caller, slots = Caller(snapshot.client, snapshot.dialer, allowed_hosts), asyncio.Semaphore(_AT_A_TIME)
    application, answers = operation_of(evaluation).application, {}

    async def ask(question: Question) -> None:
        async with slots:
            answers[question.target] = await caller.ask(question)

    await asyncio.gather(*map(ask, application.to_ask))
    return evaluate(
        evaluation.pack, replace(evaluation.observed, application=replace(application, answers=answers))
    )


def steps_after(result: Result, stored: Resource | None, *, was_probed: bool) -> list[Consequence]:
    """`stored` is the resource as the cluster has it. Raises InputError."""
    evaluation = result.evaluation
    operation, earlier = operation_of(evaluation), _settled_from_assumptions(evaluation, stored)
    if operation.application.is_assumed:
        return steps.told(forecast_steps(evaluation))
    if (
        (failure := operation.progress.failure)
        and failure.epoch == operation.epoch
        and not evaluation.resource.request
    ):
        return [Consequence(Concern.NOTE, f'its steps stay stopped, as "{failure.step}" has failed')]
    if why := operation.application.why_no_pods:
        return [Consequence(Concern.NOTE, f"its steps are unknown, as its pods cannot be listed: {why}")]
    real, restarted = (
        Start.at(evaluation),
        [change.id for change in result.changes if change.changes_pod_template],
    )
    assumed = Start.at(earlier) if earlier else Start(Application())
    start = Start(
        real.application if was_probed else replace(real.application, answers=assumed.application.answers),
        real.recorded,
        assumed.assumed,
        dict.fromkeys(restarted, ""),
    )
    is_real = was_probed or not evaluation.pack.has_probes
    return steps.told(
        forecast_steps(evaluation, start), "Starts from" if is_real else "Without --run-probes, assumes"
    )


def _settled_from_assumptions(evaluation: Evaluation, stored: Resource | None) -> Evaluation | None:
    if stored is None:
        return None
    new = evaluate_as_new(evaluation.pack, replace(evaluation.observed, resource=stored, progress=None))
    return steps.settled(new) if isinstance(new, Evaluation) else None
