"""reconciler adopt"""

import asyncio
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from reconciler.adopt import refusals
from reconciler.adopt.draft import pack_for, release_namespaces
from reconciler.adopt.plan import AdoptionPlanner, Plan
from reconciler.adopt.refusals import Refusal, Risk
from reconciler.adopt.release import History
from reconciler.adopt.take_over import FROM_HELM, MOVING, TakeOver, Waiter, check_writes
from reconciler.adopt.undo import Undo
from reconciler.adopt.values import Overrides
from reconciler.cli import options
from reconciler.cli.output import EXIT_ERROR, EXIT_FAILED, print_manifests, report
from reconciler.inputs.pack_set import PackSet
from reconciler.kube.client import Client, connect
from reconciler.kube.credentials import Credentials
from reconciler.manifests import names
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.kinds import CONFIG_MAP, SECRET
from reconciler.manifests.objects import Manifest, ObjectId, annotation, dig
from reconciler.manifests.paths import FieldPath, format_path, parse_path
from reconciler.manifests.problems import InputError, Problem, printable
from reconciler.packs.pack import Pack
from reconciler.preview.formats.as_text import as_text
from reconciler.preview.formats.wording import counted
from reconciler.preview.report import Environment, Report

_STORAGE = {"secret": SECRET, "secrets": SECRET, "configmap": CONFIG_MAP, "configmaps": CONFIG_MAP}
_MAX_RELEASE_NAME = 53


def _name(text: str) -> str:
    if not names.DNS_SUBDOMAIN.fullmatch(text):
        raise ValueError("a name has only lower-case letters, digits, '-' and '.'")
    return text


