"""reconciler migrate"""

import asyncio
from collections.abc import Sequence
from pathlib import Path

import click

from reconciler.cli import options
from reconciler.cli.output import EXIT_FAILED, report_and_stop_on_errors
from reconciler.inputs.pack_set import PackSet
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.problems import InputError, Problem, printable
from reconciler.migration.files import files_in, plan
from reconciler.packs.pack import Pack
from reconciler.packs.resources import pack_named


@click.command("migrate")
@click.argument("targets", metavar="PATH... | --live [KIND]...", nargs=-1)
@click.option("--live", is_flag=True, help="Migrate the resources that the cluster stores.")
@click.option("--dry-run", is_flag=True, help="Change nothing, and exit with 1 if something would change.")
@click.option(
    "-n",
    "--namespace",
    cls=options.WarnsIfRepeated,
    type=options.namespace,
    help="With --live, only this namespace.  [default: all]",
)
@options.packs
@options.cluster
def command(
    targets: tuple[str, ...],
    live: bool,
    dry_run: bool,
    namespace: str | None,
    pack_folders: tuple[Path, ...],
    values_files: tuple[Path, ...],
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    """Rewrite resources to their packs' current version and field names.

    Roll the pack out first, then migrate and apply the files, and then migrate the cluster.
    """
    if not live and (not targets or namespace or kubeconfig or context):
        raise click.UsageError("give either files and folders, or --live for the resources in a cluster")
    packs = PackSet.load(pack_folders, values_files).packs
    problems: list[Problem] = []
    if not (targets and live):
        packs = [pack for pack in packs if pack.has_renames or pack.older_versions]
        if not packs:
            message = "no pack has olderVersions or x-renamed-from: pass the one that does with --packs"
            problems.append(Problem(message, is_warning=True))
    if live:
        packs = list(dict.fromkeys(pack_named(kind, packs) for kind in targets)) or packs
        count = asyncio.run(_in_cluster(packs, namespace or "", kubeconfig, context, dry_run, problems))
    else:
        count = _in_files([Path(target) for target in targets], packs, dry_run, problems)
    things = ("object" if live else "file") + "s" * (count != 1)
    click.echo(f"{count} {things} {'would be migrated' if dry_run else 'migrated'}", err=True)
    report_and_stop_on_errors(problems)
    raise click.exceptions.Exit(EXIT_FAILED if dry_run and count else 0)


def _in_files(paths: Sequence[Path], packs: Sequence[Pack], dry_run: bool, problems: list[Problem]) -> int:
    count = 0
    for path in files_in(paths, problems):
        try:
            if migration := plan(path, packs, problems):
                if not dry_run:
                    migration.write()
                count += 1
                click.echo("\n".join(migration.changes))
        except InputError as error:
            problems += error.problems
    return count


async def _in_cluster(
    packs: Sequence[Pack],
    namespace: str,
    kubeconfig: Path | None,
    context: str | None,
    dry_run: bool,
    problems: list[Problem],
) -> int:
    # Slow to import, and files do not need them.
    from reconciler.kube.client import connect
    from reconciler.kube.credentials import Credentials
    from reconciler.migration.cluster import KindMigration

    count = 0
    async with connect(Credentials(kubeconfig, context)) as client:
        for pack in packs:
            if namespace and not pack.is_namespaced:
                message = f"{pack.kind.name} is cluster-scoped, so it is not migrated with --namespace"
                problems.append(Problem(message, is_warning=True))
                continue
            migration = KindMigration(
                client, pack, namespace, dry_run, lambda line: click.echo(printable(line))
            )
            try:
                await migration.run()
            except InputError as error:
                problems += error.problems
            except ApiError as error:
                problems.append(Problem(f"cannot migrate {pack.kind.name}: {error}"))
            problems += migration.problems
            count += migration.changed
    return count
