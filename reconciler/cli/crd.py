"""reconciler crd"""

from pathlib import Path

import click

from reconciler.cli import options
from reconciler.cli.output import print_manifests
from reconciler.packs.crd import build_crd
from reconciler.packs.toolkit import Toolkit


@click.command("crd")
@options.packs
@options.output
def command(pack_folders: tuple[Path, ...], values_file: Path | None, output: str) -> None:
    """Print the packs' CustomResourceDefinitions."""
    print_manifests([build_crd(pack) for pack in Toolkit.load(pack_folders, values_file).packs], output)
