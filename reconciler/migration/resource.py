"""What has to change in one stored resource or child, and whether that is safe yet. No I/O."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import orjson

from reconciler.engine.stored_status import StoredStatus
from reconciler.manifests.objects import (
    Json,
    Kind,
    Manifest,
    annotation,
    canonical,
    condition,
    controller_of,
    dig,
    same,
)
from reconciler.manifests.paths import format_path, select
from reconciler.manifests.schemas.validation import with_defaults
from reconciler.manifests.secrets import LAST_APPLIED
from reconciler.migration.managed_fields import MIGRATION_MANAGER
from reconciler.packs.pack import Pack
from reconciler.packs.schema.renames import OldName, old_names_in, with_new_names
from reconciler.plan import fieldsets


class Rewrite(NamedTuple):
    # The new values, by JSON pointer.
    values: dict[str, Json]
    # For people.
    changes: list[str]


def of_resource(live: Manifest, pack: Pack) -> Rewrite:
    rewrite = Rewrite({}, [])
    if old_names := _old_names(live, pack):
        rewrite.values["/spec"] = with_new_names(live["spec"], pack.spec_schema)
        rewrite.changes.extend(f"{format_path(old.path)} -> {old.new_name}" for old in old_names)
    if last_applied := _last_applied(live, pack):
        rewrite.values[f"/metadata/annotations/{LAST_APPLIED.replace('/', '~1')}"] = last_applied
        rewrite.changes.append("kubectl's last applied configuration")
    if any(is_outdated(entry, pack.kind.api_version) for entry in fieldsets.entries(live)):
        rewrite.changes.append("managed fields")
    return rewrite


def of_status(live: Manifest, pack: Pack) -> Rewrite:
    """The loop renames these too, but it may not run again before the pack forgets the old names."""
    last_ready = StoredStatus.of(live).last_ready_spec
    if not any(old_names_in(last_ready, pack.spec_schema, ())):
        return Rewrite({}, [])
    renamed = with_new_names(last_ready, pack.spec_schema)
    return Rewrite({"/status/lastReadySpec": renamed}, ["the last Ready spec"])


def of_child(live: Manifest, pack: Pack) -> Rewrite:
    """The garbage collector cannot follow a reference to a version that is no longer served."""
    values = {
        f"/metadata/ownerReferences/{index}/apiVersion": pack.kind.api_version
        for index, reference in enumerate(live["metadata"].get("ownerReferences") or ())
        if Kind.of(reference).group_kind == pack.kind.group_kind and Kind.of(reference) != pack.kind
    }
    is_half_done = any(is_outdated(entry, None) for entry in fieldsets.entries(live))
    return Rewrite(values, ["owner reference"] * bool(values or is_half_done))


def is_outdated(entry: Manifest, api_version: str | None) -> bool:
    return entry.get("manager") == MIGRATION_MANAGER or api_version not in (None, entry.get("apiVersion"))


def obstacles(live: Manifest, pack: Pack) -> Iterator[str]:
    old_names = _old_names(live, pack)
    older = [entry for entry in fieldsets.entries(live) if entry.get("apiVersion") != pack.kind.api_version]
    parent = controller_of(live)
    rendered = fieldsets.our_fields(live)
    if parent and (
        any(map(fieldsets.is_ours, older))
        or (rendered and _old_names(fieldsets.extract(live, rendered), pack))
    ):
        owner = f"{parent['kind']}/{parent['name']}"
        yield f"{owner} renders it with an older version or name, and would again: change that pack first"
    if any(fieldsets.is_ours(entry, "status") for entry in older) or not _is_understood(
        live, old_names, pack
    ):
        yield "the reconciler has not seen it with this pack yet: roll the pack out first"
    for old in old_names:
        if old.is_shadowed and not _adds_nothing(live, old):
            yield f"{format_path(old.path)} and its new name {old.new_name} have different values: remove one"


def _old_names(live: Manifest, pack: Pack) -> list[OldName]:
    return list(old_names_in(live.get("spec"), pack.spec_schema, ("spec",)))


def _is_understood(live: Manifest, old_names: list[OldName], pack: Pack) -> bool:
    """A reconciler that does not know a new name would render the default in place of its value."""
    stored = StoredStatus.of(live)
    if stored.is_new or stored.revision == pack.digest:
        return True
    # A pinned resource has another digest, but its conditions come from the newest pack.
    said = " ".join(condition(live, type_).get("message", "") for type_ in ("Deprecated", "IgnoredFields"))
    return all(str(old.warning()) in said for old in old_names)


def _adds_nothing(live: Manifest, old: OldName) -> bool:
    """Whether the old name holds the same as the new one, or the default that the server once stored."""
    ((_, parent),) = select(live, old.path[:-1])
    value, *others = (
        with_defaults(with_new_names(item, old.schema), old.schema)
        for item in (parent[old.path[-1]], parent[old.new_name], None)
    )
    return any(same(value, other) for other in others)


def _last_applied(live: Manifest, pack: Pack) -> str | None:
    """What a client-side apply compares the next file with, if that has to change."""
    with suppress(ValueError):
        before = orjson.loads(annotation(live, LAST_APPLIED) or "null")
        if dig(before, "kind") == pack.kind.name:
            spec = {"spec": with_new_names(before["spec"], pack.spec_schema)} if "spec" in before else {}
            after = before | {"apiVersion": pack.kind.api_version} | spec
            return None if after == before else canonical(after).decode() + "\n"
    return None
