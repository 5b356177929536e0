"""An HTTP service on loopback that keeps one text for each path, and a pack that keeps a text in it."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.packs import write_pack

OBJECT = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ name }}}}\n"
PROBES = """\
entry:
  http:
    url: "{{ spec.url }}/{{ name }}"
    headers: {Authorization: "Bearer {{ reads.token.data.value | b64decode }}"}
    ca: {{ spec.ca }}
  every: 1s
  timeout: 1m
  assume: {status: 404}
"""
STEPS = """\
{% set call = {"url": spec.url ~ "/" ~ name, "ca": spec.ca} %}
{% set token = {"headers": {"Authorization": "Bearer " ~ reads.token.data.value | b64decode}} %}
{% if deleting %}
  {% if recorded.made and probes.entry.status != 404 %}
- name: remove it
  http: {{ call | merge(token) | merge({"method": "DELETE"}) }}
  expect: {entry: {status: 404}}
  {% endif %}
{% elif probes.entry.body != spec.text %}
- name: write {{ spec.text }}
  http: {{ call | merge(token) | merge({"method": "PUT", "body": spec.text}) }}
  expect: {entry: {status: 200, body: {{ spec.text }}}}
  record: {made: true}
  retry: {{ spec.retry }}
{% endif %}
"""
SCHEMA = {
    "type": "object",
    "properties": {key: {"type": "string"} for key in ("url", "text", "ca")} | {"retry": {"type": "boolean"}},
}


def entry_pack(folder, steps=STEPS):
    reads = {"token": {"apiVersion": "v1", "kind": "Secret", "name": "token"}}
    files = {"_probes.yaml.j2": PROBES, "_steps.yaml.j2": steps}
    return write_pack(
        folder,
        OBJECT,
        files,
        kind="Entry",
        resource={"plural": "entries"},
        schema=SCHEMA,
        uses=["http"],
        reads=reads,
    )


class Outside:
    def __init__(self, key_pair=None):
        """`key_pair` is the files of a certificate and its key."""
        self.texts, self.requests = {}, []
        # By method: a function that gets the handler, and answers in the service's place.
        self.instead = {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        self._server.handle_error = lambda *_: None
        if key_pair:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*key_pair)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.host = f"{'localhost' if key_pair else '127.0.0.1'}:{self._server.server_port}"
        self.url = f"{'https' if key_pair else 'http'}://{self.host}"

    def writes(self):
        return [method for method in self.requests if method != "GET"]

    def __enter__(self):
        threading.Thread(
            target=self._server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True
        ).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def _handler(service):
    class Handler(BaseHTTPRequestHandler):
        def answer(self, status, text="", **headers):
            data = (text if isinstance(text, str) else json.dumps(text)).encode()
            self.send_response(status)
            for name, value in {"Content-Length": len(data), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        def as_usual(self):
            if self.command == "PUT":
                service.texts[self.path] = self.body
            elif self.command == "DELETE":
                service.texts.pop(self.path, None)
            self.answer(
                200 if self.path in service.texts or self.command != "GET" else 404,
                service.texts.get(self.path, ""),
            )

        def serve(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            service.requests.append(self.command)
            service.instead.get(self.command, Handler.as_usual)(self)

        def log_message(self, *_):
            pass

    for method in ("GET", "PUT", "POST", "DELETE"):
        setattr(Handler, f"do_{method}", Handler.serve)
    return Handler
