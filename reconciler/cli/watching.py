"""`render --watch`: renders again after each save, and shows what that changed."""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import click
import watchfiles

from reconciler.cli.output import print_coloured, report
from reconciler.inputs.pack_set import Side
from reconciler.manifests.objects import Manifest
from reconciler.manifests.problems import InputError
from reconciler.preview.formats.as_text import as_text
from reconciler.preview.offline import compare_sides
from reconciler.preview.report import Report

# How long to wait for a save, before going round again.
_QUIET_MILLISECONDS = 200


def watch(
    places: Sequence[Path],
    load: Callable[[], tuple[Side, list[Manifest]]],
    emit: Callable[[Sequence[Manifest], bool], None],
    ignored: Path | None,
) -> None:
    """`emit` gets each good render, and whether it is the first. It runs until interrupted."""
    last_good: Side | None = None
    is_first = True
    # Editors save by replacing a file, which only a watch on its folder sees.
    folders = {place.resolve() if place.is_dir() else place.resolve().parent for place in places}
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
    load: Callable[[], tuple[Side, list[Manifest]]],
    emit: Callable[[Sequence[Manifest], bool], None],
    last_good: Side | None,
) -> Side | None:
    try:
        side, manifests = load()
        report(side.problems if last_good is None else side.errors)
        if side.errors:
            return last_good
        emit(manifests, last_good is None)
    except InputError as error:
        report(error.problems)
        return last_good
    if last_good:
        print_coloured("\n" + as_text(Report("the last good save", [compare_sides("", last_good, side)])))
    return side
