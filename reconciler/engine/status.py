"""A resource's new status, as a pure function of what a pass did and found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from reconciler.driver import Condition, State
from reconciler.engine import digests
from reconciler.engine.context import Mode
from reconciler.engine.findings import Finding, Reason, headline
from reconciler.engine.result import PassResult, Result
from reconciler.engine.stored_status import LastGoodRender, StoredStatus, object_key
from reconciler.manifests.objects import Kind, Manifest, without_nulls
from reconciler.manifests.secrets import Redactor
from reconciler.packs.schema.status import STATUS_FIELDS
from reconciler.packs.versions import in_the_names_of
from reconciler.plan import fieldsets

# The types of the conditions that do not come from a driver.
_ENGINE_CONDITIONS = ("Ready", "Reconciling", "Stalled", "Paused", "Deprecated", "IgnoredFields", "Pinned")


@dataclass(frozen=True)
class Status:
    """It holds no secret value."""

    # What the conditions Ready, Reconciling and Stalled say.
    headline: Finding
    # All findings, which decide when the next pass is due.
    findings: Sequence[Finding]
    stored: StoredStatus
    # From the pack's status template and its driver.
    pack_fields: Manifest
    driver_conditions: Sequence[Condition]


def status_after(outcome: PassResult, redactor: Redactor) -> Status:
    findings = _findings(outcome)
    is_ready = all(finding.state is State.READY for finding in findings)
    before, stored = outcome.stored, _stored_after(outcome, is_ready=is_ready)
    # These two are inputs of the next pass, which must then follow at once.
    if stored.last_ready_spec != before.last_ready_spec or stored.finished_jobs != before.finished_jobs:
        findings.append(Reason.PHASE_DONE.finding("going on to the next phase", again_in=0))
    findings = [replace(finding, message=redactor.text(finding.message)) for finding in findings]
    fields, conditions = (
        _from_the_pack(outcome.applied, outcome.live) if outcome.applied else _carried_over(outcome.live)
    )
    shown = _headline(outcome, findings)
    return Status(
        replace(shown, message=redactor.text(shown.message)),
        findings,
        stored,
        without_nulls({key: redactor.value(value) for key, value in fields.items()}),
        [replace(condition, message=redactor.text(condition.message)) for condition in conditions],
    )


def _findings(outcome: PassResult) -> list[Finding]:
    """Among findings that are equally bad, the first is shown."""
    blocker, applied, step = outcome.blocker, outcome.applied, outcome.step
    if applied is None:
        return [*filter(None, [blocker]), *step.findings]
    template_error = applied.pack_status if isinstance(applied.pack_status, Finding) else None
    findings = [step.failure, *applied.obstacles, *step.findings, *applied.unready, template_error]
    others = [finding for finding in findings if finding]
    return [_while_healing(outcome, blocker, headline(others)), *others] if blocker else others


def _headline(outcome: PassResult, findings: Sequence[Finding]) -> Finding:
    worst = headline(findings[:1] if outcome.blocker else findings)
    error = outcome.applied.pack_status if outcome.applied and not outcome.blocker else None
    # The template's fields keep their old values, so nothing else would show that it fails.
    if isinstance(error, Finding) and error.reason is not worst.reason:
        return replace(worst, message=f"{worst.message}. Also, the status template fails: {error.message}")
    return worst


def _while_healing(outcome: PassResult, blocker: Finding, rest: Finding) -> Finding:
    """One finding for both the spec's fault and the state of the objects, which may be the graver."""
    render, applied = outcome.stored.last_good_render, outcome.applied
    remark = f"meanwhile the objects are healed from generation {render.generation if render else 0}"
    if applied and applied.mode is Mode.REPAIR_ONLY:
        remark = "meanwhile objects are only repaired: changes and steps that were under way wait"
    if rest.state is State.STALLED and rest.reason is not Reason.RENDER_FAILED:
        return replace(rest, message=f"{rest.message}. Also, the spec is not applied: {blocker.message}")
    if rest.state is not State.READY and rest.reason is not Reason.RENDER_FAILED:
        remark += f"; {rest.reason}: {rest.message}"
    return replace(blocker, message=f"{blocker.message} ({remark})")


