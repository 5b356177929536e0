"""Read-only requests to the members that spec.join names."""

import asyncio
import re
import ssl
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace

from reconciler.driver import Cluster, NotYet, Resource, Unreachable
from reconciler.etcd.client import queries
from reconciler.etcd.client.endpoint import client_context, old_endpoint
from reconciler.etcd.client.gateway import connect
from reconciler.etcd.names import address_in, pod_at
from reconciler.etcd.state.facts import Facts, Handshake, OldEndpoint, TlsFault
from reconciler.manifests.kinds import POD
from reconciler.manifests.objects import Manifest, is_being_deleted
from reconciler.manifests.pem import KeyPair

_SECONDS = 6
# How long a server gets to refuse a certificate, where that comes after the handshake.
_REFUSAL_SECONDS = 2
# etcd probes each peer's URL, and adds the time to this sum, which stays 0 until a probe succeeds.
_PROBED = re.compile(
    r'(?m)^etcd_network_peer_round_trip_time_seconds_sum\{[^}]*To="([0-9a-f]+)"[^}]*\} [0.]*[1-9]'
)


async def ask_all(
    resource: Resource, cluster: Cluster, facts: Facts, urls: Sequence[str], *, is_checking: bool
) -> tuple[OldEndpoint, ...]:
    asked = await asyncio.gather(*(_ask(resource, cluster, facts, url) for url in urls))
    if is_checking:
        asked = await asyncio.gather(*(_with_peer_handshake(cluster, facts, item) for item in asked))
    passwords = facts.passwords
    if passwords and passwords.wanted and (is_checking or passwords.wanted != passwords.in_use):
        for index, item in enumerate(asked):
            if item.answer and item.answer.is_auth_on and item.answer.leader_id and item.answer.members:
                asked[index] = await _with_login(cluster, facts, item, passwords.wanted)
                break
    return tuple(asked)


async def _ask(resource: Resource, cluster: Cluster, facts: Facts, url: str) -> OldEndpoint:
    if (name := pod_at(resource, url)) is None:
        return OldEndpoint(url, error=f"it names no pod in the namespace {resource.namespace}")
    pod = await cluster.get(POD, name)
    if pod is None or is_being_deleted(pod):
        return OldEndpoint(url, error=f"the pod {name} {'is stopping' if pod else 'does not exist'}")
    seen = OldEndpoint(url, pod)
    endpoint = old_endpoint(facts, seen)
    # Without this, root's password would be sent in plain text.
    if url.startswith("https") and endpoint.client is None:
        return replace(seen, error="there is no certificate to ask it with")
    try:
        return replace(seen, answer=await queries.ask(cluster, endpoint, for_certificate=False))
    except NotYet as error:
        return replace(seen, error=str(error))
    except Unreachable as error:
        seen = replace(seen, error=str(error))
    if endpoint.client is None or "no answer" in seen.error:
        return seen
    return replace(seen, as_client=await _shake(cluster, pod, url, endpoint.client, endpoint.authorities))


async def with_peers_reached(cluster: Cluster, facts: Facts, seen: OldEndpoint) -> OldEndpoint:
    if seen.answer:
        with suppress(Unreachable):
            async with connect(cluster, old_endpoint(facts, seen), _SECONDS) as gateway:
                return replace(seen, reaches=frozenset(_PROBED.findall(await gateway.metrics())))
    return seen


async def _with_login(cluster: Cluster, facts: Facts, seen: OldEndpoint, password: str) -> OldEndpoint:
    with suppress(Unreachable, NotYet):
        async with connect(cluster, old_endpoint(facts, seen), 2 * _SECONDS) as gateway:
            return replace(seen, takes_password=await gateway.token_for("root", password) is not None)
    return seen


async def _with_peer_handshake(cluster: Cluster, facts: Facts, seen: OldEndpoint) -> OldEndpoint:
    """Greets the member as ours would, which tries each side's trust in the other."""
    in_use, url = facts.tls.in_use if facts.tls else None, seen.peer_url
    if not (in_use and url.startswith("https") and address_in(url)):
        return seen
    return replace(seen, as_peer=await _shake(cluster, seen.pod, url, in_use.member, in_use.authorities))


async def _shake(cluster: Cluster, pod: Manifest, url: str, pair: KeyPair, authorities: str) -> Handshake:
    """TLS 1.2 is tried first, as its handshake ends only once the server has accepted our certificate."""
    context = client_context.__wrapped__(pair, authorities)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    outcome = await _shake_with(cluster, pod, url, context)
    if outcome.detail == "TLSV1_ALERT_PROTOCOL_VERSION":
        return await _shake_with(cluster, pod, url, client_context(pair, authorities))
    return outcome


async def _shake_with(cluster: Cluster, pod: Manifest, url: str, context: ssl.SSLContext) -> Handshake:
    name, port = address_in(url) or ("", 0)
    try:
        async with asyncio.timeout(_SECONDS), cluster.dial(pod, port) as target:
            reader, writer = await asyncio.open_connection(*target, ssl=context, server_hostname=name)
            with closing(writer):
                session = writer.get_extra_info("ssl_object")
                certificate = ssl.DER_cert_to_PEM_cert(session.getpeercert(binary_form=True))
                if session.version() == "TLSv1.3":
                    with suppress(TimeoutError):
                        await asyncio.wait_for(reader.read(1), _REFUSAL_SECONDS)
                return Handshake(certificate=certificate)
    except ssl.SSLCertVerificationError as error:
        return Handshake(TlsFault.NOT_TRUSTED, error.verify_message)
    except ssl.SSLError as error:
        reason = str(error.reason)
        return Handshake(TlsFault.REFUSES_OURS if "ALERT" in reason else TlsFault.NO_TLS, reason)
    except (Unreachable, OSError):
        return Handshake(TlsFault.NO_CONNECTION)
