"""reconciler init"""

import shlex
from pathlib import Path

import click

from reconciler.authoring.examples import run_examples
from reconciler.authoring.from_chart.pack import pack_files
from reconciler.authoring.new_pack import check_new_pack, kind_from, write_starter
from reconciler.cli import options
from reconciler.inputs.pack_set import PackSet
from reconciler.manifests.objects import Manifest
from reconciler.manifests.problems import raise_errors
from reconciler.manifests.yaml.documents import parse_settings, read_file, write_file


@click.command("init")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--kind", help="The resource's kind.  [default: from the folder's name]")
@click.option("--group", default="example.com", show_default=True, help="The resource's API group.")
@click.option(
    "--from-chart",
    "chart",
    metavar="PATH",
    type=click.Path(exists=True, path_type=Path),
    help="Write the pack around this Helm chart, a folder or a .tgz.",
)
@click.option(
    "--example-values",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The example's spec, for a chart that does not render with its defaults.",
)
@click.option("--kube-version", metavar="VERSION", help="The version of Kubernetes that the chart is told.")
@options.packs
def command(
    folder: Path,
    kind: str | None,
    group: str,
    chart: Path | None,
    example_values: Path | None,
    kube_version: str | None,
    pack_folders: tuple[Path, ...],
    values_files: tuple[Path, ...],
) -> None:
    """Write a working pack to start from."""
    for flag, value in (("--example-values", example_values), ("--kube-version", kube_version)):
        if value and not chart:
            raise click.UsageError(f"{flag} needs --from-chart")
    kind = kind or kind_from(folder)
    check_new_pack(folder, kind, group)
    if chart:
        for name, data in pack_files(chart, kind, group, _values_in(example_values), kube_version).items():
            write_file(folder / name, data)
    else:
        write_starter(folder, kind, group)
    for example in run_examples(folder, PackSet.load([folder], values_files)):
        if example.errors:
            click.echo(
                "Wrote a pack whose example fails. Mend this, then run reconciler test --update:", err=True
            )
        raise_errors(example.errors)
        example.update()
    see = shlex.join(["reconciler", "render", str(folder / "examples/hello.yaml"), "--packs", str(folder)])
    click.echo(f"Wrote a pack for the kind {kind}. To see what it makes:\n\n    {see}", err=True)


def _values_in(file: Path | None) -> Manifest:
    return parse_settings(read_file(file, str(file)), str(file)).value if file else {}
