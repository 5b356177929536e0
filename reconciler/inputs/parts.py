"""What previews make of a PATH before it is sorted into environments."""

import os
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from reconciler.inputs.files import KUSTOMIZATIONS, DocumentReader, is_kustomization, real
from reconciler.manifests.objects import Json, dig
from reconciler.manifests.problems import Problem
from reconciler.manifests.yaml.documents import Document
from reconciler.packs.pack import Pack

FLUX_KUSTOMIZATION = ("kustomize.toolkit.fluxcd.io", "Kustomization")
APPLICATION = ("argoproj.io", "Application")
APPLICATION_SET = ("argoproj.io", "ApplicationSet")
# The kinds that have a controller apply further manifests.
DEPLOYERS = (FLUX_KUSTOMIZATION, APPLICATION, APPLICATION_SET)
# Starts the qualifier of an environment that a deployer sends to a cluster other than its own.
OTHER_CLUSTER = "cluster "


def group_kind(value: Json) -> tuple[str, str]:
    return str(dig(value, "apiVersion")).rpartition("/")[0], str(dig(value, "kind"))


class EnvironmentId(NamedTuple):
    place: Path
    # Tells apart the environments of one place, such as `cluster prod`.
    qualifier: str = ""


@dataclass(frozen=True)
class Part:
    """What one file, kustomization, Flux Kustomization or Argo CD Application holds."""

    # The file that reading started from: a manifest or a kustomization that nothing else refers to.
    entry: Path
    environment: EnvironmentId
    documents: Sequence[Document] = ()
    problems: Sequence[Problem] = ()
    # The real paths of the files that went into it.
    files: frozenset[Path] = frozenset()
    # The Flux Kustomization or Application that led here from the entry, if any.
    deployer: str = ""
    # False if some of it was left out with only a warning.
    is_read: bool = True
    # Its files are in another repository.
    is_external: bool = False
    # Its error is a missing folder, or a failed build of files that name no resource.
    is_dead_end: bool = False
    # Warnings that matter only if it holds a resource.
    remarks: Sequence[Problem] = ()
    # The Flux variables in its documents whose values are not in the files.
    unknown_variables: frozenset[str] = frozenset()

    @property
    def starts_at_kustomization(self) -> bool:
        return self.entry.name in KUSTOMIZATIONS

    @property
    def cluster(self) -> str:
        """Empty for that of the entry. The qualifier also names a deployer that clashes with another."""
        return self.environment.qualifier.removesuffix(self.deployer).removesuffix(", ")

    @property
    def has_errors(self) -> bool:
        return not all(problem.is_warning for problem in self.problems)


@dataclass(frozen=True)
class Scope:
    """One PATH in one revision, and what is looked for in it."""

    reader: DocumentReader
    path: str
    packs: Sequence[Pack]
    # For resources that name none.
    namespace: str
    # Given for a copy of another revision, which has no .git: the copy's root, and the work tree.
    copy: tuple[Path, Path] | None = field(default=None, kw_only=True)
    # What kustomize has built, by all that went into it. The revisions of one comparison share it.
    builds: dict[Hashable, Sequence[Document]] = field(default_factory=dict, kw_only=True, compare=False)

    @cached_property
    def place(self) -> Path:
        return real(self.reader.folder / self.path)

    @cached_property
    def root(self) -> Path:
        """The repository, which links, builds and deployers may not lead out of."""
        if self.copy:
            return self.copy[0]
        for folder in (self.place, *self.place.parents):
            if os.path.exists(folder / ".git"):  # noqa: PTH110
                return folder
        if (current := real(self.reader.folder)) in self.place.parents[:-1]:
            return current
        return self.place if self.place.is_dir() and not is_kustomization(self.place) else self.place.parent

    def label(self, path: Path) -> str:
        """How messages name a path: starting as the PATH was typed, where that is possible."""
        if path == self.place:
            return self.path
        if path.is_relative_to(self.place):
            return str(self.path / path.relative_to(self.place))
        return str(path) if Path(self.path).is_absolute() else os.path.relpath(path, real(self.reader.folder))

    def name_of(self, environment: EnvironmentId) -> str:
        return self.label(environment.place) + f" ({environment.qualifier})" * bool(environment.qualifier)

    def pack_of(self, value: Json) -> Pack | None:
        kind = (dig(value, "apiVersion"), dig(value, "kind"))
        return next((pack for pack in self.packs if kind in pack.kinds), None)

    def holds_resources(self, part: Part) -> bool:
        return any(self.pack_of(document.value) for document in part.documents)

    def is_read_by_packs(self, value: Json) -> bool:
        kind = (dig(value, "apiVersion"), dig(value, "kind"))
        return any(kind in pack.read_kinds for pack in self.packs)

    def mentions_resources(self, text: str) -> bool:
        """For text that is not parsed. A pack's API group or its kind is enough."""
        return any(
            f"{pack.kind.group}/" in text or re.search(rf"\bkind\W+{re.escape(pack.kind.name)}\b", text)
            for pack in self.packs
        )
