"""A pack's examples: `examples/NAME.yaml`, with `NAME.golden.yaml` or `NAME.errors.txt` beside it."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from reconciler.engine.evaluate import evaluate_status
from reconciler.engine.findings import Finding
from reconciler.inputs.files import DocumentReader
from reconciler.inputs.pack_set import PackSet
from reconciler.inputs.resources import InputResource, find_resources
from reconciler.manifests.objects import Manifest, same
from reconciler.manifests.problems import Problem, raise_errors
from reconciler.manifests.yaml.documents import decode, parse_documents, read_file, write_file
from reconciler.manifests.yaml.output import dump_all

_GOLDEN, _ERRORS = ".golden.yaml", ".errors.txt"


@dataclass(frozen=True)
class Example:
    file: Path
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
        resources = find_resources(
            DocumentReader().read(str(file), problems), pack_set.packs, "default", problems
        )
        manifests = [manifest for item in resources for manifest in _render(item, pack_set, problems)]
        if not resources and not problems:
            problems.append(Problem("holds no resource of this pack", file=str(file)))
        yield Example(file, manifests, problems)


def _render(item: InputResource, pack_set: PackSet, problems: list[Problem]) -> list[Manifest]:
    """Renders the objects, and checks that the status template copes before they have a status."""
    evaluation = pack_set.try_evaluate(item, problems)
    if not (evaluation and evaluation.objects):
        return []
    for live in ([], evaluation.manifests):
        if isinstance(failure := evaluate_status(evaluation, live), Finding):
            problems += failure.problems
            break
    return evaluation.manifests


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
