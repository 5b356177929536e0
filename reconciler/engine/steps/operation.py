"""The part of `evaluate` for a pack with pods, probes or steps. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from reconciler.engine.findings import Finding, template_failed
from reconciler.engine.steps import due
from reconciler.engine.steps.pods import assumed_pods, runs_pods
from reconciler.engine.steps.progress import NO_PROGRESS, Progress
from reconciler.manifests import names
from reconciler.manifests.objects import ObjectId, annotation, digest
from reconciler.manifests.problems import InputError
from reconciler.packs.pack import PROBES_TEMPLATE, Pack
from reconciler.packs.render.objects import Inputs
from reconciler.packs.render.probes_and_steps import render_probes, render_steps
from reconciler.packs.render.rendered import Rendering
from reconciler.packs.steps.application import PROBE_KIND, Application
from reconciler.packs.steps.step import DueSteps
from reconciler.packs.templating.pending import LiveField


@dataclass(frozen=True)
class Operation:
    application: Application
    # As status has it.
    progress: Progress
    # A failure stops the steps for as long as this stays the same.
    epoch: str
    # What the steps in `done` were for.
    purpose: str
    # A mistake in these two templates stops the steps, and no object.
    probes_error: Finding | None = None
    steps: DueSteps | Finding = field(default_factory=DueSteps)
    # The resource is being deleted, and no pod is left to run a step.
    are_pods_gone: bool = False
    # What of the steps is left out for that reason.
    skipped: Sequence[str] = ()


def with_probes(pack: Pack, inputs: Inputs, progress: Progress | None, seconds: float) -> Operation:
    """Before the objects are rendered, as they see the results."""
    resource, progress = inputs.resource, progress or NO_PROGRESS
    epoch = digest(
        [resource.spec, pack.digest, inputs.is_deleted, annotation(resource.manifest, names.RETRY)]
    )[:10]
    purpose = progress.purpose(epoch, is_deleted=inputs.is_deleted)
    application = replace(
        inputs.application or Application(), recorded=progress.recorded, done=progress.done_so_far(purpose)
    )
    operation = Operation(application, progress, epoch, purpose)
    if not pack.has_probes:
        return operation
    try:
        return replace(operation, application=render_probes(pack, inputs, application, seconds))
    except InputError as error:
        failed = LiveField(PROBE_KIND, "*", None, is_certain=False, why=f"{PROBES_TEMPLATE} does not render")
        application = replace(application, probes_await=failed)
        return replace(operation, application=application, probes_error=template_failed(error, seconds))


def with_steps(
    pack: Pack, inputs: Inputs, operation: Operation, rendering: Rendering, seconds: float
) -> Operation:
    application, resource, failure = operation.application, inputs.resource, operation.progress.failure
    workloads = [item.manifest for item in rendering.objects if runs_pods(item.manifest)]
    has_one = application.why_no_pods or not application.workloads.keys().isdisjoint(
        map(ObjectId.of, workloads)
    )
    if inputs.is_deleted and workloads and not has_one:
        operation = replace(operation, are_pods_gone=True, epoch=f"{operation.epoch}-no-pods")
    if not pack.has_steps or operation.probes_error:
        return replace(operation, steps=operation.probes_error or DueSteps())

    def render(application: Application, inputs: Inputs = inputs) -> DueSteps:
        return render_steps(pack, inputs, application, rendering.generated_values, seconds)

    try:
        if operation.are_pods_gone:
            steps, skipped = due.without_pods(render, application, assumed_pods(workloads, resource).pods)
            return replace(operation, steps=due.certain(steps), skipped=skipped)
        steps = render(application)
        if resource.request and failure and failure.epoch == operation.epoch:
            ordinary = render(application, replace(inputs, resource=replace(resource, request=None)))
            steps = due.only_the_requests(steps, ordinary, failure.step, has_begun=bool(application.done))
    except InputError as error:
        return replace(operation, steps=template_failed(error, seconds))
    return replace(operation, steps=due.certain(steps) if inputs.is_deleted or resource.request else steps)
