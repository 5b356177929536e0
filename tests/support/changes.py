"""Seeded writes of every kind that the archive must keep, and the keys that they leave at a revision."""

import base64
import http.client
import random
import threading
import time
from contextlib import contextmanager, suppress

from tests.support.waiting import eventually

EVERY_KEY = {"key": "AA==", "range_end": "AA=="}


def b64(data):
    return base64.b64encode(data if isinstance(data, bytes) else data.encode()).decode()


def under(prefix):
    return {"key": b64(prefix), "range_end": b64(prefix[:-1] + chr(ord(prefix[-1]) + 1))}


def keys_at(call, revision=0):
    """Each with its value, its revisions, its version and its lease."""
    return call("kv/range", EVERY_KEY | {"revision": revision}).get("kvs", [])


def revision_of(call):
    return int(call("kv/range", {"key": "AA=="})["header"]["revision"])


class RandomWriter:
    """`call(path, body)` sends a request to etcd's gateway."""

    def __init__(self, call, seed=0):
        self._call, self._random, self._leases = call, random.Random(seed), []
        # When each revision was acknowledged.
        self.acknowledged = {}

    def _put(self, key, **more):
        return {
            "key": b64(key),
            "value": b64(self._random.randbytes(self._random.choice([0, 9, 5000]))),
            **more,
        }

    def write(self):
        dice, key = self._random.random(), f"/{self._random.choice('abc')}/{self._random.randrange(30)}"
        if dice < 0.1 or not self._leases:
            self._leases.append(self._call("lease/grant", {"TTL": 3600})["ID"])
            reply = self._call("kv/put", self._put(key, lease=self._leases[-1]))
        elif dice < 0.15:
            reply = self._call("lease/revoke", {"ID": self._leases.pop(0)})
        elif dice < 0.3:
            reply = self._call("kv/put", self._put(key, lease=self._random.choice(self._leases)))
        elif dice < 0.4:
            reply = self._call("kv/deleterange", under(key) if dice < 0.33 else {"key": b64(key)})
        elif dice < 0.7:
            puts = [{"request_put": self._put(f"{key}/\xff{part}")} for part in range(3)]
            reply = self._call("kv/txn", {"success": [*puts, {"request_delete_range": {"key": b64(key)}}]})
        else:
            reply = self._call("kv/put", self._put(key))
        self.acknowledged.setdefault(int(reply["header"]["revision"]), time.time())

    def write_some(self, count=40):
        for _ in range(count):
            self.write()

    def wait_for_more(self, count=20):
        before = len(self.acknowledged)
        eventually(lambda: len(self.acknowledged) >= before + count)

    @contextmanager
    def in_the_background(self, on_failure):
        def keep_writing():
            while not stop.wait(0.05):
                # The assertion is that of a failed request to Kubernetes, for the certificates.
                with suppress(OSError, http.client.HTTPException, AssertionError):
                    self.write()
                    continue
                on_failure()

        stop, thread = threading.Event(), threading.Thread(target=keep_writing)
        thread.start()
        try:
            yield self
        finally:
            stop.set()
            thread.join()
