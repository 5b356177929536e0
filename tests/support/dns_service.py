"""The HTTP service that examples/dns-record describes, on loopback."""

import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count


class DnsService:
    def __init__(self, listener=None):
        """`listener` is an unbound socket, for the loopback of another network."""
        self.token = f"canary-{secrets.token_hex(8)}"
        self.records, self.writes, self.is_down = {}, [], False
        # Called before each write, to let a stranger get there first.
        self.before_a_write = lambda: None
        self._versions, self._lock = count(1), threading.RLock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        if listener:
            self._server.socket.close()
            self._server.socket = listener
        self._server.server_bind()
        self._server.server_activate()
        self._server.service = self
        self.host = f"127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def put(self, name, fields):
        with self._lock:
            self.records[name] = fields | {"version": next(self._versions)}

    def answer(self, method, name, headers, body):
        # Its errors repeat the token, as a careless service's would.
        error = {"error": f"cannot serve {headers['Authorization']}"}
        if self.is_down:
            return 503, error
        if headers["Authorization"] != f"Bearer {self.token}":
            return 401, error
        with self._lock:
            if method == "GET":
                return (200, self.records[name]) if name in self.records else (404, error)
            self.before_a_write()
            version = f'"{self.records[name]["version"]}"' if name in self.records else None
            if (headers["If-None-Match"] and version) or headers.get("If-Match", version) != version:
                self.writes.append(f"refused {method}")
                return 412, error
            self.writes.append(method)
            if method == "PUT":
                self.put(name, json.loads(body))
            else:
                del self.records[name]
            return 200, {}


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        name = self.path.removeprefix("/records/")
        status, answer = self.server.service.answer(self.command, name, self.headers, body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_PUT = do_DELETE = _serve  # noqa: N815

    def log_message(self, *_):
        pass
