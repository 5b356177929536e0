"""reconciler render"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from reconciler.cli import options
from reconciler.cli.output import print_manifests, report_and_stop_on_errors
from reconciler.manifests.objects import Manifest
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.yaml_out import dump, dump_json
from reconciler.packs.inputs import Found, find_resources, read_path
from reconciler.packs.render import Inputs, render
from reconciler.packs.settings import Settings, load_settings


@click.command("render")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@options.packs
@options.output
@click.option(
    "-n",
    "--namespace",
    type=options.namespace,
    default="default",
    show_default=True,
    help="For resources that name none.",
)
@click.option(
    "--out-dir", type=click.Path(file_okay=False, path_type=Path), help="Write one file for each object here."
)
def command(
    paths: tuple[str, ...],
    pack_folders: tuple[Path, ...],
    values_file: Path | None,
    output: str,
    namespace: str,
    out_dir: Path | None,
) -> None:
    """Print the objects that resources own. Needs no cluster.

    PATH is a file, a folder, or - for standard input.
    """
    packs, settings = options.load_all_packs(pack_folders), load_settings(values_file)
    problems: list[Problem] = []
    documents = [document for path in paths for document in read_path(path, problems)]
    resources = find_resources(documents, packs, namespace, problems)
    manifests = [manifest for found in resources for manifest in _render(found, settings, problems)]
    if not resources and not problems:
        kinds = ", ".join(pack.kind.name for pack in packs)
        problems.append(Problem(f"found no {kinds}: pass other kinds' packs with --packs", is_warning=True))
    report_and_stop_on_errors(problems)
    if out_dir:
        _write_files(manifests, out_dir, output)
    else:
        print_manifests(manifests, output)


def _render(found: Found, settings: Settings, problems: list[Problem]) -> list[Manifest]:
    driver, resource = found.pack.driver, found.resource
    if driver:
        message = f"{found.pack.kind.name} is shown as it is once running: read this output, do not apply it"
        problems.append(Problem(message, is_warning=True))
    values = driver.values(resource, driver.settled(resource)) if driver else {}
    try:
        return [rendered.manifest for rendered in render(found.pack, Inputs(resource, settings, values))]
    except InputError as error:
        problems += [
            replace(problem, message=f"{problem.message} (for {found.id})") for problem in error.problems
        ]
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
