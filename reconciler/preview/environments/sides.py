"""Loads what one environment renders from, and names its part of the report."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from reconciler.inputs.files import DocumentReader
from reconciler.inputs.pack_set import PackSet, Side
from reconciler.inputs.resources import find_resources
from reconciler.manifests.problems import Problem, raise_errors
from reconciler.packs.settings import load_settings
from reconciler.preview.base import DiffRequest
from reconciler.preview.environments.file import Entry
from reconciler.preview.report import Environment, from_problems


def own_pack_set(entry: Entry, request: DiffRequest, shared: PackSet) -> PackSet:
    """The entry's values go over those of `--values`. Raises InputError, also if a path is missing."""
    raise_errors(
        entry.problem(f"{path} does not exist: correct it, or remove it from this file", at)
        for at, path in entry.files()
        if not os.path.exists(path)  # noqa: PTH110 (Path.exists raises on a name that is too long)
    )
    return replace(shared, settings=load_settings(*request.values_files, *entry.values))


def read_side(pack_set: PackSet, reader: DocumentReader, paths: Sequence[str], namespace: str) -> Side:
    """The paths are read as one, as they go to one cluster: a resource may move from one to another."""
    problems: list[Problem] = []
    documents = [document for path in dict.fromkeys(paths) for document in reader.read(path, problems)]
    return Side(pack_set, find_resources(documents, pack_set.packs, namespace, problems), problems)


def named(entry: Entry, environment: Environment) -> Environment:
    paths = entry.path_arguments
    return replace(environment, name=entry.name, path=paths[0], further_paths=tuple(paths[1:]))


def not_previewed(problems: Iterable[Problem]) -> Environment:
    return Environment("", consequences=from_problems(problems), is_previewed=False)
