"""Builds a member's connection settings."""

import secrets
import ssl
import tempfile
from dataclasses import dataclass
from functools import lru_cache

from reconciler.driver import Resource
from reconciler.etcd.names import CLIENT_PORT, address_in, host_name
from reconciler.etcd.state.facts import Facts, OldEndpoint, Passwords
from reconciler.manifests.objects import Manifest
from reconciler.manifests.pem import KeyPair

# The cheapest request that needs a login where authentication is on.
LOCAL_READ = {"key": "AA==", "serializable": True, "keys_only": True}


@dataclass(frozen=True, repr=False)
class MemberEndpoint:
    """The pod, credentials and CAs for a connection to one member."""

    pod: Manifest
    host_name: str
    passwords: Passwords
    # A command is sent only if this member answers, as a pod's address can pass to another.
    member_id: str | None = None
    client: KeyPair | None = None
    authorities: str = ""
    port: int = CLIENT_PORT


def member_endpoint(resource: Resource, facts: Facts, ordinal: int) -> MemberEndpoint:
    pod, answer = facts.pods[ordinal], facts.answers.get(ordinal)
    in_use = facts.tls.in_use if facts.tls and pod.trust is not None else None
    return MemberEndpoint(
        pod=pod.manifest,
        host_name=host_name(resource, ordinal),
        passwords=facts.passwords or Passwords(),
        member_id=answer.member_id if answer else None,
        client=in_use.client if in_use else None,
        authorities=in_use.authorities if in_use else "",
    )


def old_endpoint(facts: Facts, seen: OldEndpoint) -> MemberEndpoint:
    host, port = address_in(seen.url) or ("", CLIENT_PORT)
    in_use = facts.tls.in_use if facts.tls and seen.url.startswith("https") else None
    return MemberEndpoint(
        pod=seen.pod,
        host_name=host,
        passwords=facts.passwords or Passwords(),
        member_id=seen.answer.member_id if seen.answer else None,
        client=in_use.client if in_use else None,
        authorities=in_use.authorities if in_use else "",
        port=port,
    )


@lru_cache(maxsize=256)
def client_context(client: KeyPair, authorities: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=authorities)
    # Trust a listed CA even if it is an intermediate, as etcd does.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    # Python loads a key only from a file, so the key is encrypted before it touches the disk.
    password = secrets.token_hex().encode()
    with tempfile.NamedTemporaryFile() as file:
        file.write(client.certificate.encode() + b"\n" + _encrypted_key(client, password))
        file.flush()
        context.load_cert_chain(file.name, password=password)
    return context


def _encrypted_key(pair: KeyPair, password: bytes) -> bytes:
    from cryptography.hazmat.primitives import serialization  # slow to import, and only TLS needs it

    key = serialization.load_pem_private_key(pair.key.encode(), None)
    encryption = serialization.BestAvailableEncryption(password)
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
