"""Clients that read, write and compare-and-swap a few keys, and record what they asked and were told."""

import base64
import http.client
import random
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import count

from benchmarks.soak.ledger import Ledger
from benchmarks.soak.linearizability import Operation, Version
from tests.support.changes import b64
from tests.support.etcd import Etcd
from tests.support.writer import Client

KEYS, _FAILURES_PER_LOGIN = 3, 5
Call = Callable[[str, dict], dict]


class Recorder:
    """One client. With `stale_reads`, a member answers from what it has, without asking its leader."""

    def __init__(self, name: str, call: Call, *, stale_reads: bool = False, only_reads: bool = False) -> None:
        self._kinds = ["read"] if only_reads else ["read", "write", "swap"]
        self._name, self._call, self._stale_reads = name, call, stale_reads
        self._random, self._serials, self._last_seen = random.Random(name), count(), {}
        self.history: list[Operation] = []

    def operate(self) -> None:
        """An operation is recorded before it is sent, as it may take effect without a reply."""
        key, kind = f"register/{self._random.randrange(KEYS)}", self._random.choice(self._kinds)
        value = None if kind == "read" else f"{self._name}-{next(self._serials)}"
        asked = Operation(key, time.monotonic(), value, self._last_seen.get(key) if kind == "swap" else None)
        self.history.append(asked)
        reply = self._call("kv/txn", self._request(asked))
        (entry,) = reply["responses"][0]["response_range"].get("kvs", [{}])
        saw = Version(base64.b64decode(entry.get("value", "")).decode(), int(entry.get("mod_revision", 0)))
        revision = int(reply["header"]["revision"]) if len(reply["responses"]) > 1 else None
        cluster = reply["header"]["cluster_id"]
        self.history[-1] = replace(asked, end=time.monotonic(), cluster=cluster, saw=saw, revision=revision)
        self._last_seen[key] = (value if revision else saw.value) or None

    def _request(self, asked: Operation) -> dict:
        key = {"key": b64(asked.key)}
        read = {"request_range": key | {"serializable": self._stale_reads}}
        if asked.value is None:
            return {"success": [read]}
        compare = [key | {"target": "VALUE", "value": b64(asked.expected)}] if asked.expected else []
        write = {"request_put": key | {"value": b64(asked.value)}}
        return {"compare": compare, "success": [read, write], "failure": [read]}


@contextmanager
def operating(
    etcd: Etcd, make_client: Callable[[str, Call], Recorder | Ledger], clients: int, answered: set[str]
) -> Iterator[list]:
    """The list gets each client's history when the block ends. `answered` gets each cluster ID at once."""
    history, stop = [], threading.Event()

    def keep_operating(number: int, connection: Client) -> None:
        with closing(connection):
            client = make_client(f"client{number}", connection.call)
            failures = 0
            while not stop.wait(0.2):
                try:
                    client.operate()
                    answered.add(client.history[-1].cluster)
                    failures = 0
                # The assertion is that of a failed request to Kubernetes, for the certificates.
                except (OSError, http.client.HTTPException, AssertionError):
                    connection.close()
                    # A recovered cluster does not refuse an old token, but waits for the log index in it.
                    if (failures := failures + 1) % _FAILURES_PER_LOGIN == 0:
                        connection.log_out()
                    # Each new connection costs a handshake, and perhaps a login.
                    stop.wait(0.5)
        history.extend(client.history)

    connections = [Client(etcd.for_another_thread(), keeps_token=True) for _ in range(clients)]
    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(keep_operating, *each) for each in enumerate(connections)]
        try:
            yield history
        finally:
            stop.set()
    for client in running:
        client.result()
