"""`spec.patches`: a resource's own changes to the objects that its pack renders."""

from collections.abc import Iterator
from dataclasses import replace

from reconciler.driver import Resource
from reconciler.manifests import names
from reconciler.manifests.objects import Json, Kind, Manifest, canonical, clone, same
from reconciler.manifests.paths import FieldPath, format_path, parse_path, select
from reconciler.manifests.problems import InputError, Problem, did_you_mean, raise_errors
from reconciler.manifests.schemas.catalog import Catalog
from reconciler.packs.pack import Pack
from reconciler.packs.render.merging import MergeError, merge
from reconciler.packs.render.rendered import MAX_OBJECT_BYTES, Rendered, Rendering, check_object
from reconciler.packs.templating.pending import has_unknown_part

_IDENTITY = ("apiVersion", "kind", "metadata.name", "metadata.namespace", "metadata.ownerReferences")


def check_patches(patches: Json) -> Iterator[Problem]:
    """Refuses nulls in merge patches, which the schema cannot express."""
    for index, patch in enumerate(patches if isinstance(patches, list) else ()):
        for path in _nulls(
            patch.get("merge") or {} if isinstance(patch, dict) else {}, ("spec", "patches", index, "merge")
        ):
            yield Problem("client-side kubectl apply strips a null: to delete, write {$patch: delete}", path)


def _nulls(value: Json, path: FieldPath) -> Iterator[FieldPath]:
    if value is None:
        yield path
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _nulls(item, (*path, step))


def apply_patches(rendering: Rendering, pack: Pack, resource: Resource) -> list[Rendered]:
    """Applies `spec.patches` in order. Errors name no file, as they are about the resource."""
    result, uncertain = list(rendering.objects), set[int]()
    if pack.definition.patchable is not None:
        from reconciler.packs.render.patch_limits import refused_patches  # few packs need it

        raise_errors(refused_patches(resource.spec["patches"], pack.definition.patchable))
    for index, patch in enumerate(resource.spec.get("patches", ())):
        place, target = ("spec", "patches", index), patch["target"]
        matched = [
            at
            for at, item in enumerate(result)
            if item.id.kind == target["kind"] and target.get("name") in (None, item.id.name)
        ]
        # The target may be among the objects that wait for a live value.
        may_come = rendering.unsettled and any(kind.name == target["kind"] for kind in pack.owns)
        if not (matched or patch.get("optional") or may_come):
            shorts = [item.id.short for item in result]
            wanted = "/".join(target.get(key, "") for key in ("kind", "name"))
            hint = did_you_mean(wanted, shorts) or f"; the objects are {', '.join(shorts) or 'none'}"
            raise InputError(
                Problem(f"matches no object{hint} (to allow that, set optional: true)", (*place, "target"))
            )
        for at in matched:
            if result[at].awaited and _may_meet_a_placeholder(patch, result[at].manifest):
                uncertain.add(at)
            try:
                result[at] = _patched(result[at], patch, place, pack, resource)
            except InputError:
                # It may fail on a placeholder. The object is held, and is patched again with the real value.
                if at not in uncertain:
                    raise
    return result


def _may_meet_a_placeholder(patch: Manifest, manifest: Manifest) -> bool:
    """False only if the patch compares nothing, and names no field that holds a placeholder."""
    operations = patch.get("json", ())
    if any(operation["op"] == "test" for operation in operations):
        return True
    pointers = (operation.get(key, "") for operation in operations for key in ("path", "from"))
    named = {step.replace("~1", "/").replace("~0", "~") for text in pointers for step in text.split("/")}
    named |= {key for key, _ in _fields([patch.get("merge"), *(item.get("value") for item in operations)])}
    return any(
        has_unknown_part(key) or (key in named and isinstance(value, str) and has_unknown_part(value))
        for key, value in _fields(manifest)
    )


