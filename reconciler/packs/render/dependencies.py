"""The order that follows from `live()`, and the mistakes that would make a resource wait for ever."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from reconciler.manifests import marks
from reconciler.manifests.objects import ObjectId
from reconciler.manifests.problems import InputError, Problem, did_you_mean, raise_errors
from reconciler.packs.render.live import ambiguity, refers_to
from reconciler.packs.render.rendered import Rendered, Rendering
from reconciler.packs.templating.pending import LiveField

# For each object, those that it needs, each with a field that it takes from it.
_Needs = Mapping[ObjectId, Mapping[ObjectId, LiveField]]


def with_order(rendering: Rendering, from_nothing: Rendering) -> Rendering:
    """`from_nothing` was rendered with every live value pending, so it shows what each object needs.

    A cycle is thus an error also while all its objects exist: they could not be created again.
    """
    objects = {item.id: item for item in rendering.objects}
    named = {source for sources in rendering.named.values() for source in sources}
    by_name: dict[tuple[str, str], list[ObjectId]] = {}
    for id_ in objects:
        by_name.setdefault((id_.kind, id_.name), []).append(id_)

    def resolve(field: LiveField, template: str) -> ObjectId | None:
        ids = [id_ for id_ in by_name.get((field.kind, field.name), ()) if refers_to(field, id_)]
        if len(ids) > 1:
            raise InputError(Problem(ambiguity(field), file=template))
        return ids[0] if ids else None

    sources = {
        source: found
        for each in (rendering, from_nothing)
        for template, fields in each.named.items()
        for source in fields
        if (found := resolve(source, template))
    }
    needs = _needs(rendering, from_nothing, sources)
    depths = _depths(needs, objects, from_nothing)
    raise_errors([*_against_the_waves(needs, objects), *_never_rendered(rendering, sources, depths)])
    return replace(
        rendering,
        objects=[replace(item, needs=tuple(needs[id_]), depth=depths[id_]) for id_, item in objects.items()],
        sources={source: id_ for source, id_ in sources.items() if source in named},
    )


def _needs(rendering: Rendering, from_nothing: Rendering, sources: Mapping[LiveField, ObjectId]) -> _Needs:
    by_object = {item.id: item.awaited for item in from_nothing.objects}
    by_template = {held.template: held.awaited for held in from_nothing.held_templates}
    return {
        item.id: {
            sources[field.source]: field
            for field in (*by_template.get(item.template, ()), *by_object.get(item.id, ()), *item.awaited)
            if field.source in sources and field.is_certain
        }
        for item in rendering.objects
    }


def _depths(
    needs: _Needs, objects: Mapping[ObjectId, Rendered], from_nothing: Rendering
) -> dict[ObjectId, int]:
    """For each object, the length of its longest chain of needs. Each comes after all that it needs."""
    try:
        in_order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        chain: list[ObjectId] = error.args[1][::-1]
        links = ", ".join(f"{user.short} uses {needs[user][source]}" for user, source in pairwise(chain))
        first = objects[chain[0]]
        remedy = "give one of these a default"
        if any(held.template == first.template for held in from_nothing.held_templates) and len(chain) == 2:
            remedy = f"the template branches or computes on it, so move {first.id.short} to another one"
        message = f"live: a cycle, in which nothing can be created first: {links}: {remedy}"
        raise InputError(first.locate(Problem(message))) from None
    depths: dict[ObjectId, int] = {}
    for id_ in in_order:
        depths[id_] = 1 + max((depths[source] for source in needs[id_]), default=-1)
    return depths


def _against_the_waves(needs: _Needs, objects: Mapping[ObjectId, Rendered]) -> Iterator[Problem]:
    for id_, item in objects.items():
        for source, field in needs[id_].items():
            own, later = marks.wave(item.manifest), marks.wave(objects[source].manifest)
            if later > own:
                message = (
                    f"live: a cycle: {id_.short} in wave {own} uses {field}, "
                    f"whose wave {later} waits for it: move {id_.short} to wave {later} or later"
                )
                yield item.locate(Problem(message))


def _never_rendered(
    rendering: Rendering, sources: Mapping[LiveField, ObjectId], in_order: Mapping[ObjectId, int]
) -> Iterator[Problem]:
    """A name may yet be rendered, as long as some template's output depends on a value that can arrive."""
    awaited, creatable = {item.id: item.awaited for item in rendering.objects}, set[ObjectId]()
    for id_ in in_order:
        if all(sources.get(field.source) in creatable for field in awaited[id_] if field.is_certain):
            creatable.add(id_)
    deciding = {field.source for fields in rendering.unsettled.values() for field in fields}
    # What no template has given to `live()` comes from a parent.
    if deciding.difference(*rendering.named.values()) or creatable & set(map(sources.get, deciding)):
        return
    held = {item.template: item for item in rendering.held_templates}
    for template, named in rendering.named.items():
        for source in (source for source in named if source not in sources):
            hint = did_you_mean(str(source), (id_.short for id_ in awaited))
            if source.namespace and any(id_.short == str(source) for id_ in awaited):
                hint = f" in {source.namespace}: correct its namespace"
            problem = Problem(f"live: {source} is never rendered{hint or ': render it, or correct the name'}")
            if held and not hint:
                chain = ", ".join(f"{name} waits for {item.awaited[0]}" for name, item in held.items())
                problem = Problem(
                    f"live: {source} is never rendered. A template that branches or computes on a live value "
                    f"renders nothing until it has it ({chain}): move {source} to a template that does not"
                )
            file, line = held[template].place if template in held else (template, 0)
            yield replace(problem, file=file, line=line)
