"""Keeps the webhook's certificate in its Secret, and its rules and caBundle in its configuration."""

import asyncio
import logging
import ssl
import time
from collections.abc import Callable, Sequence

from reconciler.kube.backoff import backoff, jittered
from reconciler.kube.client import Client
from reconciler.kube.errors import with_remedy
from reconciler.kube.tls import load_key_pair
from reconciler.manifests.api_error import ApiError
from reconciler.manifests.kinds import SECRET, VALIDATING_WEBHOOKS
from reconciler.manifests.names import FIELD_MANAGER
from reconciler.manifests.objects import Manifest, dig
from reconciler.manifests.secrets import decode, encode
from reconciler.packs.install.webhook import WebhookService
from reconciler.packs.pack import Pack
from reconciler.webhook import certificate, configuration
from reconciler.webhook.certificate import Certificate

log = logging.getLogger(__name__)

# The two objects are polled, as a watch would need the right to list their kinds.
_POLL_SECONDS = 30
# How often it looks whether the packs or the leader have changed. That takes no request.
_GLANCE_SECONDS = 0.5
_MAX_CONFLICTS = 5
_MANAGED_BY = "app.kubernetes.io/managed-by"


class NotRegistered(Exception):
    """The API server cannot be told to call the webhook. The text says why."""


class Registration:
    def __init__(
        self,
        client: Client,
        service: WebhookService,
        namespaces: Sequence[str],
        packs: Callable[[], Sequence[Pack]],
        is_leading: Callable[[], bool],
    ) -> None:
        self._client, self._service, self._namespaces = client, service, namespaces
        self._packs, self._is_leading = packs, is_leading
        # Each handshake takes the certificate that was loaded last.
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.presented: Certificate | None = None
        # Why the last attempt failed, or nothing. None before the first one.
        self.problem: str | None = None
        # The API server has answered. Even a refusal counts, as nothing else needs the webhook.
        self.has_tried = False
        # The caBundle as the last attempt left it, and when this replica first saw it so.
        self._trusted: tuple[str, float] | None = None

    async def run(self) -> None:
        # Until there are packs, the rules are unknown, and not empty.
        while not self._packs():  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        failures = 0
        while True:
            wanted = self._wanted()
            self._report(await self._attempt())
            failures = failures + 1 if self.problem else 0
            delay = backoff(failures, 0.5, _POLL_SECONDS) if failures else jittered(_POLL_SECONDS)
            due = time.monotonic() + delay
            while time.monotonic() < due and self._wanted() == wanted:  # noqa: ASYNC110
                await asyncio.sleep(_GLANCE_SECONDS)

    def _wanted(self) -> tuple[Manifest, bool]:
        return configuration.webhook(self._service, self._packs(), self._namespaces), self._is_leading()

    def _report(self, problem: str) -> None:
        if problem and problem != self.problem:
            log.warning(
                "the webhook may not be called, and resources are then admitted unchecked: %s", problem
            )
        elif problem != self.problem:
            log.info("the webhook is registered in %s", self._service.configuration)
        self.problem = problem

    async def _attempt(self, conflicts: int = 0) -> str:
        problem = ""
        try:
            await self.sync(time.time())
        except ApiError as error:
            # Another replica wrote first, and the next round takes what it wrote.
            if error.code == 409 and conflicts < _MAX_CONFLICTS:
                return await self._attempt(conflicts + 1)
            if error.code == 0:
                return str(error)
            hint = f"; reconciler rbac --webhook-service {self._service.name} prints all that it needs"
            problem = with_remedy(error) + hint * (error.code == 403)
        except NotRegistered as error:
            problem = str(error)
        except Exception as error:  # the loop must go on; the text is left out, as it may hold a key
            problem = f"keeping its certificate failed with {type(error).__name__}"
        self.has_tried = True
        return problem

    async def sync(self, now: float) -> None:
        """Raises ApiError or NotRegistered."""
        # It is read before the Secret, so that no replica can replace a newer caBundle with an older one.
        live: Manifest | Exception
        try:
            live = await self._configuration()
        except (ApiError, NotRegistered) as error:
            live = error
        stored = await self._certificates(now)
        if isinstance(live, Exception):
            self._present(self.presented or stored[-1])
            raise live
        entries = live.get("webhooks") or []
        trusted = "".join(decode(dig(entry, "clientConfig", "caBundle", default="")) for entry in entries)
        self._present(certificate.to_present(stored, self.presented, self._settled(trusted, stored, now)))
        # Replicas have different packs during an update, and would undo each other's rules.
        own, is_leading = self._wanted()
        bundle = {"caBundle": encode(certificate.to_trust(stored, trusted, now))}
        wanted = [
            entry | {"clientConfig": entry["clientConfig"] | bundle}
            for entry in ([own] if is_leading or not entries else entries)
        ]
        if _without_empty(wanted) != _without_empty(entries):
            await self._client.merge_patch(live, {"webhooks": wanted})

    def _settled(self, trusted: str, stored: Sequence[Certificate], now: float) -> str:
        """Leaves the newest authority out until all API servers can be taken to have seen it."""
        if self._trusted is None or self._trusted[0] != trusted:
            self._trusted = trusted, now
        others = trusted.replace(stored[0].authority, "")
        is_settled = now - self._trusted[1] >= _POLL_SECONDS / 2 or self.presented == stored[0]
        return trusted if is_settled or not others else others

    async def _configuration(self) -> Manifest:
        name = self._service.configuration
        if live := await self._client.get(VALIDATING_WEBHOOKS, "", name):
            return live
        raise NotRegistered(f"there is no {VALIDATING_WEBHOOKS.name} {name}: create it, with no webhooks")

    async def _certificates(self, now: float) -> list[Certificate]:
        """Each write names the version that was read, so of several replicas only one succeeds."""
        service = self._service
        secret = await self._client.get(SECRET, service.namespace, service.secret)
        stored = certificate.stored_in(secret, service.host, now)
        if not certificate.needs_renewal(stored, now):
            return stored
        if secret and dig(secret, "metadata", "labels", _MANAGED_BY) != FIELD_MANAGER:
            raise NotRegistered(
                f"the Secret {service.secret} in {service.namespace} is not the reconciler's, and has no "
                f"lasting certificate for {service.host}: delete it, or choose another --webhook-service"
            )
        body = {
            "apiVersion": SECRET.api_version,
            "kind": SECRET.name,
            "metadata": {
                "name": service.secret,
                "namespace": service.namespace,
                "labels": {_MANAGED_BY: FIELD_MANAGER},
            },
            "data": certificate.renewed_data(stored, service.host, now),
        }
        written = await self._client.apply(body, secret)
        log.info("stored a new certificate for the webhook in the Secret %s", service.secret)
        return certificate.stored_in(written, service.host, now)

    def _present(self, chosen: Certificate) -> None:
        if chosen != self.presented:
            load_key_pair(self.tls, f"{chosen.pair.certificate}\n{chosen.pair.key}".encode())
            self.presented = chosen


def _without_empty(entries: Sequence[Manifest]) -> list[Manifest]:
    """The server leaves out an empty list of rules."""
    return [{key: value for key, value in entry.items() if value} for entry in entries]
