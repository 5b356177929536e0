"""`diff --live`: runs the loop's own pass over each resource, with dry runs in place of writes."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from reconciler.driver import Resource, State
from reconciler.engine.apply import apply
from reconciler.engine.context import ApplyContext, Mode
from reconciler.engine.evaluate import Evaluation, Observed, evaluate
from reconciler.engine.findings import Finding, Reason, StaleRead
from reconciler.engine.memory import ObjectMemory
from reconciler.engine.observe import observe_and_evaluate
from reconciler.engine.patch_check import refused_patch
from reconciler.engine.result import Result
from reconciler.engine.stored_status import StoredStatus
from reconciler.inputs.pack_set import PackSet, about, as_input_error, settled_facts
from reconciler.inputs.resources import InputResource
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import condition
from reconciler.manifests.problems import Category, InputError, Problem
from reconciler.manifests.secrets import Redactor
from reconciler.plan.changes import Change
from reconciler.preview.admission import Admission
from reconciler.preview.consequences import forecast, resource_diff, steps_of
from reconciler.preview.dry_run import DryRunCluster, Snapshot, missing_permission
from reconciler.preview.progress import progress
from reconciler.preview.report import Concern, Consequence, Environment, Report, ResourceDiff, from_problems

_AT_A_TIME = 16
_STALE = Consequence(Concern.ERROR, "it changed or was being deleted during the preview: run it again")


async def against_cluster(
    snapshot: Snapshot, pack_set: PackSet, inputs: dict[str, tuple[Sequence[InputResource], list[Problem]]]
) -> Report:
    slots = asyncio.Semaphore(_AT_A_TIME)

    async def preview(found: InputResource, advance: Callable[[], None]) -> ResourceDiff:
        async with slots:
            diff, _ = await LivePreview(snapshot, pack_set, found).run()
        advance()
        return diff

    report = Report(f"the cluster at {(await snapshot.client.transport.credentials.access()).server}")
    for path, (resources, problems) in inputs.items():
        with progress("comparing", resources) as advance:
            in_order = sorted(resources, key=lambda found: found.id)
            diffs = await asyncio.gather(*(preview(found, advance) for found in in_order))
        report.environments.append(Environment(path, list(diffs), from_problems(problems)))
    report.consequences += lacking_permissions(snapshot)
    return report


def lacking_permissions(snapshot: Snapshot) -> list[Consequence]:
    message = "without dry runs, changes are estimates and refusals go unseen. They need: "
    return (
        [Consequence(Concern.NOTE, message + "; ".join(sorted(snapshot.lacking)))] if snapshot.lacking else []
    )


@dataclass(frozen=True)
class LivePreview:
    snapshot: Snapshot
    pack_set: PackSet
    item: InputResource
    redactor: Redactor = field(default_factory=Redactor)

    async def run(self, stored: Resource | None = None) -> tuple[ResourceDiff, Sequence[Change]]:
        """Also returns the changes that are held back. `stored` replaces the resource from the files."""
        result = None
        remarks: list[Consequence] = []
        try:
            resource = stored
            if resource is None:
                resource, remarks = await Admission(
                    self.snapshot, self.pack_set, self.item, self.redactor
                ).run()
            if resource:
                remarks += self._about_its_revision(resource)
                result, more = await self._dry_run(resource)
                remarks += more
        except InputError as error:
            remarks += from_problems(error.problems)
        except StaleRead:
            remarks.append(_STALE)
        except ApiError as error:
            remarks.append(_cannot_tell(str(error), error))
        changes, held = (result.changes, result.held) if result else ([], [])
        return resource_diff(self.item.id, changes, remarks, self.redactor), held

    async def _dry_run(self, resource: Resource) -> tuple[Result | None, list[Consequence]]:
        """The loop's own pass: observe, evaluate, apply."""
        pack, snapshot = self.item.pack, self.snapshot
        await asyncio.gather(
            *(snapshot.listing(kind, resource.namespace) for kind in pack.owns + pack.observes)
        )
        cluster = DryRunCluster(snapshot, resource, self.item.neighbours)
        with about(self.item, self.redactor):
            given = Observed(resource, self.pack_set.settings, redactor=self.redactor)
            evaluation, remarks = self._once_set_up(await observe_and_evaluate(cluster, pack, given))
            if isinstance(evaluation, Finding):
                return None, [_why_not_evaluated(evaluation)]
            self.pack_set.check(evaluation.objects)
            stored = StoredStatus.of(resource.manifest)
            context = ApplyContext(cluster, evaluation, stored, ObjectMemory(), Mode.PREVIEW)
            if refusal := await refused_patch(context):
                return None, [_explain(refusal)]
            result = await apply(context)
            return result, [
                *remarks,
                *_steps(result),
                *map(_explain, result.obstacles),
                *self._outlook(result),
            ]

    def _once_set_up(
        self, evaluation: Evaluation | Finding
    ) -> tuple[Evaluation | Finding, list[Consequence]]:
        """A new resource with a driver starts from next to nothing, which would tell a reviewer little."""
        if isinstance(evaluation, Finding) or evaluation.decision is None:
            return evaluation, []
        if evaluation.decision.state is State.STALLED:
            return evaluation, [Consequence(Concern.REFUSED, evaluation.decision.message)]
        if evaluation.resource.uid:
            return evaluation, []
        facts = settled_facts(replace(self.item, resource=evaluation.resource))
        remark = Consequence(Concern.NOTE, "it is shown as it will be once its driver has set it up")
        return evaluate(evaluation.pack, replace(evaluation.observed, facts=facts)), [remark]

    def _about_its_revision(self, resource: Resource) -> Iterator[Consequence]:
        digest, ours = StoredStatus.of(resource.manifest).pack_digest, self.item.pack.digest
        if pinned := condition(resource.manifest, "Pinned"):
            message = f"it is pinned, so what the pack changes waits for its turn ({pinned['message']})"
            yield Consequence(Concern.NOTE, message)
        elif digest not in (None, ours):
            yield Consequence(
                Concern.NOTE,
                f"the loop last rendered it with the pack {digest}, and this preview uses {ours}",
            )

    def _outlook(self, result: Result) -> Iterator[Consequence]:
        """What the loop will run into once the objects are applied."""
        if isinstance(result.pack_status, Finding):
            # A dry run does not show the fields that controllers fill in after a change.
            problems = result.pack_status.problems
            certain = (
                item
                for item in problems
                if not result.changes or item.category is not Category.MISSING_LIVE_FIELD
            )
            yield from from_problems(self.item.explain(problem, self.redactor) for problem in certain)
        if not result.changes:
            return
        for item in result.objects if result.evaluation.has_waves else ():
            if item.unready and item.unready.reason is Reason.OBJECT_FAILED and not item.change:
                message = f"later waves and pruning wait while this has failed: {item.unready.message}"
                yield Consequence(Concern.REFUSED, message)
        if self.item.pack.uses_last_ready:
            yield Consequence(Concern.NOTE, "its pack works in phases, so more may change once it is Ready")


