"""Says which input caused the changes of a pass, for its Event and its log line."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from reconciler.engine import digests
from reconciler.engine.result import PassResult, Result
from reconciler.engine.stored_status import LastGoodRender, object_key
from reconciler.manifests.objects import dig
from reconciler.manifests.secrets import MASK
from reconciler.plan.changes import Change

_MAX_LISTED = 10
_INPUT_NAMES = {
    digests.SPEC: "the spec",
    digests.PACK: "the pack",
    digests.METADATA: "its labels or annotations",
    digests.SETTINGS: "--values",
}


class EventReason(StrEnum):
    CREATED = "Created"
    SPEC_CHANGED = "SpecChanged"
    PACK_CHANGED = "PackChanged"
    DRIFT_REPAIRED = "DriftRepaired"
    OTHER_INPUT = "Applied"


_REASONS = {digests.SPEC: EventReason.SPEC_CHANGED, digests.PACK: EventReason.PACK_CHANGED}


@dataclass(frozen=True)
class Explanation:
    reason: EventReason
    message: str


def explain(outcome: PassResult, applied: Result) -> Explanation:
    reason, why = _cause(outcome, applied)
    restarted = [change.id.short for change in applied.changes if _restarts_pods(change)]
    effect = f", so the pods of {_listed(restarted, ', ')} restart" if restarted else ""
    hides = _may_replace_secret_values(outcome, applied)
    summaries = [(_without_old_values(change) if hides else change).summary() for change in applied.changes]
    return Explanation(reason, f"{why}{effect}: {_listed(summaries, '; ')}")


def _may_replace_secret_values(outcome: PassResult, applied: Result) -> bool:
    """A chart copies values from a Secret anywhere. Once they leave it, the redactor misses them."""
    if not applied.evaluation.pack.charts:
        return False
    render, now = outcome.stored.last_good_render, digests.of_inputs(applied.evaluation)
    before = render.inputs if render else {}
    return any(key.startswith("Secret/") and before.get(key) != now.get(key) for key in {*before, *now})


def _without_old_values(change: Change) -> Change:
    return replace(change, fields=tuple(replace(field, before=MASK) for field in change.fields))


def _cause(outcome: PassResult, applied: Result) -> tuple[EventReason, str]:
    render = outcome.stored.last_good_render
    if applied.changes and all(map(_only_follows_the_owners_version, applied.changes)):
        return EventReason.PACK_CHANGED, "the resource's API version changed"
    if all(item.is_repair for item in applied.everything if item.change):
        return EventReason.DRIFT_REPAIRED, "repaired drift"
    # Also one that has never rendered, as while it waited for a read.
    if outcome.stored.pack_digest is None:
        return EventReason.CREATED, "new resource"
    if changed := _changed_inputs(outcome, applied):
        windows = {digests.window_key(item): item.is_open for item in applied.evaluation.inputs.windows}
        names = _listed([_INPUT_NAMES.get(key, key) for key in changed if key not in windows], ", ")
        causes = [f"{names} changed"] if names else []
        causes += [f"{key} {'opened' if windows[key] else 'closed'}" for key in changed if key in windows]
        return _REASONS.get(changed[0], EventReason.OTHER_INPUT), " and ".join(causes)
    # Without a record of the last render, only the field managers show drift.
    if render is None and all(change.managers for change in applied.changes):
        return EventReason.DRIFT_REPAIRED, "repaired drift"
    return EventReason.OTHER_INPUT, _indirect_cause(applied, render)


def _only_follows_the_owners_version(change: Change) -> bool:
    places = {(*field.path[:2], *field.path[3:]) for field in change.fields}
    return places == {("metadata", "ownerReferences", "apiVersion")}


def _changed_inputs(outcome: PassResult, applied: Result) -> list[str]:
    stored, now = outcome.stored, digests.of_inputs(applied.evaluation)
    render = stored.last_good_render
    # Until all objects have once been in place, status knows only the last generation and revision.
    known = {digests.SPEC: str(stored.observed_generation), digests.PACK: stored.pack_digest or ""}
    before = render.inputs if render and render.inputs else known
    if outcome.blocker:
        del now[digests.SPEC]  # the newest spec is not the one that was applied
    changed = [key for key, digest in now.items() if before.get(key, digest) != digest]
    return changed or (_edited_secrets(outcome, applied, render) if render else [])


def _edited_secrets(outcome: PassResult, applied: Result, render: LastGoodRender) -> list[str]:
    """A Secret that renders differently and needs no write has had a generated value edited."""
    now = applied.evaluation.digests
    return [
        item.id.short
        for item in applied.objects
        if item.id.kind == "Secret"
        and not (item.change or item.obstacle)
        and render.objects.get(object_key(item.id, outcome.live)) not in (None, "", now[item.id])
    ]


def _indirect_cause(applied: Result, render: LastGoodRender | None) -> str:
    evaluation = applied.evaluation
    if any(rendered.fresh_keys for rendered in evaluation.objects):
        return "a value was generated anew"
    if evaluation.pack.operator_variables & {"pods", "probes", "recorded", "request"}:
        return "its pods, probes or steps changed"
    if evaluation.rendering.sources:
        return "a live value became known"
    if evaluation.pack.driver:
        return "what its driver observes changed"
    if render and not render.inputs:
        return "what had to wait can go ahead"
    return "the next phase began" if evaluation.pack.uses_last_ready else "an earlier change is completed"


def _restarts_pods(change: Change) -> bool:
    spec = dig(change.after, "spec", default={})
    return (
        change.changes_pod_template
        and spec.get("replicas") != 0
        and dig(spec, "updateStrategy", "type") != "OnDelete"
    )


def _listed(texts: Sequence[str], separator: str) -> str:
    more = [f"and {len(texts) - _MAX_LISTED} more"] if len(texts) > _MAX_LISTED else []
    return separator.join([*texts[:_MAX_LISTED], *more])
