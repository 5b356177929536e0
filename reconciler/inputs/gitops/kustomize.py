"""Finds what a kustomization refers to, and builds it without the network unless the user named it."""

import os
import re
import sys
import tempfile
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path

from reconciler.inputs.files import (
    KUSTOMIZATIONS,
    kustomization_file,
    kustomize_command,
    parse_manifests,
    real,
    run_build,
)
from reconciler.inputs.foreign import CHART, text_of
from reconciler.inputs.parts import EnvironmentId, Part, Scope
from reconciler.manifests.objects import Json, Manifest, canonical, dig
from reconciler.manifests.problems import InputError, Problem, printable
from reconciler.manifests.yaml.documents import parse_documents, parse_settings, read_file
from reconciler.manifests.yaml.output import dump_json

# In lower case, as kustomize takes a field's name in any.
_PLUGIN_FIELDS = ("generators", "transformers", "validators")
_PATH_FIELDS = (
    *("resources", "bases", "components", "crds", "configurations", "patches", "patchesstrategicmerge"),
    *("path", "paths", "files", "envs", "env", "targetfilepath"),
)
_NESTING_FIELDS = ("patchesjson6902", "replacements", "configmapgenerator", "secretgenerator", "openapi")
_URL = re.compile(r"(git::)?[a-z][\w+.-]*://", re.IGNORECASE)
_GIT_ADDRESS = re.compile(r"git::|gh:|[a-z][\w-]*@|github\.com[:/]", re.IGNORECASE)
# Flux lets a kustomization use any file of the repository.
_ANY_FILE = "--load-restrictor=LoadRestrictionsNone"
# For an address that is only put together during the build. Nothing can listen on port 0.
_OFFLINE = {"GIT_ALLOW_PROTOCOL": "", "NO_PROXY": "", "no_proxy": ""} | dict.fromkeys(
    ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), "http://127.0.0.1:0"
)
_MAX_MESSAGE_BYTES = 4000


@dataclass
class References:
    """All that a build reads, through any depth of bases."""

    files: set[Path] = field(default_factory=set)
    # The kustomizations that name something on the network.
    remote: list[Path] = field(default_factory=list)
    # Those that need Helm, or a plugin that is not built in.
    with_plugins: list[Path] = field(default_factory=list)
    # Where each name leads, in order, so that a link that now leads elsewhere is a change.
    targets: list[Path] = field(default_factory=list)
    # A built-in plugin may read more than `files`.
    has_plugin_fields: bool = False
    # With any, the rest is incomplete.
    errors: list[Problem] = field(default_factory=list)


