"""From what was observed to what should exist. Pure, and the same for the loop and for every command."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

from reconciler.driver import Decision, Deletion, DeletionForecaster, Resource
from reconciler.engine.findings import Finding, Reason, crashed, template_failed
from reconciler.manifests import marks, names
from reconciler.manifests.kinds import JOB
from reconciler.manifests.objects import Manifest, ObjectId, dig, digest
from reconciler.manifests.problems import InputError
from reconciler.manifests.secrets import Redactor, is_secret
from reconciler.packs.pack import Pack
from reconciler.packs.render.objects import Inputs, render
from reconciler.packs.render.reads import Read, Readings, own_objects_read, require_within_limits
from reconciler.packs.render.rendered import Rendered, Rendering
from reconciler.packs.render.status_template import render_status
from reconciler.packs.settings import Settings
from reconciler.packs.templating.budget import MAX_SECONDS, MustWait
from reconciler.packs.templating.engine import TooSlow
from reconciler.packs.windows import windows_of

# Most packs have no probes or steps, and `render` starts faster without their modules.
if TYPE_CHECKING:
    from reconciler.engine.steps.operation import Operation
    from reconciler.engine.steps.progress import Progress
    from reconciler.packs.steps.application import Application

# Of the digests that status keeps.
DIGEST_LENGTH = 10


@dataclass(frozen=True, eq=False, repr=False)
class Observed:
    """All that a pass learns. The loop takes it from the cluster, and offline commands from their files."""

    resource: Resource
    settings: Settings
    # What the pack's driver has observed.
    facts: Any = None
    readings: Readings = field(default_factory=dict)
    # The resource's own Secrets by name, which hold the values that were generated.
    own_secrets: Mapping[str, Manifest] = field(default_factory=dict)
    # The resource's own objects, for `live()`.
    live_objects: Mapping[ObjectId, Manifest] = field(default_factory=dict)
    # The objects whose values a chart's unstable fields keep: its own, and those that it may adopt.
    existing: Mapping[ObjectId, Manifest] = field(default_factory=dict)
    # Seconds since the epoch. Without it, every window is closed.
    now: float | None = None
    # For previews: windows that count as open or closed whatever the time, by name.
    forced_windows: Mapping[str, bool] = field(default_factory=dict)
    last_ready_spec: Manifest | None = None
    # Its pods and the probes' results, and how far its steps have come.
    application: "Application | None" = None
    progress: "Progress | None" = None
    is_deleted: bool = False
    # For previews: a parent has rendered the spec, and placeholders may stand in it.
    is_nested: bool = False
    # For admission: unknown reads are pending, and no template goes on without a pending value.
    avoids_guesses: bool = False
    # Makes a random text of a length. Without it, a value that is yet to be generated is a placeholder.
    new_value: Callable[[int], str] | None = None
    # Collects secret values as each stage meets them, so that no output of the pass shows one.
    redactor: Redactor = field(default_factory=Redactor)


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """All that follows from what was observed."""

    pack: Pack
    observed: Observed
    inputs: Inputs
    # What should exist, and what is held. For a deleted resource, only the on-delete Jobs.
    rendering: Rendering
    decision: Decision | None = None
    operation: "Operation | None" = None
    on_delete: Sequence[Rendered] = ()
    # For a deleted resource: what goes with it, and what stays.
    deletion: Deletion | None = None
    kept: Sequence[Manifest] = ()

    @property
    def resource(self) -> Resource:
        return self.observed.resource

    @property
    def redactor(self) -> Redactor:
        return self.observed.redactor

    @property
    def objects(self) -> Sequence[Rendered]:
        return self.rendering.objects

    @cached_property
    def manifests(self) -> list[Manifest]:
        return [rendered.manifest for rendered in self.objects]

    @cached_property
    def digests(self) -> dict[ObjectId, str]:
        # Salted with the Secrets' UIDs, so that readers of status cannot test guesses at a value.
        seen = [*chain(*self.observed.readings.values())]
        seen += filter(None, map(self.observed.live_objects.get, self.rendering.sources.values()))
        salt = [dig(live, "metadata", "uid") for live in seen if is_secret(live)]
        return {
            item.id: (digest([salt, item.digest]) if salt else item.digest)[:DIGEST_LENGTH]
            for item in self.objects
        }

    @cached_property
    def has_waves(self) -> bool:
        return len(set(map(marks.wave, self.manifests))) > 1


def evaluate(pack: Pack, observed: Observed, seconds: float = MAX_SECONDS) -> Evaluation | Finding:
    """A Finding says why nothing can be applied. Raises TooSlow if fewer `seconds` than usual run out."""
    resource, driver, redactor = observed.resource, pack.driver, observed.redactor
    # First of all, as an error message or another object may repeat these values.
    redactor.learn([*chain(*observed.readings.values()), *observed.own_secrets.values()])
    try:
        require_within_limits(observed.readings)
        if missing := [read for read, found in observed.readings.items() if not (found or read.is_optional)]:
            return _reads_missing(pack, observed, missing, seconds)
        evaluation = _render_all(pack, observed, seconds)
        if observed.is_deleted:
            return _after_deletion(evaluation)
        if driver:
            return replace(evaluation, decision=driver.decide(resource, observed.facts, evaluation.manifests))
    except InputError as error:
        return template_failed(error, seconds)
    except MustWait:
        raise
    except Exception as error:  # a driver's fault stays with this resource
        return crashed("its driver" if driver else "the render", error)
    return evaluation


def _render_all(pack: Pack, observed: Observed, seconds: float) -> Evaluation:
    """The probes, then the objects, then the steps."""
    inputs, operation = _inputs(pack, observed), None
    if pack.is_operator:
        from reconciler.engine.steps.operation import with_probes, with_steps

        operation = with_probes(pack, inputs, observed.progress, seconds)
        inputs = replace(inputs, application=operation.application)
    rendering = render(pack, inputs, seconds)
    observed.redactor.learn([rendered.manifest for rendered in rendering.objects])
    if operation:
        operation = with_steps(pack, inputs, operation, rendering, seconds)
    jobs = rendering.objects if JOB in pack.owns else ()
    if on_delete := [item for item in jobs if marks.is_set(item.manifest, names.ON_DELETE)]:
        rendering = replace(rendering, objects=[item for item in rendering.objects if item not in on_delete])
    return Evaluation(pack, observed, inputs, rendering, None, operation, on_delete)


def evaluate_status(
    evaluation: Evaluation, live: Sequence[Manifest], seconds: float = MAX_SECONDS
) -> Manifest | Finding:
    """The pack's own status fields. They come last, as their template sees the applied objects."""
    if not evaluation.pack.has_status_template:
        return {}
    try:
        return render_status(evaluation.pack, evaluation.inputs, live, seconds)
    except InputError as error:
        return template_failed(error, seconds)


