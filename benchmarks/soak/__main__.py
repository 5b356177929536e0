"""python -m benchmarks.soak"""

import heapq
import shutil
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import click

from benchmarks.soak import checks, linearizability
from benchmarks.soak.clients import recording
from benchmarks.soak.faults import Faults
from benchmarks.soak.world import World
from benchmarks.stage import fresh_cluster, say
from tests.support.network import socket_in
from tests.support.processes import mebibytes
from tests.support.proxy import Proxy
from tests.support.waiting import eventually
from tests.support.writer import Writer

SECONDS_TO_SETTLE, QUIET_SECONDS, ALLOWED_GROWTH = 120, 50, 1.15


def _heap_of_the_first_replica(world: World) -> float:
    """Without its libraries' pages: the kernel may drop those, which would hide a leak."""
    return mebibytes(world.replicas[0].process.pid, "RssAnon")


def inflict(world: World, seed: int, seconds: float) -> list[float]:
    """Returns the first replica's memory at each fault."""
    faults, began, memory, done = Faults(world, seed), time.monotonic(), [], Counter()
    due = [(start, at, name, length) for at, (start, name, length) in enumerate(faults.plan(seconds))]
    planned = Counter(name for _, _, name, _ in due)
    while due:
        start, at, fault, length = heapq.heappop(due)
        time.sleep(max(0, began + start - time.monotonic()))
        if not isinstance(fault, str):
            next(fault, None)
            continue
        memory.append(_heap_of_the_first_replica(world))
        # Its target may be down through another fault.
        with suppress(AssertionError, OSError, LookupError, TypeError):
            if lasting := getattr(faults, fault)():
                next(lasting, None)
                heapq.heappush(due, (start + length, at, lasting, 0))
            done[fault] += 1
            say(f"{start:4.0f} s: {fault.replace('_', ' ')}")
    print(f"{done.total()} faults: {dict(sorted(done.items()))}")
    # A fault that is always skipped, such as through a mistake in it, would prove nothing.
    assert not [name for name, times in planned.items() if times >= 5 and not done[name]]
    terms = [replica.log.count("leading as") for replica in world.all_replicas]
    print(
        f"{sum(terms)} terms as the leader, {terms[0]} of the first replica; {faults.leaders_killed} killed"
    )
    return memory


def soak(world: World, seed: int, seconds: float, *, stale_reads: bool) -> None:
    with ExitStack() as stack:
        writers = [stack.enter_context(Writer(etcd)) for etcd in world.clusters]
        with ExitStack() as clients:
            histories = [
                clients.enter_context(recording(etcd, stale_reads=stale_reads)) for etcd in world.clusters
            ]
            memory = inflict(world, seed, seconds)
        ended = time.monotonic()

        def is_settled() -> bool:
            with suppress(OSError):
                checks.assert_all_is_as_wanted(world)
                return True
            return False

        eventually(is_settled, SECONDS_TO_SETTLE)
        print(f"all Ready {time.monotonic() - ended:.0f} s after the last fault")
    print(f"{sum(writer.writes for writer in writers):,} acknowledged writes are there, and the hashes agree")
    for history in histories:
        # A cluster that never answered would pass any check.
        assert linearizability.check(history) == 1
        answered = sum(item.cluster is not None for item in history)
        print(f"a history of {len(history):,} operations, {answered:,} with a reply, is linearizable")
    print(f"a restore from the archive has the same {checks.assert_archive_is_whole(world):,} keys")
    checks.assert_strangers_are_untouched(world)
    # A watch that lost events is put right by the next relist.
    time.sleep(max(QUIET_SECONDS / 2, ended + SECONDS_TO_SETTLE - time.monotonic()))
    audit = world.kube.audit()
    time.sleep(QUIET_SECONDS)
    assert [write for write in audit.writes() if "leases/" not in write] == []
    checks.assert_all_is_as_wanted(world)
    early, late = max(memory[: len(memory) // 3 + 1]), _heap_of_the_first_replica(world)
    print(
        f"no write in {QUIET_SECONDS} s; memory {early:.0f} MiB in the first third, {late:.0f} MiB at the end"
    )
    assert late < early * ALLOWED_GROWTH
    assert not any("Traceback" in replica.log for replica in world.all_replicas)


@click.command()
@click.option("--seed", default=1, show_default=True)
@click.option("--minutes", default=20.0, show_default=True)
@click.option("--careless", is_flag=True, help="Disable a safety check, so that the soak must fail.")
@click.option(
    "--stale-reads", is_flag=True, help="Read from members that may be behind, so that the soak must fail."
)
@click.option(
    "--logs", type=click.Path(file_okay=False, path_type=Path), help="Keep the replicas' logs here."
)
def main(seed: int, minutes: float, careless: bool, stale_reads: bool, logs: Path | None) -> None:
    with fresh_cluster() as (kube, folder), Proxy(kube, folder / "proxied", socket_in(kube.cluster)) as proxy:
        world = World(kube, folder, proxy, "benchmarks.soak.careless" if careless else "reconciler")
        try:
            soak(world, seed, minutes * 60, stale_reads=stale_reads)
        finally:
            world.stop()
            for file in folder.glob("*.log") if logs else ():
                logs.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, logs)
    print("passed")


main()
