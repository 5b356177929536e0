"""reconciler render"""

from collections.abc import Sequence
from pathlib import Path

import click

from reconciler.cli import options
from reconciler.cli.output import print_manifests, report_and_stop_on_errors
from reconciler.manifests.objects import Manifest
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.yaml_out import dump, dump_json
from reconciler.packs.inputs import Found, find_resources
from reconciler.packs.sources import Reader
from reconciler.packs.toolkit import Toolkit


@click.command("render")
@options.inputs
@options.output
@click.option(
    "--out-dir", type=click.Path(file_okay=False, path_type=Path), help="Write one file for each object here."
)
@options.packs
def command(
    paths: tuple[str, ...],
    namespace: str | None,
    build: str | None,
    crd_paths: tuple[str, ...],
    check: bool,
    output: str,
    out_dir: Path | None,
    pack_folders: tuple[Path, ...],
    values_file: Path | None,
) -> None:
    """Print the objects that resources own. Needs no cluster.

    PATH is a file, a folder, a kustomization, or - for standard input.
    """
    toolkit, reader = Toolkit.load(pack_folders, values_file, crd_paths, check), Reader(build)
    problems: list[Problem] = []
    documents = [document for path in paths for document in reader.read(path, problems)]
    resources = find_resources(documents, toolkit.packs, namespace or "default", problems)
    manifests = [manifest for found in resources for manifest in _render(toolkit, found, problems)]
    if not resources and not problems:
        kinds = ", ".join(pack.kind.name for pack in toolkit.packs)
        problems.append(Problem(f"found no {kinds}: pass other kinds' packs with --packs", is_warning=True))
    report_and_stop_on_errors(problems)
    if out_dir:
        _write_files(manifests, out_dir, output)
    else:
        print_manifests(manifests, output)


def _render(toolkit: Toolkit, found: Found, problems: list[Problem]) -> list[Manifest]:
    if found.pack.driver:
        message = f"{found.pack.kind.name} is shown as it is once running: read this output, do not apply it"
        problems.append(Problem(message, is_warning=True))
    try:
        return [rendered.manifest for rendered in toolkit.render(found)]
    except InputError as error:
        problems += error.problems
        return []


def _write_files(manifests: Sequence[Manifest], folder: Path, output: str) -> None:
    for manifest in manifests:
        metadata, group = manifest["metadata"], manifest["apiVersion"].rpartition("/")[0]
        kind = ".".join(filter(None, [manifest["kind"].lower(), group]))
        file = folder / metadata.get("namespace", "") / f"{kind}_{metadata['name']}.{output}"
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(
                dump_json(manifest, pretty=True) + "\n" if output == "json" else dump(manifest), "utf-8"
            )
        except OSError as error:
            raise InputError(Problem(f"cannot be written: {error.strerror}", file=str(file))) from None
