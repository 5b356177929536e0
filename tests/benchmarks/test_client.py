"""The client that the soak and the tests of etcd share. Its callers try again only after an OSError."""

import socket
from contextlib import closing, nullcontext
from types import SimpleNamespace

import pytest

from tests.support import writer

LAST_ANSWER = b'HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 14\r\n\r\n{"token": "t"}'


class Connected(socket.socket):
    def connect(self, address):
        """One end of a pair needs no dialling."""


def test_a_member_that_stops_as_it_answers_the_login_is_a_failed_connection(monkeypatch):
    ours, member = socket.socketpair()
    monkeypatch.setattr(writer, "socket_in", lambda cluster: Connected(fileno=ours.detach()))
    kube = SimpleNamespace(cluster=None, get=lambda kind, name: {"spec": {"clusterIP": "127.0.0.1"}})
    etcd = SimpleNamespace(kube=kube, name="demo", password="secret", client_files=nullcontext)
    with member, closing(writer.Client(etcd)) as client:
        member.sendall(LAST_ANSWER)
        with pytest.raises(ConnectionResetError):
            client.put("key", b"value")
