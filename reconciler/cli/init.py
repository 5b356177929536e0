"""reconciler init"""

import shlex
from pathlib import Path

import click

from reconciler.authoring.examples import run_examples
from reconciler.authoring.new_pack import kind_from, write_starter
from reconciler.cli import options
from reconciler.inputs.pack_set import PackSet


@click.command("init")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--kind", help="The resource's kind.  [default: from the folder's name]")
@click.option("--group", default="example.com", show_default=True, help="The resource's API group.")
@options.packs
def command(
    folder: Path, kind: str | None, group: str, pack_folders: tuple[Path, ...], values_files: tuple[Path, ...]
) -> None:
    """Write a working pack to start from."""
    kind = kind or kind_from(folder)
    write_starter(folder, kind, group)
    for example in run_examples(folder, PackSet.load([folder], values_files)):
        example.update()
    see = shlex.join(["reconciler", "render", str(folder / "examples/hello.yaml"), "--packs", str(folder)])
    click.echo(f"Wrote a pack for the kind {kind}. To see what it makes:\n\n    {see}", err=True)