def _steps(result: Result) -> list[Consequence]:
    evaluation, decision = result.evaluation, result.evaluation.decision
    if decision is None or evaluation.observed.facts is None or not evaluation.resource.uid:
        return []
    if steps := steps_of(forecast(evaluation, result.changes)):
        return steps
    if decision.action is None:
        return []
    return [
        Consequence(
            Concern.NOTE, f"its driver will take the step {decision.action.reason}, which may change more"
        )
    ]


def _why_not_evaluated(finding: Finding) -> Consequence:
    """Raises InputError for a fault of the pack or its driver."""
    if isinstance(finding.error, ApiError):
        return _cannot_tell(str(finding.error), finding.error)
    if finding.reason is Reason.READ_MISSING:
        return Consequence(Concern.REFUSED, f"nothing is applied while {finding.message}")
    raise as_input_error(finding)


def _explain(obstacle: Finding) -> Consequence:
    error = obstacle.error
    if obstacle.reason is Reason.STALE_READ:
        return _STALE
    # A 403 that names no missing permission comes from admission, and the loop would get it too.
    is_denied = isinstance(error, ApiError) and error.code == 403 and not missing_permission(error)
    if obstacle.state is State.STALLED or is_denied:
        return Consequence(Concern.REFUSED, obstacle.message)
    return _cannot_tell(obstacle.message, error) if error else Consequence(Concern.NOTE, obstacle.message)


def _cannot_tell(message: str, error: Exception) -> Consequence:
    if permission := missing_permission(error):
        return Consequence(Concern.ERROR, f"cannot be previewed without the permission {permission}")
    return Consequence(Concern.ERROR, f"cannot be previewed: {message}")
