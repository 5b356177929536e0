"""Runs `python -m MODULE` in a fork of a process that has done the imports, which take over a second."""

import ctypes
import multiprocessing
import os
import runpy
import subprocess
import sys

_CLONE_NEWNS = 0x20000
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "kubernetes.aio.client",
        "kubernetes.aio.config",
        "reconciler.cli.main",
        "reconciler.cli.run",
        "reconciler.daemon.process",
        "reconciler.etcd.driver",
        # Each fork runs the top of pytest's script again.
        "pytest",
    ]
)


class Fork:
    """Like a Popen. All forks have one hash seed, and their use of memory is not a real process's."""

    def __init__(self, module, arguments, environment, log_file, cluster=None):
        """With `cluster`, it runs on the pods' network."""
        inside = cluster and (cluster.network, cluster.home)
        self._process = _CONTEXT.Process(
            target=_run, args=(module, list(map(str, arguments)), environment, log_file, inside)
        )
        self._process.start()
        self.pid, self.terminate, self.kill = self._process.pid, self._process.terminate, self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(str(self.pid), timeout)
        return self.poll()


def _run(module, arguments, environment, log_file, inside):
    with log_file.open("a") as log:
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    if inside:
        _enter(*inside)
    sys.argv = [module, *arguments]
    runpy.run_module(module, run_name="__main__")


def _enter(network, home):
    """What `Cluster.inside` does for a command."""
    libc = ctypes.CDLL(None, use_errno=True)
    with network.open() as handle:
        if libc.setns(handle.fileno(), 0) or libc.unshare(_CLONE_NEWNS):
            raise OSError(ctypes.get_errno(), "cannot enter the cluster's network")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["mount", "--bind", home / "resolv.conf", "/etc/resolv.conf"], check=True)
    os.environ["KUBECONFIG"] = str(home / "kubeconfig-inside")
