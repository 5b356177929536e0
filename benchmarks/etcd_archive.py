"""The archiver's lag and memory under 500 writes a second, and how fast a restore replays them."""

import json
import os
import statistics
import time
from bisect import bisect_left
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from benchmarks.stage import fresh_cluster, say, seconds_until
from reconciler.manifests.objects import condition, dig
from testbed.conda_images import PYTHON
from tests.support.changes import b64
from tests.support.etcd import NEVER, Etcd, etcd_cluster
from tests.support.kube import Kube
from tests.support.loop import Loop
from tests.support.network import fetch_in
from tests.support.packs import ETCD
from tests.support.processes import cpu_seconds, mebibytes
from tests.support.stores import S3Server, S3Store
from tests.support.writer import Client

RATE, SECONDS, CLIENTS, KEYS, VALUE_BYTES = 500, 180, 64, 10_000, 256


def write(client: Client, number: int, start: float) -> dict[int, float]:
    """When each revision was acknowledged. One client in four puts its keys under a lease."""
    lease = client.call("lease/grant", {"TTL": 3600}, 60)["ID"] if number % 4 == 0 else 0
    acknowledged = {}
    for serial in range(number, RATE * SECONDS, CLIENTS):
        time.sleep(max(0, start + serial / RATE - time.time()))
        put = {"key": b64(f"key/{serial % KEYS}"), "value": b64(os.urandom(VALUE_BYTES)), "lease": lease}
        acknowledged[int(client.call("kv/put", put, 60)["header"]["revision"])] = time.time()
    return acknowledged


def stored_revision(kube: Kube, address: str) -> int:
    return json.loads(fetch_in(kube.cluster, address, 2381, seconds=60))["lastRevision"]


def measure_archiving(etcd: Etcd) -> int:
    (pod,) = (item for item in etcd.kube.list("Pod") if "-archiver-" in item["metadata"]["name"])
    process, clients = etcd.archiver_process_id(), [Client(etcd) for _ in range(CLIENTS)]
    for client in clients:
        client.connect()
    samples, start, cpu_before = [], time.time(), cpu_seconds(process, with_children=True)

    def sample() -> int:
        samples.append(
            (stored_revision(etcd.kube, pod["status"]["podIP"]), time.time(), mebibytes(process, "VmRSS"))
        )
        return samples[-1][0]

    with ThreadPoolExecutor(CLIENTS) as pool:
        writers = [pool.submit(write, client, number, start) for number, client in enumerate(clients)]
        seconds = seconds_until(lambda: sample() and all(writer.done() for writer in writers), poll=0.2)
    acknowledged = {revision: when for writer in writers for revision, when in writer.result().items()}
    cores = (cpu_seconds(process, with_children=True) - cpu_before) / seconds
    seconds_until(lambda: sample() >= max(acknowledged), poll=0.1)
    lags = [samples[bisect_left(samples, (revision,))][1] - when for revision, when in acknowledged.items()]
    print(f"writes: {len(acknowledged)}, {len(acknowledged) / seconds:.0f} a second")
    assert len(acknowledged) / seconds > 0.98 * RATE, "this machine is too slow for the rate"
    print(f"lag: median {statistics.median(lags):.1f} s, longest {max(lags):.1f} s")
    early, late = samples[len(samples) // 10][2], samples[-1][2]
    print(f"memory: {early:.0f} MiB after a tenth, {late:.0f} at the end, {mebibytes(process):.0f} at most")
    print(f"processor, with rclone's: {cores:.2f} of a core")
    return len(acknowledged)


def measure_replay(kube: Kube, spec: dict, changes: int) -> None:
    source = {"s3": spec["backup"]["s3"] | {"prefix": "default/demo"}}
    last = Etcd(kube).status()["archive"]["lastRevision"]
    kube.create(
        etcd_cluster("copy", size=1, tls={}, auth=spec["auth"], restore=source | {"toRevision": last})
    )
    ends = []

    def is_ready() -> bool:
        for pod in kube.list("Pod"):
            statuses = dig(pod, "status", "initContainerStatuses", default=[])
            ends.extend(dig(item, "state", "terminated") for item in statuses if item["name"] == "download")
        return condition(kube.get("EtcdCluster", "copy"), "Ready").get("status") == "True"

    whole, end = seconds_until(is_ready, poll=0.3), next(filter(None, ends))
    seconds = (datetime.fromisoformat(end["finishedAt"]) - datetime.fromisoformat(end["startedAt"])).seconds
    print(f"replay, with its downloads: {seconds} s, {changes / seconds:.0f} revisions a second")
    print(f"restore, until Ready: {whole:.0f} s")


def main() -> None:
    with fresh_cluster() as (kube, folder):
        PYTHON.import_into(kube.cluster)
        (folder / "s3").mkdir()
        server, loop = (
            S3Server(kube.cluster, folder / "s3", 8300),
            Loop(kube, [ETCD], folder / "loop.log", inside=True),
        )
        try:
            etcd = Etcd(kube)
            spec = etcd.secure() | {"backup": S3Store(kube, server).spec | NEVER | {"continuous": True}}
            etcd.create(**spec)
            etcd.wait_for("Archiving", "Archived")
            say(f"writing for {SECONDS} s")
            changes = measure_archiving(etcd)
            revision = json.loads(etcd.etcdctl("get", "none", "-w", "json"))["header"]["revision"]
            seconds_until(lambda: etcd.status()["archive"]["lastRevision"] == revision, poll=0.5)
            measure_replay(kube, spec, changes)
        finally:
            loop.kill()
            server.stop()


if __name__ == "__main__":
    main()
