"""Finds the pack for a document, and defaults and validates the resource as the API server would."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from reconciler.driver import Resource
from reconciler.manifests import marks, names
from reconciler.manifests.objects import Json, Manifest, Schema, dig
from reconciler.manifests.paths import FieldPath
from reconciler.manifests.problems import Category, InputError, Problem, did_you_mean
from reconciler.manifests.schemas import cel
from reconciler.manifests.schemas.validation import (
    EMBEDDED_RESOURCE,
    INT_OR_STRING,
    PRESERVE_UNKNOWN,
    field_schema,
    validate,
    with_defaults,
)
from reconciler.manifests.yaml.documents import Document
from reconciler.manifests.yaml.tree import MAX_DEPTH
from reconciler.packs.pack import Pack
from reconciler.packs.render.patches import check_patches
from reconciler.packs.schema.renames import path_in
from reconciler.packs.schema.spec import deprecations
from reconciler.packs.versions import as_current, outdated

_TEXT: Schema = {"type": "string"}
_ANYTHING: Schema = {PRESERVE_UNKNOWN: True}
_SET_BY_THE_SERVER = (
    "uid resourceVersion generation creationTimestamp deletionTimestamp deletionGracePeriodSeconds "
    "managedFields ownerReferences finalizers selfLink generateName"
)
_METADATA: Schema = {
    "type": "object",
    "required": ["name"],
    "properties": {
        **dict.fromkeys(["name", "namespace"], _TEXT),
        **dict.fromkeys(["labels", "annotations"], {"type": "object", "additionalProperties": _TEXT}),  # noqa: RUF024
        **dict.fromkeys(_SET_BY_THE_SERVER.split(), _ANYTHING),
    },
}
_ENVELOPE: Schema = {
    "type": "object",
    "required": ["metadata"],
    "properties": {
        "apiVersion": _TEXT,
        "kind": _TEXT,
        "metadata": _METADATA,
        "spec": _ANYTHING,
        "status": _ANYTHING,
    },
}
_SWITCHES = (names.PAUSED, names.ADOPT, names.SKIP_CLEAN_UP)


def find_pack(document: Document, packs: Sequence[Pack]) -> Pack | None:
    """None for a document of some other kind. A near miss is an error: skipping it would hide a typo."""
    api_version, kind = dig(document.value, "apiVersion"), dig(document.value, "kind")
    for pack in packs:
        if (api_version, kind) in pack.kinds:
            return pack
    if any((api_version, kind) in pack.owns + pack.read_kinds for pack in packs):
        return None
    group = str(api_version).partition("/")[0]
    if in_group := [pack for pack in packs if pack.kind.group == group]:
        kinds = {pack.kind.name: pack for pack in in_group}
        if str(kind) not in kinds:
            hint = did_you_mean(str(kind), kinds) or f"; it has {', '.join(kinds)}"
            raise InputError(document.problem(f"{group} has no such kind{hint}", "kind"))
        raise InputError(document.problem(f"must be {kinds[kind].kind.api_version}", "apiVersion"))
    for pack in packs:
        if pack.kind.name == kind and (api_version is None or _is_typo(group, pack.kind.group)):
            raise InputError(document.problem(f"must be {pack.kind.api_version}", "apiVersion"))
    return None


def pack_named(kind: str, packs: Sequence[Pack]) -> Pack:
    """By any name that kubectl would take."""
    spellings = {
        spelling: pack
        for pack in packs
        for name in (pack.kind.name.lower(), pack.plural, *(pack.definition.resource.short_names or ()))
        for spelling in (name, f"{name}.{pack.kind.group}")
    }
    if kind.lower() not in spellings:
        hint = did_you_mean(kind, spellings) or ": pass its pack with --packs"
        raise InputError(Problem(f'no pack defines "{kind}"{hint}'))
    return spellings[kind.lower()]


def _is_typo(group: str, known: str) -> bool:
    import difflib  # slow to import, and only other groups need it

    return difflib.SequenceMatcher(None, group[:300].lower(), known).ratio() > 0.88


def admit_stored(live: Manifest, pack: Pack) -> tuple[Resource | None, list[Problem]]:
    """`admit` for a live resource. Unknown fields only warn: the CRD may be of another revision."""
    ignored: list[Problem] = []
    if not _is_deeper(live.get("spec"), MAX_DEPTH) and "spec" in live:
        live = live | {"spec": known_part(live["spec"], pack.stored_schema, ("spec",), ignored)}
    resource, problems = admit(live, pack)
    return resource, problems + ignored


def is_read_whole(spec: Json, pack: Pack) -> bool:
    return bool(known_part(spec, pack.stored_schema, (), []) == spec)


def known_part(value: Json, schema: Schema, path: FieldPath, ignored: list[Problem]) -> Json:
    if isinstance(value, list) and "items" in schema:
        return [known_part(item, schema["items"], (*path, at), ignored) for at, item in enumerate(value)]
    is_open = schema.get(PRESERVE_UNKNOWN) or schema.get(EMBEDDED_RESOURCE)
    if not isinstance(value, dict) or is_open or schema.get("additionalProperties") is True:
        return value
    known = {}
    for name, item in value.items():
        if (field := field_schema(schema, name)) is None:
            message = "is unknown to the pack, and has no effect"
            ignored.append(Problem(message, (*path, name), is_warning=True, category=Category.IGNORED))
        else:
            known[name] = known_part(item, field, (*path, name), ignored)
    return known


def admit(manifest: Manifest, pack: Pack) -> tuple[Resource | None, list[Problem]]:
    """The resource with its defaults and current names, unless there are errors among the problems."""
    if _is_deeper(manifest.get("spec"), MAX_DEPTH):
        return None, [Problem(f"is nested more than {MAX_DEPTH} levels deep: flatten it", ("spec",))]
    if not (pack.has_renames or pack.older_versions):
        return _admit_current(manifest, pack)
    resource, problems = _admit_current(as_current(manifest, pack), pack)
    schema = {"properties": {"spec": pack.spec_schema}}
    as_written = [replace(item, path=path_in(manifest, item.path, schema)) for item in problems]
    return resource, [*as_written, *outdated(manifest, pack)]


def _admit_current(manifest: Manifest, pack: Pack) -> tuple[Resource | None, list[Problem]]:
    if isinstance(manifest.get("sops"), dict):
        return None, [Problem("only previews read what SOPS has encrypted: decrypt the file", ("sops",))]
    manifest = with_defaults(manifest, _ENVELOPE)
    spec = with_defaults(manifest.get("spec", {}), pack.spec_schema)
    problems = list(validate(manifest, _ENVELOPE))
    if not any(problem.path[0] == "metadata" for problem in problems):
        problems += _check_metadata(manifest["metadata"], pack)
    spec_problems = list(validate(spec, pack.spec_schema, ("spec",)))
    problems += [
        *spec_problems,
        *check_patches(dig(spec, "patches")),
        *_marks_in_spec(spec, pack.spec_schema, ("spec",)),
    ]
    problems += deprecations(spec, pack.spec_schema, ("spec",)) if pack.has_deprecations else ()
    # Rules assume that fields are there and have their types.
    if all(problem.category is Category.WELL_TYPED for problem in spec_problems):
        problems += cel.check_rules(spec, pack.spec_schema, ("spec",))
    if not all(problem.is_warning for problem in problems):
        return None, problems
    labels = names.owner_labels(pack.kind.group, pack.kind.name, manifest["metadata"]["name"])
    return Resource(manifest | {"spec": spec}, labels), problems


def refused_nulls(manifest: Manifest, pack: Pack) -> Iterator[Problem]:
    """Warns of the nulls that `admit` drops, as a create does, but that a server-side apply refuses."""
    message = "is null, which server-side apply refuses, as in Flux: remove the key, or give it a value"
    # A bare `spec:` gets the CRD's default.
    for path in _refused_nulls(manifest.get("spec") or {}, pack.stored_schema, ("spec",)):
        yield Problem(message, path, is_warning=True)


def _refused_nulls(value: Json, schema: Schema, path: FieldPath) -> Iterator[FieldPath]:
    is_typed = "type" in schema or INT_OR_STRING in schema
    if value is None and is_typed and not schema.get("nullable") and "default" not in schema:
        yield path
    if isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            yield from _refused_nulls(item, schema["items"], (*path, index)) if item is not None else ()
    for key, item in value.items() if isinstance(value, dict) else ():
        if not isinstance(item, str | int) and (field := field_schema(schema, key)):
            yield from _refused_nulls(item, field, (*path, key))


def _marks_in_spec(value: Json, schema: Schema, path: FieldPath) -> Iterator[Problem]:
    """Refuses annotations such as `keep` in a spec's maps, which templates may copy onto objects."""
    if isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            yield from _marks_in_spec(item, schema["items"], (*path, index))
    for key, item in value.items() if isinstance(value, dict) else ():
        if key in marks.MARKS and "additionalProperties" in schema:
            yield Problem("is for templates to set: remove it", (*path, key))
        elif isinstance(item, dict | list) and (field := field_schema(schema, key)):
            yield from _marks_in_spec(item, field, (*path, key))


