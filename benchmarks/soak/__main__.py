"""python -m benchmarks.soak"""

import shutil
import signal
import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click

from benchmarks.soak import checks, ledger, linearizability
from benchmarks.soak.access import PatientKube
from benchmarks.soak.administrator import Administrator
from benchmarks.soak.clients import Recorder, operating
from benchmarks.soak.schedule import DISASTERS, FAULTS, Schedule, heap
from benchmarks.soak.world import World
from benchmarks.stage import fresh_cluster, say
from tests.support.etcd import Etcd
from tests.support.kube import Kube
from tests.support.waiting import eventually

CLIENTS, READERS, SECONDS_TO_SETTLE, QUIET_SECONDS, ALLOWED_GROWTH = 4, 3, 120, 50, 1.15


def report_faults(world: World, schedule: Schedule, administrator: Administrator) -> None:
    for title, names in (("faults", FAULTS), ("disasters", DISASTERS)):
        counts = {name: schedule.effects[name] for name in names if schedule.effects[name]}
        print(f"{sum(counts.values())} {title} of {len(counts)} of {len(names)} kinds took effect: {counts}")
    print(f"{schedule.misses.total()} missed; the administrator had to: {dict(administrator.actions)}")
    terms = sum(replica.log.count("leading as") for replica in world.replicas.ever_started)
    print(f"{terms} terms as the leader")


def check_data(world: World, etcd: Etcd, history: list, entries: list) -> None:
    losses = world.losses[etcd.name]
    (world.folder / f"{etcd.name}-history.jsonl").write_text(
        "".join(f"{item.as_json()}\n" for item in history)
    )
    clusters = linearizability.check(history)
    # A cluster that never answered would pass any check.
    assert clusters == len(losses) + 1, f"{clusters} clusters answered, with {losses}"
    answered = sum(item.cluster is not None for item in history)
    print(f"{etcd.name}: {len(history):,} operations, {answered:,} with a reply, are linearizable")
    lost = ledger.check(entries, losses, etcd.dump()[1])
    etcd.assert_hashes_agree()
    print(f"{etcd.name}: {len(losses)} recoveries lost {lost} of {len(entries):,} acknowledged writes")


def soak(world: World, schedule: Schedule, seconds: float, *, stale_reads: bool) -> None:
    def start_clients(make_client, number: int) -> list[list]:
        world.answered.append(answered := set())
        return [
            stack.enter_context(operating(etcd, make_client, number, answered)) for etcd in world.clusters
        ]

    administrator = Administrator(world)
    with ExitStack() as stack:
        histories = start_clients(partial(Recorder, stale_reads=stale_reads), CLIENTS)
        # A client that writes leaves a partitioned member at its first failure, before it could read much.
        reads = start_clients(partial(Recorder, stale_reads=stale_reads, only_reads=True), READERS)
        ledgers = start_clients(ledger.Ledger, 1)
        schedule.run(seconds, stack.enter_context(administrator.on_call()))
        ended = time.monotonic()
        report_faults(world, schedule, administrator)
        eventually(lambda: checks.assert_all_is_as_wanted(world) or True, SECONDS_TO_SETTLE)
        print(f"all is as wanted {time.monotonic() - ended:.0f} s after the last fault")
    for etcd, history, more, entries in zip(world.clusters, histories, reads, ledgers, strict=True):
        check_data(world, etcd, history + more, entries)
    print(f"a restore from the archive has the same {checks.assert_archive_is_whole(world):,} keys")
    checks.assert_strangers_are_untouched(world)
    # A watch that lost events is put right by the next relist.
    time.sleep(max(QUIET_SECONDS / 2, ended + SECONDS_TO_SETTLE - time.monotonic()))
    audit = world.kube.audit()
    time.sleep(QUIET_SECONDS)
    assert not (writes := [write for write in audit.writes() if "leases/" not in write]), writes
    checks.assert_all_is_as_wanted(world)
    early, late = max(schedule.memory[: len(schedule.memory) // 3 + 1]), heap(world)
    print(
        f"no write in {QUIET_SECONDS} s; memory {early:.0f} MiB in the first third, {late:.0f} MiB at the end"
    )
    assert late < early * ALLOWED_GROWTH
    assert not any("Traceback" in replica.log for replica in world.replicas.ever_started)


def keep_logs(kube: Kube, folder: Path, logs: Path) -> None:
    logs.mkdir(parents=True, exist_ok=True)
    for file in [*folder.glob("*.log"), *folder.glob("*.jsonl")]:
        shutil.copy(file, logs)
    for kind in (*checks.KINDS, "Pod", "PersistentVolumeClaim", "Event"):
        (logs / f"{kind}.yaml").write_text(kube.kubectl("get", kind, "--output=yaml", check=False).stdout)
    for pod in kube.kubectl("get", "pods", "--output=name", check=False).stdout.split():
        text = kube.kubectl("logs", pod, "--all-containers", "--ignore-errors", check=False).stdout
        (logs / f"{pod.replace('/', '-')}.log").write_text(text)


def choice_of(noun: str, names: Sequence[str]):
    text = f"Inflict only this kind of {noun}. Repeatable."
    return click.option(
        f"--{noun}", f"{noun}s", type=click.Choice(names), multiple=True, default=names, help=text
    )


@click.command()
@click.option("--seed", default=1, show_default=True)
@click.option("--minutes", default=20.0, show_default=True)
@choice_of("fault", FAULTS)
@choice_of("disaster", DISASTERS)
@click.option("--careless", is_flag=True, help="Disable a safety check, so that the soak must fail.")
@click.option(
    "--stale-reads", is_flag=True, help="Read from members that may be behind, so that the soak must fail."
)
@click.option(
    "--logs", type=click.Path(file_okay=False, path_type=Path), help="Keep logs, objects and histories here."
)
def main(
    seed: int,
    minutes: float,
    faults: Sequence[str],
    disasters: Sequence[str],
    careless: bool,
    stale_reads: bool,
    logs: Path | None,
) -> None:
    # So that the cluster goes with it.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with fresh_cluster(nodes=3) as (kube, folder), ExitStack() as stack:
        if logs:
            stack.callback(keep_logs, kube, folder, logs)
        module = "benchmarks.soak.careless" if careless else "reconciler"
        world = World(PatientKube(kube.cluster, kube.namespace), folder, module, stack)
        say("every workload is Ready")
        soak(world, Schedule(world, seed, faults, disasters), minutes * 60, stale_reads=stale_reads)
    print("passed")


main()
