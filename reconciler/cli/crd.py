"""reconciler crd"""

from pathlib import Path

import click

from reconciler.cli import options
from reconciler.cli.output import format_one, print_manifests
from reconciler.packs.crd import build_crd, name_references
from reconciler.packs.toolkit import Toolkit


@click.command("crd")
@options.packs
@options.output
@click.option(
    "--kustomize",
    is_flag=True,
    help="Print a kustomize configuration of the fields that name Secrets and the like.",
)
def command(pack_folders: tuple[Path, ...], values_file: Path | None, output: str, kustomize: bool) -> None:
    """Print the packs' CustomResourceDefinitions."""
    packs = Toolkit.load(pack_folders, values_file).packs
    if kustomize:
        click.echo(format_one(name_references(packs), output), nl=False)
    else:
        print_manifests(list(map(build_crd, packs)), output)
