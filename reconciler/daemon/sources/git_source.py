"""A --git checkout as a source. Each commit is read once."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from reconciler.daemon.sources.content import Manifests, SourceContent
from reconciler.daemon.sources.git_remote import Checkout
from reconciler.daemon.sources.manifest_reader import ManifestReader
from reconciler.inputs import unread
from reconciler.inputs.files import is_kustomization
from reconciler.inputs.remote.work_tree import is_visible
from reconciler.manifests.objects import Kind
from reconciler.manifests.problems import Problem
from reconciler.packs.loader import DEFINITION, load_packs


class GitSource:
    """Its methods need the checkout's lock."""

    def __init__(self, checkout: Checkout, all_checkouts: Sequence[Checkout]) -> None:
        repository = checkout.repository
        url = repository.url.rstrip("/")
        places = [(item.repository.url.rstrip("/"), item.repository.path) for item in all_checkouts]
        # The name is stored on resources, so it must survive a change of --ref wherever it can.
        remote = f"{url}@{repository.ref}" if places.count((url, repository.path)) > 1 else url
        self._name = remote if repository.path == "." else f"{remote}//{repository.path}"
        self._prefix = f"{remote}//" if len(all_checkouts) > 1 else ""
        self._checkout, self._root, self._folder = checkout, checkout.root, checkout.root / repository.path
        self._reader = ManifestReader()
        # What the last commit holds, but for its manifests; then those, and the kinds they were read for.
        self._loaded = SourceContent(self._name)
        self._manifests: tuple[frozenset[Kind], Manifests] | None = None

    def read_packs(self) -> SourceContent:
        checkout = self._checkout
        if checkout.commit is None:
            waiting = Problem("has not been fetched yet", file=self._name, is_warning=True)
            missing = [checkout.problem or waiting]
            return SourceContent(self._name, pack_problems=missing, is_catching_up=checkout.is_catching_up)
        if checkout.commit != self._loaded.commit:
            loaded = self._load()
            problems = [self._labelled(problem) for problem in loaded.pack_problems]
            self._loaded, self._manifests = (
                replace(loaded, pack_problems=problems, commit=checkout.commit),
                None,
            )
        return replace(self._loaded, remote_problem=checkout.problem, is_catching_up=checkout.is_catching_up)

    def with_manifests(self, content: SourceContent, kinds: frozenset[Kind]) -> SourceContent:
        # A pack's own examples are not resources to be applied.
        if content.manifests is None or (self._folder / DEFINITION).exists():
            return content
        if self._manifests is not None and self._manifests[0] == kinds:
            return replace(content, manifests=self._manifests[1])
        manifests = self._reader.read(self._root, self._checkout.repository.path, kinds, self._prefix)
        # A build may fail for reasons outside the commit, such as a remote base.
        if not (manifests.problems and is_kustomization(self._folder)):
            self._manifests = (kinds, manifests)
        return replace(content, manifests=manifests)

    def _labelled(self, problem: Problem) -> Problem:
        return (
            problem
            if Path(problem.file).is_absolute()
            else replace(problem, file=self._prefix + problem.file)
        )

    def _load(self) -> SourceContent:
        """Leaves `manifests` None if the folder must not be read."""
        tree = self._checkout.tree
        problems = list(tree.submodules_in(self._folder))
        if not self._folder.is_dir():
            missing = tree.problem("is not a folder of this commit: check --path", self._folder)
            return SourceContent(self._name, pack_problems=problems or [missing])
        if leaves := next(tree.links_that_leave(self._folder), None):
            return SourceContent(self._name, pack_problems=[leaves])
        links = [path for path in self._folder.rglob("*") if path.is_symlink()]
        folders = _pack_folders(self._folder)
        problems += [
            tree.problem(unread.IS_FOLDER_LINK, link)
            for link in links
            if is_visible(link, self._folder)
            and not any(map(link.is_relative_to, folders))
            and {path.resolve() for path in _pack_folders(link)} - {path.resolve() for path in folders}
        ]
        packs, mistakes = load_packs(folders, inside=self._root) if folders else ([], [])
        gaps = {pack: list(tree.gaps_in(pack)) for pack in packs}
        problems += [*mistakes, *(problem for listed in gaps.values() for problem in listed)]
        # The packs of the last commit may have moved to where they cannot be read.
        has_no_packs = not folders and not (
            problems and self._loaded.commit and not self._loaded.has_no_packs
        )
        whole = [pack for pack in packs if not gaps[pack]]
        return SourceContent(self._name, whole, problems, Manifests(), has_no_packs=has_no_packs)


def _pack_folders(folder: Path) -> list[Path]:
    return sorted(file.parent for file in folder.rglob(DEFINITION) if is_visible(file, folder))
