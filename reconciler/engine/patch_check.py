"""Has the server check a new spec's patches before any of that spec is applied."""

from reconciler.engine.context import ApplyContext
from reconciler.engine.findings import Finding, Obstacle
from reconciler.engine.refusals import invalid
from reconciler.engine.write import planner_for
from reconciler.manifests import marks, names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Kind


async def refused_patch(context: ApplyContext) -> Finding | None:
    """A misspelt field in a patch renders, and would leave its object with nothing to be healed from."""
    spec, last_good = context.resource.manifest["spec"], context.stored.last_good_render
    if not (last_good and last_good.spec is not None):
        return None
    if not spec.get("patches") or spec["patches"] == last_good.spec.get("patches"):
        return None
    kinds = {patch["target"]["kind"] for patch in spec["patches"]}
    for rendered in context.evaluation.objects:
        # A run-once Job that exists is never changed.
        if (
            rendered.id.kind not in kinds
            or rendered.awaited
            or marks.is_set(rendered.manifest, names.RUN_ONCE)
        ):
            continue
        try:
            live = context.cluster.cached(Kind.of(rendered.manifest), *rendered.id.key)
            planned = await planner_for(context).plan(rendered, live)
            if planned and not live:
                await context.cluster.client.apply(planned.body, None, dry_run=True)
        except Obstacle:
            continue  # applying it says so
        except ApiError as error:
            if error.is_invalid:
                return invalid(rendered, error)
    return None
