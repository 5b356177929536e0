"""Options that several commands take."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import click

from reconciler.cli.output import report
from reconciler.cli.pack_sources import SourceType, fetch_option
from reconciler.manifests import names, selectors
from reconciler.manifests.problems import Problem
from reconciler.packs.windows import parse_time

Command = TypeVar("Command", bound=Callable[..., Any])

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = r"(\d{1,9}(?:\.\d{1,9})?)(ms|s|m|h)"


def duration(text: str | float) -> float:
    if not re.fullmatch(f"(?:{_DURATION_PART})+", str(text)):
        raise ValueError("give a number with a unit, such as 30s, 5m or 1h30m")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_DURATION_PART, str(text)))
    if not seconds:
        raise ValueError("must be more than zero")
    return seconds


def namespace(text: str) -> str:
    if not names.DNS_LABEL.fullmatch(text):
        raise ValueError("a namespace has at most 63 lower-case letters, digits and '-'")
    return text


def qualified_name(text: str) -> tuple[str, str]:
    """The namespace, which may be empty, and the name."""
    place, slash, name = text.rpartition("/")
    if not names.DNS_LABEL.fullmatch(name):
        raise ValueError("a name has at most 63 lower-case letters, digits and '-'")
    return namespace(place) if slash else "", name


def service_name(text: str) -> str:
    if not names.DNS_LABEL.fullmatch(text):
        raise ValueError("give a Service's name alone: at most 63 lower-case letters, digits and '-'")
    return text


def selector(text: str) -> str:
    selectors.parse(text.strip())
    return text


class WarnsIfRepeated(click.Option):
    """For a flag that chooses what a command acts on, and takes one value.

    The last value wins, as in kubectl, because overlays override a flag by appending it.
    """

    def add_to_parser(self, parser: Any, ctx: click.Context) -> None:
        parser.add_option(obj=self, opts=self.opts, dest=self.name, action="append")

    def consume_value(self, ctx: click.Context, opts: Mapping[str, Any]) -> Any:
        values = opts.get(str(self.name))
        if not isinstance(values, list):
            return super().consume_value(ctx, opts)
        if len(set(values)) > 1:
            message = f"{self.opts[-1]} is given {len(values)} times, and only the last counts: give it once"
            report([Problem(message, is_warning=True)])
        return super().consume_value(ctx, {str(self.name): values[-1]})


def packs(command: Command) -> Command:
    """--packs as folders, for which remote packs are fetched, and --values."""
    return _packs(command, "pack_folders", callback=fetch_option)


def pack_sources(command: Command) -> Command:
    """The same flags, for a command that does its own fetching."""
    return _packs(command, "pack_sources")


def _packs(command: Command, name: str, **more: Any) -> Command:
    packs_help = (
        "A pack, a folder of packs, bundled:NAME, oci://HOST/NAME:TAG or git+URL//FOLDER@REF. Repeatable.  "
        "[default: bundled:etcd and bundled:webapp]"
    )
    values_help = "Per-cluster settings, which templates see as `cluster`. Repeatable: later files win."
    command = click.option("--values", "values_files", type=FILE, multiple=True, help=values_help)(command)
    return click.option("--packs", name, type=SourceType(), multiple=True, help=packs_help, **more)(command)


def namespaces(command: Command) -> Command:
    text = "Serve only this namespace. Repeatable.  [default: all]"
    return click.option("-n", "--namespace", "namespaces", type=namespace, multiple=True, help=text)(command)


def output(command: Command) -> Command:
    choice = click.Choice(["yaml", "json"])
    return click.option("-o", "--output", type=choice, default="yaml", help="JSON is one List.")(command)


def cluster(command: Command) -> Command:
    context_help = "The kubeconfig's context.  [default: its current one]"
    command = click.option("--context", cls=WarnsIfRepeated, help=context_help)(command)
    file_help = "[default: $KUBECONFIG, ~/.kube/config, then the pod's service account]"
    return click.option("--kubeconfig", cls=WarnsIfRepeated, type=FILE, help=file_help)(command)


def allowed_host(text: str) -> str:
    from reconciler.packs.steps.calls import host_and_port

    with suppress(ValueError):
        if re.fullmatch(r"[^/?#]+:[0-9]+", text):
            return host_and_port(f"http://{text}")
    raise ValueError("give HOST:PORT, such as dns.example.com:443, with no scheme, path or wildcard")


def allowed_hosts(command: Command) -> Command:
    text = "Let probes and steps call URLs on this host. Repeatable."
    return click.option(
        "--allow-host", "allowed_hosts", type=allowed_host, metavar="HOST:PORT", multiple=True, help=text
    )(command)


def probes(command: Command) -> Command:
    text = "Ask the packs' probes, in place of assuming their results. Only for packs that you trust."
    return click.option("--run-probes", is_flag=True, help=text)(allowed_hosts(command))


def hosts_to_probe(run_probes: bool, hosts: tuple[str, ...]) -> frozenset[str] | None:
    if hosts and not run_probes:
        raise click.UsageError("--allow-host needs --run-probes")
    return frozenset(hosts) if run_probes else None


def crds(command: Command) -> Command:
    text = "CRDs to check other kinds with. Repeatable."
    return click.option("--crds", "crd_paths", metavar="PATH", multiple=True, help=text)(command)


def inputs(command: Command) -> Command:
    """PATH, and how it is read and checked."""
    return click.argument("paths", metavar="PATH...", nargs=-1, required=True)(input_flags(command))


def input_flags(command: Command) -> Command:
    for option in reversed(_INPUT_OPTIONS):
        command = option(command)
    return command


_INPUT_OPTIONS: list[Callable[[Any], Any]] = [
    click.option(
        "-n", "--namespace", cls=WarnsIfRepeated, type=namespace, help="For resources that name none."
    ),
    click.option(
        "--build",
        cls=WarnsIfRepeated,
        metavar="CMD",
        help="A shell command that prints the manifests of the PATH {}.",
    ),
    crds,
    click.option(
        "--at",
        "now",
        type=parse_time,
        metavar="TIME",
        help="Open the windows that are open at this time, such as 2030-01-31T22:00+01:00, or now.",
    ),
    click.option(
        "--check/--no-check", default=True, help="Check the rendered objects against their schemas."
    ),
]
