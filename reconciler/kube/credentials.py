"""Where the API server is and who we are, from a kubeconfig or the pod's service account."""

import asyncio
import os
import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reconciler.kube.exec_plugin import ExecPlugin, uses_plugin
from reconciler.kube.kubeconfig import Context, impersonation_headers, read_context, static_authorization
from reconciler.kube.proxies import proxy_for
from reconciler.kube.tls import load_key_pair
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.yaml.documents import read_file

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# The kubelet replaces a token long before it expires.
_RELOAD_SECONDS = 60
_LEAST_SECONDS_BETWEEN_RELOADS = 1
_INSECURE = "insecure-skip-tls-verify"


@dataclass(frozen=True)
class Access:
    server: str
    tls: ssl.SSLContext
    authorization: str | None = field(repr=False)
    server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)
    impersonation: tuple[tuple[str, str], ...] = ()


class _Login:
    """A kubeconfig context and its issued credentials, kept until the server refuses them."""

    def __init__(self, context: Context) -> None:
        self.cluster, self._user = context.cluster, context.user
        self.impersonation, self.proxy = impersonation_headers(self._user), proxy_for(self.cluster)
        self.plugin = ExecPlugin(self._user, self.cluster) if uses_plugin(self._user) else None
        self._provider: Any = None

    async def credentials(self) -> tuple[str | None, bytes]:
        """The Authorization header, and a client certificate with its key."""
        user = self._user
        if self.plugin:
            issued = await self.plugin.credential()
            return issued.token and f"Bearer {issued.token}", issued.key_pair
        provided = await self._ask_the_provider() if "auth-provider" in user.fields else None
        certificate = user.content("client-certificate")
        key_pair = certificate and certificate + b"\n" + user.content("client-key")
        return provided or static_authorization(user), key_pair

    async def _ask_the_provider(self) -> str | None:
        """The loader is kept, as it holds the newest refresh token."""
        from kubernetes.aio.client import Configuration
        from kubernetes.aio.config.kube_config import KubeConfigLoader

        config = {
            "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
            "clusters": [{"name": "chosen", "cluster": {}}],
            "users": [{"name": "chosen", "user": {"auth-provider": self._user.fields["auth-provider"]}}],
        }
        self._provider = self._provider or KubeConfigLoader(config, "chosen")
        await self._provider.load_and_set(loaded := Configuration())
        authorization: str | None = loaded.api_key.get("BearerToken")
        return authorization


class Credentials:
    """Follows `--kubeconfig`, KUBECONFIG and ~/.kube/config, then the service account."""

    def __init__(self, kubeconfig: Path | None = None, context: str | None = None) -> None:
        listed = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube/config")
        candidates = [Path(file).expanduser() for file in listed.split(os.pathsep) if file]
        self._files = [kubeconfig] if kubeconfig else [file for file in candidates if file.exists()]
        self.in_cluster = not self._files
        if self.in_cluster and (context or "KUBERNETES_SERVICE_HOST" not in os.environ):
            raise InputError(Problem(f"no kubeconfig at {listed}: set KUBECONFIG or pass --kubeconfig"))
        chosen = read_context(self._files, context) if self._files else None
        self._context_name, self.namespace = (chosen.name, chosen.namespace) if chosen else ("", "default")
        self._login: _Login | None = None
        self._access: Access | None = None
        self._failure: InputError | None = None
        self._tls_inputs: object = None
        self._loaded_at = self._reload_at = 0.0
        self._lock = asyncio.Lock()

    @property
    def own_namespace(self) -> str:
        """The pod's, or else the context's."""
        file = SERVICE_ACCOUNT / "namespace"
        return read_file(file, str(file)).decode().strip() if self.in_cluster else self.namespace

    async def access(self) -> Access:
        """Raises InputError, so that no request goes out without its credentials."""
        if self._is_due():
            async with self._lock:
                if self._is_due():
                    await self._reload()
        if self._failure:
            raise InputError(*self._failure.problems)
        assert self._access
        return self._access

    def were_refused(self, access: Access) -> None:
        # A late answer to older credentials says nothing about the present ones.
        if access == self._access:
            self._login = None
            self._reload_at = self._loaded_at + _LEAST_SECONDS_BETWEEN_RELOADS

    def _is_due(self) -> bool:
        plugin = self._login.plugin if self._login and not self._failure else None
        return time.monotonic() >= self._reload_at or bool(plugin and plugin.is_due)

    async def _reload(self) -> None:
        """A failure is kept for a moment, so that the waiting requests do not each run the plugin."""
        try:
            self._access = self._from_service_account() if self.in_cluster else await self._from_kubeconfig()
            self._failure = None
        except InputError as error:
            self._failure, self._login = error, None
        except Exception as error:  # an auth provider has no error type of its own
            source = SERVICE_ACCOUNT if self.in_cluster else self._files[0]
            self._failure = InputError(
                Problem(f"the credentials cannot be loaded: {error}", file=str(source))
            )
        self._loaded_at = time.monotonic()
        self._reload_at = self._loaded_at + (
            _LEAST_SECONDS_BETWEEN_RELOADS if self._failure else _RELOAD_SECONDS
        )

    def _from_service_account(self) -> Access:
        """Ignores HTTPS_PROXY: in a pod it is set for git, and may have no route to the API server."""
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
        return Access(
            server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
            tls=self._tls((SERVICE_ACCOUNT / "ca.crt").read_bytes(), b"", verify=True),
            authorization=f"Bearer {(SERVICE_ACCOUNT / 'token').read_text().strip()}",
        )

    async def _from_kubeconfig(self) -> Access:
        login = self._login = self._login or _Login(read_context(self._files, self._context_name))
        cluster, (authorization, key_pair) = login.cluster, await login.credentials()
        if authorization and not authorization.strip().isprintable():
            message = "the user's token has a line break or a control character: put it on one line"
            raise InputError(Problem(message, file=str(self._files[0])))
        server = str(cluster.fields["server"]).rstrip("/")
        authority = cluster.content("certificate-authority") if server.startswith("https") else b""
        cluster.check({"properties": {_INSECURE: {"type": "boolean"}}})
        return Access(
            server=server,
            tls=self._tls(authority, key_pair, verify=not cluster.fields.get(_INSECURE)),
            authorization=authorization.strip() if authorization else None,
            server_name=cluster.text("tls-server-name"),
            proxy=login.proxy,
            impersonation=login.impersonation,
        )

    def _tls(self, authority: bytes, key_pair: bytes, verify: bool) -> ssl.SSLContext:
        """Reuses the SSL context while its inputs are the same, as connections are pooled by it."""
        inputs = (verify, authority, key_pair)
        if self._access is not None and inputs == self._tls_inputs:
            return self._access.tls
        # A bundle may have names beyond ASCII between its certificates.
        context = ssl.create_default_context(cadata=authority.decode("ascii", "ignore") or None)
        # Many clusters' authorities lack extensions that Python 3.13 began to demand.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if key_pair:
            load_key_pair(context, key_pair)
        if not verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        self._tls_inputs = inputs
        return context
