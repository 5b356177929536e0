"""Where the API server is and who we are, from a kubeconfig or the pod's service account."""

import asyncio
import os
import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reconciler.manifests.problems import InputError, Problem, did_you_mean
from reconciler.manifests.yaml.documents import parse_settings, read_file

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# The kubelet replaces a token long before it expires.
_RELOAD_SECONDS = 60
_LEAST_SECONDS_BETWEEN_RELOADS = 1


@dataclass(frozen=True)
class Access:
    server: str
    tls: ssl.SSLContext
    authorization: str | None = field(repr=False)
    server_name: str | None = None
    proxy: str | None = None


class Credentials:
    """Follows `--kubeconfig`, KUBECONFIG and ~/.kube/config, then the service account."""

    def __init__(self, kubeconfig: Path | None = None, context: str | None = None) -> None:
        listed = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube/config")
        candidates = [Path(file).expanduser() for file in listed.split(os.pathsep) if file]
        self._files = [kubeconfig] if kubeconfig else [file for file in candidates if file.exists()]
        self.in_cluster = not self._files
        if self.in_cluster and (context or "KUBERNETES_SERVICE_HOST" not in os.environ):
            raise InputError(Problem(f"no kubeconfig at {listed}: set KUBECONFIG or pass --kubeconfig"))
        self._context, self.namespace = self._choose_context(context) if self._files else ("", "default")
        self._loader: Any = None
        self._access: Access | None = None
        self._tls_files: object = None
        self._loaded_at = self._reload_at = 0.0
        self._lock = asyncio.Lock()

    @property
    def own_namespace(self) -> str:
        """The pod's, or else the context's."""
        file = SERVICE_ACCOUNT / "namespace"
        return read_file(file, str(file)).decode().strip() if self.in_cluster else self.namespace

    async def access(self) -> Access:
        if self._access is None or time.monotonic() >= self._reload_at:
            async with self._lock:
                if self._access is None or time.monotonic() >= self._reload_at:
                    self._access = await self._load()
                    self._loaded_at = time.monotonic()
                    self._reload_at = self._loaded_at + _RELOAD_SECONDS
        return self._access

    def were_refused(self) -> None:
        self._loader = None
        self._reload_at = self._loaded_at + _LEAST_SECONDS_BETWEEN_RELOADS

    def _choose_context(self, name: str | None) -> tuple[str, str]:
        """The first file that names a current context decides, as in kubectl; the library takes the last."""
        configs = [parse_settings(read_file(file, str(file)), str(file)).value for file in self._files]
        name = name or next(filter(None, (config.get("current-context") for config in configs)), None)
        contexts = {
            str(entry.get("name")): entry.get("context") or {}
            for config in reversed(configs)
            for entry in config.get("contexts") or ()
            if isinstance(entry, dict)
        }
        if name not in contexts:
            hint = did_you_mean(name or "", contexts) or ": choose one with --context"
            message = f'has no context "{name}"' if name else "has no current context"
            raise InputError(Problem(message + hint, file=str(self._files[0])))
        return str(name), contexts[name].get("namespace") or "default"

    async def _load(self) -> Access:
        try:
            return self._from_service_account() if self.in_cluster else await self._from_kubeconfig()
        except Exception as error:  # the library raises whatever a malformed file makes it stumble over
            source = SERVICE_ACCOUNT if self.in_cluster else self._files[0]
            raise InputError(
                Problem(f"the credentials cannot be loaded: {error}", file=str(source))
            ) from None

    def _from_service_account(self) -> Access:
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
        return Access(
            server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
            tls=self._tls(str(SERVICE_ACCOUNT / "ca.crt"), None, None, verify=True),
            authorization=f"Bearer {(SERVICE_ACCOUNT / 'token').read_text().strip()}",
        )

    async def _from_kubeconfig(self) -> Access:
        from kubernetes.aio.client import Configuration
        from kubernetes.aio.config import load_kube_config

        found = Configuration()
        if self._loader is None:
            files = os.pathsep.join(map(str, self._files))
            self._loader = await load_kube_config(files, self._context, found, persist_config=False)
        else:
            await self._loader.load_and_set(found)
        token = found.api_key.get("BearerToken")
        return Access(
            server=found.host,
            tls=self._tls(found.ssl_ca_cert, found.cert_file, found.key_file, verify=found.verify_ssl),
            authorization=token.strip() if token else None,
            server_name=found.tls_server_name,
            proxy=found.proxy,
        )

    def _tls(
        self, authority: str | None, certificate: str | None, key: str | None, verify: bool
    ) -> ssl.SSLContext:
        """Keeps the context while its files are the same, as connections are pooled by context."""
        files = (verify, [file and Path(file).read_bytes() for file in (authority, certificate, key)])
        if self._access is not None and files == self._tls_files:
            return self._access.tls
        context = ssl.create_default_context(cafile=authority)
        # Many clusters' authorities lack extensions that Python 3.13 began to demand.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if certificate:
            context.load_cert_chain(certificate, key)
        if not verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        self._tls_files = files
        return context
