"""reconciler tree"""

import asyncio
from collections.abc import Iterator
from pathlib import Path

import click

from reconciler.cli import options
from reconciler.cli.output import EXIT_ERROR, EXIT_FAILED, print_coloured, report
from reconciler.driver import Resource
from reconciler.inputs.pack_set import PackSet
from reconciler.inputs.resources import InputResource
from reconciler.kube.client import connect
from reconciler.kube.credentials import Credentials
from reconciler.manifests import names
from reconciler.manifests.problems import InputError, Problem, printable
from reconciler.manifests.yaml.documents import Document
from reconciler.manifests.yaml.tree import Mapping
from reconciler.packs.pack import Pack
from reconciler.packs.resources import admit_stored, pack_named
from reconciler.packs.versions import outdated
from reconciler.plan.health import Readiness
from reconciler.preview.dry_run import Snapshot
from reconciler.preview.report import Concern, Consequence
from reconciler.preview.tree import Node, TreeBuilder

_COLOURS = {Readiness.READY: "green", Readiness.PROGRESSING: "yellow", Readiness.FAILED: "red"}


@click.command("tree")
@click.argument("target", metavar="KIND/NAME")
@click.option("-n", "--namespace", type=options.namespace, help="[default: that of the context]")
@options.packs
@options.cluster
def command(
    target: str,
    namespace: str | None,
    pack_folders: tuple[Path, ...],
    values_files: tuple[Path, ...],
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    """Show what a resource owns, with health and drift. Persists nothing."""
    kind, _, name = target.partition("/")
    if not name:
        raise click.UsageError("name the resource as KIND/NAME, such as etcdcluster/demo")
    pack_set = PackSet.load(pack_folders, values_files, checks_objects=False)
    pack, credentials = pack_named(kind, pack_set.packs), Credentials(kubeconfig, context)
    root, remarks = asyncio.run(
        _build(
            credentials,
            pack_set,
            pack,
            (namespace or credentials.namespace) if pack.is_namespaced else "",
            name,
        )
    )
    rows = list(_rows(root, "", ""))
    width = max(len(label) for label, _ in rows)
    print_coloured("".join(f"{label:{width}}  {_state(node)}\n" for label, node in rows))
    report(Problem(item.message, is_warning=item.concern is not Concern.ERROR) for item in remarks)
    concerns = {item.concern for item in remarks}
    is_well = all(
        node.health and node.health.readiness is Readiness.READY and not node.drift for node in root.walk()
    )
    if Concern.ERROR in concerns:
        raise click.exceptions.Exit(EXIT_ERROR)
    raise click.exceptions.Exit(0 if is_well and Concern.REFUSED not in concerns else EXIT_FAILED)


async def _build(
    credentials: Credentials, pack_set: PackSet, pack: Pack, namespace: str, name: str
) -> tuple[Node, list[Consequence]]:
    async with connect(credentials) as client:
        live = await client.get(pack.kind, namespace, name)
        if live is None:
            raise InputError(
                Problem(f"there is no {pack.kind.object_id(namespace, name)}: check the name and --namespace")
            )
        report(outdated(live, pack))
        valid, _ = admit_stored(live, pack)
        resource = valid or Resource(live, names.owner_labels(pack.kind.group, pack.kind.name, name))
        builder = TreeBuilder(
            Snapshot(client, pack_set.catalog),
            pack_set,
            InputResource(resource, pack, Document(live, "", Mapping(0, []))),
        )
        return await builder.build(resource, is_valid=valid is not None), builder.remarks


def _rows(node: Node, branch: str, indent: str) -> Iterator[tuple[str, Node]]:
    yield branch + printable(node.id.short), node
    for child in node.children:
        is_last = child is node.children[-1]
        yield from _rows(
            child, indent + ("└─ " if is_last else "├─ "), indent + ("   " if is_last else "│  ")
        )


def _state(node: Node) -> str:
    if node.health is None:
        state = click.style("missing", fg="red")
    else:
        state = click.style(node.health.readiness, fg=_COLOURS[node.health.readiness])
        state += f": {printable(node.health.detail)}" if node.health.detail else ""
    return f"{state}; {click.style('drift', fg='magenta')}, {printable(node.drift)}" if node.drift else state
