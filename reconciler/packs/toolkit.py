"""Packs, settings and schemas together: all that turns files into checked objects without a cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from reconciler.manifests.catalog import Catalog
from reconciler.manifests.documents import Document
from reconciler.manifests.objects import Kind, dig
from reconciler.manifests.problems import InputError, Problem, raise_errors
from reconciler.manifests.secrets import Redactor
from reconciler.packs.crd import build_crd
from reconciler.packs.inputs import Found
from reconciler.packs.loader import load_packs
from reconciler.packs.pack import Pack
from reconciler.packs.render import Inputs, render
from reconciler.packs.rendered import Rendered
from reconciler.packs.settings import Settings, load_settings
from reconciler.packs.sources import Reader

_CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")


@dataclass(frozen=True)
class Toolkit:
    packs: Sequence[Pack]
    settings: Settings
    crds: Sequence[Document] = ()
    checks_objects: bool = True

    @classmethod
    def load(
        cls,
        pack_folders: Sequence[Path],
        values_file: Path | None,
        crd_paths: Sequence[str] = (),
        checks_objects: bool = True,
    ) -> "Toolkit":
        packs, problems = load_packs(pack_folders)
        crds = [document for path in crd_paths for document in _read_crds(path, problems)]
        raise_errors(problems)
        return cls(packs, load_settings(values_file), crds, checks_objects)

    @cached_property
    def catalog(self) -> Catalog:
        catalog = Catalog()
        for crd in [*(document.value for document in self.crds), *map(build_crd, self.packs)]:
            catalog.add_crd(crd)
        return catalog

    def render(self, found: Found, facts: Any = None) -> list[Rendered]:
        """A driver's facts default to those of a settled resource. Raises InputError."""
        driver, resource = found.pack.driver, found.resource
        values = (
            driver.values(resource, driver.settled(resource) if facts is None else facts) if driver else {}
        )
        redactor = Redactor()
        try:
            objects = render(found.pack, Inputs(resource, self.settings, values))
            redactor.learn(rendered.manifest for rendered in objects)
            if self.checks_objects:
                raise_errors(
                    item.locate(problem) for item in objects for problem in self.catalog.check(item.manifest)
                )
        except InputError as error:
            problems = (
                replace(item, message=f"{redactor.text(item.message)} (for {found.id})")
                for item in error.problems
            )
            raise InputError(*problems) from None
        return objects


def _read_crds(path: str, problems: list[Problem]) -> list[Document]:
    documents = Reader().read(path, problems)
    crds = [item for item in documents if (dig(item.value, "apiVersion"), dig(item.value, "kind")) == _CRD]
    if not crds:
        problems.append(Problem(f"has no {_CRD}", file=path))
    for crd in crds:
        problems += map(crd.locate, Catalog().check(crd.value))
        for keys in (("group",), ("names", "kind"), ("scope",), ("versions",)):
            if not dig(crd.value, "spec", *keys):
                problems.append(crd.problem("is required: add it", "spec", *keys))
    return crds