def _stored_after(outcome: PassResult, *, is_ready: bool) -> StoredStatus:
    before, applied = outcome.stored, outcome.applied
    stored = replace(before, observed_generation=outcome.live["metadata"]["generation"])
    if applied is None:
        return stored
    evaluation, last_ready = applied.evaluation, before.last_ready_spec
    kinds = frozenset(map(Kind.of, evaluation.manifests))
    if is_ready and evaluation.pack.uses_last_ready:
        last_ready = without_nulls(evaluation.resource.spec | {"patches": None})
    return replace(
        stored,
        pack_digest=before.pack_digest if outcome.blocker else evaluation.pack.digest,
        owned_kinds=kinds if applied.is_pruned else kinds.union(before.owned_kinds or ()),
        finished_jobs=applied.finished_jobs,
        last_ready_spec=in_the_names_of(outcome.live, last_ready, evaluation.pack),
        last_good_render=_render_after(outcome, applied, is_ready=is_ready),
    )


def _render_after(outcome: PassResult, applied: Result, *, is_ready: bool) -> LastGoodRender:
    live, in_place = outcome.live, applied.in_place
    before = outcome.stored.last_good_render or LastGoodRender(0, None, False, {}, {})
    # An object of a template that waits for a value is still the resource's.
    objects = dict(before.objects) if applied.evaluation.rendering.unsettled else {}
    for id_, digest in applied.evaluation.digests.items():
        key = object_key(id_, live)
        objects[key] = digest if id_ in in_place else before.objects.get(key, "")
    inputs = _inputs_after(before, applied, have_objects_changed=objects != before.objects)
    if outcome.blocker:
        return replace(before, objects={**before.objects, **objects}, inputs=inputs)
    # A spec that the server refuses in part is nothing to heal from, but part of it has been applied.
    if before.spec is not None and any(obstacle.reason is Reason.INVALID for obstacle in applied.obstacles):
        return replace(before, was_ready=False, objects=objects, inputs=inputs)
    generation = live["metadata"]["generation"]
    is_the_same = (before.generation, outcome.stored.pack_digest) == (
        generation,
        applied.evaluation.pack.digest,
    )
    return LastGoodRender(
        generation, live.get("spec", {}), is_ready or (before.was_ready and is_the_same), objects, inputs
    )


def _inputs_after(
    before: LastGoodRender, applied: Result, *, have_objects_changed: bool
) -> Mapping[str, str]:
    # The Event of a change that is made later must still name its cause.
    if applied.held or any(obstacle.error for obstacle in applied.obstacles):
        return before.inputs
    inputs = digests.of_inputs(applied.evaluation)
    if applied.mode is not Mode.NORMAL:
        inputs[digests.SPEC] = str(before.generation)
    # An input whose change made no difference is not worth a write of the status.
    is_written_anyway = any(inputs[key] != before.inputs.get(key) for key in (digests.SPEC, digests.PACK))
    return inputs if have_objects_changed or is_written_anyway else before.inputs


def _from_the_pack(applied: Result, live: Manifest) -> tuple[Manifest, Sequence[Condition]]:
    decision = applied.evaluation.decision
    from_driver, conditions = (dict(decision.status), decision.conditions) if decision else ({}, ())
    # A parent resource may use these fields, so they stay while their template fails.
    if isinstance(applied.pack_status, Finding):
        return _carried_over(live)[0] | from_driver, conditions
    return from_driver | applied.pack_status, conditions


def _carried_over(live: Manifest) -> tuple[Manifest, Sequence[Condition]]:
    """For a pass that evaluated nothing: the fields stay, and the driver's conditions are no longer known."""
    written = as_written(live)
    types = [item["type"] for item in written.get("conditions", ()) if item["type"] not in _ENGINE_CONDITIONS]
    conditions = [Condition(type_, None, "NotObserved", "see the Ready condition") for type_ in types]
    return {key: value for key, value in written.items() if key not in STATUS_FIELDS}, conditions


def as_written(live: Manifest) -> Manifest:
    """The part of the status that we applied."""
    ours = fieldsets.our_fields(live, "status", any_version=True)
    return dict(fieldsets.extract(live, ours).get("status", {})) if ours else {}
