"""Whether a stored resource survives the change from one revision of its pack to another."""

from collections.abc import Iterator

from reconciler.manifests.objects import Json, Manifest, dig
from reconciler.manifests.paths import FieldPath, format_path
from reconciler.manifests.problems import Problem
from reconciler.packs.pack import Pack
from reconciler.packs.resources import admit_stored, known_part
from reconciler.packs.schema.renames import translated, with_new_names
from reconciler.packs.versions import have_one_api, spec_for


def has_the_same_api(running: Pack, candidate: Pack) -> bool:
    def api(pack: Pack) -> object:
        return pack.kinds, pack.spec_schema, pack.definition.resource.name_schema

    return api(running) == api(candidate)


def is_valid(live: Manifest, pack: Pack) -> bool:
    return admit_stored(live, pack)[0] is not None


def first_error(live: Manifest, pack: Pack) -> Problem | None:
    return next((problem for problem in admit_stored(live, pack)[1] if not problem.is_warning), None)


def lost_value(live: Manifest, running: Pack, candidate: Pack, pinned: Pack | None) -> str | None:
    """Where the candidate still has a field, but has forgotten the name that holds its value.

    The resource would stay valid, and be rendered with the default. `pinned` is the revision that
    renders it now.
    """
    if lost := _lost_to_its_revision(live, running, candidate, pinned):
        return lost
    for place in (("spec",), ("status", "lastReadySpec")):
        spec, new = dig(live, *place), candidate.spec_schema
        meant, understood = spec_for(candidate, spec, running), with_new_names(spec, new)
        for path in _missing(known_part(meant, new, (), []), understood, place):
            return f"{format_path(path)} would lose its value, which is stored under another name"
    return None


def _lost_to_its_revision(live: Manifest, running: Pack, candidate: Pack, pinned: Pack | None) -> str | None:
    if (
        pinned is None
        or pinned.digest in (running.digest, candidate.digest)
        or not have_one_api(running, pinned)
    ):
        return None
    if have_one_api(running, candidate) and not have_one_api(candidate, pinned):
        return f"it is still on the revision {pinned.digest}, which has {pinned.kind.api_version}"
    old, new, own = running.spec_schema, candidate.spec_schema, pinned.spec_schema
    spec = with_new_names(live.get("spec"), old)
    meant, understood = translated(spec, old, own), translated(translated(spec, old, new), new, own)
    for path in _missing(known_part(meant, own, (), []), understood, ("spec",)):
        return f"it is still on the revision {pinned.digest}, where {format_path(path)} would lose its value"
    return None


def _missing(whole: Json, part: Json, path: FieldPath) -> Iterator[FieldPath]:
    if isinstance(whole, list) and isinstance(part, list):
        for index, (item, other) in enumerate(zip(whole, part, strict=True)):
            yield from _missing(item, other, (*path, index))
    elif isinstance(whole, dict) and isinstance(part, dict):
        for name, item in whole.items():
            yield from _missing(item, part[name], (*path, name)) if name in part else [(*path, name)]
