"""reconciler run"""

import asyncio
import logging
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from reconciler.cli import options
from reconciler.cli.logs import log_to_stderr
from reconciler.cli.output import EXIT_ERROR, EXIT_FAILED, report
from reconciler.driver import State
from reconciler.kube.client import connect
from reconciler.kube.credentials import Credentials
from reconciler.kube.informer import Timing
from reconciler.loop.manager import Manager, Options
from reconciler.manifests.problems import Problem
from reconciler.packs.loader import load_packs
from reconciler.packs.pack import Pack
from reconciler.packs.settings import load_settings

log = logging.getLogger(__name__)

_RESYNCS_BETWEEN_LISTS = 15
# Waiting, but with objects that have not been applied.
_NOT_APPLIED = ("KindNotInstalled", "ReadMissing", "Contested")


@click.command("run")
@options.packs
@options.cluster
@click.option(
    "-n",
    "--namespace",
    "namespaces",
    type=options.namespace,
    multiple=True,
    help="Serve only this namespace. Repeatable.  [default: all]",
)
@click.option("-l", "--selector", default="", help="Serve only the resources that match this label selector.")
@click.option(
    "--resync",
    type=options.duration,
    default="5m",
    show_default=True,
    help="How often each resource is checked against the cache.",
)
@click.option(
    "--relist",
    type=options.duration,
    help=f"How often the cache is filled anew.  [default: {_RESYNCS_BETWEEN_LISTS} times the resync]",
)
@click.option("--once", is_flag=True, help="Stop when nothing is left to apply.")
@click.option(
    "--timeout",
    type=options.duration,
    default="5m",
    show_default=True,
    help="The longest that --once may take.",
)
@click.option(
    "--dial",
    type=click.Choice(["direct", "port-forward"]),
    help="How drivers reach pods.  [default: direct in a pod, otherwise port-forward]",
)
def command(
    pack_folders: tuple[Path, ...],
    values_file: Path | None,
    kubeconfig: Path | None,
    context: str | None,
    namespaces: tuple[str, ...],
    selector: str,
    resync: float,
    relist: float | None,
    once: bool,
    timeout: float,
    dial: str | None,
) -> None:
    """Keep what each resource owns equal to its templates."""
    log_to_stderr()
    packs, problems = load_packs(pack_folders)
    if namespaces:
        message = "is cluster-scoped and may own objects anywhere, so it is not served with --namespace"
        problems += [
            Problem(f"{pack.kind.name} {message}", file=pack.origin)
            for pack in packs
            if not pack.is_namespaced
        ]
        packs = [pack for pack in packs if pack.is_namespaced]
    report(problems)
    if not packs:
        raise click.exceptions.Exit(EXIT_ERROR)
    credentials = Credentials(kubeconfig, context)
    chosen = Options(
        resync=resync,
        timing=Timing(relist=relist or resync * _RESYNCS_BETWEEN_LISTS),
        namespaces=namespaces,
        selector=selector,
        dial_directly=dial == "direct" if dial else credentials.in_cluster,
        settings=load_settings(values_file),
    )
    exit_status = asyncio.run(_run(credentials, packs, chosen, timeout if once else None))
    raise click.exceptions.Exit(EXIT_ERROR if once and problems else exit_status)


async def _run(
    credentials: Credentials, packs: Sequence[Pack], chosen: Options, once_within: float | None
) -> int:
    async with connect(credentials) as client:
        manager = Manager(client, packs, chosen)
        server = (await credentials.access()).server
        for pack in packs:
            log.info("serving %s on %s from %s, digest %s", pack.kind.name, server, pack.origin, pack.digest)
        async with manager.running():
            until = asyncio.ensure_future(manager.until_settled() if once_within else asyncio.Event().wait())
            for number in (signal.SIGINT, signal.SIGTERM):
                with suppress(NotImplementedError):  # Windows
                    asyncio.get_running_loop().add_signal_handler(number, until.cancel)
            finished, _ = await asyncio.wait([until], timeout=once_within)
            is_complete = bool(finished) and not until.cancelled()
        return _summarise(manager, is_complete) if once_within else 0


def _summarise(manager: Manager, is_complete: bool) -> int:
    outcomes = manager.outcomes()
    states = [outcome.headline.state for outcome in outcomes.values()]
    unfinished = [
        Problem(f"{resource}: {outcome.headline.message}")
        for resource, outcome in outcomes.items()
        if outcome.headline.state in (State.STALLED, State.WORKING) or outcome.headline.reason in _NOT_APPLIED
    ]
    errors = [
        Problem(f"{pack.kind.name} resources cannot be listed: {why}")
        for pack, why in manager.unlisted_packs()
    ]
    errors += (
        [] if is_complete else [Problem("stopped before all was applied: run it again, or raise --timeout")]
    )
    report(unfinished + errors)
    log.info(
        "resources: %s", ", ".join(f"{states.count(s)} {s.value}" for s in State if s in states) or "none"
    )
    if errors or State.WORKING in states:
        return EXIT_ERROR
    return EXIT_FAILED if unfinished else 0