class Kustomize:
    """Remembers its builds."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._settings: dict[Path, Manifest] = {}
        self._built: dict[tuple[Path, bytes], Part] = {}
        self._messages: dict[Problem, str] = {}

    def is_component(self, folder: Path) -> bool:
        try:
            return self._settings_of(folder).get("kind") == "Component"
        except InputError:
            return False

    def references(self, folder: Path, edits: Manifest | None = None) -> References:
        result, pending, seen = References(), [(real(folder), False)], set()
        while pending:
            current, holds_plugins = pending.pop()
            if (current, holds_plugins) in seen:
                continue
            seen.add((current, holds_plugins))
            file = kustomization_file(current)
            result.files |= {real(file)} if file else set()
            result.targets += [real(file)] if file else []
            try:
                settings = _edited(self._settings_of(current), edits if len(seen) == 1 else None)
            except InputError as error:
                result.errors += error.problems
                continue
            pending += self._add(settings, current, holds_plugins, result)
        return result

    def _add(
        self, settings: Manifest, folder: Path, holds_plugins: bool, result: References
    ) -> Iterator[tuple[Path, bool]]:
        """Yields the folders that it refers to, and whether those configure plugins."""
        owner = kustomization_file(folder) or folder
        fields = {key.lower(): value for key, value in settings.items()}
        result.with_plugins += [owner] * bool(
            fields.get("helmcharts") or fields.get("helmchartinflationgenerator")
        )
        names = [(name, holds_plugins) for name in _paths_in(settings)]
        names += [(name, True) for key in _PLUGIN_FIELDS for name in _texts(fields.get(key))]
        for name, is_plugin in names:
            path = real(Path(os.path.normpath(folder / name.replace("\0", ""))))
            is_file = os.path.isfile(path)  # noqa: PTH113
            result.targets.append(path)
            result.has_plugin_fields |= is_plugin
            if _URL.match(name) or (_GIT_ADDRESS.match(name) and not is_file):
                result.remote.append(owner)
            elif kustomization_file(path):
                yield path, is_plugin
            else:
                result.files |= {path} if is_file else set()
                # A plugin's configuration is a file, or is written in place of the file's name.
                for plugin in _objects_in(text_of(path) if is_file else name) if is_plugin else ():
                    result.with_plugins += [owner] * (plugin.get("apiVersion", "builtin") != "builtin")
                    names += [(inner, False) for inner in _paths_in(plugin)]

    def _settings_of(self, folder: Path) -> Manifest:
        if folder not in self._settings:
            file = kustomization_file(folder)
            label = self._scope.label(file or folder)
            self._settings[folder] = parse_settings(read_file(file, label), label).value if file else {}
        return self._settings[folder]

    def build_named(self, folder: Path) -> Part:
        """For a kustomization that is the PATH itself. It may use the network, and says so."""
        references = self.references(folder)
        is_confined = not (references.errors or references.remote or self._outside(references))
        message = "has a remote base or file, which kustomize fetches from the network"
        warnings = [
            Problem(message, file=self._scope.label(file), is_warning=True) for file in references.remote
        ]
        part = replace(self._empty(folder, references), problems=warnings[:1])
        try:
            command = [*kustomize_command(self._scope.path), *[_ANY_FILE] * is_confined, str(folder)]
            return _parsed(part, run_build(command, self._scope.path, folder), self._scope.path)
        except InputError as error:
            return replace(part, problems=[*part.problems, *error.problems])

    def build(self, folder: Path, edits: Manifest | None = None) -> Part:
        """For one that was found. `edits` go into its file, as with `kustomize edit`."""
        key = (real(folder), canonical(edits or {}))
        if key not in self._built:
            self._built[key] = self._build(real(folder), edits or {})
        return self._built[key]

    def _build(self, folder: Path, edits: Manifest) -> Part:
        references, label = self.references(folder, edits), self._scope.label(folder)
        part = self._empty(folder, references)
        if references.errors:
            return replace(part, problems=references.errors)
        if self._outside(references) or not folder.is_relative_to(self._scope.root):
            message = "is not built, as it uses a file outside the repository: move that file into it"
            return replace(part, problems=[Problem(message, file=label)])
        for files, why in [
            (references.remote, "has a remote base or file: to let kustomize fetch it, give this as a PATH"),
            (references.with_plugins, "needs Helm or a plugin: preview this with --build"),
        ]:
            if files:
                return _not_built(part, f"is not built, as {self._scope.label(files[0])} {why}", label)
        if (inputs := self._inputs(label, references, edits)) in self._scope.builds:
            return replace(part, documents=self._scope.builds[inputs])
        part = self._run(part, folder, edits, label)
        if inputs and not part.problems:
            self._scope.builds[inputs] = part.documents
        return part

    def _inputs(self, label: str, references: References, edits: Manifest) -> Hashable:
        """All that a build's output depends on, in whichever revision. None if that is not certain."""
        if references.has_plugin_fields:
            return None
        try:
            contents = {file: sha256(read_file(file, label)).digest() for file in references.files}
        except InputError:
            return None
        places = [
            (os.path.relpath(path, self._scope.root), contents.get(path)) for path in references.targets
        ]
        return label, canonical(edits), *places

    def _run(self, part: Part, folder: Path, edits: Manifest, label: str) -> Part:
        with tempfile.TemporaryDirectory(prefix="reconciler-") as scratch, tempfile.TemporaryFile() as stderr:
            try:
                place = self._edited_copy(folder, edits, Path(scratch)) if edits else folder
                command = [*kustomize_command(label), _ANY_FILE, str(place)]
                return _parsed(part, run_build(command, label, place, os.environ | _OFFLINE, stderr), label)
            except InputError as error:
                if (folder / CHART).is_file():
                    message = "does not build by itself, and is a Helm chart too: preview it with --build"
                    return _not_built(part, message, label)
                stderr.seek(0)
                text = stderr.read(_MAX_MESSAGE_BYTES).decode(errors="replace")
                self._messages[error.problems[0]] = text.replace(scratch, str(self._scope.root))
                # Without a message, kustomize did not get to judge the files.
                is_dead_end = bool(text) and not any(
                    map(self._scope.mentions_resources, map(text_of, part.files))
                )
                return replace(part, problems=error.problems, is_dead_end=is_dead_end)

    def print_messages(self, parts: list[Part]) -> None:
        """Prints kustomize's messages about those parts. Other builds were only tried, to find the roots."""
        revision = " in the base" * bool(self._scope.copy)
        for problem in dict.fromkeys(problem for part in parts for problem in part.problems):
            for line in self._messages.get(problem, "").splitlines():
                print(printable(f"{problem.file}{revision}: {line}"), file=sys.stderr)

    def _outside(self, references: References) -> bool:
        return not all(file.is_relative_to(self._scope.root) for file in references.files)

    def _empty(self, folder: Path, references: References) -> Part:
        entry = real(kustomization_file(folder) or folder)
        return Part(entry, EnvironmentId(folder), files=frozenset(references.files))

    def _edited_copy(self, folder: Path, edits: Manifest, scratch: Path) -> Path:
        """A tree of links to the repository, in which only the kustomization's file is another."""
        source, copy = self._scope.root, scratch
        for step in [*folder.relative_to(source).parts, None]:
            for entry in source.iterdir():
                if entry.name not in ([step] if step else KUSTOMIZATIONS):
                    (copy / entry.name).symlink_to(entry)
            if step:
                source, copy = source / step, copy / step
                copy.mkdir()
        (copy / KUSTOMIZATIONS[0]).write_text(dump_json(_edited(self._settings_of(folder), edits)), "utf-8")
        return copy


