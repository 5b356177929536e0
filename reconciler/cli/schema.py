"""reconciler schema"""

from pathlib import Path

import click

from reconciler.authoring import editor_schemas
from reconciler.cli import options
from reconciler.inputs.pack_set import PackSet
from reconciler.manifests.yaml.output import dump_json
from reconciler.packs.resources import pack_named


@click.command("schema")
@click.argument("kind", required=False)
@options.packs
def command(kind: str | None, pack_folders: tuple[Path, ...], values_files: tuple[Path, ...]) -> None:
    """Print a JSON Schema for editors.

    It is that of KIND, or without one, that of pack.yaml.
    """
    if kind is None:
        schema = editor_schemas.for_pack_files()
    else:
        schema = editor_schemas.for_resources(
            pack_named(kind, PackSet.load(pack_folders, values_files).packs)
        )
    click.echo(dump_json(schema, pretty=True))
