"""Runs a kubeconfig's credential plugin as kubectl does.

The `kubernetes` library hides a plugin's prompts, and goes on without credentials when it fails.
"""

import asyncio
import base64
import math
import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import orjson

from reconciler.kube.kubeconfig import Section
from reconciler.manifests.objects import Json, Manifest, Schema, dig
from reconciler.manifests.problems import InputError
from reconciler.manifests.yaml.documents import read_file

_TEXT: Schema = {"type": "string"}
_VARIABLE: Schema = {"type": "object", "required": ["name"], "properties": {"name": _TEXT, "value": _TEXT}}
_EXEC: Schema = {
    "type": "object",
    "required": ["apiVersion", "command"],
    "properties": {
        "apiVersion": _TEXT,
        "command": _TEXT,
        "args": {"type": "array", "items": _TEXT},
        "env": {"type": "array", "items": _VARIABLE},
        "installHint": _TEXT,
        "provideClusterInfo": {"type": "boolean"},
        "interactiveMode": {"type": "string", "enum": ["Never", "IfAvailable", "Always", ""]},
    },
}
_CLUSTER_FIELDS = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "certificate-authority-data",
    "proxy-url",
    "disable-compression",
)
_EXTENSION = "client.authentication.k8s.io/exec"


@dataclass(frozen=True)
class ExecCredential:
    token: str = field(repr=False)
    # The client certificate and its key, as PEM, or empty.
    key_pair: bytes = field(repr=False)
    expires_at: float


def uses_plugin(user: Section) -> bool:
    """kubectl prefers the credentials that are written beside a plugin."""
    written = ("token", "tokenFile", "username", "client-key", "client-key-data")
    return "exec" in user.fields and not any(key in user.fields for key in written)


class ExecPlugin:
    def __init__(self, user: Section, cluster: Section) -> None:
        user.check({"type": "object", "properties": {"exec": _EXEC}})
        self._user, self._cluster, self._config = user, cluster, user.fields["exec"]
        self._credential: ExecCredential | None = None

    @property
    def is_due(self) -> bool:
        return self._credential is None or time.time() >= self._credential.expires_at

    async def credential(self) -> ExecCredential:
        """The plugin may ask for a password, so it runs again only when its last answer has expired."""
        if self._credential is None or self.is_due:
            self._credential = self._parse(await self._run())
        return self._credential

    def _error(self, message: str) -> InputError:
        return self._user.error(f"the credential plugin {self._config['command']} {message}", "exec")

    async def _run(self) -> bytes:
        config, is_interactive = self._config, self._is_interactive()
        # A bare name is looked up in PATH; any other path starts from the kubeconfig's folder.
        command = self._user.folder / config["command"] if os.sep in config["command"] else config["command"]
        variables = {item["name"]: item.get("value", "") for item in config.get("env", ())}
        variables["KUBERNETES_EXEC_INFO"] = orjson.dumps(self._request(is_interactive)).decode()
        try:
            process = await asyncio.create_subprocess_exec(
                command,
                *config.get("args", ()),
                env=os.environ | variables,
                stdin=None if is_interactive else asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
            )
        except FileNotFoundError:
            hint = " ".join(config.get("installHint", "").split()) or "install it, or correct the command"
            raise self._error(f"is not installed: {hint}") from None
        except OSError as error:
            raise self._error(f"cannot be run: {error.strerror}") from None
        try:
            output, _ = await process.communicate()
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
        if process.returncode:
            raise self._error(f"failed with status {process.returncode}: see its message on stderr")
        return output

    def _is_interactive(self) -> bool:
        mode, has_terminal = self._config.get("interactiveMode"), bool(sys.stdin and sys.stdin.isatty())
        if mode == "Always" and not has_terminal:
            raise self._error("needs a terminal on stdin: run this in one, or change interactiveMode")
        return has_terminal and mode != "Never"

    def _request(self, is_interactive: bool) -> Manifest:
        spec: Manifest = {"interactive": is_interactive}
        if self._config.get("provideClusterInfo"):
            spec["cluster"] = _cluster_info(self._cluster.fields)
        return {"apiVersion": self._config["apiVersion"], "kind": "ExecCredential", "spec": spec}

    def _parse(self, output: bytes) -> ExecCredential:
        """No error quotes the output, which may hold a credential."""
        answer: Json = None
        with suppress(ValueError):
            answer = orjson.loads(output)
        if dig(answer, "kind") != "ExecCredential":
            raise self._error("printed no ExecCredential as JSON: check its args")
        if answer.get("apiVersion") != self._config["apiVersion"]:
            raise self._error("answered in another apiVersion: give the one that it supports")
        token, certificate, key, expiry = (
            str(dig(answer, "status", name, default="")).strip()
            for name in ("token", "clientCertificateData", "clientKeyData", "expirationTimestamp")
        )
        if bool(certificate) != bool(key) or not (token or certificate) or not token.isprintable():
            raise self._error("gave no usable token, nor a certificate with its key: log in again")
        try:
            expires_at = datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
        except ValueError:
            raise self._error("gave an expirationTimestamp that is not RFC 3339: update it") from None
        return ExecCredential(token, f"{certificate}\n{key}\n".encode() if key else b"", expires_at)


def _cluster_info(cluster: Manifest) -> Manifest:
    info = {key: cluster[key] for key in _CLUSTER_FIELDS if key in cluster}
    if file := cluster.get("certificate-authority"):
        info.setdefault("certificate-authority-data", base64.b64encode(read_file(Path(file), file)).decode())
    for extension in cluster.get("extensions", ()):
        if dig(extension, "name") == _EXTENSION:
            info["config"] = extension.get("extension")
    return info
