"""Packs, settings and schemas together: all that turns files into checked objects without a cluster."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from reconciler.engine.evaluate import Evaluation, Observed, evaluate
from reconciler.engine.findings import Finding, crashed
from reconciler.inputs.files import DocumentReader
from reconciler.inputs.resources import InputResource
from reconciler.manifests.kinds import CRD
from reconciler.manifests.objects import Json, dig
from reconciler.manifests.paths import select
from reconciler.manifests.problems import InputError, Problem, raise_errors
from reconciler.manifests.schemas.catalog import Catalog
from reconciler.manifests.secrets import Redactor
from reconciler.manifests.yaml.documents import Document
from reconciler.packs.install.crd import build_crd
from reconciler.packs.loader import load_packs
from reconciler.packs.pack import Pack
from reconciler.packs.render.functions import PLACEHOLDER
from reconciler.packs.render.objects import OFFLINE_UID
from reconciler.packs.render.reads import wanted_reads
from reconciler.packs.render.rendered import Rendered, Rendering
from reconciler.packs.settings import Settings, load_settings
from reconciler.packs.templating.pending import LiveField, has_placeholder


@dataclass(frozen=True, repr=False)
class PackSet:
    packs: Sequence[Pack]
    settings: Settings
    crds: Sequence[Document] = ()
    checks_objects: bool = True
    # The time that opens windows, in seconds since the epoch.
    now: float | None = None
    # With --run-probes, the hosts on which a live preview may call URLs. None runs no probe.
    probe_hosts: frozenset[str] | None = None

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
        now: float | None = None,
    ) -> "PackSet":
        packs, problems = load_packs(pack_folders)
        raise_errors(problems)
        return replace(
            cls.without_packs(values_files, crd_paths), packs=packs, checks_objects=checks_objects, now=now
        )

    @cached_property
    def catalog(self) -> Catalog:
        catalog = Catalog()
        for crd in [*(document.value for document in self.crds), *map(build_crd, self.packs)]:
            catalog.add_crd(crd)
        return catalog

    def evaluate(
        self, item: InputResource, redactor: Redactor, facts: Any = None, *, is_deleted: bool = False
    ) -> Evaluation:
        """Renders the resource as settled, unless a driver's facts are given. Raises InputError."""
        resource = item.resource
        with about(item, redactor):
            observed = Observed(
                resource,
                self.settings,
                facts=settled_facts(item) if facts is None else facts,
                readings=item.readings(),
                live_objects=item.neighbours if item.pack.uses_live else {},
                now=self.now,
                last_ready_spec=resource.spec,
                is_deleted=is_deleted,
                is_nested=item.parent is not None,
                redactor=redactor,
            )
            evaluation = evaluate_offline(item.pack, observed)
            if isinstance(evaluation, Finding):
                raise as_input_error(evaluation)
            if evaluation.operation and isinstance(evaluation.operation.steps, Finding):
                raise as_input_error(evaluation.operation.steps)
            self.check([*evaluation.objects, *evaluation.on_delete])
        return evaluation

    def try_evaluate(self, item: InputResource, problems: list[Problem]) -> Evaluation | None:
        try:
            return self.evaluate(item, Redactor())
        except InputError as error:
            problems += error.problems
            return None

    def check(self, objects: Sequence[Rendered]) -> None:
        if self.checks_objects:
            raise_errors(item.locate(problem) for item, problem in self.mistakes_in(objects))

    def mistakes_in(self, objects: Sequence[Rendered]) -> Iterator[tuple[Rendered, Problem]]:
        """By the schemas of their kinds."""
        return (
            (item, problem)
            for item in objects
            for problem in self.catalog.check(item.manifest)
            if not _is_about_a_placeholder(problem, item)
        )


@dataclass(frozen=True, repr=False)
class Side:
    """One PATH in one revision."""

    pack_set: PackSet
    resources: list[InputResource] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if not problem.is_warning]


def evaluate_offline(pack: Pack, observed: Observed) -> Evaluation | Finding:
    if not pack.is_operator:
        return evaluate(pack, observed)
    from reconciler.engine.steps.forecast import evaluate_as_new  # most packs render sooner without it

    return evaluate_as_new(pack, observed)


def settled_facts(item: InputResource) -> Any:
    """What the pack's driver would observe once the resource is Ready."""
    with driver_faults():
        return item.pack.driver.settled(item.resource) if item.pack.driver else None


@contextmanager
def driver_faults() -> Iterator[None]:
    """Makes a driver's exception an error of one resource, so that the others are still shown."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise as_input_error(crashed("its driver", error)) from None


def as_input_error(finding: Finding) -> InputError:
    """A command has no log, so the message says where an exception was raised."""
    import traceback  # slow to import, and only failures need it

    frames = traceback.extract_tb(finding.error.__traceback__) if finding.error else []
    place = f" at {frames[-1].filename}:{frames[-1].lineno}" if frames else ""
    return InputError(*finding.problems or [Problem(finding.message + place)])


def _is_about_a_placeholder(problem: Problem, item: Rendered) -> bool:
    """Also if it is deeper in the field, as a rule on a whole map may fail on any value in it."""

    def holds_one(value: Json) -> bool:
        inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        return has_placeholder(value) or bool(item.awaited and any(map(holds_one, inner)))

    return any(holds_one(value) for _, value in select(item.manifest, problem.path))


def caveats(item: InputResource, evaluation: Evaluation) -> list[Problem]:
    """Why output that was rendered without a cluster must not be applied."""
    readings, rendering = evaluation.observed.readings, evaluation.rendering
    reasons = [
        f"{read} is not in the input, so what comes from it is unknown"
        for read in wanted_reads(item.pack, item.resource)
        if read not in readings
    ]
    reasons += [
        f"the cluster may have more of {read} than the input" for read in readings if read.query.labels
    ]
    reasons += uncertainties(rendering)
    reasons += [
        f"{source} has values that are known only after apply" for source in _awaited_sources(rendering)
    ]
    reasons += [f"generated values are shown as {PLACEHOLDER}"] * any(
        rendered.fresh_keys for rendered in rendering.objects
    )
    reasons += [f"{item.pack.kind.name} is shown as it is once running"] * bool(item.pack.driver)
    variables = item.pack.operator_variables
    reasons += ["its pods and probes are assumed"] * bool(variables & {"pods", "probes"})
    reasons += [f"its UID is shown as {OFFLINE_UID}"] * ("uid" in variables)
    return [Problem(f"{reason}: read this output, do not apply it", is_warning=True) for reason in reasons]


def uncertainties(rendering: Rendering) -> list[str]:
    """Where the cluster may get other objects or fields than these, with no placeholder to show it."""
    return [
        *(
            f"the objects of {held.template} are not shown, as {held.place[0]}:{held.place[1]} "
            f"branches or computes on {held.awaited[0]}, which is known only after apply"
            for held in rendering.held_templates
        ),
        *(
            f"{template} is shown as it is until {next(iter(fields))} is known"
            for template, fields in rendering.skipped.items()
        ),
        *(f"a template branches or loops on {read}, so its output is a guess" for read in rendering.guesses),
    ]


def _awaited_sources(rendering: Rendering) -> list[LiveField]:
    return list(dict.fromkeys(value.source for item in rendering.objects for value in item.awaited))


@contextmanager
def about(item: InputResource, redactor: Redactor) -> Iterator[None]:
    """Says which resource a render's problems are about."""
    try:
        yield
    except InputError as error:
        raise InputError(*(item.explain(problem, redactor) for problem in error.problems)) from None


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
