"""From what was observed to what should exist. Pure, and the same for the loop and for every command."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from reconciler.driver import Decision, Deletion, DeletionForecaster, Resource
from reconciler.engine.findings import Finding, Reason, crashed, render_failed
from reconciler.manifests import marks, names
from reconciler.manifests.objects import Manifest
from reconciler.manifests.problems import InputError
from reconciler.manifests.secrets import Redactor
from reconciler.packs.pack import Pack
from reconciler.packs.render.objects import Inputs, render
from reconciler.packs.render.reads import Readings
from reconciler.packs.render.rendered import Rendered
from reconciler.packs.render.status_template import render_status
from reconciler.packs.settings import Settings
from reconciler.packs.templating.budget import MAX_SECONDS
from reconciler.packs.templating.engine import TooSlow


@dataclass(frozen=True)
class Observed:
    """All that a pass learns. The loop takes it from the cluster, and offline commands from their files."""

    resource: Resource
    settings: Settings
    # What the pack's driver has observed.
    facts: Any = None
    readings: Readings = field(default_factory=dict)
    # The resource's own Secrets by name, which hold the values that were generated.
    own_secrets: Mapping[str, Manifest] = field(default_factory=dict)
    last_ready_spec: Manifest | None = None
    is_deleted: bool = False
    # Makes a random text of a length. Without it, a value that is yet to be generated is a placeholder.
    new_value: Callable[[int], str] | None = None
    # Collects secret values as each stage meets them, so that no output of the pass shows one.
    redactor: Redactor = field(default_factory=Redactor)


@dataclass(frozen=True)
class Evaluation:
    pack: Pack
    observed: Observed
    inputs: Inputs
    # What should exist. Nothing, for a deleted resource.
    objects: Sequence[Rendered]
    decision: Decision | None = None
    # For a deleted resource: what goes with it, and what stays.
    deletion: Deletion | None = None
    kept: Sequence[Manifest] = ()

    @property
    def resource(self) -> Resource:
        return self.observed.resource

    @property
    def redactor(self) -> Redactor:
        return self.observed.redactor

    @cached_property
    def manifests(self) -> list[Manifest]:
        return [rendered.manifest for rendered in self.objects]

    @cached_property
    def has_waves(self) -> bool:
        return len(set(map(marks.wave, self.manifests))) > 1


def evaluate(pack: Pack, observed: Observed, seconds: float = MAX_SECONDS) -> Evaluation | Finding:
    """A Finding says why nothing can be applied. Raises TooSlow if fewer `seconds` than usual run out."""
    resource, driver, redactor = observed.resource, pack.driver, observed.redactor
    # First of all, as an error message or another object may repeat these values.
    redactor.learn([*observed.readings.values(), *observed.own_secrets.values()])
    if missing := [str(read) for read, live in observed.readings.items() if not (live or read.is_optional)]:
        message = f"waiting for {', '.join(missing)} to be created in {resource.namespace}"
        return Reason.READ_MISSING.finding(message)
    try:
        inputs = _inputs(observed, driver.values(resource, observed.facts) if driver else {})
        objects = render(pack, inputs, seconds)
        manifests = [rendered.manifest for rendered in objects]
        redactor.learn(manifests)
        if observed.is_deleted:
            return _after_deletion(pack, observed, inputs, manifests)
        decision = driver.decide(resource, observed.facts, manifests) if driver else None
    except InputError as error:
        return _as_finding(error, seconds)
    except Exception as error:  # a driver's fault stays with this resource
        return crashed("its driver" if driver else "the render", error)
    return Evaluation(pack, observed, inputs, objects, decision)


def evaluate_status(
    evaluation: Evaluation, live: Sequence[Manifest], seconds: float = MAX_SECONDS
) -> Manifest | Finding:
    """The pack's own status fields. They come last, as their template sees the applied objects."""
    if not evaluation.pack.has_status_template:
        return {}
    try:
        return render_status(evaluation.pack, evaluation.inputs, live, seconds)
    except InputError as error:
        return _as_finding(error, seconds)


def _inputs(observed: Observed, driver_values: Mapping[str, Any]) -> Inputs:
    return Inputs(
        resource=observed.resource,
        settings=observed.settings,
        driver_values=driver_values,
        readings=observed.readings,
        live_secrets=observed.own_secrets,
        last_ready=observed.last_ready_spec,
        new_value=observed.new_value,
        redactor=observed.redactor,
    )


def _after_deletion(pack: Pack, observed: Observed, inputs: Inputs, manifests: list[Manifest]) -> Evaluation:
    """The garbage collector takes all that has an owner reference, which is all but the kept objects."""
    drivers = Deletion()
    if isinstance(pack.driver, DeletionForecaster):
        drivers = pack.driver.deleted_with(observed.resource, observed.facts, manifests)
    kept = [manifest for manifest in manifests if marks.is_set(manifest, names.KEEP)]
    owned = [manifest for manifest in manifests if not marks.is_set(manifest, names.KEEP)]
    return Evaluation(
        pack, observed, inputs, (), None, Deletion([*owned, *drivers.objects], drivers.warning), kept
    )


def _as_finding(error: InputError, seconds: float) -> Finding:
    if isinstance(error, TooSlow) and seconds < MAX_SECONDS:
        raise error
    return render_failed(error.problems)