def _inputs(pack: Pack, observed: Observed) -> Inputs:
    resource = observed.resource
    return Inputs(
        resource=resource,
        settings=observed.settings,
        driver_values=pack.driver.values(resource, observed.facts) if pack.driver else {},
        readings=observed.readings,
        live_secrets=observed.own_secrets,
        last_ready=observed.last_ready_spec,
        live_objects=observed.live_objects,
        existing=observed.existing,
        windows=windows_of(pack.definition.windows, resource.manifest, observed.now, observed.forced_windows),
        is_nested=observed.is_nested,
        avoids_guesses=observed.avoids_guesses,
        new_value=observed.new_value,
        redactor=observed.redactor,
        application=observed.application,
        is_deleted=observed.is_deleted,
    )


def _reads_missing(pack: Pack, observed: Observed, missing: Sequence[Read], seconds: float) -> Finding:
    """The words are the same whether an object is missing or does not consent, so they reveal neither."""
    own = [str(read) for read in missing if not read.is_foreign]
    namespace = observed.resource.namespace if any(read.query.namespace for read in missing) else ""
    waits = [f"{', '.join(own)} to be created" + f" in {namespace}" * bool(namespace)] if own else []
    for read in (read for read in missing if read.is_foreign):
        consent = f" and to list {read.query.reader} in its annotation {names.READABLE_BY}"
        waits.append(f"{read} to exist{consent * bool(read.query.reader)}")
    remarks = [f"waiting for {', and for '.join(waits)}"]
    if any(read.query.kind in pack.owns for read in missing):
        try:
            objects = render(pack, replace(_inputs(pack, observed), readings={}), seconds).objects
            remarks += own_objects_read(missing, objects).values()
        except TooSlow:
            raise
        except InputError:
            pass  # a template's mistake is reported once it has what it reads
    return Reason.READ_MISSING.finding("; ".join(remarks))


def _after_deletion(evaluation: Evaluation) -> Evaluation:
    """The garbage collector takes all that has an owner reference, which is all but the kept objects."""
    pack, observed = evaluation.pack, evaluation.observed
    drivers, manifests = Deletion(), evaluation.manifests
    if isinstance(pack.driver, DeletionForecaster):
        drivers = pack.driver.deleted_with(observed.resource, observed.facts, manifests)
    kept = [manifest for manifest in manifests if marks.is_set(manifest, names.KEEP)]
    owned = [manifest for manifest in manifests if not marks.is_set(manifest, names.KEEP)]
    deletion = Deletion([*owned, *drivers.objects], drivers.warning)
    rendering = replace(evaluation.rendering, objects=evaluation.on_delete)
    return replace(evaluation, rendering=rendering, deletion=deletion, kept=kept)
