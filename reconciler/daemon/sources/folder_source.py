"""A --resources folder as a source."""

from dataclasses import replace
from pathlib import Path

from reconciler.daemon.sources.content import SourceContent
from reconciler.daemon.sources.manifest_reader import ManifestReader
from reconciler.manifests.objects import Kind


class FolderSource:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._reader = ManifestReader()

    def read_packs(self) -> SourceContent:
        # Links are not resolved: git-sync points its link at another folder for each commit.
        return SourceContent(str(self._folder.absolute()), has_no_packs=True)

    def with_manifests(self, content: SourceContent, kinds: frozenset[Kind]) -> SourceContent:
        # Under this name, a mounted ConfigMap shows all its files, in one version.
        if (self._folder / "..data").is_dir():
            manifests = self._reader.read(self._folder / "..data", ".", kinds, f"{self._folder}/")
        else:
            manifests = self._reader.read(Path(), str(self._folder), kinds, "")
        return replace(content, manifests=manifests)
