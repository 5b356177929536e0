"""Finds the roots in a folder: the kustomizations and files that nothing else there refers to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from reconciler.inputs.files import (
    Listing,
    is_kustomization,
    kustomization_file,
    list_folder,
    real,
)
from reconciler.inputs.foreign import read_found_file, text_of
from reconciler.inputs.gitops import flux
from reconciler.inputs.gitops.follow import Followed, Follower, deployers_in
from reconciler.inputs.gitops.kustomize import Kustomize
from reconciler.inputs.parts import DEPLOYERS, EnvironmentId, Part, Scope, group_kind
from reconciler.manifests.objects import dig
from reconciler.manifests.problems import InputError, Problem

_UNUSED = (
    "is not read, as the kustomization or Application of its folder leaves it out: list it, or remove it"
)


def read_path(scope: Scope, file: Part | None = None) -> list[Part]:
    """Reads a folder or a kustomization, or goes on from the `file` that is the PATH."""
    kustomize = Kustomize(scope)
    try:
        if file or not scope.place.is_dir() or is_kustomization(scope.place):
            own = file or kustomize.build_named(scope.place if scope.place.is_dir() else scope.place.parent)
            own = replace(own, environment=EnvironmentId(scope.place))
            parts = _Tree([own], Follower(scope, kustomize).follow([own])).parts(scope.place)
        else:
            parts = _Search(scope, kustomize).run()
    except InputError as error:
        return [Part(scope.place, EnvironmentId(scope.place), problems=error.problems)]
    kustomize.print_messages(parts)
    return _apart(parts, scope)


def as_deployed(scope: Scope) -> list[Part]:
    """The PATH as the deployers in the rest of the repository apply it. Empty if none does."""
    whole = replace(scope, path=scope.label(scope.root))
    entry = real(kustomization_file(scope.place) or scope.place)
    try:
        parts = _apart(_Search(whole, Kustomize(whole)).run(), whole)
    except InputError:
        return []
    return [
        part for part in parts if part.deployer and any(file.is_relative_to(entry) for file in part.files)
    ]


@dataclass(frozen=True)
class _Tree:
    """A root, and all that it leads to."""

    own: Sequence[Part]
    followed: Sequence[Followed]

    @cached_property
    def reached(self) -> set[Path]:
        return {file for item in self.followed for file in item.part.files}

    def parts(self, place: Path | None = None) -> list[Part]:
        """A root that deploys itself, as Flux's bootstrap does, is read once and named for that folder."""
        entries = {real(part.entry) for part in self.own} if self.reached else set()
        homes = (item.folder for item in self.followed if not entries.isdisjoint(item.part.files))
        parts = [part for part in self.own if not self.reached or real(part.entry) not in self.reached]
        parts += [item.part for item in self.followed]
        if home := place or next(homes, None):
            return [replace(part, environment=part.environment._replace(place=home)) for part in parts]
        return parts


