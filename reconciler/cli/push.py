"""reconciler push"""

import asyncio
from dataclasses import replace
from pathlib import Path

import click

from reconciler.cli.pack_sources import Source, SourceType, fetched
from reconciler.inputs.remote import artifact
from reconciler.inputs.remote.addresses import OciAddress, parse_oci, tag_for
from reconciler.inputs.remote.archive import build_archive, files_to_ship
from reconciler.inputs.remote.fetch import in_time
from reconciler.manifests.problems import InputError, Problem, raise_errors
from reconciler.packs.loader import DEFINITION, load_packs


def _target(text: str) -> OciAddress:
    address = parse_oci(text)
    if address.pin:
        raise ValueError("must have no digest, as that follows from the files: give oci://HOST/NAME[:TAG]")
    return address


@click.command("push")
@click.argument("source", metavar="PACK", type=SourceType())
@click.argument("target", metavar="oci://HOST/NAME[:TAG]", type=_target)
@click.option("--force", is_flag=True, help="Replace other files that were pushed as this version.")
def command(source: Source, target: OciAddress, force: bool) -> None:
    """Publish a pack in a registry, and print its pinned address.

    PACK is one pack, named as for --packs. TAG is by default its version.
    """
    folder = _only_pack(source)
    packs, problems = load_packs([folder])
    raise_errors(problems)
    (pack,) = packs
    version = tag_for(pack.definition.version or "")
    if not (tag := target.tag or version):
        raise InputError(Problem(f"has no version: add one to {DEFINITION}, or give a tag", file=pack.origin))
    target = replace(target, tag=tag)
    made = artifact.artifact_of(pack, build_archive(files_to_ship(folder, pack), pack.origin))
    # Other tags, such as `stable`, are meant to move.
    may_replace = force or not version or tag.removeprefix("v") != version.removeprefix("v")
    asyncio.run(in_time(lambda: artifact.push(made, target, may_replace=may_replace), target))
    click.echo(replace(target, pin=made.digest))


def _only_pack(source: Source) -> Path:
    folder, *others = fetched([source])
    if others or not (folder / DEFINITION).exists():
        raise InputError(Problem(f"has no {DEFINITION}: name the folder of one pack", file=str(source)))
    return folder
