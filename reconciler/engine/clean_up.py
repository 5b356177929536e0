"""What of a deleted resource's clean-up can still run. Pure."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from reconciler.driver import Resource
from reconciler.engine.evaluate import Evaluation
from reconciler.manifests import marks, names
from reconciler.manifests.kinds import JOB
from reconciler.manifests.objects import Json, Manifest, controller_of, dig
from reconciler.packs.pack import Pack
from reconciler.packs.render.rendered import Rendered
from reconciler.packs.steps.application import POD_KIND
from reconciler.packs.steps.step import DueSteps
from reconciler.packs.templating.pending import LiveField
from reconciler.plan.ownership import Ownership, ownership

# The reasons of the Events.
CLEAN_UP_STARTED, CLEANED_UP, CLEAN_UP_SKIPPED = "CleanUpStarted", "CleanedUp", "CleanUpSkipped"
# The keys by which a pod's spec names an object that it cannot start without.
_REFERENCES = {
    "secret": "Secret",
    "secretRef": "Secret",
    "secretKeyRef": "Secret",
    "configMap": "ConfigMap",
    "configMapRef": "ConfigMap",
    "configMapKeyRef": "ConfigMap",
    "persistentVolumeClaim": "PersistentVolumeClaim",
    "serviceAccountName": "ServiceAccount",
}


def can_have_clean_up(pack: Pack) -> bool:
    return pack.always_cleans_up or JOB in pack.owns


def has_clean_up(evaluation: Evaluation) -> bool | None:
    """None while a template that waits for a value may yet render an on-delete Job."""
    if evaluation.pack.always_cleans_up or evaluation.on_delete:
        return True
    return None if evaluation.rendering.unsettled and can_have_clean_up(evaluation.pack) else False


def was_orphaned(resource: Resource, labelled: Iterable[Manifest]) -> bool:
    """Whether the objects that the resource should control have all lost their owner."""
    own = [
        live
        for live in labelled
        if ownership(live, resource) is Ownership.OURS and not marks.is_set(live, names.KEEP)
    ]
    return bool(own) and not any(map(controller_of, own))


@dataclass(frozen=True)
class Remainder:
    evaluation: Evaluation
    # What can no longer run, and why.
    skipped: Sequence[str]


def remainder(evaluation: Evaluation, gone: Collection[str], *, can_create_jobs: bool) -> Remainder:
    """`gone` has the rendered objects that the cluster lacks, as Kind/name. Nothing makes them again."""
    operation, rendering, skipped = evaluation.operation, evaluation.rendering, list[str]()
    are_pods_gone = bool(operation and operation.are_pods_gone)

    def lost(awaited: Iterable[LiveField]) -> list[str]:
        sources = (field.source for field in awaited)
        return [
            str(item) for item in sources if str(item) in gone or (are_pods_gone and item.kind == POD_KIND)
        ]

    if operation and evaluation.pack.has_steps and evaluation.pack.always_cleans_up:
        skipped += operation.skipped
        if isinstance(operation.steps, DueSteps) and (needed := lost(operation.steps.awaited)):
            skipped.append(f"the steps, as {needed[0]} has gone")
            operation = replace(
                operation, steps=DueSteps(), progress=replace(operation.progress, current=None, failure=None)
            )
    jobs = []
    for job in rendering.objects:
        needed = [*lost(job.awaited), *(name for name in _needed_by(job) if name in gone)]
        if needed and job.id.short in gone:
            skipped.append(f"{job.id.short}, as {needed[0]} has gone")
        elif not can_create_jobs:
            skipped.append(f"{job.id.short}, as its namespace is being deleted")
        else:
            jobs.append(job)
    held = [item for item in rendering.held_templates if JOB in evaluation.pack.owns]
    skipped += [
        f"any Job of {item.template}, as {lost(item.awaited)[0]} has gone"
        for item in held
        if lost(item.awaited)
    ]
    rendering = replace(
        rendering, objects=jobs, held_templates=[item for item in held if not lost(item.awaited)]
    )
    return Remainder(replace(evaluation, operation=operation, rendering=rendering), skipped)


def _needed_by(job: Rendered) -> Iterator[str]:
    def within(value: Json) -> Iterator[str]:
        for item in value if isinstance(value, list) else ():
            yield from within(item)
        for key, item in value.items() if isinstance(value, dict) else ():
            if key in _REFERENCES and not dig(item, "optional"):
                name = dig(item, "name") or dig(item, "secretName") or dig(item, "claimName") or item
                yield f"{_REFERENCES[key]}/{name}"
            yield from within(item)

    yield f"Namespace/{job.id.namespace}"
    yield from within(dig(job.manifest, "spec", "template", "spec"))
