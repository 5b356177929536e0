"""Ports on loopback, and sockets on the cluster's network."""

import ctypes
import socket
from pathlib import Path

import requests


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def fetch(port, path):
    """A refused connection counts as a failed assertion, so that `eventually` tries again."""
    with requests.Session() as session:
        session.trust_env = False
        try:
            return session.get(f"http://127.0.0.1:{port}{path}", timeout=60)
        except requests.ConnectionError as error:
            raise AssertionError(error) from None


def socket_in(cluster):
    """A socket stays in the network namespace that it was made in."""

    def enter(handle):
        assert ctypes.CDLL(None).setns(handle.fileno(), 0) == 0

    with Path("/proc/thread-self/ns/net").open() as home, cluster.network.open() as there:
        enter(there)
        try:
            return socket.socket()
        finally:
            enter(home)
