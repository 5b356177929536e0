"""A reconciler that dies after each step of the etcd driver, before it can write an Event or a status."""

import re
import threading

from tests.support.loop import Loop, install_crds
from tests.support.packs import ETCD
from tests.support.waiting import eventually


class Stepper:
    def __init__(self, kube, folder):
        install_crds(kube, ETCD)
        self._kube, self._file = kube, folder / "stepper.log"
        self._is_stopping, self._thread = threading.Event(), None
        self.log, self.flags = "", []

    def step(self, wait=eventually):
        """The reason of the step that it took."""
        loop = Loop(
            self._kube,
            [ETCD],
            self._file,
            flags=self.flags,
            install=False,
            inside=True,
            module="tests.support.dying",
            forked=True,
        )
        try:
            wait(lambda: loop.process.poll() is not None or self._is_stopping.is_set())
        finally:
            loop.kill()
            self.log += loop.log
        return next(iter(re.findall(r"dying after (\w+)", loop.log)), None)

    def step_until(self, reason):
        assert any(self.step() == reason for _ in range(50))

    def keep_going(self):
        def run():
            while not self._is_stopping.is_set():
                self.step(lambda check: eventually(check, 3600))

        self._thread = threading.Thread(target=run)
        self._thread.start()

    def create(self, etcd, **spec):
        """Ready, and with no reconciler running."""
        self.keep_going()
        etcd.create(**spec)
        self.stop()

    def stop(self):
        self._is_stopping.set()
        if self._thread:
            self._thread.join()
        self._is_stopping.clear()
