"""reconciler run"""

import asyncio
import logging
import signal
import sys
from contextlib import AsyncExitStack, ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
from click.core import ParameterSource

from reconciler.cli import options
from reconciler.cli.logs import log_to_stderr
from reconciler.cli.output import EXIT_ERROR, EXIT_FAILED, report
from reconciler.cli.run_flags import PARAMETERS, Flags
from reconciler.daemon.endpoints import endpoints
from reconciler.daemon.process import Daemon
from reconciler.daemon.sources.feed import Feed
from reconciler.daemon.sources.git_remote import Checkout
from reconciler.driver import State
from reconciler.engine.findings import Reason
from reconciler.kube.client import connect
from reconciler.kube.credentials import Credentials
from reconciler.manifests.problems import Problem

log = logging.getLogger(__name__)

# Reasons for waiting that leave objects unapplied, so `--once` reports them as unfinished.
_NOT_APPLIED = (Reason.KIND_NOT_INSTALLED, Reason.READ_MISSING, Reason.CONTESTED, Reason.DELETING)


@click.command("run", params=list(PARAMETERS))
@options.pack_sources
@options.cluster
@options.namespaces
@options.allowed_hosts
def command(**given: Any) -> None:
    """Keep what each resource owns equal to its templates."""
    flags = Flags(**given)
    flags.check(click.get_current_context())
    repositories = flags.repositories()
    credentials = Credentials(flags.kubeconfig, flags.context)
    is_for_machines = credentials.in_cluster and not sys.stderr.isatty()
    log_to_stderr(as_json=flags.log_format == "json" if flags.log_format else is_for_machines)
    timeout_source = click.get_current_context().get_parameter_source("timeout")
    # Not an error, as command lines that an earlier release took must keep working.
    if timeout_source is ParameterSource.COMMANDLINE and not flags.once:
        log.warning("--timeout has no effect without --once: add --once, or remove --timeout")
    with ExitStack() as stack:
        checkouts = [Checkout(item, Path(stack.enter_context(TemporaryDirectory()))) for item in repositories]
        feed = Feed(flags.pack_folders, flags.resource_folders(), checkouts, flags.remote_packs())
        raise click.exceptions.Exit(asyncio.run(_run(credentials, feed, flags)))


async def _run(credentials: Credentials, feed: Feed, flags: Flags) -> int:
    async with connect(credentials) as client:
        run_options = flags.options(credentials)
        daemon = Daemon(client, feed, run_options, flags.duties())
        loop, server = asyncio.get_running_loop(), (await credentials.access()).server
        for number in (signal.SIGINT, signal.SIGTERM):
            with suppress(NotImplementedError):  # Windows
                loop.add_signal_handler(number, daemon.stop)
        if flags.once:
            loop.call_later(flags.timeout, daemon.stop)
        log.info("starting, for the cluster at %s", server)
        async with AsyncExitStack() as servers:
            webhook = None
            if flags.webhook_service:
                from reconciler.webhook.server import serving  # slow to import

                webhook = await servers.enter_async_context(
                    serving(daemon, client, run_options, flags.webhook_service, flags.webhook_port)
                )
            await servers.enter_async_context(
                endpoints(daemon, server, flags.listen, lambda: webhook is None or webhook.has_tried)
            )
            await daemon.run()
    if daemon.has_nothing_to_serve:
        return EXIT_ERROR
    return _summarise(daemon) if flags.once else 0


def _summarise(daemon: Daemon) -> int:
    outcomes = daemon.outcomes
    states = [outcome.headline.state for outcome in outcomes.values()]
    unfinished = [
        Problem(f"{resource}: {outcome.headline.message}")
        for resource, outcome in outcomes.items()
        if outcome.headline.state in (State.STALLED, State.WORKING) or outcome.headline.reason in _NOT_APPLIED
    ]
    errors = [
        Problem(f"{pack.kind.name} resources cannot be listed: {why}")
        for pack, why in daemon.manager.unlisted_packs()
    ]
    errors += (
        []
        if daemon.has_finished
        else [Problem("stopped before all was applied: run it again, or raise --timeout")]
    )
    report(unfinished + errors)
    log.info(
        "resources: %s", ", ".join(f"{states.count(s)} {s.value}" for s in State if s in states) or "none"
    )
    source_problems = [*daemon.leader_tasks.content.problems, *daemon.leader_tasks.problems]
    if errors or State.WORKING in states or not all(problem.is_warning for problem in source_problems):
        return EXIT_ERROR
    return EXIT_FAILED if unfinished else 0
