"""oras's client, with what it lacks: limits on time and size, the system's CAs, and care for credentials."""

import io
import logging
import re
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import oras.auth.utils
import oras.container
import oras.provider
import requests
from requests.adapters import HTTPAdapter

from reconciler.inputs.remote import docker_config
from reconciler.inputs.remote.addresses import OciAddress, is_loopback
from reconciler.inputs.remote.archive import MAX_ARCHIVE_BYTES
from reconciler.manifests.problems import InputError, Problem

_CONNECT_SECONDS, _SILENT_SECONDS = 10, 30
# The caller has given up long before. This ends the thread that it left behind.
_LONGEST_SECONDS = 300

# It would log servers' answers, which may repeat a credential.
logging.getLogger("oras.logger").disabled = True


class Refused(Exception):
    """Its text is ours. What a server says may repeat a credential, so no message quotes that."""


class _Transport(HTTPAdapter):
    """Every request passes here, also one for a token and one that follows a redirect."""

    def __init__(self, host: str, *, allows_http: bool) -> None:
        super().__init__()
        self._allows_http, self._deadline = allows_http, time.monotonic() + _LONGEST_SECONDS
        self._context = ssl.create_default_context()
        for file in docker_config.ca_files(host):
            try:
                self._context.load_verify_locations(file)
            except OSError:
                raise InputError(Problem("cannot be read as PEM certificates", file=str(file))) from None

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **options)
        return host, {**pool, "ssl_context": self._context}

    def send(self, request: requests.PreparedRequest, *_: Any, **options: Any) -> requests.Response:
        target = urlsplit(str(request.url))
        is_local = is_loopback(target.hostname or "")
        if target.scheme != "https" and not (is_local and self._allows_http):
            raise Refused("the registry leads to a plain HTTP address, which is only for loopback")
        options |= {"timeout": (_CONNECT_SECONDS, _SILENT_SECONDS)} | ({"proxies": {}} if is_local else {})
        body = io.BytesIO()
        with super().send(request, **options) as response:
            for chunk in response.raw.stream(1 << 16, decode_content=True):
                body.write(chunk)
                if body.tell() > MAX_ARCHIVE_BYTES:
                    raise Refused(f"the registry's answer is larger than {MAX_ARCHIVE_BYTES >> 20} MiB")
                if time.monotonic() > self._deadline:
                    raise Refused(f"the registry took over {_LONGEST_SECONDS} s")
        response.raw = io.BytesIO(body.getvalue())
        return response


