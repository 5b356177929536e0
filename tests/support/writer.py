"""A client that writes to etcd's Service all the time, and remembers what was acknowledged."""

import base64
import http.client
import json
import os
import ssl
import threading
import time
from contextlib import closing, suppress
from itertools import count, pairwise

from tests.support.network import socket_in
from tests.support.waiting import eventually

_REQUEST_SECONDS = 0.5
_LOGIN_SECONDS = 2
# etcdctl's default for a command.
_WRITE_SECONDS = 5


class Client:
    def __init__(self, etcd, keeps_token=False):
        """With `keeps_token` it logs in again only after a refusal, as etcd's own client does."""
        self._etcd, self._connection, self._token = etcd, None, None
        self._keeps_token = keeps_token
        self._address = etcd.kube.get("Service", f"{etcd.name}-client")["spec"]["clusterIP"]

    def connect(self, entries=None):
        """Like a well-made application, it reads its certificates for each connection."""
        self.close()
        plain = socket_in(self._etcd.kube.cluster)
        self._connection = http.client.HTTPConnection("etcd")
        self._connection.sock, self._token = plain, self._token if self._keeps_token else None
        plain.settimeout(_REQUEST_SECONDS)
        plain.connect((self._address, 2379))
        with self._etcd.client_files(entries) as tls:
            if tls:
                context = ssl.create_default_context(cafile=tls / "ca.crt")
                if (tls / "tls.crt").exists():
                    context.load_cert_chain(tls / "tls.crt", tls / "tls.key")
                self._connection.sock = context.wrap_socket(
                    plain, server_hostname=f"{self._etcd.name}-client"
                )
        # Left alone, http.client would dial "etcd" when the server closes the connection.
        self._connection.auto_open = False
        if self._etcd.password and not self._token:
            login = {"name": "root", "password": self._etcd.password}
            self._token = self.call("auth/authenticate", login, _LOGIN_SECONDS)["token"]
            if self._connection.sock is None:
                raise ConnectionResetError("the member closed the connection with its answer to the login")

    def call(self, path, body, seconds=_REQUEST_SECONDS):
        if self._connection is None or self._connection.sock is None:
            self.connect()
        self._connection.sock.settimeout(seconds)
        headers = {"Authorization": self._token} if self._token else {}
        self._connection.request("POST", f"/v3/{path}", json.dumps(body), headers)
        response = self._connection.getresponse()
        text = response.read()
        if response.status != 200:
            if self._keeps_token:
                self._token = None
            raise OSError(text)
        return json.loads(text)

    def put(self, key, value, seconds=_REQUEST_SECONDS):
        body = {"key": base64.b64encode(key.encode()).decode(), "value": base64.b64encode(value).decode()}
        self.call("kv/put", body, seconds)

    def fill(self, keys, kilobytes):
        for key in keys:
            self.put(key, os.urandom(kilobytes * 1024), seconds=60)

    def log_out(self):
        self.close()
        self._token = None

    def close(self):
        if self._connection:
            self._connection.close()


class Writer:
    """On leaving the block, it checks that nothing acknowledged is lost and that the members agree.

    A connection breaks whenever its member restarts, so the writer reconnects and sends the write again,
    as etcd's own client does. `failed` counts the writes that even so were not acknowledged within 5 s.
    """

    def __init__(self, etcd):
        self._etcd, self._is_stopping = etcd, threading.Event()
        self._thread = threading.Thread(target=self._write)
        self._acknowledged, self.failed = {}, 0

    def _write(self):
        with closing(Client(self._etcd.for_another_thread(), keeps_token=True)) as client:
            for number in count():
                if self._is_stopping.is_set():
                    return
                self._put(client, f"written/{id(self)}/{number}")

    def _put(self, client, key):
        deadline = time.monotonic() + _WRITE_SECONDS
        while not self._is_stopping.wait(0.05):
            if time.monotonic() > deadline:
                self.failed += 1
                return
            # The assertion is that of a failed request to Kubernetes, for the certificates.
            with suppress(OSError, http.client.HTTPException, AssertionError):
                client.put(key, b"x")
                self._acknowledged[key] = time.monotonic()
                return
            client.close()

    def wait_for_a_write(self):
        before = len(self._acknowledged)
        eventually(lambda: len(self._acknowledged) > before)

    @property
    def writes(self):
        return len(self._acknowledged)

    @property
    def longest_pause(self):
        return max(later - earlier for earlier, later in pairwise(self._acknowledged.values()))

    def __enter__(self):
        self._thread.start()
        try:
            self.wait_for_a_write()
        except AssertionError:
            self._is_stopping.set()
            raise
        return self

    def stop(self):
        """After one more write. Several writers must all stop before any of them compares the members."""
        try:
            if not self._is_stopping.is_set():
                self.wait_for_a_write()
        finally:
            self._is_stopping.set()
            self._thread.join()

    def __exit__(self, failure, *_):
        if failure:
            self._is_stopping.set()
        self.stop()
        if failure is None:
            assert self._acknowledged.keys() <= self._etcd.dump()[1].keys()
            self._etcd.assert_hashes_agree()
