"""Follows a rendered object that is itself a resource of a loaded pack."""

from collections.abc import Sequence
from dataclasses import replace

from reconciler.driver import Resource
from reconciler.engine.evaluate import Evaluation
from reconciler.inputs.resources import InputResource
from reconciler.manifests.objects import Kind, Manifest, ObjectId
from reconciler.manifests.problems import InputError, Problem, raise_errors
from reconciler.packs.pack import Pack
from reconciler.packs.render.reads import wanted_reads
from reconciler.packs.render.rendered import Rendered
from reconciler.packs.resources import admit, admit_stored
from reconciler.packs.versions import outdated
from reconciler.packs.windows import windows_of

MAX_DEPTH = 10
# Below one resource of the input. Depth alone is no limit for a pack that renders many of its own kind.
MAX_DESCENDANTS = 2000


def pack_of(manifest: Manifest, packs: Sequence[Pack]) -> Pack | None:
    return next((pack for pack in packs if Kind.of(manifest) in pack.kinds), None)


def children_of(
    parent: InputResource, evaluation: Evaluation, packs: Sequence[Pack], warnings: list[Problem]
) -> dict[ObjectId, InputResource]:
    """Raises InputError if a child is invalid, or the nesting does not end."""
    nested = [
        (item, pack) for item in evaluation.rendering.objects if (pack := pack_of(item.manifest, packs))
    ]
    if not nested:
        return {}
    # A child may read what its parent renders beside it.
    read_kinds = {kind for pack in packs for kind in pack.read_kinds}
    siblings = {
        item.id: item.manifest
        for item in evaluation.rendering.objects
        if Kind.of(item.manifest) in read_kinds and not item.awaited
    }
    beside = parent.beside(siblings, parent.neighbours)
    children = (_child(beside, item, pack, warnings) for item, pack in nested)
    return {child.id: child for child in children if child}


def _child(
    parent: InputResource, rendered: Rendered, pack: Pack, warnings: list[Problem]
) -> InputResource | None:
    resource, problems = admit(rendered.manifest, pack)
    if rendered.awaited and not (resource and _has_its_reads_and_windows(resource, pack)):
        message = f"the objects of {rendered.id} are not shown, as it waits for {rendered.awaited[0]}"
        warnings.append(Problem(message, is_warning=True))
        return None
    raise_errors(map(rendered.locate, problems))
    warnings += map(rendered.locate, outdated(rendered.manifest, pack, "change the template"))
    assert resource is not None
    return _below(parent, resource, pack, rendered)


def _has_its_reads_and_windows(resource: Resource, pack: Pack) -> bool:
    """A placeholder is neither a name nor a schedule."""
    try:
        wanted_reads(pack, resource)
        windows_of(pack.definition.windows, resource.manifest, None, {})
    except InputError:
        return False
    return True


def stored_child(parent: InputResource, live: Manifest, pack: Pack) -> InputResource:
    """For a child that is in the cluster. Raises InputError."""
    resource, problems = admit_stored(live, pack)
    raise_errors(replace(problem, file=str(ObjectId.of(live))) for problem in problems)
    assert resource is not None
    return _below(parent, resource, pack, Rendered(live, lambda problem: problem))


def _below(parent: InputResource, resource: Resource, pack: Pack, rendered: Rendered) -> InputResource:
    _require_an_end(rendered.id, parent)
    return replace(
        parent,
        resource=resource,
        pack=pack,
        rendered=rendered,
        ancestors=(*parent.ancestors, parent.id),
    )


def _require_an_end(child: ObjectId, parent: InputResource) -> None:
    chain = [*parent.ancestors, parent.id]
    parent.descendants.add(child)
    path = " > ".join(id_.short for id_ in [*chain, child])
    if child in chain:
        raise InputError(Problem(f"a resource would own itself: {path}: rename the last one"))
    if len(chain) > MAX_DEPTH:
        raise InputError(Problem(f"packs are nested more than {MAX_DEPTH} deep: {path}: end the recursion"))
    if len(parent.descendants) > MAX_DESCENDANTS:
        raise InputError(Problem(f"more than {MAX_DESCENDANTS:,} resources are below {chain[0]}: split it"))
