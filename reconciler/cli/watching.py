"""`render --watch`: renders again after each save, and shows what that changed."""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import click
import watchfiles

from reconciler.cli.output import print_coloured, report
from reconciler.inputs.pack_set import Side
from reconciler.manifests.problems import InputError
from reconciler.preview.formats.as_text import as_text
from reconciler.preview.offline import compare_sides
from reconciler.preview.report import Report

# How long to wait for a save, before going round again.
_QUIET_MILLISECONDS = 200

# By environment.
Sides = dict[str, Side]
Output = TypeVar("Output")


def watch(
    places: Sequence[Path],
    load: Callable[[], tuple[Sides, Output]],
    emit: Callable[[Output, bool], None],
    ignored: Path | None,
) -> None:
    """`emit` gets each good render, and whether it is the first. It runs until interrupted."""
    last_good: Sides | None = None
    is_first = True
    # Editors save by replacing a file, which only a watch on its folder sees.
    folders = {place.resolve() if place.is_dir() else place.resolve().parent for place in places}
    folders -= {folder for folder in folders if not folders.isdisjoint(folder.parents)}
    is_input = _input_filter(ignored)
    for saved in watchfiles.watch(
        *filter(Path.exists, folders),
        watch_filter=is_input,
        rust_timeout=_QUIET_MILLISECONDS,
        yield_on_timeout=True,
        raise_interrupt=False,
    ):
        # The first render comes once the watch is in place, so that no save is missed.
        if saved or is_first:
            last_good = _render_again(load, emit, last_good)
            click.echo(f"{time.strftime('%H:%M:%S')} waiting for a save", err=True)
            is_first = False


def _input_filter(ignored: Path | None) -> Callable[[watchfiles.Change, str], bool]:
    usual = watchfiles.DefaultFilter(ignore_paths=[ignored.resolve()] if ignored else None)
    own_output = {_identity(number) for number in (1, 2)}
    # Output that is redirected into a watched folder must not count as a save.
    return lambda change, path: usual(change, path) and _identity(path) not in own_output - {None}


def _identity(file: int | str) -> tuple[int, int] | None:
    try:
        stat = os.stat(file)  # noqa: PTH116
    except OSError:
        return None
    return stat.st_dev, stat.st_ino


def _render_again(
    load: Callable[[], tuple[Sides, Output]],
    emit: Callable[[Output, bool], None],
    last_good: Sides | None,
) -> Sides | None:
    try:
        sides, output = load()
        errors = [problem for side in sides.values() for problem in side.errors]
        report(errors if last_good else [problem for side in sides.values() for problem in side.problems])
        if errors:
            return last_good
        emit(output, last_good is None)
    except InputError as error:
        report(error.problems)
        return last_good
    if last_good:
        empty = Side(sides[""].pack_set)
        environments = [
            compare_sides(name, last_good.get(name, empty), sides.get(name, empty))
            for name in last_good | sides
        ]
        print_coloured("\n" + as_text(Report("the last good save", environments)))
    return sides
