"""A resource in, the objects that it owns out. The loop, `render` and `diff` all come through here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from reconciler.driver import Resource
from reconciler.manifests.objects import Json, ObjectId
from reconciler.manifests.problems import InputError, Problem, raise_errors
from reconciler.manifests.secrets import LAST_APPLIED
from reconciler.packs.pack import Pack
from reconciler.packs.rendered import Rendered, check_object, claim
from reconciler.packs.settings import Settings
from reconciler.packs.templating import budget
from reconciler.packs.templating.engine import TooSlow
from reconciler.packs.templating.sandbox import with_declared_fields


@dataclass(frozen=True)
class Inputs:
    """All that a render depends on, besides the pack."""

    resource: Resource
    settings: Settings
    driver_values: Mapping[str, Json] = field(default_factory=dict)


def render(pack: Pack, inputs: Inputs, seconds: float = budget.MAX_SECONDS) -> list[Rendered]:
    """Raises InputError, or TooSlow after `seconds` of processor time."""
    variables = template_variables(pack, inputs)
    objects: dict[ObjectId, Rendered] = {}
    problems: list[Problem] = []
    with budget.limited(seconds):
        for template in pack.templates:
            try:
                for output in pack.engine.run(template, variables):
                    if found := list(check_object(output.value, pack, inputs.resource)):
                        problems += map(output.locate, found)
                        continue
                    rendered = Rendered(claim(output.value, inputs.resource), output.locate)
                    if objects.setdefault(rendered.id, rendered) is not rendered:
                        message = f"{rendered.id.short} is rendered twice: rename one"
                        problems.append(output.locate(Problem(message, ("metadata", "name"))))
            except TooSlow:
                raise
            except InputError as error:
                problems += error.problems
    raise_errors(dict.fromkeys(problems))
    return list(objects.values())


def template_variables(pack: Pack, inputs: Inputs) -> dict[str, Any]:
    resource = inputs.resource
    spec = with_declared_fields(resource.spec, pack.spec_schema)
    # Only what a file has too: status and server-set fields would make a preview differ from the loop.
    metadata: dict[str, Any] = {"name": resource.name, "namespace": resource.namespace} | {
        key: dict(sorted(resource.manifest["metadata"].get(key, {}).items()))
        for key in ("labels", "annotations")
    }
    metadata["annotations"].pop(LAST_APPLIED, None)
    return {
        "name": resource.name,
        "namespace": resource.namespace,
        "spec": spec,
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