def _fields(value: Json, key: str = "") -> Iterator[tuple[str, Json]]:
    """Every value at any depth, with the name of its field. A list's items go by the list's."""
    yield key, value
    for name, item in value.items() if isinstance(value, dict) else ():
        yield from _fields(item, name)
    for item in value if isinstance(value, list) else ():
        yield from _fields(item, key)


def _patched(
    rendered: Rendered, patch: Manifest, place: FieldPath, pack: Pack, resource: Resource
) -> Rendered:
    before = rendered.manifest

    def about(message: str) -> Problem:
        return Problem(f"{rendered.id.short}: {message}", place)

    try:
        after = (
            merge(before, patch["merge"], Catalog().schema(Kind.of(before)))
            if "merge" in patch
            else _json_patch(before, patch["json"])
        )
    except MergeError as error:
        raise InputError(about(str(error))) from None
    if mistakes := list(_forbidden_changes(before, after, pack, resource.name))[:3] or list(
        map(str, check_object(after, pack, resource))
    ):
        raise InputError(*map(about, mistakes))

    def locate(problem: Problem) -> Problem:
        old, new = ([value for _, value in select(item, problem.path)] for item in (before, after))
        is_the_templates = same(old, new) and problem.path != ("kind",)
        return (
            rendered.locate(problem)
            if is_the_templates
            else about(f"{format_path(problem.path)}: {problem.message}")
        )

    return replace(rendered, manifest=after, locate=locate)


def _forbidden_changes(before: Manifest, after: Json, pack: Pack, resource_name: str) -> Iterator[str]:
    """The protected fields that differ. It checks the result, so no form of patch gets around it."""
    rules = (rule for rule in pack.definition.protect if rule.covers(before, resource_name))
    protected = [path for rule in rules for path in rule.paths]
    for why, paths in (("no patch may", _IDENTITY), ("this pack does not let a patch", protected)):
        for text in paths:
            old, new = ([value for _, value in select(item, parse_path(text))] for item in (before, after))
            if not same(old, new):
                yield f"{why} change {text}"
    ours_before, ours_after = dict(_our_entries(before, ())), dict(_our_entries(after, ()))
    for path in ours_before | ours_after:
        if not same(ours_before.get(path), ours_after.get(path)):
            yield f"no patch may change {format_path(path)}"
    if pack.definition.patchable is not None:
        from reconciler.packs.render.patch_limits import changes_past_the_limit

        yield from changes_past_the_limit(before, after, pack.definition.patchable, resource_name)


def _our_entries(value: Json, path: FieldPath) -> Iterator[tuple[FieldPath, Json]]:
    """Our labels and annotations, also those of a pod template, and in selectors."""
    for key, item in value.items() if isinstance(value, dict) else ():
        if key.startswith(names.PREFIX):
            yield (*path, key), item
        else:
            yield from _our_entries(item, (*path, key))


def _json_patch(manifest: Manifest, operations: list[Manifest]) -> Json:
    import jsonpatch

    result = clone(manifest)
    for number, operation in enumerate(operations):
        step = f"json[{number}], {operation['op']} {operation['path']}"
        needs = {"add": "value", "replace": "value", "test": "value", "move": "from", "copy": "from"}.get(
            operation["op"]
        )
        if needs and needs not in operation:
            raise MergeError((), f"{step}: it needs {needs}")
        # The library's messages repeat the object, which may be a Secret.
        try:
            result = jsonpatch.apply_patch(result, [clone(operation)], in_place=True)
            # Copies can double the object at each step.
            if operation["op"] == "copy" and len(canonical(result)) > MAX_OBJECT_BYTES:
                raise MergeError((), f"{step}: the object becomes too large")
        except jsonpatch.JsonPatchTestFailed:
            raise MergeError((), f"{step}: the test fails") from None
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, LookupError, TypeError):
            raise MergeError(
                (), f"{step}: there is no such place; see reconciler render for what there is"
            ) from None
    return result
