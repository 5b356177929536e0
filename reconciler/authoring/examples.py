"""A pack's examples: `examples/NAME.yaml`, with `NAME.golden.yaml` or `NAME.errors.txt` beside it."""

import difflib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from reconciler.authoring.stages import STAGE, Stage, endless_sequences, find_stage, play
from reconciler.engine.evaluate import Evaluation, evaluate_status
from reconciler.engine.findings import Finding
from reconciler.inputs.files import DocumentReader
from reconciler.inputs.pack_set import PackSet
from reconciler.inputs.resources import InputResource, find_resources
from reconciler.manifests.objects import Manifest, ObjectId, dig, same
from reconciler.manifests.problems import InputError, Problem, raise_errors
from reconciler.manifests.secrets import Redactor
from reconciler.manifests.yaml.documents import Document, decode, parse_documents, read_file, write_file
from reconciler.manifests.yaml.output import dump_all
from reconciler.packs.pack import STEPS_TEMPLATE

_GOLDEN, _ERRORS = ".golden.yaml", ".errors.txt"


@dataclass(frozen=True)
class Example:
    file: Path
    evaluations: list[Evaluation]
    # What its golden file should hold.
    manifests: list[Manifest]
    problems: list[Problem]

    @property
    def golden_file(self) -> Path:
        return self.file.with_suffix(_GOLDEN)

    @property
    def errors_file(self) -> Path:
        return self.file.with_suffix(_ERRORS)

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if not problem.is_warning]

    def mismatches(self) -> list[str]:
        """How the example's result differs from its expected file. Empty if it passes."""
        if self.errors_file.exists():
            return self._compare_errors()
        if self.errors:
            return [
                *map(str, self.errors),
                f"If it is meant to fail, create an empty {self.errors_file.name} and use --update.",
            ]
        if not self.golden_file.exists():
            return [f"There is no {self.golden_file.name}: write it with --update, and read it."]
        problems: list[Problem] = []
        data = read_file(self.golden_file, str(self.golden_file))
        expected = [document.value for document in parse_documents(data, str(self.golden_file), problems)]
        raise_errors(problems)
        if same(expected, self.manifests):
            return []
        before, after = (dump_all(manifests).splitlines() for manifests in (expected, self.manifests))
        return list(difflib.unified_diff(before, after, "expected", "rendered", lineterm=""))

    def _compare_errors(self) -> list[str]:
        """Each line must be part of an error, and each error must have a line."""
        lines = decode(read_file(self.errors_file, str(self.errors_file)), str(self.errors_file)).split("\n")
        expected, actual = [line.strip() for line in lines if line.strip()], self._error_lines()
        if not actual:
            return [f"It renders, but {self.errors_file.name} says that it should fail."]
        missing = [
            f"missing error: {line}" for line in expected if not any(line in error for error in actual)
        ]
        return missing + [
            f"unexpected error: {error}" for error in actual if not any(line in error for line in expected)
        ]

    def _error_lines(self) -> list[str]:
        """The errors without file names and line numbers, which change with every edit."""
        return [str(replace(problem, file="")) for problem in self.errors]

    def update(self) -> bool:
        """Rewrites the expected file, unless the example has newly begun to fail or to pass."""
        if self.errors_file.exists() != bool(self.errors):
            return False
        if self.errors:
            write_file(self.errors_file, "".join(f"{line}\n" for line in self._error_lines()))
        else:
            write_file(self.golden_file, dump_all(self.manifests))
        return True