def _is_deeper(value: Json, levels: int) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(not levels or _is_deeper(item, levels - 1) for item in items)


def _check_metadata(metadata: Manifest, pack: Pack) -> Iterator[Problem]:
    if not names.DNS_SUBDOMAIN.fullmatch(metadata["name"]):
        rule = (
            "at most 253 lower-case letters, digits, '-' and '.', starting and ending with a letter or digit"
        )
        yield Problem(f"must be {rule}", ("metadata", "name"))
    else:
        yield from validate(
            metadata["name"], _TEXT | (pack.definition.resource.name_schema or {}), ("metadata", "name")
        )
    if metadata.get("namespace") and not names.DNS_LABEL.fullmatch(metadata["namespace"]):
        yield Problem("must be at most 63 lower-case letters, digits and '-'", ("metadata", "namespace"))
    for key, value in metadata.get("labels", {}).items():
        if not names.LABEL_VALUE.fullmatch(value):
            rule = "at most 63 letters, digits, '-', '_' and '.', starting and ending with a letter or digit"
            yield Problem(f"must be {rule}", ("metadata", "labels", key))
    for key, value in metadata.get("annotations", {}).items():
        path = ("metadata", "annotations", key)
        # A misspelt value is an error, so that a resource that was meant to be paused is left alone.
        if key in _SWITCHES and value not in ("true", "false"):
            yield Problem('must be "true" or "false"', path)
        elif key.startswith(names.PREFIX) and key not in _SWITCHES:
            typed = key.removeprefix(names.PREFIX)
            if hint := did_you_mean(typed, [name.removeprefix(names.PREFIX) for name in _SWITCHES]):
                yield Problem(f"unknown annotation{hint}", path)
