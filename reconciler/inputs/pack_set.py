"""Packs, settings and schemas together: all that turns files into checked objects without a cluster."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from reconciler.inputs.files import DocumentReader
from reconciler.inputs.resources import InputResource
from reconciler.manifests.kinds import CRD
from reconciler.manifests.objects import dig
from reconciler.manifests.paths import select
from reconciler.manifests.problems import InputError, Problem, raise_errors
from reconciler.manifests.schemas.catalog import Catalog
from reconciler.manifests.secrets import Redactor
from reconciler.manifests.yaml.documents import Document
from reconciler.packs.install.crd import build_crd
from reconciler.packs.loader import load_packs
from reconciler.packs.pack import Pack
from reconciler.packs.render.functions import PLACEHOLDER
from reconciler.packs.render.objects import Inputs, render
from reconciler.packs.render.reads import wanted_reads
from reconciler.packs.render.rendered import Rendered
from reconciler.packs.settings import Settings, load_settings
from reconciler.packs.templating import unknown


@dataclass(frozen=True)
class PackSet:
    packs: Sequence[Pack]
    settings: Settings
    crds: Sequence[Document] = ()
    checks_objects: bool = True

    @classmethod
    def without_packs(cls, values_files: Sequence[Path], crd_paths: Sequence[str]) -> "PackSet":
        problems: list[Problem] = []
        crds = [document for path in crd_paths for document in _read_crds(path, problems)]
        raise_errors(problems)
        return cls([], load_settings(*values_files), crds)

    @classmethod
    def load(
        cls,
        pack_folders: Sequence[Path],
        values_files: Sequence[Path],
        crd_paths: Sequence[str] = (),
        checks_objects: bool = True,
    ) -> "PackSet":
        packs, problems = load_packs(pack_folders)
        raise_errors(problems)
        return replace(cls.without_packs(values_files, crd_paths), packs=packs, checks_objects=checks_objects)

    @cached_property
    def catalog(self) -> Catalog:
        catalog = Catalog()
        for crd in [*(document.value for document in self.crds), *map(build_crd, self.packs)]:
            catalog.add_crd(crd)
        return catalog

    def inputs(self, found: InputResource, facts: Any = None, redactor: Redactor | None = None) -> Inputs:
        """As they are once the resource has settled, unless a driver's facts are given."""
        driver, resource = found.pack.driver, found.resource
        values = (
            driver.values(resource, driver.settled(resource) if facts is None else facts) if driver else {}
        )
        return Inputs(
            resource,
            self.settings,
            values,
            found.readings(),
            last_ready=resource.spec,
            redactor=redactor or Redactor(),
        )

    def render(
        self, found: InputResource, facts: Any = None, redactor: Redactor | None = None
    ) -> list[Rendered]:
        """Raises InputError."""
        redactor = redactor or Redactor()
        with about(found, redactor):
            redactor.learn(found.readings().values())
            objects = render(found.pack, self.inputs(found, facts, redactor))
            redactor.learn(rendered.manifest for rendered in objects)
            self.check(objects)
        return objects

    def try_render(self, found: InputResource, problems: list[Problem]) -> list[Rendered]:
        try:
            return self.render(found)
        except InputError as error:
            problems += error.problems
            return []

    def check(self, objects: Sequence[Rendered]) -> None:
        if self.checks_objects:
            raise_errors(
                item.locate(problem)
                for item in objects
                for problem in self.catalog.check(item.manifest)
                if not any(
                    str(value).startswith(unknown.MARKER) for _, value in select(item.manifest, problem.path)
                )
            )


def caveats(found: InputResource, objects: Sequence[Rendered]) -> list[Problem]:
    """Why output that was rendered without a cluster must not be applied."""
    readings = found.readings()
    reasons = [
        f"{read} is not in the input, so what comes from it is unknown"
        for read in wanted_reads(found.pack, found.resource)
        if read not in readings
    ]
    reasons += [f"generated values are shown as {PLACEHOLDER}"] * any(item.fresh_keys for item in objects)
    reasons += [f"{found.pack.kind.name} is shown as it is once running"] * bool(found.pack.driver)
    return [Problem(f"{reason}: read this output, do not apply it", is_warning=True) for reason in reasons]


@contextmanager
def about(found: InputResource, redactor: Redactor) -> Iterator[None]:
    """Says which resource a render's problems are about."""

    def place(problem: Problem) -> Problem:
        message = redactor.text(problem.message)
        return (
            replace(problem, message=f"{message} (for {found.id})")
            if problem.file
            else found.document.locate(replace(problem, message=message))
        )

    try:
        yield
    except InputError as error:
        raise InputError(*map(place, error.problems)) from None


def _read_crds(path: str, problems: list[Problem]) -> list[Document]:
    documents = DocumentReader().read(path, problems)
    crds = [item for item in documents if (dig(item.value, "apiVersion"), dig(item.value, "kind")) == CRD]
    if not crds:
        problems.append(Problem(f"has no {CRD}", file=path))
    for crd in crds:
        problems += map(crd.locate, Catalog().check(crd.value))
        for keys in (("group",), ("names", "kind"), ("scope",), ("versions",)):
            if not dig(crd.value, "spec", *keys):
                problems.append(crd.problem("is required: add it", "spec", *keys))
    return crds
