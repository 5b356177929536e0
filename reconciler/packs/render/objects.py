"""A resource in, the objects that it owns out. The loop, `render` and `diff` all come through here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from reconciler.driver import Resource
from reconciler.manifests.names import REQUEST, RETRY, SOURCE
from reconciler.manifests.objects import Json, Manifest, ObjectId
from reconciler.manifests.problems import InputError, Problem, raise_errors
from reconciler.manifests.schemas.validation import with_defaults
from reconciler.manifests.secrets import LAST_APPLIED, Redactor
from reconciler.packs import windows
from reconciler.packs.pack import Pack
from reconciler.packs.render import reads
from reconciler.packs.render.functions import Functions
from reconciler.packs.render.live import LiveObjects, Uses
from reconciler.packs.render.patches import apply_patches
from reconciler.packs.render.reads import Readings
from reconciler.packs.render.rendered import (
    HeldTemplate,
    Rendered,
    Rendering,
    check_object,
    has_identity,
    with_owner_metadata,
)
from reconciler.packs.settings import Settings
from reconciler.packs.templating import budget, tracing
from reconciler.packs.templating.engine import TooSlow
from reconciler.packs.templating.pending import LiveField, NotKnown, PromisedText, has_placeholder
from reconciler.packs.templating.sandbox import with_declared_fields
from reconciler.packs.windows import Window

# Most packs have no probes or steps, and `render` starts faster without their modules.
if TYPE_CHECKING:
    from reconciler.packs.charts.chart import Chart
    from reconciler.packs.steps.application import Application, OnSkip

# What templates see, for `lint`.
VARIABLES = (
    "name",
    "namespace",
    "spec",
    "lastReady",
    "reads",
    "windows",
    "resource",
    "cluster",
    "ownerLabels",
    "driver",
)
FUNCTIONS = ("file", "generated", "checksum", "live")
# Each level of checksums over objects that hold checksums takes one more round.
_MAX_ROUNDS = 5
OFFLINE_UID = "(uid)"


@dataclass(frozen=True, eq=False, repr=False)
class Inputs:
    """All that a render depends on, besides the pack."""

    resource: Resource
    settings: Settings
    driver_values: Mapping[str, Json] = field(default_factory=dict)
    readings: Readings = field(default_factory=dict)
    # The owned Secrets by name, which hold the values that were generated.
    live_secrets: Mapping[str, Manifest] = field(default_factory=dict)
    last_ready: Manifest | None = None
    # The resource's own objects, for `live()`.
    live_objects: Mapping[ObjectId, Manifest] = field(default_factory=dict)
    # The objects whose values a chart's unstable fields keep.
    existing: Mapping[ObjectId, Manifest] = field(default_factory=dict)
    windows: Sequence[Window] = ()
    # In a preview: a parent has rendered the spec, and placeholders may stand in it.
    is_nested: bool = False
    # Makes a random text of a length. Without it, a value that is still to be generated is a placeholder.
    new_value: Callable[[int], str] | None = None
    # Learns what templates make of Secrets' values.
    redactor: Redactor = field(default_factory=Redactor)
    application: "Application | None" = None
    is_deleted: bool = False
    # For admission: unknown reads are pending, and no template goes on without a pending value.
    avoids_guesses: bool = False


def render(pack: Pack, inputs: Inputs, seconds: float = budget.MAX_SECONDS) -> Rendering:
    """Raises InputError, or TooSlow after `seconds` of processor time."""
    with budget.limited(seconds), tracing.traced_by(inputs.redactor):
        # Without its defaults, a pack may seem to have a cycle.
        if not pack.uses_live or inputs.avoids_guesses:
            return _render(pack, inputs, ())
        from reconciler.packs.render.dependencies import with_order  # other packs render sooner without it

        from_nothing = _render(pack, replace(inputs, live_objects={}, live_secrets={}, new_value=None), ())
        return with_order(_render(pack, inputs, [item.id for item in from_nothing.objects]), from_nothing)


def _render(pack: Pack, inputs: Inputs, expected: Sequence[ObjectId]) -> Rendering:
    guesses: dict[str, None] = {}
    uses = Uses(may_skip=not inputs.avoids_guesses)
    functions = Functions(pack, inputs.live_secrets, inputs.new_value, inputs.redactor, uses.on_skip)
    variables = template_variables(pack, inputs, guesses.setdefault, uses.on_skip) | functions.for_templates()
    variables["live"] = LiveObjects(pack, inputs.resource, inputs.live_objects, expected, uses).live
    if inputs.is_nested:
        own = LiveField(pack.kind.name, inputs.resource.name, None, ("spec",), is_certain=False)
        for spec in (variables["spec"], variables["lastReady"]):
            _promise_placeholders(spec, own, uses.on_skip)
    for _ in range(_MAX_ROUNDS * (1 + pack.uses_live)):
        rendering = _run_templates(pack, inputs, variables, uses)
        rendering = replace(rendering, named=uses.named, skipped=uses.skipped, guesses=guesses)
        if inputs.resource.spec.get("patches"):
            rendering = replace(rendering, objects=apply_patches(rendering, pack, inputs.resource))
        if not functions.update(rendering):
            objects = list(functions.mark_generated(rendering.objects))
            return replace(
                rendering,
                objects=objects,
                used_values=uses.values(),
                generated_values=functions.generated_values,
            )
    raise InputError(Problem("checksum: an object holds a checksum that depends on itself", file=pack.origin))


def _promise_placeholders(
    value: Any, place: LiveField, on_skip: Callable[[tuple[LiveField, ...]], None]
) -> None:
    """A template that took a placeholder for the text would fail, or leave out objects that stay."""
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        below = place._replace(path=(*place.path, key))
        if has_placeholder(item):
            value[key] = PromisedText((below,), item, on_skip)
        else:
            _promise_placeholders(item, below, on_skip)


def _run_templates(pack: Pack, inputs: Inputs, variables: Mapping[str, Any], uses: Uses) -> Rendering:
    objects: dict[ObjectId, Rendered] = {}
    held: list[HeldTemplate] = []
    problems: list[Problem] = []
    warnings: list[Problem] = []
    sources: list[str | Chart] = [*pack.templates, *pack.charts]
    for source in sources:
        uses.template = label = pack.engine.label(source) if isinstance(source, str) else source.label
        try:
            if isinstance(source, str):
                made = _run_template(pack, source, variables)
            else:
                from reconciler.packs.charts.render import render_chart  # most packs render sooner without it

                made, about_the_chart = render_chart(pack, source, inputs, variables)
                warnings += about_the_chart
        except NotKnown as error:
            held.append(HeldTemplate(label, error.awaited, error.place))
            continue
        except TooSlow:
            raise
        except InputError as error:
            problems += error.problems
            continue
        for item in made:
            if mistakes := list(check_object(item.manifest, pack, inputs.resource)):
                problems += map(item.locate, mistakes)
                continue
            rendered = replace(
                item, manifest=with_owner_metadata(item.manifest, inputs.resource), template=label
            )
            if objects.setdefault(rendered.id, rendered) is not rendered:
                message = f"{rendered.id.short} is rendered twice: rename one"
                problems.append(item.locate(Problem(message, ("metadata", "name"))))
    raise_errors(dict.fromkeys(problems))
    return Rendering(list(objects.values()), held, chart_warnings=warnings)


def _run_template(pack: Pack, template: str, variables: Mapping[str, Any]) -> list[Rendered]:
    """Its documents, which have yet to be checked. Raises InputError or NotKnown."""
    outputs = pack.engine.run(template, variables)
    if nameless := [item for item in outputs if item.awaited and not has_identity(item.value)]:
        raise nameless[0].not_known()
    return [Rendered(output.value, output.locate, awaited=output.awaited) for output in outputs]


def template_variables(
    pack: Pack,
    inputs: Inputs,
    on_guess: Callable[[str], None] = lambda _: None,
    on_skip: "OnSkip | None" = None,
) -> dict[str, Any]:
    resource = inputs.resource
    spec = with_declared_fields(resource.spec, pack.spec_schema)
    last_ready = inputs.last_ready
    if last_ready is not None:
        last_ready = with_declared_fields(with_defaults(last_ready, pack.spec_schema), pack.spec_schema)
    # Expose only what a file also has: server-set fields would make a preview differ from the loop.
    metadata: dict[str, Any] = {"name": resource.name, "namespace": resource.namespace} | {
        key: dict(sorted(resource.manifest["metadata"].get(key, {}).items()))
        for key in ("labels", "annotations")
    }
    for hidden in (LAST_APPLIED, SOURCE, REQUEST, RETRY):
        metadata["annotations"].pop(hidden, None)
    return {
        "name": resource.name,
        "namespace": resource.namespace or None,
        "spec": spec,
        "lastReady": last_ready,
        "reads": reads.for_templates(
            pack, resource, inputs.readings, None if inputs.avoids_guesses else on_guess
        ),
        "windows": windows.for_templates(pack.definition.windows, inputs.windows),
        "resource": {
            "apiVersion": pack.kind.api_version,
            "kind": pack.kind.name,
            "metadata": metadata,
            "spec": spec,
        },
        "cluster": inputs.settings,
        "ownerLabels": dict(resource.labels),
        "driver": inputs.driver_values,
    } | (_operator_variables(pack, inputs, on_skip) if pack.operator_variables else {})


def _operator_variables(pack: Pack, inputs: Inputs, on_skip: "OnSkip | None") -> dict[str, Any]:
    from reconciler.packs.steps.application import Application, for_templates

    request, rules = inputs.resource.request, pack.definition.requests
    variables = for_templates(inputs.application or Application(), on_skip)
    variables |= {"uid": inputs.resource.uid or OFFLINE_UID, "deleting": inputs.is_deleted, "request": None}
    if request and request.name in rules:
        parameters = with_declared_fields(request.parameters, rules[request.name].parameters)
        variables["request"] = {"id": request.id, "name": request.name, "parameters": parameters}
    return {name: value for name, value in variables.items() if name in pack.operator_variables}
