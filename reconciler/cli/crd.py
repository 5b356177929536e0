"""reconciler crd"""

from pathlib import Path

import click

from reconciler.cli import options
from reconciler.cli.output import format_one, print_manifests
from reconciler.inputs.pack_set import PackSet
from reconciler.packs.install.crd import argocd_health, build_crd, name_references


@click.command("crd")
@options.packs
@options.output
@click.option(
    "--kustomize",
    is_flag=True,
    help="Print a kustomize configuration of the fields that name Secrets and the like.",
)
@click.option("--argocd", is_flag=True, help="Print Argo CD's health checks, as a patch for argocd-cm.")
def command(
    pack_folders: tuple[Path, ...], values_files: tuple[Path, ...], output: str, kustomize: bool, argocd: bool
) -> None:
    """Print the packs' CustomResourceDefinitions."""
    if kustomize and argocd:
        raise click.UsageError("give either --kustomize or --argocd")
    packs = PackSet.load(pack_folders, values_files).packs
    if kustomize or argocd:
        click.echo(format_one((name_references if kustomize else argocd_health)(packs), output), nl=False)
    else:
        print_manifests(list(map(build_crd, packs)), output)
