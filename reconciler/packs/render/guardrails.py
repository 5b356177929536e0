"""What no patch may change. It is checked on the result, so no form of patch gets around it."""

from collections.abc import Iterator

from reconciler.manifests import names
from reconciler.manifests.objects import Json, Manifest, same
from reconciler.manifests.paths import FieldPath, format_path, parse_path, select
from reconciler.packs.pack import Pack

_IDENTITY = ("apiVersion", "kind", "metadata.name", "metadata.namespace", "metadata.ownerReferences")


def violations(before: Manifest, after: Json, pack: Pack, resource_name: str) -> Iterator[str]:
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


def _our_entries(value: Json, path: FieldPath) -> Iterator[tuple[FieldPath, Json]]:
    """Our labels and annotations, also those of a pod template, and in selectors."""
    for key, item in value.items() if isinstance(value, dict) else ():
        if key.startswith(names.PREFIX):
            yield (*path, key), item
        else:
            yield from _our_entries(item, (*path, key))
