"""One etcd process on loopback, without Kubernetes."""

import subprocess
from contextlib import contextmanager

import requests

from tests.support.network import fetch, free_port
from tests.support.waiting import eventually


@contextmanager
def running(program, folder, *flags, port=None):
    """Gives the client port."""
    port, peer = port or free_port(), f"http://127.0.0.1:{free_port()}"
    urls = [f"--{flag}-client-urls=http://127.0.0.1:{port}" for flag in ("listen", "advertise")]
    urls += [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
    command = [program, f"--data-dir={folder}", f"--initial-cluster=default={peer}", *urls, *flags]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: fetch(port, "/health").ok)
            yield port
        finally:
            process.kill()


def call(port, path, **body):
    with requests.Session() as session:
        session.trust_env = False
        return session.post(f"http://127.0.0.1:{port}/v3/{path}", json=body, timeout=60).json()
