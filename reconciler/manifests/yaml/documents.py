"""Reads YAML and JSON files, as people and their tools save them, into documents."""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, NamedTuple

from reconciler.manifests.objects import Json
from reconciler.manifests.paths import FieldPath
from reconciler.manifests.problems import InputError, Problem, raise_errors
from reconciler.manifests.yaml import tree
from reconciler.manifests.yaml.output import quote
from reconciler.manifests.yaml.values import construct

MAX_FILE_BYTES = 32 << 20
JSON_STRING = r'"(?:[^"\\]++|\\.)*+"'
_VISIBLE = re.compile(r"\S")
_ENCODINGS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]


class Document(NamedTuple):
    value: Json
    file: str
    node: tree.Node
    # Where the value sits in the node, for an item of a List.
    prefix: FieldPath = ()

    def locate(self, problem: Problem) -> Problem:
        return replace(problem, file=self.file, line=tree.line_of(self.node, self.prefix + problem.path))

    def problem(self, message: str, *path: str | int, is_warning: bool = False) -> Problem:
        return self.locate(Problem(message, path, is_warning=is_warning))


def read_stream(stream: IO[bytes], file: str) -> bytes:
    data = stream.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise InputError(Problem(f"larger than {MAX_FILE_BYTES >> 20} MiB: split it", file=file))
    return data


def read_file(path: Path, file: str) -> bytes:
    try:
        with path.open("rb") as stream:
            return read_stream(stream, file)
    except OSError as error:
        raise InputError(Problem(f"cannot be read: {error.strerror}", file=file)) from None


def write_file(path: Path, content: str | bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    except OSError as error:
        raise InputError(Problem(f"cannot be written: {error.strerror}", file=str(path))) from None


def decode(data: bytes, file: str) -> str:
    encoding = next((name for mark, name in _ENCODINGS if data.startswith(mark)), "utf-8-sig")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(Problem("not UTF-8 text: save the file as UTF-8", file=file, line=line)) from None
    # Files joined with `cat` keep each one's byte order mark.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")


def parse_documents(data: bytes, file: str, problems: list[Problem]) -> Iterator[Document]:
    """Skips empty documents and opens Lists."""
    for first_line, text in _as_yaml(decode(data, file)):
        for node in tree.parse(text, first_line):
            mistakes: list[Problem] = []
            if isinstance(node, Problem):
                mistakes.append(node)
            elif (value := construct(node, mistakes)) is not None:
                yield from _open_lists(Document(value, file, node))
            problems += [replace(problem, file=file) for problem in mistakes]


def parse_settings(data: bytes, file: str) -> Document:
    """A file that holds one map, or nothing."""
    problems: list[Problem] = []
    documents = list(parse_documents(data, file, problems))
    raise_errors(problems)
    if not documents:
        return Document({}, file, tree.Mapping(1, []))
    if len(documents) > 1 or not isinstance(documents[0].value, dict):
        raise InputError(documents[-1].problem("this file must hold one map of settings"))
    return documents[0]


def _open_lists(document: Document) -> Iterator[Document]:
    value = document.value
    is_list = isinstance(value, dict) and str(value.get("kind")).endswith("List") and "items" in value
    if not is_list or not isinstance(value["items"] or [], list):
        yield document
        return
    for index, item in enumerate(value["items"] or []):
        yield from _open_lists(document._replace(value=item, prefix=(*document.prefix, "items", index)))


def json_values(text: str) -> list[str]:
    """Each with the white space before it. Empty unless the text is one or more JSON values."""
    if not text.lstrip().startswith("{"):
        return []
    pieces, start = [], 0
    try:
        while begin := _VISIBLE.search(text, start):
            _, end = json.JSONDecoder().raw_decode(text, begin.start())
            pieces.append(text[start:end])
            start = end
    except (ValueError, RecursionError):
        return []
    return pieces


def _as_yaml(text: str) -> list[tuple[int, str]]:
    """Splits JSON into YAML texts with their first lines, rewriting the escapes that YAML lacks."""
    pieces, line = [], 1
    for value in json_values(text):
        piece = re.sub(JSON_STRING, lambda match: quote(json.loads(match[0])), value)
        pieces.append((line, piece.replace("\t", " ")))
        line += piece.count("\n")
    return pieces or [(1, text)]
