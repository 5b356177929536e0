"""`diff --live`: runs the loop's own pass over each resource, with dry runs in place of writes."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain

from reconciler.driver import RequestState, Resource, State
from reconciler.engine.apply import apply
from reconciler.engine.context import ApplyContext, Mode
from reconciler.engine.evaluate import Evaluation, Observed, evaluate
from reconciler.engine.findings import Finding, Reason, StaleRead
from reconciler.engine.memory import ObjectMemory
from reconciler.engine.observe import observe_and_evaluate
from reconciler.engine.patch_check import refused_patch
from reconciler.engine.result import Result
from reconciler.engine.steps.progress import Progress
from reconciler.engine.stored_status import StoredStatus
from reconciler.inputs.nesting import children_of, stored_child
from reconciler.inputs.pack_set import PackSet, about, as_input_error, evaluate_offline, settled_facts
from reconciler.inputs.resources import InputResource
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import ObjectId, condition, dig
from reconciler.manifests.problems import Category, InputError, Problem
from reconciler.manifests.secrets import Redactor
from reconciler.packs.render.reads import wanted_reads
from reconciler.packs.resources import admit_stored
from reconciler.packs.schema.status import PACK_VERSION
from reconciler.plan.changes import Verb
from reconciler.preview.admission import Admission, stored_resources
from reconciler.preview.applied import live_objects_after
from reconciler.preview.consequences import forecast, resource_diff, steps_of, steps_of_creation
from reconciler.preview.dry_run import DryRunCluster, Snapshot, missing_permission
from reconciler.preview.live_steps import NOT_PROBED, steps_after, with_answers
from reconciler.preview.offline import Comparison
from reconciler.preview.progress import progress
from reconciler.preview.renderings import Comparer, by_id
from reconciler.preview.report import Concern, Consequence, Environment, Report, ResourceDiff, from_problems
from reconciler.preview.steps import changed_clean_up
from reconciler.preview.windows import at_other_times

_AT_A_TIME = 16
_STALE = Consequence(Concern.ERROR, "it changed or was being deleted during the preview: run it again")


async def against_cluster(
    snapshot: Snapshot, pack_set: PackSet, inputs: dict[str, tuple[Sequence[InputResource], list[Problem]]]
) -> Report:
    slots = asyncio.Semaphore(_AT_A_TIME)

    async def preview(found: InputResource, advance: Callable[[], None]) -> list[ResourceDiff]:
        async with slots:
            diffs = await LivePreview(snapshot, pack_set, found).with_children()
        advance()
        return diffs

    report = Report(f"the cluster at {(await snapshot.client.transport.credentials.access()).server}")
    for path, (resources, problems) in inputs.items():
        with progress("comparing", resources) as advance:
            in_order = sorted(resources, key=lambda found: found.id)
            diffs = await asyncio.gather(*(preview(found, advance) for found in in_order))
        report.environments.append(Environment(path, list(chain(*diffs)), from_problems(problems)))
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

    async def with_children(self) -> list[ResourceDiff]:
        """The resource's own diff, and then those of the resources that it renders."""
        own, result = await self.run()
        problems: list[Problem] = []
        below: list[ResourceDiff] = []
        try:
            with about(self.item, self.redactor):
                below = await self._children(result, problems) if result else []
        except InputError as error:
            problems += error.problems
        except ApiError as error:
            problems.append(Problem(_cannot_tell(str(error), error).message))
        return [replace(own, consequences=(*own.consequences, *from_problems(problems))), *below]

    async def _children(self, result: Result, warnings: list[Problem]) -> list[ResourceDiff]:
        offline, diffs = Comparison(self.pack_set, self.pack_set, self.redactor), []
        verbs = {change.id: change.verb for change in result.changes}
        for id_ in (id_ for id_, verb in verbs.items() if verb in (Verb.DELETE, Verb.RECREATE)):
            pack = next(
                (pack for pack in self.pack_set.packs if pack.kind.group_kind == id_.group_kind), None
            )
            if pack and (live := await self.snapshot.client.get(pack.kind, *id_.key)):
                diffs += offline.run(stored_child(self.item, live, pack), None)
        held = {item.id for item in result.evaluation.objects if item.awaited}
        for id_, child in children_of(self.item, result.evaluation, self.pack_set.packs, warnings).items():
            is_held, verb = id_ in held, verbs.get(id_)
            # The server would judge the placeholders, or the object that is about to be replaced.
            # For a new child, it would also miss an object that the parent makes once it has a value.
            if verb and (
                is_held or verb is Verb.RECREATE or (verb is Verb.CREATE and _reads_one_of(held, child))
            ):
                diffs += offline.run(None, child)
            elif not is_held:
                diffs += await replace(self, item=child).with_children()
        return diffs

    async def run(self, stored: Resource | None = None) -> tuple[ResourceDiff, Result | None]:
        """For this resource alone. `stored` replaces the one from the files."""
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
        return resource_diff(self.item, result.changes if result else [], remarks, self.redactor), result

    async def _dry_run(self, resource: Resource) -> tuple[Result | None, list[Consequence]]:
        """The loop's own pass: observe, evaluate, apply."""
        pack, snapshot = self.item.pack, self.snapshot
        await asyncio.gather(*(snapshot.listing(kind, resource.namespace) for kind in pack.watched_kinds))
        cluster = DryRunCluster(snapshot, resource, self.item.neighbours)
        with about(self.item, self.redactor):
            now = time.time() if self.pack_set.now is None else self.pack_set.now
            given = Observed(
                resource,
                self.pack_set.settings,
                now=now,
                application=NOT_PROBED,
                progress=Progress.of(resource.manifest, pack),
                redactor=self.redactor,
            )
            evaluation = await self._with_its_application(await observe_and_evaluate(cluster, pack, given))
            evaluation, remarks = self._once_set_up(evaluation)
            if isinstance(evaluation, Finding):
                return None, [_why_not_evaluated(evaluation)]
            self.pack_set.check([*evaluation.objects, *evaluation.on_delete])
            stored = StoredStatus.of(resource.manifest)
            context = ApplyContext(cluster, evaluation, stored, ObjectMemory(), Mode.PREVIEW)
            if refusal := await refused_patch(context):
                return None, [_explain(refusal)]
            result = await self._with_new_values(context, await apply(context))
            remarks += await self._steps_and_clean_up(result)
            remarks += [*_steps(result), *map(_explain, result.obstacles), *self._outlook(result)]
            return result, [*remarks, *await self._at_other_times(result)]

    async def _with_its_application(self, evaluation: Evaluation | Finding) -> Evaluation | Finding:
        if isinstance(evaluation, Finding) or evaluation.operation is None:
            return evaluation
        if not evaluation.resource.uid:
            evaluation = evaluate_offline(evaluation.pack, evaluation.observed)
        elif self.pack_set.probe_hosts is not None:
            evaluation = await with_answers(evaluation, self.snapshot, self.pack_set.probe_hosts)
        error = (
            isinstance(evaluation, Evaluation) and evaluation.operation and evaluation.operation.probes_error
        )
        return error or evaluation

    async def _stored(self) -> Resource | None:
        """The resource as the cluster has it."""
        pack = self.item.pack
        _, listing = await stored_resources(self.snapshot, pack, self.item.id.namespace)
        live = None if isinstance(listing, ApiError) else listing.by_key.get(self.item.id.key)
        return admit_stored(live, pack)[0] if live else None

    async def _steps_and_clean_up(self, result: Result) -> list[Consequence]:
        after = result.evaluation
        if not (after.pack.has_steps or after.pack.needs_finalizers):
            return []
        stored = await self._stored()
        before = evaluate(after.pack, replace(after.observed, resource=stored)) if stored else None
        notes = list(changed_clean_up(before, after)) if not isinstance(before, Finding) else []
        was_probed = self.pack_set.probe_hosts is not None
        return [*(steps_after(result, stored, was_probed=was_probed) if after.pack.has_steps else ()), *notes]

    async def _with_new_values(self, context: ApplyContext, result: Result) -> Result:
        """The loop takes a further pass whenever it has changed an object that `live()` uses."""
        for _ in range(len(result.evaluation.rendering.sources)):
            observed = result.evaluation.observed
            predicted = live_objects_after(context.evaluation.observed.live_objects, result)
            if predicted == observed.live_objects:
                break
            evaluation = evaluate(self.item.pack, replace(observed, live_objects=predicted))
            if isinstance(evaluation, Finding):
                raise as_input_error(evaluation)
            cluster = DryRunCluster(self.snapshot, evaluation.resource, self.item.neighbours)
            result = await apply(
                replace(context, cluster=cluster, evaluation=evaluation, memory=ObjectMemory())
            )
        return result

    async def _at_other_times(self, result: Result) -> list[Consequence]:
        """The cluster shows only the present, so the stored resource is rendered for the other times."""
        after, pack = result.evaluation, self.item.pack
        if not pack.definition.windows:
            return []
        stored = await self._stored()
        stored = stored if stored and StoredStatus.of(stored.manifest).pack_digest == pack.digest else None
        if stored and stored.spec == after.resource.spec:
            return []
        before = evaluate(pack, replace(after.observed, resource=stored)) if stored else None
        before = before if isinstance(before, Evaluation) else None
        # What the two renderings differ in is already shown, as the server sees it.
        comparer = Comparer(self.pack_set.catalog, self.redactor)
        shown = comparer.compare(by_id(before.manifests), by_id(after.manifests)) if before else []
        return list(at_other_times(self.item, before, after, shown, self.pack_set))

    def _once_set_up(
        self, evaluation: Evaluation | Finding
    ) -> tuple[Evaluation | Finding, list[Consequence]]:
        """A new resource with a driver starts from next to nothing, which would tell a reviewer little."""
        if isinstance(evaluation, Finding) or evaluation.decision is None:
            return evaluation, []
        # A request such as a recovery is meant for a resource that is stalled.
        if evaluation.decision.state is State.STALLED and not evaluation.resource.request:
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
            version = self.item.pack.definition.version
            if version and (running := dig(resource.manifest, "status", PACK_VERSION)):
                digest, ours = f"{running} ({digest})", f"{version} ({ours})"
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
        for template, fields in result.evaluation.rendering.skipped.items():
            yield Consequence(
                Concern.NOTE, f"{template} is shown as it is until {next(iter(fields))} is known"
            )
        for item in result.objects if result.evaluation.has_waves else ():
            if item.unready and item.unready.reason is Reason.OBJECT_FAILED and not item.change:
                message = f"later waves and pruning wait while this has failed: {item.unready.message}"
                yield Consequence(Concern.REFUSED, message)
        observed = result.evaluation.observed
        if self.item.pack.uses_last_ready and observed.last_ready_spec != result.evaluation.resource.spec:
            yield Consequence(Concern.NOTE, "its pack works in phases, so more may change once it is Ready")


def _reads_one_of(ids: Collection[ObjectId], item: InputResource) -> bool:
    with suppress(InputError):
        queries = (read.query for read in wanted_reads(item.pack, item.resource))
        return any(query.kind.object_id(query.namespace, query.name) in ids for query in queries)
    return False


def _steps(result: Result) -> list[Consequence]:
    evaluation, decision = result.evaluation, result.evaluation.decision
    if decision is None or evaluation.observed.facts is None:
        return []
    if not evaluation.resource.uid:
        return steps_of_creation(evaluation)
    if decision.request and decision.request.state in (RequestState.REFUSED, RequestState.FAILED):
        return [Consequence(Concern.REFUSED, decision.request.message)]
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
