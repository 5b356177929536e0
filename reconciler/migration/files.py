"""Migrates the resources in files.

Only the characters of a version or a key are replaced, at the places that the parser reports. Loading a
file and writing it out again would also change its indentation, line ends and long lines.
"""

import codecs
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import yaml

from reconciler.inputs.files import KUSTOMIZATIONS, list_folder, real
from reconciler.manifests.objects import Json, dig, same
from reconciler.manifests.paths import FieldPath
from reconciler.manifests.problems import InputError, Problem, raise_errors
from reconciler.manifests.yaml.documents import (
    JSON_STRING,
    Document,
    decode,
    json_values,
    parse_documents,
    read_file,
)
from reconciler.manifests.yaml.output import quote
from reconciler.manifests.yaml.scalars import as_text, resolve
from reconciler.migration.patches import outdated_patches
from reconciler.packs.pack import Pack
from reconciler.packs.schema.renames import old_names_in, with_new_names

# What ends a line for the parser, with the byte order marks that `decode` drops.
_LINE_START = re.compile("\\A\ufeff?|(?:\r\n|[\r\n])\ufeff?|[\x85\u2028\u2029]")
# Unlike those that `decode` uses, these keep the mark and the byte order.
_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_BY_HAND = "so the file is left as it is: migrate it by hand"


class _Edit(NamedTuple):
    document: Document
    path: FieldPath
    old: str
    new: str

    @property
    def is_key(self) -> bool:
        return self.path != ("apiVersion",)


@dataclass(frozen=True)
class FileMigration:
    path: Path
    before: bytes
    after: bytes
    # Each says where, and what.
    changes: Sequence[str]

    def write(self) -> None:
        """A reader sees the whole old file or the whole new one. Raises InputError."""
        target, temporary = real(self.path), None
        if read_file(target, str(self.path)) != self.before:
            raise InputError(Problem("has changed meanwhile: run this again", file=str(self.path)))
        try:
            descriptor, temporary = tempfile.mkstemp(prefix=".migrate-", dir=target.parent)
            with os.fdopen(descriptor, "wb") as stream:
                stream.write(self.after)
                stream.flush()
                os.fsync(descriptor)
            # Only root may give a file away, and Windows has no owners.
            with suppress(PermissionError, AttributeError):
                os.chown(temporary, target.stat().st_uid, target.stat().st_gid)
            shutil.copymode(target, temporary)
            Path(temporary).replace(target)
        except OSError as error:
            raise InputError(Problem(f"cannot be written: {error.strerror}", file=str(self.path))) from None
        finally:
            if temporary:
                Path(temporary).unlink(missing_ok=True)


def files_in(paths: Sequence[Path], problems: list[Problem]) -> list[Path]:
    """Each file once, also where links lead to it. A kustomization is not built: its files are taken."""
    files: dict[Path, Path] = {}
    for path in paths:
        listing = list_folder(path, str(path)) if path.is_dir() else None
        problems += listing.unread.values() if listing else ()
        for file in listing.manifests if listing else [path]:
            files.setdefault(real(file), file)
    return list(files.values())


def plan(path: Path, packs: Sequence[Pack], warnings: list[Problem]) -> FileMigration | None:
    """None if there is nothing to change. Raises InputError if the file has to be left as it is."""
    label = str(path)
    data = read_file(path, label)
    encoding = next((name for mark, name in _ENCODINGS.items() if data.startswith(mark)), "utf-8")
    loosely = data.decode(encoding, "replace")
    evolved = [pack for pack in packs if pack.has_renames or pack.older_versions]
    warnings += (item for pack in evolved for item in outdated_patches(loosely, label, pack))
    # A repository also holds templates and other files that are not YAML, and are none of our business.
    if not (named := [pack for pack in evolved if re.search(rf"\b{pack.kind.name}\b", loosely)]):
        return None
    if path.name in KUSTOMIZATIONS:
        message = f"names {named[0].kind.name}: check the versions and paths of its patches by hand"
        warnings.append(Problem(message, file=label, is_warning=True))
    if not any(pack.kind.group in loosely for pack in named):
        return None
    documents = _documents(data, label)
    edits = [edit for document in documents for edit in _edits(document, named)]
    warnings += _embedded_resources(documents, named)
    if not edits:
        return None
    after = _rewritten(data.decode(encoding), label, named, edits).encode(encoding)
    # An anchor may also be used where the old name or version has to stay.
    if not same([item.value for item in _documents(after, label)], [_migrated(d, named) for d in documents]):
        raise InputError(Problem(f"an alias shares what would change, {_BY_HAND}", file=label))
    changes = [edit.document.locate(Problem(f"{edit.old} -> {edit.new}", edit.path)) for edit in edits]
    return FileMigration(path, data, after, [str(change) for change in changes])


def _documents(data: bytes, label: str) -> list[Document]:
    problems: list[Problem] = []
    documents = list(parse_documents(data, label, problems))
    raise_errors(replace(item, message=f"{item.message} (the file is left as it is)") for item in problems)
    return documents


