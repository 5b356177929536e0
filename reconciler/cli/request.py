"""reconciler request"""

import asyncio
import secrets
import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import click

from reconciler.cli import options
from reconciler.cli.output import EXIT_FAILED, report
from reconciler.driver import RequestState
from reconciler.engine.steps.progress import RequestRecord
from reconciler.inputs.pack_set import PackSet
from reconciler.kube.client import Client, connect
from reconciler.kube.credentials import Credentials
from reconciler.manifests import marks, names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.objects import Kind, Manifest, ObjectId, annotation, condition, dig
from reconciler.manifests.problems import InputError, Problem, printable
from reconciler.packs.schema.status import REQUESTS
from reconciler.packs.steps.requests import ID, id_in, parse_request, split, words_of
from reconciler.preview.formats.wording import LABELS
from reconciler.preview.report import Concern, Consequence
from reconciler.preview.request import preview_request

_POLL_SECONDS = 0.3
# After this long with no answer, the resource's own state is shown.
_PATIENCE_SECONDS = 3
_ATTEMPTS = 10


@click.command("request")
@click.argument("target", metavar="KIND/NAME")
@click.argument("words", metavar="REQUEST [PARAMETER=VALUE]...", nargs=-1, required=True)
@click.option(
    "-n", "--namespace", cls=options.WarnsIfRepeated, type=options.namespace, help="[default: the context's]"
)
@click.option("--dry-run", is_flag=True, help="Print the steps, and ask for nothing. Needs the pack.")
@click.option("--wait/--no-wait", default=True, help="Show the progress, and exit with the result.")
@click.option(
    "--timeout", type=options.duration, default="1h", show_default=True, help="The longest to wait."
)
@options.probes
@options.packs
@options.cluster
def command(
    target: str,
    words: tuple[str, ...],
    namespace: str | None,
    dry_run: bool,
    wait: bool,
    timeout: float,
    run_probes: bool,
    allowed_hosts: tuple[str, ...],
    pack_folders: tuple[Path, ...],
    values_files: Sequence[Path],
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    """Ask for a one-off operation that the resource's pack declares, such as a switchover.

    With id=ID, running the command again waits for the same request.
    """
    kind, _, name = target.partition("/")
    if not (kind and names.DNS_SUBDOMAIN.fullmatch(name)):
        raise click.UsageError("give KIND/NAME, such as etcdcluster/demo")
    if run_probes and not dry_run:
        raise click.UsageError("--run-probes needs --dry-run")
    hosts = options.hosts_to_probe(run_probes, allowed_hosts)
    words += (
        ()
        if ID in split(words)[1]
        else (f"{ID}={time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(2)}",)
    )
    text, credentials = shlex.join(words), Credentials(kubeconfig, context)
    words_of(text)

    async def run() -> bool:
        async with connect(credentials) as client:
            live = await _find(client, kind, namespace or credentials.namespace, name)
            if message := condition(live, "Deprecated").get("message"):
                report([Problem(message, is_warning=True)])
            if dry_run:
                return await _preview(
                    client, live, words, replace(PackSet.load(pack_folders, values_files), probe_hosts=hosts)
                )
            await _ask(client, live, text)
            try:
                return not wait or await _follow(client, live, text, timeout)
            except asyncio.CancelledError:  # Ctrl-C
                report([_goes_on(text)])
                raise

    raise click.exceptions.Exit(0 if asyncio.run(run()) else EXIT_FAILED)


async def _find(client: Client, kind_name: str, namespace: str, name: str) -> Manifest:
    kinds = await client.discovery.kinds_called(kind_name)
    if len(kinds) != 1:
        choices = ", ".join(f"{kind.name.lower()}.{kind.group}" for kind in kinds)
        raise InputError(
            Problem(
                f'"{kind_name}" may be {choices}: say which'
                if kinds
                else f'the cluster has no kind "{kind_name}"'
            )
        )
    if (live := await client.get(kinds[0], namespace, name)) is None:
        raise InputError(
            Problem(f"there is no {kinds[0].name} {name} in {namespace}: check the name and --namespace")
        )
    return live


async def _preview(client: Client, live: Manifest, words: Sequence[str], pack_set: PackSet) -> bool:
    pack = next((pack for pack in pack_set.packs if pack.kind.group_kind == Kind.of(live).group_kind), None)
    if pack is None:
        raise InputError(Problem(f"--dry-run needs the pack of {live['kind']}: pass it with --packs"))
    request = parse_request(words, pack.definition.requests)
    diff = await preview_request(client, pack_set, pack, live, request)
    by_concern = {
        concern: [item for item in diff.consequences if item.concern is concern] for concern in Concern
    }
    if errors := by_concern[Concern.ERROR]:
        raise InputError(*(Problem(item.message) for item in errors))
    lines = [line for listed in by_concern.values() for item in listed for line in _lines(item)]
    if not (by_concern[Concern.STEPS] or by_concern[Concern.REFUSED]):
        lines.insert(0, "No step is due.")
    click.echo(
        "\n".join(map(printable, [*lines, *(f"Object: {change.summary()}" for change in diff.changes)]))
    )
    return not by_concern[Concern.REFUSED]


def _lines(item: Consequence) -> list[str]:
    return [
        f"{LABELS[item.concern]}: {item.message}",
        *(f"{at:>4}. {step.text}" for at, step in enumerate(item.steps, 1)),
    ]


def _records(live: Manifest) -> dict[str, RequestRecord]:
    return {item["id"]: RequestRecord.of(item) for item in dig(live, "status", REQUESTS, default=[])}


async def _reread(client: Client, live: Manifest) -> Manifest:
    now = await client.get(Kind.of(live), *ObjectId.of(live).key)
    if now is None or now["metadata"]["uid"] != live["metadata"]["uid"]:
        raise InputError(Problem(f"{ObjectId.of(live).short} has been deleted"))
    return now


async def _ask(client: Client, live: Manifest, text: str) -> None:
    """The annotation holds one request, so another's that is still waiting must not be overwritten."""
    if await client.discovery.has_status_field(Kind.of(live), REQUESTS) is False:
        message = "takes no requests. If its pack declares some, apply the output of reconciler crd"
        raise InputError(Problem(f"{live['kind']} {message}"))
    for attempt in range(1, _ATTEMPTS + 1):
        records, asked = _records(live), annotation(live, names.REQUEST)
        if id_in(text) in records or asked == text:
            return
        for id_, record in records.items():
            if record.state is RequestState.RUNNING:
                raise InputError(
                    Problem(f"the request {record.request.name} with id={id_} is still running: wait for it")
                )
        if asked and id_in(asked) not in records:
            raise InputError(
                Problem(f'"{asked}" has yet to begin: wait for it, or remove the annotation {names.REQUEST}')
            )
        try:
            await client.merge_patch(live, {"metadata": {"annotations": {names.REQUEST: text}}})
        except ApiError as error:
            if error.code != 409 or attempt == _ATTEMPTS:
                raise
            live = await _reread(client, live)
        else:
            click.echo(f"asked for {printable(text)}", err=True)
            return


async def _follow(client: Client, live: Manifest, text: str, seconds: float) -> bool:
    start, shown, id_ = time.monotonic(), "", id_in(text)
    while (waited := time.monotonic() - start) < seconds:
        try:
            live = await _reread(client, live)
        except ApiError as error:
            if 400 <= error.code < 500 and error.code != 429:
                raise
            report([Problem(str(error), is_warning=True)] * (str(error) != shown))
            shown = str(error)
        else:
            if (record := _records(live).get(id_)) and record.state is not RequestState.RUNNING:
                await _withdraw(client, live, text)
                click.echo(f"{record.state}: {printable(record.message)}")
                return record.state is RequestState.SUCCEEDED
            line = (
                record.message
                if record
                else _why_not_begun(live, text)
                if waited > _PATIENCE_SECONDS
                else shown
            )
            if line != shown:
                click.echo(printable(shown := line), err=True)
        await asyncio.sleep(_POLL_SECONDS)
    raise InputError(_goes_on(text))


def _goes_on(text: str) -> Problem:
    return Problem(f"gave up waiting, and the request goes on: to wait again, add {ID}={id_in(text)}")


def _why_not_begun(live: Manifest, text: str) -> str:
    if annotation(live, names.REQUEST) != text:
        raise InputError(
            Problem(f"the annotation {names.REQUEST} was changed before the request began: ask again")
        )
    if marks.is_set(live, names.PAUSED):
        return f"it begins once the annotation {names.PAUSED} is removed"
    ready = condition(live, "Ready")
    state = (
        f"{ready.get('reason')}: {ready.get('message')}"
        if ready.get("status") == "False"
        else "is a reconciler running?"
    )
    return f"it has not begun ({state})"


async def _withdraw(client: Client, live: Manifest, text: str) -> None:
    """The ID in status keeps it from running again, so this only tidies up."""
    if annotation(live, names.REQUEST) == text:
        with suppress(ApiError):
            await client.merge_patch(live, {"metadata": {"annotations": {names.REQUEST: None}}})
