"""Reads and checks an environments file."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from reconciler.inputs.files import STDIN
from reconciler.manifests.objects import Json, Schema, dig
from reconciler.manifests.paths import FieldPath
from reconciler.manifests.problems import InputError, Problem, printable, raise_errors
from reconciler.manifests.schemas.validation import PRESERVE_UNKNOWN, validate
from reconciler.manifests.yaml.documents import Document, parse_documents, read_file
from reconciler.packs.fetched import is_address
from reconciler.packs.loader import bundled_pack
from reconciler.packs.pack import BUNDLED

MAX_ENVIRONMENTS = 200
_TEXT: Schema = {"type": "string", "minLength": 1}
# One path or a list. Each is checked by itself, for a plainer error than a choice of schemas gives.
_PATHS: Schema = {PRESERVE_UNKNOWN: True}
_PATH_KEYS = ("path", "values")
_OPTIONAL = ("values", "packs", "context")
_SCHEMA: Schema = {
    "type": "object",
    "required": ["name", "path"],
    "properties": {
        "name": _TEXT | {"maxLength": 100},
        "path": _PATHS,
        "values": _PATHS,
        "packs": _PATHS,
        "context": _TEXT,
    },
}
_SHAPE = "one list of environments, such as: - {name: prod, path: clusters/prod}"


@dataclass(frozen=True)
class Entry:
    """One environment, as the file lists it. Its paths start from the current folder."""

    name: str
    paths: tuple[Path, ...]
    values: tuple[Path, ...]
    # Each is a folder, or the text of an address or of bundled:NAME.
    packs: tuple[Path | str, ...]
    context: str | None
    document: Document = field(repr=False)

    @property
    def path_arguments(self) -> list[str]:
        """A folder that is called `-` must not be taken for stdin."""
        return [f"./{path}" if str(path) == STDIN else str(path) for path in self.paths]

    def files(self) -> Iterator[tuple[FieldPath, Path]]:
        """Each path, values file and folder of packs, with the field that names it."""
        for key, paths in zip(_PATH_KEYS, (self.paths, self.values), strict=True):
            yield from zip(_items(self.document.value, key), paths, strict=True)
        packs = zip(_items(self.document.value, "packs"), self.packs, strict=True)
        yield from ((at, source) for at, source in packs if isinstance(source, Path))

    def problem(self, message: str, at: FieldPath) -> Problem:
        return self.document.locate(Problem(message, at))


def read_environments(file: Path, label: str) -> list[Entry]:
    """`label` names the file in errors. Raises InputError with every mistake in it."""
    listing = _parse(file, label)
    documents = [listing._replace(value=item, prefix=(at,)) for at, item in enumerate(listing.value)]
    problems = [item.locate(problem) for item in documents for problem in _mistakes(item.value)]
    raise_errors(sorted([*problems, *_duplicates(documents)], key=lambda problem: problem.line))
    folder = Path(os.path.relpath(file.resolve().parent)) if file.is_symlink() else file.parent

    def entry(document: Document) -> Entry:
        item = document.value
        paths, values = (
            tuple(_joined(folder, text) for text in _items(item, key).values()) for key in _PATH_KEYS
        )
        packs = tuple(
            text if _is_named(text) else _joined(folder, text) for text in _items(item, "packs").values()
        )
        return Entry(item["name"], paths, values, packs, item.get("context"), document)

    return list(map(entry, documents))


def _parse(file: Path, label: str) -> Document:
    problems: list[Problem] = []
    documents = list(parse_documents(read_file(file, label), label, problems))
    raise_errors(problems)
    if not documents:
        raise InputError(Problem(f"is empty, and must hold {_SHAPE}", file=label))
    listing = documents[-1]
    if len(documents) > 1 or not (isinstance(listing.value, list) and listing.value):
        raise InputError(listing.problem(f"this file must hold {_SHAPE}"))
    if len(listing.value) > MAX_ENVIRONMENTS:
        raise InputError(Problem(f"has more than {MAX_ENVIRONMENTS} environments: split it", file=label))
    return listing


def _items(item: Json, key: str) -> dict[FieldPath, Json]:
    """The values of a key that takes one or a list, by their fields."""
    value = item.get(key)
    if isinstance(value, list):
        return {(key, at): text for at, text in enumerate(value)}
    return {} if value is None else {(key,): value}


def _mistakes(item: Json) -> Iterator[Problem]:
    if not isinstance(item, dict):
        yield Problem("an environment must be a map, with a name and a path")
        return
    given = {key: value for key, value in item.items() if value is not None or key not in _OPTIONAL}
    yield from validate(given, _SCHEMA)
    if "path" in item and not _items(item, "path"):
        yield Problem("must not be empty: name a file, a folder or a kustomization", ("path",))
    if isinstance(name := item.get("name"), str) and name != printable(name).strip():
        yield Problem("has a control character, or a space at one end: remove it", ("name",))
    for at, text in (_items(item, "path") | _items(item, "values") | _items(item, "packs")).items():
        if at[0] == "packs" and isinstance(text, str) and _is_named(text):
            yield from _misnamed(text, at)
        elif isinstance(text, dict):
            yield Problem("must name a file: move these fields to one", at)
        elif not isinstance(text, str) or not text:
            yield from validate(text, _TEXT, at)
        elif text != printable(text):
            yield Problem("has a control character: remove it", at)
        elif PurePath(text).is_absolute():
            yield Problem("is absolute: give it relative to this file", at)


def _is_named(source: str) -> bool:
    return is_address(source) or source.startswith(BUNDLED)


def _misnamed(source: str, at: FieldPath) -> Iterator[Problem]:
    from reconciler.inputs.remote.addresses import parse_address

    try:
        (parse_address if is_address(source) else bundled_pack)(source)
    except ValueError as error:
        yield Problem(str(error), at)


def _duplicates(documents: list[Document]) -> Iterator[Problem]:
    first_lines: dict[str, int] = {}
    for document in documents:
        if not isinstance(name := dig(document.value, "name"), str):
            continue
        if name in first_lines:
            yield document.problem(f"is also the name in line {first_lines[name]}: rename one", "name")
        first_lines.setdefault(name, document.problem("", "name").line)


def _joined(folder: Path, text: str) -> Path:
    """Without `..`, unless that follows a link and so leads elsewhere."""
    tidy = Path(os.path.normpath(folder / text))
    return tidy if os.path.realpath(tidy) == os.path.realpath(folder / text) else folder / text
