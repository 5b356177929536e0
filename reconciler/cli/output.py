"""Data goes to stdout, and all else to stderr."""

import os
import sys
from collections.abc import Iterable, Sequence

import click

from reconciler.manifests.objects import Manifest
from reconciler.manifests.problems import Problem
from reconciler.manifests.yaml.output import dump, dump_all, dump_json

EXIT_FAILED = 1
EXIT_ERROR = 2
MAX_PROBLEMS_SHOWN = 100


def report(problems: Iterable[Problem]) -> None:
    unique = list(dict.fromkeys(problems))
    for problem in unique[:MAX_PROBLEMS_SHOWN]:
        label, colour = ("warning", "yellow") if problem.is_warning else ("error", "red")
        prefix = f"{label}:" if os.environ.get("NO_COLOR") else click.style(f"{label}:", fg=colour, bold=True)
        click.echo(f"{prefix} {problem}", err=True)
    if len(unique) > MAX_PROBLEMS_SHOWN:
        click.echo(f"and {len(unique) - MAX_PROBLEMS_SHOWN} more", err=True)


def report_and_stop_on_errors(problems: Sequence[Problem]) -> None:
    report(sorted(problems, key=lambda problem: problem.is_warning))
    if not all(problem.is_warning for problem in problems):
        raise click.exceptions.Exit(EXIT_ERROR)


def print_coloured(text: str) -> None:
    """Colour codes reach only a terminal, and only without NO_COLOR."""
    click.echo(text, nl=False, color=False if os.environ.get("NO_COLOR") else None)


def format_one(value: Manifest, output: str) -> str:
    return dump_json(value, pretty=True) + "\n" if output == "json" else dump(value)


def print_manifests(manifests: Sequence[Manifest], output: str) -> None:
    as_list = {"apiVersion": "v1", "kind": "List", "items": manifests}
    sys.stdout.write(format_one(as_list, output) if output == "json" else dump_all(manifests))
    sys.stdout.flush()
