"""`reconciler run` as a process of its own."""

import os
import subprocess
import sys

from reconciler.manifests.schemas.validation import PRESERVE_UNKNOWN
from reconciler.packs.install.crd import build_crd
from reconciler.packs.loader import load_packs
from tests.support.forks import Fork
from tests.support.packs import ROOT
from tests.support.waiting import DEADLINE, eventually

_PYTHONPATH = os.environ.get("PYTHONPATH")


def install_crds(kube, *folders):
    for pack in load_packs(folders)[0]:
        # Another schema would prune the fields of the tests that run meanwhile.
        is_plain = (
            pack.spec_schema.get(PRESERVE_UNKNOWN) and "properties" not in pack.definition.status_schema
        )
        assert pack.kind.name != "Sample" or is_plain, "use a kind of its own"
        kube.install(build_crd(pack))


class Loop:
    def __init__(
        self,
        kube,
        packs,
        log_file,
        *,
        resync="1h",
        flags=(),
        kubeconfig=None,
        inside=False,
        install=True,
        namespaces=None,
        module="reconciler",
        forked=False,
    ):
        if install:
            install_crds(kube, *packs)
        arguments = ["run", "--resync", resync, *flags]
        arguments += [
            f"--namespace={name}" for name in ([kube.namespace] if namespaces is None else namespaces)
        ]
        arguments += [f"--packs={folder}" for folder in packs]
        arguments += [f"--kubeconfig={kubeconfig}"] if kubeconfig else []
        arguments += ["--dial=direct"] if inside else []
        command, environment = [sys.executable, "-m", module, *arguments], kube.cluster.environment()
        self._log_file = log_file
        with log_file.open("w") as log:
            # Python reads its path only at start, so a fork would not see a test's own.
            if forked and environment.get("PYTHONPATH") == _PYTHONPATH:
                self.process = Fork(
                    module, arguments, environment, log_file, kube.cluster if inside else None
                )
            else:
                self.process = subprocess.Popen(
                    kube.cluster.inside(*command) if inside else command,
                    env=environment,
                    cwd=ROOT if module != "reconciler" else None,
                    stdout=log,
                    stderr=log,
                )

    @property
    def log(self):
        return self._log_file.read_text()

    def wait_for_line(self, text, times=1):
        eventually(lambda: self.log.count(text) >= times)

    def wait(self):
        return self.process.wait(DEADLINE)

    def stop(self):
        self.process.terminate()
        assert self.wait() == 0

    def kill(self):
        self.process.kill()
        self.process.wait()
