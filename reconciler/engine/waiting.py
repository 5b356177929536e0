"""Why a change has to wait for a live value, in the words of the resource's status."""

from collections.abc import Collection, Mapping

from reconciler.engine.findings import Finding, Reason
from reconciler.engine.result import ObjectResult
from reconciler.manifests.objects import ObjectId
from reconciler.packs.render.rendered import HeldTemplate, Rendered, Rendering
from reconciler.packs.templating.pending import LiveField

# The results of the pass so far.
Results = Mapping[ObjectId, ObjectResult]


def held_object(rendered: Rendered, rendering: Rendering, results: Results) -> Finding:
    what = _fields_and_cause(rendered.awaited, rendering, results)
    return Reason.WAITING_FOR_VALUE.finding(f"{rendered.id.short} waits for {what}")


def held_template(held: HeldTemplate, rendering: Rendering, results: Results) -> Finding:
    what = _fields_and_cause(held.awaited, rendering, results)
    return Reason.WAITING_FOR_VALUE.finding(f"the objects of {held.template} wait for {what}")


def for_new_values(sources: Collection[ObjectId], results: Results) -> Finding | None:
    """The objects were rendered before these changed. Applying them now would mean two changes."""
    for result in filter(None, map(results.get, sources)):
        if result.change or (result.held and result.obstacle and result.obstacle.again_in == 0):
            return Reason.WAITING_FOR_VALUE.finding(f"taking the new values of {result.id.short}", again_in=0)
    return None


def left_over(id_: ObjectId, awaited: Collection[LiveField]) -> Finding:
    return Reason.WAITING_FOR_VALUE.finding(
        f"{id_.short} is left over, and is not pruned while {_listed(awaited)} is not known: "
        "delete it yourself if that never will be"
    )


def _fields_and_cause(awaited: Collection[LiveField], rendering: Rendering, results: Results) -> str:
    """The source's own trouble comes last, so that a parent resource's status ends with it too."""
    for id_ in filter(None, (rendering.sources.get(field.source) for field in awaited)):
        result = results.get(id_)
        cause = result and (result.obstacle or result.unready)
        if cause and cause.reason is not Reason.WAITING_FOR_VALUE:
            return f"{_listed(awaited)}; {cause.message}"
    return _listed(awaited)


def _listed(awaited: Collection[LiveField]) -> str:
    first, *others = awaited
    return f"{first} (and {len(others)} more)" if others else str(first)
