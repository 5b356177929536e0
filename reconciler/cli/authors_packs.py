"""The packs that `lint` and `test` work on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import click

from reconciler.cli import options
from reconciler.cli.options import Command
from reconciler.cli.pack_sources import SourceType, fetch_option
from reconciler.inputs.pack_set import PackSet
from reconciler.manifests.problems import InputError, Problem
from reconciler.packs.loader import DEFINITION, bundled_folder, find_packs, load_packs, no_packs_in


def pack_arguments(command: Command) -> Command:
    folders: Callable[[Command], Command] = click.argument(
        "folders", metavar="[DIR]...", nargs=-1, type=SourceType(), callback=fetch_option
    )
    return folders(options.packs(options.crds(command)))


def each_pack(
    folders: Sequence[Path], values_files: Sequence[Path], crd_paths: Sequence[str], problems: list[Problem]
) -> Iterator[tuple[Path, PackSet]]:
    """With no folders: the current one if it is a pack, or else the bundled packs."""
    shared = PackSet.without_packs(values_files, crd_paths)
    for given in folders or [Path() if Path(DEFINITION).exists() else bundled_folder()]:
        if not find_packs(given):
            raise InputError(no_packs_in(given))
        for folder in find_packs(given):
            packs, mistakes = load_packs([folder])
            problems += mistakes
            if packs:
                yield folder, replace(shared, packs=packs)
