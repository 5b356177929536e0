"""Ports on loopback, and sockets on the cluster's network."""

import ctypes
import http.client
import socket
from contextlib import closing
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


def fetch_in(cluster, address, port, path="/", seconds=3):
    """A page's text, from the cluster's network. As with `fetch`, every failure is a failed assertion."""
    with closing(http.client.HTTPConnection(address, port)) as connection:
        connection.sock = socket_in(cluster)
        connection.sock.settimeout(seconds)
        try:
            connection.sock.connect((address, port))
            connection.request("GET", path)
            return connection.getresponse().read().decode()
        except (OSError, http.client.HTTPException) as error:
            raise AssertionError(error) from None
