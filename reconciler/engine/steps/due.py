"""Which of the rendered steps count, when the pods have gone or the sequence has stopped. Pure."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from reconciler.manifests.problems import InputError
from reconciler.packs.steps.application import POD_KIND, Application, Pod
from reconciler.packs.steps.step import DueSteps, Hold, Step

# Renders the steps. Raises InputError.
Render = Callable[[Application], DueSteps]


def without_pods(render: Render, application: Application, lost: Sequence[Pod]) -> tuple[DueSteps, list[str]]:
    """The steps that can still be taken, and what is skipped. `lost` are the pods that there would be."""
    due, skipped = render(replace(application, pods=[replace(pod, is_ready=False) for pod in lost])), []
    if any(field.kind == POD_KIND for field in due.awaited):
        skipped.append("any step that depends on the pods' probes")
        try:
            due = render(replace(application, pods=[]))
        except InputError:  # it looks for a certain pod
            return DueSteps(), ["all steps, which need the pods"]
    steps: list[Step | Hold] = []
    for step in due.steps:
        if isinstance(step, Step) and step.pod:
            skipped.append(f'the step "{step.name}", as {step.pod.name} has gone')
        elif isinstance(step, Hold) and _is_for_the_pods(step, render, application, lost):
            # Whatever it was meant to hold back must not go ahead.
            skipped.append(f'the steps from "{step.why}" on, which wait for the pods')
            break
        else:
            steps.append(step)
    unseen = tuple(field for field in due.skipped if field.kind != POD_KIND)
    return DueSteps(steps, due.awaited, unseen), skipped


def _is_for_the_pods(hold: Hold, render: Render, application: Application, lost: Sequence[Pod]) -> bool:
    """Only if it is known to go away with pods that answer as their probes assume."""
    answers = {item.target: application.answer(item) for item in application.questions if item.pod is None}
    with suppress(InputError):
        usual = render(replace(application, pods=lost, answers=answers, is_assumed=True))
        return not usual.awaited and hold not in usual.steps
    return False


def only_the_requests(due: DueSteps, ordinary: DueSteps, failed_step: str, *, has_begun: bool) -> DueSteps:
    """A request must not carry on the sequence that a failure has stopped."""

    def key(step: Step | Hold) -> object:
        return step.name if isinstance(step, Step) else step

    stopped = set(map(key, ordinary.steps))
    own = list(takewhile(lambda step: key(step) not in stopped, due.steps))
    if due.steps and not (own or has_begun):
        own = [Hold(f'the pack\'s other steps come first, and have stopped as "{failed_step}" failed', True)]
    return replace(due, steps=own)


def certain(due: DueSteps) -> DueSteps:
    """A request or a clean-up is not finished while the template goes on without some value."""
    return due if due.steps or due.awaited else DueSteps(awaited=due.skipped)