class _Search:
    def __init__(self, scope: Scope, kustomize: Kustomize) -> None:
        self._scope, self._kustomize = scope, kustomize
        self._main = EnvironmentId(scope.place)
        self._listing: Listing = list_folder(scope.place, scope.path, scope.root)
        # What each kustomization's build reads.
        self._inputs = {folder: kustomize.references(folder).files for folder in self._listing.kustomizations}

    def run(self) -> list[Part]:
        listing, scope = self._listing, self._scope
        used = {file for files in self._inputs.values() for file in files}
        loose = [
            read_found_file(scope, file, self._main)
            for file in listing.manifests
            if not used or (self._inputs.keys().isdisjoint(file.parents) and real(file) not in used)
        ]
        unread = [
            Part(path, self._main, problems=[why], is_read=False) for path, why in listing.unread.items()
        ]
        if not self._inputs and not any(map(deployers_in, loose)):
            return unread + loose
        kinds = (flux.GIT_REPOSITORY, flux.ARTIFACT_GENERATOR)
        sources = [item for part in loose for item in part.documents if group_kind(item.value) in kinds]
        trees = self._trees(Follower(scope, self._kustomize, sources), loose)
        reached = {file for tree in trees for file in tree.reached}
        # Those files of a deployed folder that its deployer leaves out are not applied by anything else.
        deployed = {item.folder for tree in trees for item in tree.followed} - {scope.root, scope.place}
        rest = [
            part
            for part in loose
            if reached.isdisjoint(part.files)
            and not deployers_in(part)
            and deployed.isdisjoint(part.entry.parents)
        ]
        parts = [part for tree in trees for part in tree.parts()]
        homes = {
            part.environment.place
            for part in parts
            if part.deployer and not part.is_external and not part.starts_at_kustomization
        }
        parts = [part if part.starts_at_kustomization else self._housed(part, homes) for part in parts]
        parts += [self._housed(part, homes) for part in unread + rest]
        return parts + self._unused(parts, used)

    def _housed(self, part: Part, homes: set[Path]) -> Part:
        """A file belongs with the nearest folder that holds a deployer, or else with the PATH."""
        places = (part.environment.place, *part.entry.parents)
        candidates = places[1:] if part.environment == self._main else places
        home = next((place for place in candidates if place in homes), self._scope.place)
        return replace(part, environment=part.environment._replace(place=home))

    def _trees(self, follower: Follower, loose: Sequence[Part]) -> list[_Tree]:
        """Whether a root is deployed by another shows only once that one is built, so all are tried."""
        by_folder: dict[Path, list[Part]] = {}
        for part in loose:
            by_folder.setdefault(part.entry.parent, []).append(part)
        groups = [parts for parts in by_folder.values() if any(map(deployers_in, parts))]
        trees: list[_Tree] = []

        def add(own: Sequence[Part], nearby: Sequence[Part] = ()) -> None:
            context = [
                replace(part, environment=own[0].environment) for part in nearby if not deployers_in(part)
            ]
            new = _Tree(own, follower.follow([*own, *context]))
            for at, old in enumerate(trees):
                if len(left := _outside(old.own, [new])) < len(old.own):
                    trees[at] = _Tree(left, follower.follow(left))
            trees.append(new)

        for parts in sorted(groups, key=lambda parts: len(parts[0].entry.parts)):
            own = [replace(part, environment=EnvironmentId(part.entry.parent)) for part in parts]
            if own := _outside(filter(deployers_in, own), trees):
                add(own, [part for part in loose if parts[0].entry.parent in part.entry.parents])
        for folder in self._root_kustomizations():
            if not any(_entry(folder) in tree.reached for tree in trees):
                add([self._kustomize.build(folder)])
        return trees

    def _root_kustomizations(self) -> list[Path]:
        """Those that may lead to others come first, which saves building the others twice."""
        users: dict[Path, set[Path]] = {}
        for folder, files in self._inputs.items():
            for file in files - {_entry(folder)}:
                users.setdefault(file, set()).add(_entry(folder))
        roots = [
            folder
            for folder, files in self._inputs.items()
            # Kustomizations that use each other are built, so that the cycle is reported.
            if users.get(_entry(folder), set()) <= files and not self._kustomize.is_component(folder)
        ]

        def may_deploy(folder: Path) -> bool:
            return any(group in text for text in map(text_of, self._inputs[folder]) for group, _ in DEPLOYERS)

        return sorted(roots, key=lambda folder: (not may_deploy(folder), len(folder.parts)))

    def _unused(self, parts: Sequence[Part], used: set[Path]) -> list[Part]:
        read = used.union(*(part.files for part in parts))
        return [
            Part(file, self._main, problems=[Problem(_UNUSED, file=self._scope.label(file), is_warning=True)])
            for file in self._listing.manifests
            if real(file) not in read and self._scope.mentions_resources(text_of(file))
        ]


def _entry(folder: Path) -> Path:
    return real(kustomization_file(folder) or folder)


def _outside(parts: Iterable[Part], trees: Sequence[_Tree]) -> list[Part]:
    return [part for part in parts if not any(real(part.entry) in tree.reached for tree in trees)]


def _apart(parts: list[Part], scope: Scope) -> list[Part]:
    """Two deployers or folders that define the same resource are taken to be for different clusters."""
    if not any(part.starts_at_kustomization or part.deployer for part in parts):
        return parts

    def alone(part: Part) -> EnvironmentId:
        place = part.entry if part.deployer and not part.starts_at_kustomization else part.entry.parent
        return EnvironmentId(place, ", ".join(filter(None, [part.environment.qualifier, part.deployer])))

    holders: dict[tuple[object, ...], set[EnvironmentId]] = {}
    for part in parts:
        for value in (document.value for document in part.documents):
            if pack := scope.pack_of(value):
                namespace = pack.is_namespaced and str(dig(value, "metadata", "namespace") or scope.namespace)
                key = (part.environment, pack.kind, namespace, str(dig(value, "metadata", "name")))
                holders.setdefault(key, set()).add(alone(part))
    clashing = {id_ for ids in holders.values() if len(ids) > 1 for id_ in ids}
    return [replace(part, environment=alone(part)) if alone(part) in clashing else part for part in parts]
