"""Follows Flux Kustomizations and Argo CD Applications to the folders that they apply."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from reconciler.inputs.files import Listing, is_kustomization, list_folder, real
from reconciler.inputs.foreign import CHART, read_found_file
from reconciler.inputs.gitops import argocd, flux
from reconciler.inputs.gitops.kustomize import Kustomize
from reconciler.inputs.gitops.remotes import remote_names, repository_name
from reconciler.inputs.gitops.targets import Index, Target, with_metadata
from reconciler.inputs.parts import (
    APPLICATION,
    APPLICATION_SET,
    DEPLOYERS,
    OTHER_CLUSTER,
    EnvironmentId,
    Part,
    Scope,
    group_kind,
)
from reconciler.manifests.objects import dig
from reconciler.manifests.paths import FieldPath
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.yaml.documents import Document

MAX_DEPLOYERS = 5000
# An object that one deployer applies may be what another needs, so a search is repeated with what it found.
_MAX_ROUNDS = 4
_OVERRIDES = "is not read, so what it overrides is shown as the other files have it"
_PARALLEL_BUILDS = min(os.cpu_count() or 1, 8)


@dataclass(frozen=True)
class Followed:
    part: Part
    # The folders that led to it, ending with its own if it has one.
    trail: tuple[Path, ...] = ()
    # The folder that it was built from.
    folder: Path | None = None


def deployers_in(part: Part) -> list[Document]:
    return [document for document in part.documents if group_kind(document.value) in DEPLOYERS]


class Follower:
    def __init__(self, scope: Scope, kustomize: Kustomize, sources: Sequence[Document] = ()) -> None:
        """`sources` are the Flux sources of the whole PATH, for a root that does not hold its own."""
        self._scope, self._kustomize, self._sources = scope, kustomize, sources

    def follow(self, parts: Sequence[Part]) -> list[Followed]:
        """All that the parts lead to, at any depth."""
        index = Index()
        index.add(self._sources)
        for _ in range(_MAX_ROUNDS):
            followed = self._follow_all(parts, index)
            if not index.has_learned():
                break
        return followed

    def _follow_all(self, parts: Sequence[Part], index: Index) -> list[Followed]:
        followed: list[Followed] = []
        level, seen = [Followed(part) for part in parts], set()
        while level:
            jobs = []
            for parent in level:
                index.add(parent.part.documents)
                for document in deployers_in(parent.part):
                    if (key := (parent.part.environment, repr(document.value))) not in seen:
                        seen.add(key)
                        jobs.append((parent, document))
            if len(seen) > MAX_DEPLOYERS:
                message = (
                    f"leads to more than {MAX_DEPLOYERS} Kustomizations and Applications: name a folder in it"
                )
                raise InputError(Problem(message, file=self._scope.path))
            with ThreadPoolExecutor(_PARALLEL_BUILDS) as pool:
                results = pool.map(lambda job: self._follow_one(job[0], job[1], index), jobs)
                level = [item for result in results for item in result]
            followed += level
        return followed

    def _follow_one(self, parent: Followed, document: Document, index: Index) -> list[Followed]:
        kind = group_kind(document.value)
        place = (dig(document.value, "metadata", key) for key in ("namespace", "name"))
        name = f"{kind[1]} {'/'.join(map(str, filter(None, place)))}"
        # A deployer may pass on a variable that was unknown when it was read.
        unknown = parent.part.unknown_variables
        blank = Part(parent.part.entry, parent.part.environment, deployer=name, unknown_variables=unknown)
        if kind == APPLICATION_SET:
            return [_unread(blank, document, "its Applications are made in the cluster")]
        try:
            is_argo = kind == APPLICATION
            targets = (
                argocd.targets_of(document) if is_argo else [flux.target_of(document, index, self._scope)]
            )
        except InputError as error:
            return [
                _unread(blank, document, f"this {problem.message}", problem.path)
                for problem in error.problems
            ]
        results = (self._reach(target, blank, document, parent.trail, index) for target in targets)
        return [result for result in results if result]

    def _reach(
        self, target: Target, blank: Part, document: Document, trail: tuple[Path, ...], index: Index
    ) -> Followed | None:
        if target.cluster:
            blank = replace(
                blank, environment=blank.environment._replace(qualifier=OTHER_CLUSTER + target.cluster)
            )
        is_ours, folder = self._is_ours(target, index), self._folder(target.path or "")
        # The root of any repository is here too, so finding it is no evidence.
        is_unproven = is_ours is None and bool(target.url) and folder == self._scope.root
        if target.path is None or is_ours is False or is_unproven:
            return Followed(replace(blank, is_read=False, is_external=True))
        if folder is None:
            why = (
                f"this repository has no folder {target.path}: correct its path, if it is meant for this one"
            )
            is_certain = bool(is_ours) and not target.revision and "${" not in target.path
            return _unread(blank, document, why, is_error=is_certain)
        if folder in trail:
            return None
        if tool := target.tool or _tool_of(folder, target):
            unread = _unread(
                blank, document, f"it needs {tool}: preview {self._scope.label(folder)} with --build"
            )
            return replace(unread, folder=folder)
        try:
            built = target.finish(self._build(folder, target, document))
        except InputError as error:
            built = replace(blank, problems=error.problems)
        pinned = f"{blank.deployer} deploys {target.revision}, but the files are shown as they are here"
        remarks = [*target.remarks, *[document.problem(pinned, is_warning=True)] * bool(target.revision)]
        remarks += [
            Problem(_OVERRIDES, file=self._scope.label(file), is_warning=True)
            for file in sorted(folder.glob(".argocd-source*.yaml") if target.selects else ())
        ]
        part = replace(
            built,
            entry=blank.entry,
            environment=blank.environment,
            deployer=blank.deployer,
            remarks=remarks,
            unknown_variables=built.unknown_variables | blank.unknown_variables,
        )
        return Followed(part, (*trail, folder), folder)

    @cached_property
    def _remotes(self) -> set[str]:
        return remote_names(self._scope.copy[1] if self._scope.copy else self._scope.root)

    def _is_ours(self, target: Target, index: Index) -> bool | None:
        """None if neither git nor the files tell."""
        if target.is_bootstrap:
            return True
        bootstrap = index.find(flux.GIT_REPOSITORY, flux.BOOTSTRAP, flux.BOOTSTRAP)
        own = self._remotes | {repository_name(str(dig(bootstrap, "spec", "url")))} - {""}
        if not (own and (name := repository_name(target.url))):
            return None
        # A fork has another owner, but so may an unrelated repository of that name.
        is_namesake = name.rpartition("/")[2] in {item.rpartition("/")[2] for item in own}
        return True if name in own else None if is_namesake else False

    def _folder(self, path: str) -> Path | None:
        """The PATH may be in a copy of a repository, kept in another one, so nearer roots are tried too."""
        root, place = self._scope.root, self._scope.place
        for base in (*reversed(place.parents), place):
            folder = real(base / path.replace("\0", "").lstrip("/"))
            if base.is_relative_to(root) and folder.is_relative_to(root) and os.path.isdir(folder):  # noqa: PTH112
                return folder
        return None

    def _build(self, folder: Path, target: Target, document: Document) -> Part:
        edits = dict(target.edits)
        if _ignores_missing_components(document) and "components" in edits:
            edits["components"] = [
                name for name in edits["components"] if is_kustomization(folder / str(name))
            ]
        if is_kustomization(folder):
            return self._kustomize.build(folder, edits)
        listing = list_folder(folder, self._scope.label(folder), self._scope.root)
        if target.selects:
            files = [file for file in listing.manifests if target.selects(file, _inside(file, folder))]
            return self._joined(folder, listing, files, [])
        # As Flux does: a folder with a kustomization is built, and the YAML files elsewhere are taken.
        bases = set(listing.kustomizations)
        folders = [path for path in listing.kustomizations if bases.isdisjoint(path.parents)]
        files = [
            path for path in listing.manifests if bases.isdisjoint(path.parents) and path.suffix != ".json"
        ]
        if edits.keys() - {"namespace"} and (files or folders):
            resources = [f"./{_inside(path, folder)}" for path in sorted(files + folders)]
            return _with_unread(self._kustomize.build(folder, edits | {"resources": resources}), listing)
        part = self._joined(folder, listing, files, folders)
        return with_metadata(part, lambda _: edits) if edits.keys() == {"namespace"} else part

    def _joined(self, folder: Path, listing: Listing, files: list[Path], folders: list[Path]) -> Part:
        environment = EnvironmentId(folder)
        for file in files:
            if not real(file).is_relative_to(self._scope.root):
                message = "is a link that leaves the repository: remove it"
                raise InputError(Problem(message, file=self._scope.label(file)))
        parts = [*map(partial(read_found_file, self._scope, environment=environment), files)]
        parts += map(self._kustomize.build, folders)
        joined = Part(
            folder,
            environment,
            [document for part in parts for document in part.documents],
            [problem for part in parts for problem in part.problems],
            frozenset(file for part in parts for file in part.files),
            is_read=all(part.is_read for part in parts),
        )
        return _with_unread(joined, listing)


def _with_unread(part: Part, listing: Listing) -> Part:
    problems = [*part.problems, *listing.unread.values()]
    return replace(part, problems=problems, is_read=part.is_read and not listing.unread)


def _inside(path: Path, folder: Path) -> str:
    return path.relative_to(folder).as_posix()


def _ignores_missing_components(document: Document) -> bool:
    spec = document.value["spec"]
    sources = spec["sources"] if isinstance(spec.get("sources"), list) else [spec.get("source")]
    holders = [spec, *(dig(source, "kustomize") for source in sources)]
    return any(dig(holder, "ignoreMissingComponents") for holder in holders)


def _tool_of(folder: Path, target: Target) -> str:
    """Argo CD tells by a folder's files how to build it."""
    if not target.selects or is_kustomization(folder):
        return ""
    if (folder / CHART).is_file():
        return "Helm"
    return "Jsonnet" * any(target.selects(file, _inside(file, folder)) for file in folder.rglob("*.jsonnet"))


def _unread(
    blank: Part, document: Document, why: str, path: FieldPath = (), *, is_error: bool = False
) -> Followed:
    problem = Problem(f"{blank.deployer} is not followed, as {why}", path, is_warning=not is_error)
    return Followed(replace(blank, problems=[document.locate(problem)], is_read=False, is_dead_end=is_error))
