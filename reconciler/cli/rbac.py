"""reconciler rbac"""

from pathlib import Path

import click

from reconciler.cli import options
from reconciler.cli.output import print_manifests, report
from reconciler.inputs.pack_set import PackSet
from reconciler.manifests.problems import raise_errors
from reconciler.packs.install.rbac import Account, Feature, Grants
from reconciler.packs.loader import not_servable_by_namespace


@click.command("rbac")
@options.packs
@options.namespaces
@click.option(
    "--service-account",
    type=options.qualified_name,
    metavar="[NAMESPACE/]NAME",
    default="template-reconciler",
    show_default=True,
    help="Who gets the roles. Its namespace is by default the only --namespace, or else template-reconciler.",
)
@click.option("--name", "role_name", help="Of the roles and bindings.  [default: that of the account]")
@click.option(
    "--with",
    "features",
    type=click.Choice([feature.value for feature in Feature]),
    multiple=True,
    help="Also allow what this flag of `run` does; resources covers --git too. Repeatable.",
)
@click.option(
    "--webhook-service",
    type=options.service_name,
    metavar="NAME",
    help="Also allow what this flag of `run` does: keeping the webhook's certificate and rules.",
)
@options.crds
@options.output
def command(
    pack_folders: tuple[Path, ...],
    values_files: tuple[Path, ...],
    namespaces: tuple[str, ...],
    service_account: tuple[str, str],
    role_name: str | None,
    features: tuple[str, ...],
    webhook_service: str | None,
    crd_paths: tuple[str, ...],
    output: str,
) -> None:
    """Print the roles and bindings that `run` needs for the packs."""
    pack_set = PackSet.load(pack_folders, values_files, crd_paths)
    raise_errors(not_servable_by_namespace(pack_set.packs) if namespaces else ())
    home, name = service_account
    home = home or (namespaces[0] if len(namespaces) == 1 else "template-reconciler")
    grants = Grants(
        pack_set.packs,
        pack_set.catalog,
        role_name or name,
        Account(home, name),
        map(Feature, features),
        webhook_service,
    )
    print_manifests(grants.manifests(list(dict.fromkeys(namespaces))), output)
    report(grants.warnings)