@click.command("adopt")
@click.argument("release", type=_name)
@click.option(
    "-n", "--namespace", cls=options.WarnsIfRepeated, type=options.namespace, help="[default: the context's]"
)
@click.option("--dry-run", is_flag=True, help="Show what would happen. Persists nothing.")
@click.option("--undo", is_flag=True, help="Give the objects back to Helm. Needs no pack.")
@click.option(
    "--allow",
    type=click.Choice([risk.value for risk in Risk]),
    multiple=True,
    help="Go ahead in spite of this. Repeatable.",
)
@click.option(
    "--secret",
    type=parse_path,
    metavar="PATH",
    multiple=True,
    help="Put this value in the Secret. Repeatable.",
)
@click.option(
    "--plain", type=parse_path, metavar="PATH", multiple=True, help="Put this value in the spec. Repeatable."
)
@click.option("--secret-name", type=_name, metavar="NAME", help="[default: RELEASE-values]")
@click.option(
    "--storage",
    type=click.Choice(list(_STORAGE), case_sensitive=False),
    default="secret",
    envvar="HELM_DRIVER",
    help="Where Helm keeps its records.  [default: $HELM_DRIVER, or secret]",
)
@click.option(
    "--timeout", type=options.duration, default="2m", show_default=True, help="The longest for each wait."
)
@options.packs
@options.cluster
def command(
    release: str,
    namespace: str | None,
    dry_run: bool,
    undo: bool,
    allow: tuple[str, ...],
    secret: tuple[FieldPath, ...],
    plain: tuple[FieldPath, ...],
    secret_name: str | None,
    storage: str,
    timeout: float,
    pack_folders: tuple[Path, ...],
    values_files: Sequence[Path],
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    """Turn a Helm release into a resource, with no restart, and print the resource.

    A reconciler must be serving the pack. If the command is interrupted, run it again.
    """
    if len(release) > _MAX_RELEASE_NAME:
        raise click.UsageError(f"the name of a Helm release has at most {_MAX_RELEASE_NAME} characters")
    credentials, allowed, waiter = (
        Credentials(kubeconfig, context),
        set(map(Risk, allow)),
        Waiter(timeout, _say),
    )
    pack_set = None if undo else PackSet.load(pack_folders, values_files)

    async def run() -> None:
        async with connect(credentials) as client:
            history = await History.read(
                client, _STORAGE[storage], namespace or credentials.namespace, release
            )
            if pack_set is None:
                return await _undo(await Undo.of(client, history), allowed, waiter, dry_run=dry_run)
            latest = history.latest()
            pack = pack_for(latest, pack_set.packs)
            _stop_for(refusals.of_status(latest), allowed)
            existing = await _resource_so_far(client, history, pack, latest.namespace, release)
            uid, overrides = dig(existing, "metadata", "uid"), Overrides(secret, plain)
            name = secret_name or f"{release}-values"
            plan = await AdoptionPlanner(client, pack_set, pack, latest, overrides, name, uid).plan()
            _show(plan)
            _stop_for([*await refusals.of_flux(client, plan), *refusals.of_plan(plan)], allowed)
            await check_writes(client, plan, existing)
            if not dry_run:
                with _unfinished("run the command again to finish it, or with --undo"):
                    await TakeOver(client, history, plan, waiter).run()
            _say("dry run: nothing was changed" if dry_run else f"adopted {release}: commit this resource")
            return print_manifests([plan.draft.manifest], "yaml")

    asyncio.run(run())


def _say(text: str) -> None:
    click.echo(printable(text), err=True)


def _stop_for(found: Iterable[Refusal], allowed: Collection[Risk]) -> None:
    report(problems := [refusal.problem(allowed) for refusal in found])
    if not all(problem.is_warning for problem in problems):
        _say("refused: nothing was changed")
        raise click.exceptions.Exit(EXIT_FAILED)


@contextmanager
def _unfinished(remedy: str) -> Iterator[None]:
    note = Problem(
        f"stopped part of the way: {remedy}. Do not delete the resource, as its objects may go too"
    )
    try:
        yield
    except InputError as error:
        raise InputError(*error.problems, note) from None
    except ApiError as error:
        raise InputError(Problem(str(error)), note) from None
    except asyncio.CancelledError:  # Ctrl-C
        report([note])
        raise


async def _resource_so_far(
    client: Client, history: History, pack: Pack, namespace: str, name: str
) -> Manifest | None:
    """The resource that an interrupted run has left. Ends the command in any other state but the first."""
    id_ = pack.kind.object_id(namespace if pack.is_namespaced else "", name)
    live = await client.get(pack.kind, *id_.key)
    moving = live and annotation(live, MOVING)
    if live and (other := release_namespaces(pack, live) - {namespace}):
        remedy = "a cluster-scoped kind has one resource of a name, so use a second pack with another kind"
        message = f"{id_} is for the release in {min(other)}: {remedy}"
    elif history.adopter not in (None, id_.group_kind):
        message = (
            f"the release is being adopted by another kind than {id_.kind}, or has been: run --undo first"
        )
    elif moving == FROM_HELM or not (live or history.is_retired_in_part):
        return live
    elif moving or not live:
        message = f"the release is retired, and {id_} is going or gone: run --undo first"
    elif history.active:
        message = f"{id_} exists beside the release: delete it with --cascade=orphan, and adopt again"
    else:
        _say(f"{id_} has adopted the release already")
        print_manifests([_for_git(live)], "yaml")
        raise click.exceptions.Exit
    raise InputError(Problem(message))


def _for_git(live: Manifest) -> Manifest:
    metadata = {key: value for key, value in live["metadata"].items() if key in ("name", "namespace")}
    return {
        "apiVersion": live["apiVersion"],
        "kind": live["kind"],
        "metadata": metadata,
        "spec": live["spec"],
    }


def _show(plan: Plan) -> None:
    release = plan.release
    preview = Report(
        f"revision {release.revision} of {release.name}, as it runs", [Environment("", [plan.diff])]
    )
    click.echo(as_text(preview), err=True, color=False if os.environ.get("NO_COLOR") else None)
    for path, reason in plan.draft.values.reasons.items():
        _say(f"{format_path(path)} goes to the Secret: {reason}")
    for place in plan.status.get("finishedJobs", ()):
        _say(f"the Job {place} counts as finished")
    if preview.errors():
        raise click.exceptions.Exit(EXIT_ERROR)


async def _undo(undo: Undo, allowed: Collection[Risk], waiter: Waiter, *, dry_run: bool) -> None:
    _stop_for([refusal async for refusal in undo.refusals()], allowed)
    if dry_run:
        objects = await undo.objects()
        for live in objects:
            _say(f"{ObjectId.of(live)} would go back to Helm")
    else:
        with _unfinished("run the command again to finish it"):
            objects = await undo.run(waiter)
    report([Problem(remark, is_warning=True) async for remark in undo.remarks(objects)])
    done = f"Helm has the release {undo.release.name} again, with {counted(len(objects), 'object')}"
    _say("dry run: nothing was changed" if dry_run else done)
