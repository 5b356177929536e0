"""Fills a pack's own status fields from `_status.yaml.j2`, which sees the live objects."""

from collections.abc import Sequence
from typing import Any

from reconciler.manifests.objects import Manifest, ObjectId, without_nulls
from reconciler.manifests.problems import raise_errors
from reconciler.manifests.schemas.validation import validate
from reconciler.manifests.secrets import is_secret
from reconciler.packs.pack import STATUS_TEMPLATE, Pack
from reconciler.packs.render.live import refers_to
from reconciler.packs.render.objects import Inputs, template_variables
from reconciler.packs.templating import budget, tracing
from reconciler.packs.templating.pending import LiveField
from reconciler.packs.templating.sandbox import lenient


def status_variables(objects: Sequence[Manifest]) -> dict[str, Any]:
    def live(kind: str, name: str, namespace: str | None = None) -> Any:
        wanted = LiveField(kind, name, namespace)
        manifest = next((item for item in objects if refers_to(wanted, ObjectId.of(item))), {})
        shown = {key: value for key, value in manifest.items() if key != "data" or not is_secret(manifest)}
        return lenient(shown)

    return {"live": live}


def render_status(
    pack: Pack, inputs: Inputs, objects: Sequence[Manifest], seconds: float = budget.MAX_SECONDS
) -> Manifest:
    fields: Manifest = {}
    with budget.limited(seconds), tracing.traced_by(inputs.redactor):
        outputs = pack.engine.run(
            STATUS_TEMPLATE, template_variables(pack, inputs) | status_variables(objects)
        )
    for output in outputs:
        # A map whose every value is left out reads as null.
        value = without_nulls(output.value)
        raise_errors(map(output.locate, validate(value, pack.definition.status_schema)))
        fields |= value
    return fields