def _not_built(part: Part, message: str, label: str) -> Part:
    return replace(part, problems=[Problem(message, file=label, is_warning=True)], is_read=False)


def _parsed(part: Part, output: bytes, label: str) -> Part:
    problems = list(part.problems)
    documents = list(parse_manifests(output, f"{label} (built)", problems, is_in_folder=True))
    return replace(part, documents=documents, problems=problems)


def _edited(settings: Manifest, edits: Manifest | None) -> Manifest:
    """Lists grow, maps merge, and other values are replaced."""
    result = dict(settings)
    for key, value in (edits or {}).items():
        old = result.get(key)
        if key == "images" and isinstance(old, list):
            result[key] = _merged_images(old, value)
        elif isinstance(value, list) and isinstance(old, list):
            result[key] = old + value
        else:
            result[key] = old | value if isinstance(value, dict) and isinstance(old, dict) else value
    return result


def _merged_images(images: list[Json], edits: list[Json]) -> list[Json]:
    by_name = {str(dig(image, "name")): image for image in images if isinstance(image, dict)}
    for edit in (edit for edit in edits if isinstance(edit, dict)):
        versions = {"newTag", "digest"} if edit.keys() & {"newTag", "digest"} else set()
        old = by_name.get(str(edit.get("name")), {})
        by_name[str(edit.get("name"))] = {key: old[key] for key in old if key not in versions} | edit
    return list(by_name.values())


def _texts(value: Json) -> list[str]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]


def _paths_in(settings: Json) -> Iterator[str]:
    """Of a kustomization, or of a built-in plugin's configuration."""
    for key, value in settings.items() if isinstance(settings, dict) else ():
        if key.lower() in _PATH_FIELDS:
            # A generator's file may be given as KEY=PATH.
            yield from (text.split("=", 1)[-1] if key.lower() == "files" else text for text in _texts(value))
        if key.lower() in (*_NESTING_FIELDS, "patches"):
            for item in value if isinstance(value, list) else [value]:
                yield from _paths_in(item)


def _objects_in(text: str) -> list[Manifest]:
    values = (document.value for document in parse_documents(text.encode(), "", []))
    return [value for value in values if isinstance(value, dict)]
