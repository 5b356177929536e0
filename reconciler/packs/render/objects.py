"""A resource in, the objects that it owns out. The loop, `render` and `diff` all come through here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from reconciler.driver import Resource
from reconciler.manifests.names import SOURCE
from reconciler.manifests.objects import Json, Manifest, ObjectId
from reconciler.manifests.problems import InputError, Problem, raise_errors
from reconciler.manifests.schemas.validation import with_defaults
from reconciler.manifests.secrets import LAST_APPLIED, Redactor
from reconciler.packs.pack import Pack
from reconciler.packs.render import reads
from reconciler.packs.render.functions import Functions
from reconciler.packs.render.patches import apply_patches
from reconciler.packs.render.reads import Readings
from reconciler.packs.render.rendered import Rendered, check_object, with_owner_metadata
from reconciler.packs.settings import Settings
from reconciler.packs.templating import budget, tracing
from reconciler.packs.templating.engine import TooSlow
from reconciler.packs.templating.sandbox import with_declared_fields

# What templates see, for `lint`.
VARIABLES = (
    "name",
    "namespace",
    "spec",
    "lastReady",
    "reads",
    "resource",
    "cluster",
    "ownerLabels",
    "driver",
)
FUNCTIONS = ("file", "generated", "checksum")
# Each level of checksums over objects that hold checksums takes one more round.
_MAX_ROUNDS = 5


@dataclass(frozen=True)
class Inputs:
    """All that a render depends on, besides the pack."""

    resource: Resource
    settings: Settings
    driver_values: Mapping[str, Json] = field(default_factory=dict)
    readings: Readings = field(default_factory=dict)
    # The owned Secrets by name, which hold the values that were generated.
    live_secrets: Mapping[str, Manifest] = field(default_factory=dict)
    last_ready: Manifest | None = None
    # Makes a random text of a length. Without it, a value that is still to be generated is a placeholder.
    new_value: Callable[[int], str] | None = None
    # Learns what templates make of Secrets' values.
    redactor: Redactor = field(default_factory=Redactor)


def render(pack: Pack, inputs: Inputs, seconds: float = budget.MAX_SECONDS) -> list[Rendered]:
    """Raises InputError, or TooSlow after `seconds` of processor time."""
    functions = Functions(pack, inputs.live_secrets, inputs.new_value, inputs.redactor)
    variables = template_variables(pack, inputs) | functions.for_templates()
    with budget.limited(seconds), tracing.traced_by(inputs.redactor):
        for _ in range(_MAX_ROUNDS):
            objects = apply_patches(_run_templates(pack, inputs.resource, variables), pack, inputs.resource)
            if not functions.update_checksums(objects):
                return list(functions.mark_generated(objects))
    raise InputError(Problem("checksum: an object holds a checksum that depends on itself", file=pack.origin))


def _run_templates(pack: Pack, resource: Resource, variables: Mapping[str, Any]) -> list[Rendered]:
    objects: dict[ObjectId, Rendered] = {}
    problems: list[Problem] = []
    for template in pack.templates:
        try:
            outputs = pack.engine.run(template, variables)
        except TooSlow:
            raise
        except InputError as error:
            problems += error.problems
            continue
        for output in outputs:
            if mistakes := list(check_object(output.value, pack, resource)):
                problems += map(output.locate, mistakes)
                continue
            rendered = Rendered(with_owner_metadata(output.value, resource), output.locate)
            if objects.setdefault(rendered.id, rendered) is not rendered:
                problems.append(
                    output.locate(
                        Problem(f"{rendered.id.short} is rendered twice: rename one", ("metadata", "name"))
                    )
                )
    raise_errors(dict.fromkeys(problems))
    return list(objects.values())


def template_variables(pack: Pack, inputs: Inputs) -> dict[str, Any]:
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
    for hidden in (LAST_APPLIED, SOURCE):
        metadata["annotations"].pop(hidden, None)
    return {
        "name": resource.name,
        "namespace": resource.namespace or None,
        "spec": spec,
        "lastReady": last_ready,
        "reads": reads.for_templates(pack, resource, inputs.readings),
        "resource": {
            "apiVersion": pack.kind.api_version,
            "kind": pack.kind.name,
            "metadata": metadata,
            "spec": spec,
        },
        "cluster": inputs.settings,
        "ownerLabels": dict(resource.labels),
        "driver": inputs.driver_values,
    }