def _pack_of(value: Json, packs: Sequence[Pack]) -> Pack | None:
    return next(
        (pack for pack in packs if (dig(value, "apiVersion"), dig(value, "kind")) in pack.kinds), None
    )


def _edits(document: Document, packs: Sequence[Pack]) -> list[_Edit]:
    value = document.value
    if (pack := _pack_of(value, packs)) is None:
        return []
    edits = [_Edit(document, ("apiVersion",), value["apiVersion"], pack.kind.api_version)]
    for old in old_names_in(value.get("spec"), pack.spec_schema, ("spec",)):
        if old.is_shadowed:
            raise InputError(document.locate(replace(old.warning(), is_warning=False)))
        edits.append(_Edit(document, old.path, str(old.path[-1]), old.new_name))
    edits = [edit for edit in edits if edit.old != edit.new]
    if edits and "sops" in value:
        raise InputError(document.problem("SOPS would refuse a changed file: edit it with sops", "sops"))
    return edits


def _migrated(document: Document, packs: Sequence[Pack]) -> Json:
    value = document.value
    if (pack := _pack_of(value, packs)) is None:
        return value
    spec = {"spec": with_new_names(value["spec"], pack.spec_schema)} if "spec" in value else {}
    return value | {"apiVersion": pack.kind.api_version} | spec


def _embedded_resources(documents: Sequence[Document], packs: Sequence[Pack]) -> Iterator[Problem]:
    """Such as a patch in a Flux Kustomization, or a chart's values."""
    for document in (item for item in documents if not _pack_of(item.value, packs)):
        text = str(document.value)
        for kind in (kind for pack in packs for kind in pack.kinds[1:]):
            if re.search(rf"{re.escape(kind.api_version)}\b", text) and re.search(rf"\b{kind.name}\b", text):
                yield document.problem(
                    f"names {kind} inside another object: check it by hand", is_warning=True
                )


def _rewritten(text: str, label: str, packs: Sequence[Pack], edits: Sequence[_Edit]) -> str:
    body = text.removeprefix("\ufeff")
    if not (values := json_values(body)):
        return _edited(text, decode(text.encode(), label), edits)
    # One at a time, as YAML does not let one value follow another.
    pieces = [text[: len(text) - len(body)]]
    for value in values:
        own = [edit for item in _documents(value.encode(), label) for edit in _edits(item, packs)]
        as_yaml = re.sub(JSON_STRING, _without_surrogates, decode(value.encode(), label)).replace("\t", " ")
        pieces.append(_edited(value, as_yaml, own) if own else value)
    return "".join([*pieces, body[sum(map(len, values)) :]])


def _without_surrogates(string: re.Match[str]) -> str:
    """YAML lacks JSON's pairs of escapes. The padding keeps all that follows in its column."""
    if not re.search(r"\\u[dD]", string[0]):
        return string[0]
    return json.dumps(json.loads(string[0]), ensure_ascii=False).ljust(len(string[0]))


def _edited(text: str, decoded: str, edits: Sequence[_Edit]) -> str:
    try:
        roots = list(yaml.compose_all(decoded, yaml.CBaseLoader))
    except yaml.YAMLError:
        raise InputError(
            edits[0].document.problem(f"this JSON has characters that YAML lacks, {_BY_HAND}")
        ) from None
    starts = [match.end() for match in _LINE_START.finditer(text)]
    by_line = {root.start_mark.line + 1: root for root in roots}
    replacements = {}
    for edit in edits:
        key, value = _pair_at(by_line[edit.document.node.line], edit.document.prefix + edit.path)
        node = key if edit.is_key else value
        start, end = (starts[mark.line] + mark.column for mark in (node.start_mark, node.end_mark))
        # The span begins with the node's anchor or tag, if it has one.
        if (at := text.rfind(edit.old, start, end)) < 0:
            raise InputError(edit.document.locate(Problem(f"is written with escapes, {_BY_HAND}", edit.path)))
        is_plain = re.fullmatch(r"\w[\w./-]*", edit.new) and resolve(edit.new) == edit.new
        replacements[at, at + len(edit.old)] = edit.new if is_plain or node.style else quote(edit.new)
    pieces, done = [], 0
    for (start, end), new in sorted(replacements.items()):
        pieces += [text[done:start], new]
        done = end
    return "".join([*pieces, text[done:]])


def _pair_at(node: yaml.Node, path: FieldPath) -> tuple[yaml.ScalarNode, yaml.ScalarNode]:
    for step in path:
        if isinstance(step, int):
            node = node.value[step]
        else:
            key, node = next(pair for pair in _pairs(node) if _is_key(pair[0], str(step)))
    return key, node  # type: ignore[return-value]


def _is_key(key: yaml.ScalarNode, name: str) -> bool:
    return name == (key.value if key.style else as_text(resolve(key.value)))


def _pairs(mapping: yaml.Node) -> Iterator[tuple[yaml.ScalarNode, yaml.Node]]:
    """Its own, and then those that it merges in with `<<`."""
    yield from mapping.value
    for key, merged in mapping.value:
        if key.value == "<<" and not key.style:
            for source in merged.value if isinstance(merged, yaml.SequenceNode) else [merged]:
                yield from _pairs(source)
