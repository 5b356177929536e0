"""reconciler test"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from reconciler.authoring.examples import orphaned_expectations, run_examples
from reconciler.cli.authors_packs import each_pack, pack_arguments
from reconciler.cli.output import EXIT_FAILED, print_coloured, report_and_stop_on_errors
from reconciler.manifests.problems import Category, Problem, printable
from reconciler.packs.fetched import FetchedFolder, origin_of, relabelled, shown

_COLOURS = {"passed": "green", "updated": "yellow", "failed": "red"}


@click.command("test")
@pack_arguments
@click.option("--update", is_flag=True, help="Write what the examples now give into their expected files.")
def command(
    folders: tuple[Path, ...],
    pack_folders: tuple[Path, ...],
    values_files: Sequence[Path],
    crd_paths: tuple[str, ...],
    update: bool,
) -> None:
    """Compare packs' examples with what is expected of them."""
    if update and any(isinstance(folder, FetchedFolder) for folder in folders + pack_folders):
        raise click.UsageError("--update cannot write to a remote pack: give the folder that it came from")
    problems: list[Problem] = []
    tally: Counter[str] = Counter()

    def say(outcome: str, file: Path, details: Sequence[str] = ()) -> None:
        tally[outcome] += 1
        title = f"{click.style(f'{outcome:7}', fg=_COLOURS[outcome])} {printable(shown(file, folder))}\n"
        print_coloured(title + "".join(f"    {printable(line)}\n" for line in details))

    for folder, pack_set in each_pack(folders + pack_folders, values_files, crd_paths, problems):
        examples = list(run_examples(folder, pack_set))
        for example in examples:
            problems += (
                relabelled(item, folder) for item in example.problems if item.category is Category.DEPRECATED
            )
            if not (mismatches := example.mismatches()):
                say("passed", example.file)
            elif update and example.update():
                say("updated", example.file)
            else:
                say(
                    "failed",
                    example.file,
                    [line.replace(str(folder), origin_of(folder)) for line in mismatches],
                )
        if not examples:
            say("failed", folder, ["It has no examples/*.yaml to test."])
        for file in orphaned_expectations(folder):
            say("failed", file, ["Its example is gone: remove it."])
    report_and_stop_on_errors(problems)
    click.echo(", ".join(f"{tally[outcome]} {outcome}" for outcome in _COLOURS if tally[outcome]), err=True)
    raise click.exceptions.Exit(EXIT_FAILED if tally["failed"] else 0)