class Registry(oras.provider.Registry):  # type: ignore[misc]
    """One repository, for one push or pull."""

    def __init__(self, address: OciAddress) -> None:
        super().__init__()
        self._host, host = address.host, docker_config.api_host(address.host)
        # Its parser would take a first step with a dot in it, or a host without one, for the other.
        self.repository = oras.container.Container("pack", registry=host)
        self.repository.namespace, _, self.repository.repository = address.name.rpartition("/")
        self._is_local = is_loopback(urlsplit(f"//{host}").hostname or "")
        self._authorization: dict[str, str] = {}
        self._has_login = False
        # Without this, requests would put a login from ~/.netrc in place of ours.
        self.session.auth = lambda request: request
        transport = _Transport(address.host, allows_http=self._is_local)
        for scheme in ("http://", "https://"):
            self.session.mount(scheme, transport)

    def choose_scheme(self) -> None:
        """As in Docker, a registry on loopback may lack TLS. One with a wrong certificate is refused."""
        try:
            if self._is_local:
                self.session.get(self._base_url)
        except requests.exceptions.SSLError as error:
            if isinstance(_root_cause(error), ssl.SSLCertVerificationError):
                raise
            self.prefix = self.auth.prefix = "http"

    @property
    def _base_url(self) -> str:
        return f"{self.prefix}://{self.repository.registry}/v2/"

    def manifest(self, method: str, version: str, **options: Any) -> requests.Response:
        """oras's own methods parse and serialise the manifest, but its digest is that of the exact bytes."""
        return self.do_request(f"{self.prefix}://{self.repository.manifest_url(version)}", method, **options)

    def do_request(
        self, url: str, method: str = "GET", headers: dict[str, str] | None = None, **options: Any
    ) -> requests.Response:
        """Raises Refused, but not on 404 to a read. oras's own retries for minutes, even a wrong password."""

        def is_ours(url: str) -> bool:
            return not self.session.should_strip_auth(self._base_url, url)

        def send() -> requests.Response:
            all_headers = (headers or {}) | (self._authorization if is_ours(url) else {})
            response: requests.Response = self.session.request(method, url, headers=all_headers, **options)
            return response

        response = send()
        if response.status_code == 401 and is_ours(response.url) and self._log_in(response):
            response = send()
        if not (response.ok or (response.status_code == 404 and method in ("GET", "HEAD"))):
            raise Refused(self._explain(response))
        return response

    def _log_in(self, refusal: requests.Response) -> bool:
        """Anew for each refusal, as a token to pull does not allow a push."""
        challenge, login = refusal.headers.get("WWW-Authenticate", ""), docker_config.login_for(self._host)
        self._has_login = login is not None
        if not challenge.lower().startswith("bearer"):
            if login:
                encoded = oras.auth.utils.get_basic_auth(login.username, login.secret)
                self._authorization = {"Authorization": f"Basic {encoded}"}
            return self._has_login
        if login and login.username == docker_config.IDENTITY_TOKEN:
            self.auth.set_token_auth(self._exchange(login.secret, challenge))
        else:
            if login:
                self.auth.set_basic_auth(login.username, login.secret)
            self.auth.authenticate_request(refusal, {}, refresh=True)
        self._authorization = self.auth.get_auth_header()
        return bool(self._authorization)

    def _exchange(self, identity_token: str, challenge: str) -> str | None:
        """The OAuth 2 form of a request for a token, which oras does not know."""
        asked = oras.auth.utils.parse_auth_header(challenge)
        form = {"grant_type": "refresh_token", "refresh_token": identity_token, "client_id": "reconciler"}
        form |= {"service": asked.service, "scope": asked.scope}
        response = self.session.post(asked.realm, data=form, allow_redirects=False)
        return response.json().get("access_token") if response.status_code == 200 else None

    def _explain(self, response: requests.Response) -> str:
        said = f"the registry answers {response.status_code}"
        with suppress(ValueError, LookupError, TypeError):
            if re.fullmatch("[A-Z_]{1,30}", code := response.json()["errors"][0]["code"]):
                said += f" {code}"
        if response.status_code not in (401, 403):
            return said
        file = docker_config.config_file()
        if self._has_login:
            return f"{said} to the login from {file}: check the name, and that the login may do this"
        return f"{said}, and {file} has no login for it: check the name, or run docker login {self._host}"


@contextmanager
def connect(address: OciAddress) -> Iterator[Registry]:
    """Whatever goes wrong with the registry becomes an InputError."""
    try:
        registry = Registry(address)
        with registry.session:
            registry.choose_scheme()
            yield registry
    except Refused as error:
        raise InputError(Problem(str(error), file=str(address))) from None
    except InputError:
        raise
    except Exception as error:  # on a garbled answer, oras and urllib3 raise almost anything
        raise InputError(Problem(_why_failed(_root_cause(error), address), file=str(address))) from None


def _root_cause(error: BaseException) -> BaseException:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error


def _why_failed(cause: BaseException, address: OciAddress) -> str:
    """Only the system's own errors are quoted. The others may hold a header, or a signed URL."""
    if isinstance(cause, ssl.SSLCertVerificationError):
        place = docker_config.config_file().parent / "certs.d" / address.host / "ca.crt"
        return f"the registry's certificate is not trusted ({cause.verify_message}): put its CA in {place}"
    if isinstance(cause, ssl.SSLError):
        return f"TLS with the registry fails ({cause.reason}), and plain HTTP is only for loopback"
    if isinstance(cause, OSError) and not isinstance(cause, requests.RequestException):
        why = "it does not answer" if isinstance(cause, TimeoutError) else cause.strerror
        return f"the registry cannot be reached: {why or 'the connection failed'}"
    return f"the registry's answer cannot be understood ({type(cause).__name__})"
