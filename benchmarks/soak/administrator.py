"""The person whom the reconciler needs by design. They do what status says, and nothing else."""

import re
import shutil
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress

from benchmarks.soak.access import voters
from benchmarks.soak.world import World
from benchmarks.stage import say
from tests.support.disasters import RECOVER
from tests.support.etcd import Etcd

# For the reconciler to notice what was done, before it is done again.
_PATIENCE_SECONDS = 30


class Administrator:
    def __init__(self, world: World) -> None:
        self._world, self._kube, self._last_done = world, world.kube, {}
        self.actions: Counter[str] = Counter()

    @contextmanager
    def on_call(self) -> Iterator[Future]:
        """The future ends early only with a failure."""
        stop = threading.Event()

        def watch() -> None:
            while not stop.wait(1):
                for etcd in self._world.clusters:
                    self._see_to_etcd(etcd)
                self._see_to_valkey()

        with ThreadPoolExecutor(1) as pool:
            try:
                yield (watching := pool.submit(watch))
            finally:
                stop.set()
        watching.result()

    def _do(self, action: str, kind: str, name: str, why: str, patch: dict) -> None:
        if time.monotonic() > self._last_done.get((action, name), 0):
            say(f"administrator: {action}, as {name} says: {why}")
            self._kube.patch(kind, name, patch)
            self._last_done[action, name] = time.monotonic() + _PATIENCE_SECONDS
            self.actions[action] += 1

    def _see_to_etcd(self, etcd: Etcd) -> None:
        if not (resource := self._kube.get("EtcdCluster", etcd.name)):
            return
        for condition in resource["status"]["conditions"]:
            message = condition.get("message", "")
            if condition["reason"] == "DataLost" and RECOVER in message:
                lost = [int(loss.cluster) for loss in self._world.losses[etcd.name]]
                assert int(resource["status"]["clusterID"], 16) in lost, f"no quorum was lost, but: {message}"
                self._do("recover", "EtcdCluster", etcd.name, message, _annotation(RECOVER, f"{time.time()}"))
            elif "no space left" in message.lower():
                size = int(resource["spec"]["storageSpec"]["volumeSizeRequest"].removesuffix("Mi"))
                if _has_a_full_volume(etcd, size):
                    patch = {"spec": {"storageSpec": {"volumeSizeRequest": f"{size + 128}Mi"}}}
                    self._do("grow the volumes", "EtcdCluster", etcd.name, message, patch)

    def _see_to_valkey(self) -> None:
        with suppress(TypeError):
            ready = self._kube.condition("Valkey", "db")
            message, serial = ready.get("message", ""), f"{time.time():.0f}"
            if request := re.search(r"request (switchover to=\S+ force=true)", message):
                patch = _annotation("template-reconciler.dev/request", f"{request[1]} id={serial}")
                self._do("choose a primary", "Valkey", "db", message, patch)
            elif ready.get("reason") == "StepFailed":
                self._do(
                    "retry a step",
                    "Valkey",
                    "db",
                    message,
                    _annotation("template-reconciler.dev/retry", serial),
                )


def _annotation(key: str, value: str) -> dict:
    return {"metadata": {"annotations": {key: value}}}


def _has_a_full_volume(etcd: Etcd, mebibytes: int) -> bool:
    """Status lags, so a volume that has grown, or is about to, is no reason to ask for more."""
    with suppress(OSError, TypeError):
        usages = (shutil.disk_usage(etcd.volume(ordinal)) for ordinal in voters(etcd))
        return any(usage.total >= mebibytes << 20 and usage.free < 64 << 20 for usage in usages)
    return False
