"""Moves one object between Helm and a resource. Only its metadata changes, so nothing restarts."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TypeVar

from reconciler.adopt.release import Release
from reconciler.driver import Resource
from reconciler.kube.client import Client
from reconciler.manifests import marks, names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.kinds import CRD
from reconciler.manifests.objects import Kind, Manifest, ObjectId, annotation, dig
from reconciler.manifests.secrets import as_stored, is_secret
from reconciler.plan import fieldsets
from reconciler.plan.differences import FieldChange
from reconciler.plan.fieldsets import SetPath
from reconciler.plan.ownership import Ownership, ownership

# Helm adds these to a release's objects, and takes an existing object only if it has all three.
RELEASE_NAME = "meta.helm.sh/release-name"
RELEASE_NAMESPACE = "meta.helm.sh/release-namespace"
MANAGED_BY = "app.kubernetes.io/managed-by"
HOOK = "helm.sh/hook"
_HELM_MANAGER = "helm"
_ATTEMPTS = 10

Outcome = TypeVar("Outcome")
# Gives an object with the metadata that it should have, or None to leave it alone.
Edit = Callable[[Manifest], Manifest | None]


def is_helms(live: Manifest, release: Release, resource: Resource) -> bool:
    """Whether the object is the release's to give."""
    id_ = ObjectId.of(live)
    if ownership(live, resource) is not Ownership.NOBODYS or belongs_to_another_release(live, release):
        return False
    if id_ in release.objects:
        return True
    if id_ in release.hooks:
        return annotation(live, HOOK) is not None
    # Helm creates those of a chart's crds folder, and does not record them.
    return Kind.of(live) == CRD and any(map(_is_helms_entry, fieldsets.entries(live)))


def belongs_to_another_release(live: Manifest, release: Release) -> bool:
    return any(annotation(live, key) not in (None, value) for key, value in _annotations(release).items())


def handed_over(live: Manifest, release: Release, resource: Resource) -> Manifest:
    """The object as if we had applied the release's manifest, so that our applies remove what it drops."""
    helms = [entry for entry in fieldsets.entries(live) if _is_helms_entry(entry)]
    # A client-side entry also has the server's defaults, which are not ours to remove.
    asked = as_stored(release.manifests.get(ObjectId.of(live), {}))
    paths = {path for path in _paths(helms, live) if fieldsets.contains(asked, path)}
    paths |= {("f:metadata", "f:labels", f"f:{key}") for key in resource.labels}
    labels = _without(live, "labels", [] if dig(asked, "metadata", "labels", MANAGED_BY) else [MANAGED_BY])
    others = [entry for entry in fieldsets.entries(live) if not (entry in helms or is_our_entry(entry))]
    metadata = {
        "labels": labels | dict(resource.labels),
        "annotations": _without(live, "annotations", _annotations(release)),
        "managedFields": [_entry(live, names.FIELD_MANAGER, "Apply", paths), *others],
    }
    return live | {"metadata": live["metadata"] | metadata}


def for_a_preview(live: Manifest, release: Release, resource: Resource) -> Manifest:
    """The server's dry runs do not know of the handover, and so remove none of Helm's fields.

    With Helm as a second owner, the planner works out those removals itself, and dry-runs the result.
    """
    result = handed_over(live, release, resource)
    entries = fieldsets.entries(result)
    entries.append(entries[0] | {"manager": _HELM_MANAGER})
    return result


def handed_back(live: Manifest, release: Release, owner_uid: str | None) -> Manifest:
    """The object as if Helm had applied what we did, so that an upgrade meets no conflict."""
    id_ = ObjectId.of(live)
    asked = release.manifests.get(id_, {})
    # What the resource has added gets Helm's marks too, so that an upgrade can take it in.
    is_unmarked = id_ not in release.objects and (annotation(live, HOOK) or Kind.of(live) == CRD)
    added = {"labels": {MANAGED_BY: "Helm"}, "annotations": _annotations(release)}
    metadata: Manifest = {}
    for field, helms in added.items():
        ours = [key for key in dig(live, "metadata", field, default={}) if _is_our_key(key, live)]
        unasked = [key for key in ours if key not in dig(asked, "metadata", field, default={})]
        metadata[field] = _without(live, field, unasked) | ({} if is_unmarked else helms)
    references = dig(live, "metadata", "ownerReferences", default=[])
    metadata["ownerReferences"] = [item for item in references if item["uid"] != owner_uid]
    result = live | {"metadata": live["metadata"] | metadata}

    merged = [entry for entry in fieldsets.entries(live) if is_our_entry(entry) or _is_helms_entry(entry)]
    paths = {path for path in _paths(merged, live) if fieldsets.contains(result, path)}
    operation = "Apply" if release.is_applied_server_side else "Update"
    others = [entry for entry in fieldsets.entries(live) if entry not in merged]
    result["metadata"]["managedFields"] = [_entry(live, _HELM_MANAGER, operation, paths), *others]
    return result


