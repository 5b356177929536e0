"""reconciler diff"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TextIO

import click

from reconciler.cli import options
from reconciler.cli.output import print_coloured, report
from reconciler.cli.pack_sources import Source, SourceType, allowed_source, fetched
from reconciler.inputs.environments import environments_in
from reconciler.inputs.files import DocumentReader
from reconciler.inputs.pack_set import PackSet
from reconciler.inputs.parts import Scope
from reconciler.inputs.resources import InputResource
from reconciler.manifests.problems import InputError, Problem
from reconciler.preview.base import DiffRequest, against_packs, against_revision
from reconciler.preview.environments import offline as offline_environments
from reconciler.preview.environments.own_packs import OwnPacks
from reconciler.preview.formats.as_json import as_json
from reconciler.preview.formats.as_markdown import as_markdown
from reconciler.preview.formats.as_text import as_text
from reconciler.preview.report import Report, from_problems
from reconciler.preview.revisions import side_of

_FORMATS = {"text": as_text, "markdown": as_markdown, "json": as_json}


@click.command("diff")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option(
    "--environments",
    "environments_file",
    cls=options.WarnsIfRepeated,
    type=options.FILE,
    help="In place of PATH: a YAML list of {name, path, values, context}, previewed in one report.",
)
@options.input_flags
@click.option(
    "--base", "ref", metavar="REF", help="Compare with the merge base of this git revision. Needs no cluster."
)
@click.option(
    "--base-packs",
    "base_pack_sources",
    type=SourceType(),
    multiple=True,
    help="Render the earlier side with these packs. Repeatable.",
)
@click.option(
    "--allow-source",
    "allowed_sources",
    type=allowed_source,
    metavar="PREFIX",
    multiple=True,
    help="Let the environments file name packs under this address, such as oci://HOST/TEAM. Repeatable.",
)
@click.option("--live", is_flag=True, help="Compare with the cluster. Persists nothing.")
@click.option("--format", "format_", type=click.Choice(list(_FORMATS)), default="text")
@click.option(
    "--json-file", type=click.File("w", "utf-8", lazy=True), help="Also write the JSON report here."
)
@options.probes
@options.pack_sources
@options.cluster
def command(
    paths: tuple[str, ...],
    environments_file: Path | None,
    namespace: str | None,
    build: str | None,
    crd_paths: tuple[str, ...],
    now: float | None,
    check: bool,
    ref: str | None,
    base_pack_sources: tuple[Source, ...],
    allowed_sources: tuple[str, ...],
    live: bool,
    format_: str,
    json_file: TextIO | None,
    run_probes: bool,
    allowed_hosts: tuple[str, ...],
    pack_sources: tuple[Source, ...],
    values_files: Sequence[Path],
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    """Show what would change, and what that means for what is running.

    PATH is a file, a folder or a kustomization. Each is kept apart, as an environment of its own.
    """
    if live == bool(ref is not None or base_pack_sources):
        raise click.UsageError("give either --base REF (or --base-packs DIR) or --live")
    if bool(paths) == bool(environments_file):
        raise click.UsageError("give either PATH or --environments FILE")
    if environments_file and context is not None:
        raise click.UsageError("--context does not go with --environments: give each its context in the file")
    if run_probes and not live:
        raise click.UsageError("--run-probes needs --live")
    probe_hosts = options.hosts_to_probe(run_probes, allowed_hosts)
    try:
        pack_folders = fetched(pack_sources)
        request = DiffRequest(
            list(dict.fromkeys(paths)),
            namespace or "default",
            DocumentReader(build),
            pack_folders,
            fetched(base_pack_sources),
            values_files,
            click.get_current_context().with_resource(OwnPacks(allowed_sources)),
        )
        pack_set = replace(
            PackSet.load(pack_folders, values_files, crd_paths, check, now), probe_hosts=probe_hosts
        )
        if environments_file:
            preview = _of_environments(environments_file, ref, request, pack_set, namespace, kubeconfig)
        elif live:
            preview = _against_cluster(request, pack_set, namespace, kubeconfig, context)
        else:
            preview = (
                against_packs(request, pack_set) if ref is None else against_revision(ref, request, pack_set)
            )
    except InputError as error:
        # Whoever reads the output, such as a pull request's comment, must learn of this too.
        preview = Report(
            "the cluster" if live else ref or "other packs", consequences=from_problems(error.problems)
        )
    if json_file:
        json_file.write(as_json(preview))
    if format_ == "text" and not preview.environments:
        report(preview.errors())
    else:
        print_coloured(_FORMATS[format_](preview))
        report(preview.errors() if format_ != "text" or not sys.stdout.isatty() else [])
    raise click.exceptions.Exit(preview.exit_status)


def _of_environments(
    file: Path,
    ref: str | None,
    request: DiffRequest,
    pack_set: PackSet,
    namespace: str | None,
    kubeconfig: Path | None,
) -> Report:
    if ref is not None:
        return offline_environments.against_revision(ref, file, request, pack_set)
    if request.base_pack_folders:
        return offline_environments.against_packs(file, request, pack_set)
    from reconciler.preview.environments.live import against_clusters  # it loads the network libraries

    return against_clusters(file, request, pack_set, namespace, kubeconfig)


def _against_cluster(
    request: DiffRequest,
    pack_set: PackSet,
    namespace: str | None,
    kubeconfig: Path | None,
    context: str | None,
) -> Report:
    # Imported here, so that the offline preview loads no network library.
    import asyncio

    from reconciler.kube.client import connect
    from reconciler.kube.credentials import Credentials
    from reconciler.preview.dry_run import Snapshot
    from reconciler.preview.live import against_cluster

    credentials = Credentials(kubeconfig, context)
    inputs: dict[str, tuple[Sequence[InputResource], list[Problem]]] = {}
    for path in request.paths:
        scope = Scope(request.reader, path, pack_set.packs, namespace or credentials.namespace)
        for files in environments_in(scope, is_live=True):
            side = side_of(pack_set, files, scope.namespace)
            inputs[files.name] = (side.resources, side.problems)

    async def compare() -> Report:
        async with connect(credentials) as client:
            return await against_cluster(Snapshot(client, pack_set.catalog), pack_set, inputs)

    return asyncio.run(compare())
