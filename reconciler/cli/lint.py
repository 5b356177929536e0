"""reconciler lint"""

from pathlib import Path

import click

from reconciler.authoring.lint import lint
from reconciler.cli.authors_packs import each_pack, pack_arguments
from reconciler.cli.output import EXIT_FAILED, report
from reconciler.manifests.problems import Problem
from reconciler.packs.fetched import relabelled
from reconciler.preview.formats.wording import counted


@click.command("lint")
@pack_arguments
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
def command(
    folders: tuple[Path, ...],
    pack_folders: tuple[Path, ...],
    values_files: tuple[Path, ...],
    crd_paths: tuple[str, ...],
    strict: bool,
) -> None:
    """Check packs: the schema, every template and every example."""
    problems: list[Problem] = []
    for folder, pack_set in each_pack(folders + pack_folders, values_files, crd_paths, problems):
        problems += (relabelled(problem, folder) for problem in lint(folder, pack_set.packs[0], pack_set))
    report(sorted(problems, key=lambda problem: problem.is_warning))
    warnings = sum(problem.is_warning for problem in set(problems))
    errors = len(set(problems)) - warnings
    click.echo(f"{counted(errors, 'error')}, {counted(warnings, 'warning')}", err=True)
    raise click.exceptions.Exit(EXIT_FAILED if errors or (strict and warnings) else 0)