def is_bookkeeping(change: FieldChange) -> bool:
    """Whether it only says who owns the object, or how we treat it."""
    match change.path:
        case ("metadata", "ownerReferences", *_):
            return True
        case ("metadata", "labels" | "annotations"):
            keys = [*(change.before or {}), *(change.after or {})]
        case ("metadata", "labels" | "annotations", str(key)):
            keys = [key]
        case _:
            return False
    known = (RELEASE_NAME, RELEASE_NAMESPACE, MANAGED_BY, *names.NO_PRUNE)
    return all(key in known or key.startswith((names.PREFIX, HOOK)) for key in keys)


async def until_no_conflict(read_and_write: Callable[[], Awaitable[Outcome]]) -> Outcome:
    """Controllers write to the objects all the while."""
    for _ in range(_ATTEMPTS - 1):
        try:
            return await read_and_write()
        except ApiError as error:
            if error.code != 409:
                raise
    return await read_and_write()


async def edit_object(client: Client, kind: Kind, id_: ObjectId, edit: Edit) -> Manifest | None:
    """None if there is no such object."""

    async def once() -> Manifest | None:
        live = await client.get(kind, *id_.key)
        return live and await edit_metadata(client, live, edit)

    return await until_no_conflict(once)


async def edit_metadata(client: Client, live: Manifest, edit: Edit) -> Manifest:
    """The server records a patch as the owner of what it adds. So the additions go first, and the patch
    that sets the owners only removes.
    """
    if (wanted := edit(live)) is None:
        return live
    additions = {
        field: added
        for field in ("labels", "annotations")
        if (added := dict(_map(wanted, field).items() - _map(live, field).items()))
    }
    if additions:
        live = await client.merge_patch(live, {"metadata": additions})
        wanted = edit(live) or live
    patch: Manifest = {
        field: dict.fromkeys(_map(live, field).keys() - _map(wanted, field).keys())
        for field in ("labels", "annotations")
    }
    patch["ownerReferences"] = wanted["metadata"].get("ownerReferences") or None
    # The server takes an empty list for "no change", and one empty entry for "none".
    patch["managedFields"] = fieldsets.entries(wanted) or [{}]
    return await client.merge_patch(live, {"metadata": patch})


def _map(manifest: Manifest, field: str) -> Mapping[str, str]:
    return dict(dig(manifest, "metadata", field, default={}))


def _without(manifest: Manifest, field: str, keys: Iterable[str]) -> dict[str, str]:
    dropped = set(keys)
    return {key: value for key, value in _map(manifest, field).items() if key not in dropped}


def _annotations(release: Release) -> dict[str, str]:
    return {RELEASE_NAME: release.name, RELEASE_NAMESPACE: release.namespace}


def _is_our_key(key: str, live: Manifest) -> bool:
    is_for_keeping = key in names.NO_PRUNE and marks.is_set(live, names.KEEP)
    return is_for_keeping or (key.startswith(names.PREFIX) and key != names.READABLE_BY)


def is_our_entry(entry: Manifest) -> bool:
    return entry.get("manager") == names.FIELD_MANAGER and not entry.get("subresource")


def _is_helms_entry(entry: Manifest) -> bool:
    """Flux, Terraform and others embed Helm under their own names, so its annotations identify it."""
    annotations = dig(entry, "fieldsV1", "f:metadata", "f:annotations", default={})
    is_helm = entry.get("manager") == _HELM_MANAGER or annotations.keys() & {f"f:{RELEASE_NAME}", f"f:{HOOK}"}
    return bool(is_helm and not entry.get("subresource"))


def _paths(entries: Iterable[Manifest], live: Manifest) -> set[SetPath]:
    """As an apply of ours records them: with `data` for `stringData`, and no map that has fields."""
    paths = {path for entry in entries for path in fieldsets.to_paths(entry.get("fieldsV1") or {})}
    if is_secret(live):
        paths = {("f:data", *path[1:]) if path[0] == "f:stringData" else path for path in paths}
    return paths - {path[:end] for path in paths for end in range(1, len(path)) if path[end - 1][0] == "f"}


def _entry(live: Manifest, manager: str, operation: str, paths: Iterable[SetPath]) -> Manifest:
    return {
        "manager": manager,
        "operation": operation,
        "apiVersion": live["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": fieldsets.to_tree(paths),
    }
