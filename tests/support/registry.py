"""Debian's docker-registry on loopback, and the service that gives out its tokens."""

import base64
import json
import os
import re
import shutil
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding

from testbed import tools
from tests.support.packs import cli, write_files
from tests.support.pki import Authority
from tests.support.waiting import eventually

USER, PASSWORD, IDENTITY_TOKEN = "ann", "open-sesame", "anns-identity"
# The registry takes only bcrypt, which Python lacks.
_HTPASSWD = "ann:$2b$04$lUlf4VKHxKzIzUrrDI5jfuV/LyQ2vw5ii/sxwmR0gNE.6oh9dDxbO\n"


def basic(password=PASSWORD):
    return base64.b64encode(f"{USER}:{password}".encode()).decode()


class Registry:
    def __init__(self, folder, *, tls=False, auth=None):
        self.folder, self.port, self._process, self._tokens = folder, 0, None, None
        self._config = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
            "http": {},
        }
        if tls or auth == "token":
            self.keys = Authority(folder / "ca").issue(["localhost"])
            write_files(folder, self.keys)
        if tls:
            files = {"certificate": str(folder / "tls.crt"), "key": str(folder / "tls.key")}
            self._config["http"]["tls"] = files
        if auth == "basic":
            write_files(folder, {"htpasswd": _HTPASSWD})
            self._config["auth"] = {"htpasswd": {"realm": "tests", "path": str(folder / "htpasswd")}}
        if auth == "token":
            self._tokens = _TokenService(self.keys)
            names = {"service": "tests", "issuer": "tests", "rootcertbundle": str(folder / "ca.crt")}
            realm = f"http://127.0.0.1:{self._tokens.server_port}/token"
            self._config["auth"] = {"token": names | {"realm": realm}}
        self.start()

    def start(self):
        """On the same port as before."""
        self._config["http"]["addr"] = f"127.0.0.1:{self.port}"
        config, log = self.folder / "config.yaml", self.folder / "log"
        config.write_text(json.dumps(self._config))
        with log.open("w") as output:
            command = [tools.install_registry(), "serve", config]
            self._process = subprocess.Popen(command, stdout=output, stderr=output)

        def port():
            if self._process.poll() is not None:
                raise RuntimeError(log.read_text())
            return re.search(r"listening on 127.0.0.1:(\d+)", log.read_text())[1]

        self.port = eventually(port)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def close(self):
        self.stop()
        if self._tokens:
            self._tokens.shutdown()
            self._tokens.server_close()

    @property
    def host(self):
        return f"localhost:{self.port}"

    @property
    def site(self):
        return f"oci://{self.host}/team/site"

    def push(self, pack, tag=""):
        """Returns the address by digest alone."""
        result = cli("push", pack, self.site + f":{tag}" * bool(tag))
        assert result.exit_code == 0, result.stderr
        return f"{self.site}@{result.stdout.strip().partition('@')[2]}"

    def change_blob(self, old, new):
        """On the registry's disk, so that it is served under the digest that it had."""
        (blob,) = (file for file in self.folder.glob("data/**/blobs/**/data") if old in file.read_bytes())
        blob.write_bytes(blob.read_bytes().replace(old, new))


class _TokenService(ThreadingHTTPServer):
    """Anyone may pull what is under public/. All else takes the password, or the identity token."""

    def __init__(self, keys):
        super().__init__(("127.0.0.1", 0), _TokenRequest)
        self._keys = keys
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def token(self, scopes, is_known):
        def encoded(data):
            return base64.urlsafe_b64encode(data).rstrip(b"=")

        access = [
            {"type": kind, "name": name, "actions": actions.split(",") if is_known else ["pull"]}
            for kind, name, actions in (scope.split(":") for scope in scopes)
            if is_known or name.startswith("public/")
        ]
        certificate = base64.b64encode(ssl.PEM_cert_to_DER_cert(self._keys["tls.crt"])).decode()
        header = {"typ": "JWT", "alg": "RS256", "x5c": [certificate]}
        claims = {"iss": "tests", "aud": "tests", "exp": int(time.time()) + 3600, "access": access}
        signed = b".".join(encoded(json.dumps(part).encode()) for part in (header, claims))
        key = serialization.load_pem_private_key(self._keys["tls.key"].encode(), None)
        return (signed + b"." + encoded(key.sign(signed, padding.PKCS1v15(), hashes.SHA256()))).decode()


class _TokenRequest(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(parse_qs(urlsplit(self.path).query), self.headers["Authorization"] == f"Basic {basic()}")

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self._answer(form, form["refresh_token"] == [IDENTITY_TOKEN])

    def _answer(self, fields, is_known):
        self.send_response(200)
        self.end_headers()
        token = self.server.token(fields.get("scope", ()), is_known)
        self.wfile.write(json.dumps({"access_token": token}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def pack_cache(tmp_path, monkeypatch):
    """An empty cache, and none of the developer's own logins."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))
    return tmp_path / "cache/template-reconciler/packs"


@pytest.fixture
def start_registry(pack_cache, tmp_path_factory):
    if not (shutil.which("apt-get") and tools.DEBIAN_KEYRING.exists()):
        reason = "the registry is Debian's, so it needs apt and debian-archive-keyring"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    registries = []

    def start(**options):
        registries.append(Registry(tmp_path_factory.mktemp("registry"), **options))
        return registries[-1]

    yield start
    for registry in registries:
        registry.close()


@pytest.fixture
def registry(start_registry):
    return start_registry()
