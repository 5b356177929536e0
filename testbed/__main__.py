"""python -m testbed"""

import os
from pathlib import Path

import click

from testbed import demo, tools
from testbed.cluster import Cluster
from testbed.network import MAX_NODES

folder_argument = click.argument("folder", type=click.Path(resolve_path=True, path_type=Path))


@click.group()
def main() -> None:
    """A throwaway Kubernetes cluster. FOLDER holds all its state and logs."""


@main.command()
@folder_argument
@click.option("--nodes", type=click.IntRange(1, MAX_NODES), help="Each in its own zone. [default: 1]")
@click.option("--control-plane-only", is_flag=True, help="No node, so no pod runs.")
@click.option("--no-default-class", is_flag=True, help="No storage class is the default.")
def up(folder: Path, nodes: int | None, control_plane_only: bool, no_default_class: bool) -> None:
    """Start a cluster."""
    if control_plane_only and nodes:
        raise click.UsageError("--control-plane-only and --nodes exclude each other")
    if reason := tools.why_unavailable():
        raise click.ClickException(reason)
    Cluster(folder).up(0 if control_plane_only else nodes or 1, has_default_class=not no_default_class)
    click.echo(f"export KUBECONFIG={Cluster(folder).kubeconfig} PATH={tools.PATH[0]}:$PATH")


@main.command("exec", context_settings={"allow_interspersed_args": False})
@folder_argument
@click.argument("command", nargs=-1, required=True)
def execute(folder: Path, command: tuple[str, ...]) -> None:
    """Run a command on the pods' network."""
    cluster = Cluster(folder)
    line = cluster.inside(*command)
    os.execvpe(line[0], line, cluster.environment())


@main.command()
@folder_argument
def down(folder: Path) -> None:
    """Stop a cluster and delete its folder."""
    Cluster(folder).down()


@main.command("demo")
def run_demo() -> None:
    """Show etcd surviving the deletion of its StatefulSet."""
    demo.run()


main()
