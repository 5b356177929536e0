"""The record of one change to one object. It is safe to show: it holds no secret value."""

import json
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial

from reconciler.manifests.objects import Json, Manifest, ObjectId, same
from reconciler.manifests.paths import FieldPath, format_path
from reconciler.manifests.secrets import LAST_APPLIED, Redactor
from reconciler.plan import fieldsets
from reconciler.plan.differences import Edit, FieldChange, ListKeys, differences

_BOOKKEEPING = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")
_MAX_FIELDS_IN_SUMMARY = 4
_MAX_VALUE_IN_SUMMARY = 60


class Verb(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    RECREATE = "recreate"
    DELETE = "delete"


@dataclass(frozen=True)
class Change:
    verb: Verb
    id: ObjectId
    before: Manifest | None
    after: Manifest | None
    # Empty for a create, a delete, and an update that only changes who owns fields.
    fields: tuple[FieldChange, ...] = ()

    @property
    def managers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(manager for field in self.fields for manager in field.managers))

    @property
    def changes_pod_template(self) -> bool:
        is_workload = self.id.group == "apps" and self.id.kind in ("Deployment", "StatefulSet", "DaemonSet")
        return is_workload and any(field.path[:2] == ("spec", "template") for field in self.fields)

    @property
    def patch(self) -> list[Json]:
        """RFC 6902, from `before` to `after`."""
        import jsonpatch

        if self.before is None or self.after is None:
            return []
        operations: list[Json] = jsonpatch.make_patch(self.before, self.after).patch
        # The library takes true for 1, and can misplace items that it moves between lists.
        try:
            if same(jsonpatch.apply_patch(self.before, operations), self.after):
                return operations
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException):
            pass
        return [{"op": "replace", "path": "", "value": self.after}]

    def summary(self) -> str:
        """In the past tense, for a log line or an Event."""
        text = f"{self.verb}d {self.id.short}"
        if self.verb in (Verb.CREATE, Verb.DELETE):
            return text
        details = [describe_field(field) for field in self.fields[:_MAX_FIELDS_IN_SUMMARY]]
        if more := len(self.fields) - len(details):
            details.append(f"and {more} more")
        return f"{text}: {', '.join(details) or 'field ownership only'}"


def describe_field(field: FieldChange) -> str:
    path, before, after = format_path(field.path), _brief(field.before), _brief(field.after)
    text = {
        Edit.ADD: f"{path} set to {after}",
        Edit.REMOVE: f"{path} removed",
        Edit.REPLACE: f"{path} {before} -> {after}",
        Edit.REORDER: f"{path} reordered",
    }[field.edit]
    return f"{text} (was set by {', '.join(field.managers)})" if field.managers else text


def _brief(value: Json) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_VALUE_IN_SUMMARY else text[: _MAX_VALUE_IN_SUMMARY - 3] + "..."


def content(manifest: Manifest) -> Manifest:
    """Without what the server and kubectl keep for themselves."""
    metadata = {key: value for key, value in manifest["metadata"].items() if key not in _BOOKKEEPING}
    if LAST_APPLIED in (annotations := metadata.get("annotations") or {}):
        metadata["annotations"] = {key: value for key, value in annotations.items() if key != LAST_APPLIED}
    return {key: value for key, value in manifest.items() if key != "status"} | {"metadata": metadata}


def record(
    verb: Verb,
    before: Manifest | None,
    after: Manifest | None,
    redactor: Redactor,
    list_keys: ListKeys | None = None,
) -> Change:
    """Without `list_keys`, the objects' `managedFields` say how lists are keyed."""
    redactor.learn([before, after])
    old, new = redactor.pair(before and content(before), after and content(after))
    if before is None or after is None:
        return Change(verb, ObjectId.of(before or after or {}), old, new)
    fields = tuple(
        field
        if field.edit is Edit.ADD
        else replace(field, managers=fieldsets.managers_of(before, field.path))
        for field in differences(old, new, list_keys or partial(_managed_keys, before))
    )
    return Change(verb, ObjectId.of(after), old, new, fields)


def _managed_keys(live: Manifest, path: FieldPath) -> tuple[str, ...]:
    fields = fieldsets.all_fields(live)
    for key in fieldsets.set_path(live, fields, path) or ():
        fields = fields[key]
    return fieldsets.key_fields(fields)
