"""A proxy that makes an S3 server answer as a bucket with KMS encryption does: its ETags are no MD5."""

import hashlib
import http.client
import re
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.support.network import socket_in


@contextmanager
def kms_in_front_of(cluster, endpoint):
    with _Proxy(cluster, urlsplit(endpoint)) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


class _Proxy(ThreadingHTTPServer):
    def __init__(self, cluster, upstream):
        super().__init__((upstream.hostname, 0), _Handler, bind_and_activate=False)
        self.cluster, self.upstream, self.etags_replaced = cluster, upstream, 0
        self.socket.close()
        self.socket = socket_in(cluster)
        self.socket.bind(self.server_address)
        self.server_activate()
        self.endpoint = f"http://{upstream.hostname}:{self.socket.getsockname()[1]}"

    def scramble(self, text):
        scrambled, count = re.subn(
            rb"\b[0-9a-f]{32}\b", lambda md5: hashlib.sha256(md5[0]).hexdigest()[:32].encode(), text
        )
        self.etags_replaced += count
        return scrambled


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def forward(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with closing(http.client.HTTPConnection("upstream")) as connection:
            connection.sock = socket_in(proxy.cluster)
            connection.sock.connect((proxy.upstream.hostname, proxy.upstream.port))
            # The signature covers the Host header, so that stays.
            connection.request(self.command, self.path, body, dict(self.headers))
            response = connection.getresponse()
            content = response.read()
        if "xml" in response.getheader("Content-Type", ""):
            content = proxy.scramble(content)
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            if name.lower() != "transfer-encoding":
                self.send_header(
                    name, proxy.scramble(value.encode()).decode() if name.lower() == "etag" else value
                )
        if response.getheader("Content-Length") is None:
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward  # noqa: N815