def run_examples(folder: Path, pack_set: PackSet) -> Iterator[Example]:
    for file in sorted((folder / "examples").glob("[!.]*.y*ml")):
        if file.name.endswith(_GOLDEN):
            continue
        problems: list[Problem] = []
        documents = DocumentReader().read(str(file), problems)
        stage = find_stage(documents, problems)
        resources = find_resources(documents, pack_set.packs, "default", problems)
        at_that_time = replace(pack_set, now=stage.now) if stage else pack_set
        evaluations, manifests = [], []
        for item in resources:
            if evaluation := at_that_time.try_evaluate(item, problems):
                evaluations.append(evaluation)
                problems += _status_errors(evaluation)
                try:
                    manifests += _result(item, evaluation, at_that_time, stage, documents, problems)
                except InputError as error:
                    problems += error.problems
        if not resources and not problems:
            problems.append(Problem("holds no resource of this pack", file=str(file)))
        yield Example(file, evaluations, manifests, list(dict.fromkeys(problems)))


def _result(
    item: InputResource,
    evaluation: Evaluation,
    pack_set: PackSet,
    stage: Stage | None,
    documents: Sequence[Document],
    problems: list[Problem],
) -> list[Manifest]:
    """The objects after the last step, and the outcome. Raises InputError."""
    sequence: Manifest = {}
    if item.pack.has_steps:
        problems += endless_sequences(item, evaluation, pack_set)
    if item.pack.is_operator:
        forecast = play(item, evaluation, pack_set, stage)
        if forecast.end and forecast.is_endless:
            problems.append(Problem(forecast.end.message, file=item.pack.engine.label(STEPS_TEMPLATE)))
        evaluation = forecast.evaluation
        sequence = {"steps": list(forecast.steps)} if item.pack.has_steps else {}
        sequence |= {"then": f"{forecast.end.reason}: {forecast.end.message}"} if forecast.end else {}
    elif stage and stage.fields.get("deleting"):
        evaluation = pack_set.evaluate(item, Redactor(), is_deleted=True)
    outcome = _outcome(item, evaluation, documents, problems) if stage or sequence else []
    objects = [] if stage and stage.fields.get("onlyOutcome") else evaluation.manifests
    return [*objects, *(each | sequence for each in outcome)]


def _outcome(
    item: InputResource, evaluation: Evaluation, documents: Sequence[Document], problems: list[Problem]
) -> list[Manifest]:
    """What the resource would report, with the example's objects in the cluster."""
    rendering = evaluation.rendering
    live = [found for each in rendering.objects if (found := _as_given(each.id, documents))]
    if isinstance(status := evaluate_status(evaluation, live), Finding):
        problems += status.problems
        return []
    held = {each.id.short: each.awaited for each in rendering.objects if each.awaited}
    held |= {
        os.path.relpath(each.template, item.pack.origin): each.awaited for each in rendering.held_templates
    }
    waits = {name: list(map(str, fields)) for name, fields in held.items()}
    identity = {"apiVersion": STAGE.api_version, "kind": "Outcome", "resource": item.id.short}
    return [identity | {"held": waits, "prunes": not rendering.awaited, "status": status}]


def _as_given(id_: ObjectId, documents: Sequence[Document]) -> Manifest | None:
    """An example may leave the namespace out."""
    for value in (document.value for document in documents):
        if (dig(value, "kind"), dig(value, "metadata", "name")) == (id_.kind, id_.name):
            metadata = ({"namespace": id_.namespace} if id_.namespace else {}) | value["metadata"]
            if metadata.get("namespace", "") == id_.namespace:
                return {**value, "metadata": metadata}
    return None


def _status_errors(evaluation: Evaluation) -> Sequence[Problem]:
    """The status template must cope before the objects exist, and before they have a status."""
    for live in ([], evaluation.manifests) if evaluation.objects else ():
        if isinstance(failure := evaluate_status(evaluation, live), Finding):
            return failure.problems
    return ()


def orphaned_expectations(folder: Path) -> list[Path]:
    """Expected files whose example was renamed or removed, so that they check nothing."""
    return [
        file
        for suffix in (_GOLDEN, _ERRORS)
        for file in sorted((folder / "examples").glob(f"*{suffix}"))
        if not any(
            file.with_name(file.name.removesuffix(suffix) + ending).exists() for ending in (".yaml", ".yml")
        )
    ]
