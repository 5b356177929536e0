"""Makes and reads X.509 certificates. This is slow to import, so only what uses TLS loads it."""

import ipaddress
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from reconciler.manifests.pem import KeyPair, split_pem

_PEM, _PKCS8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
_USAGES = {"server auth": ExtendedKeyUsageOID.SERVER_AUTH, "client auth": ExtendedKeyUsageOID.CLIENT_AUTH}
# For clocks that are behind ours.
_BACKDATE_SECONDS = 300
_UNREADABLE = (ValueError, TypeError, UnsupportedAlgorithm)


@dataclass(frozen=True)
class CertificateRequest:
    seconds: int
    organizations: Sequence[str]
    common_name: str | None = None
    names: Sequence[str] = ()
    addresses: Sequence[str] = ()
    # None for a CA.
    usages: Sequence[str] | None = None


@dataclass(frozen=True)
class CertificateSummary:
    not_before: float
    not_after: float
    common_name: str
    # Host names and IP addresses.
    names: tuple[str, ...]
    usages: tuple[str, ...]
    is_ca: bool

    def share_left(self, now: float) -> float:
        return (self.not_after - now) / max(1, self.not_after - self.not_before)

    def covers(self, host: str) -> bool:
        return host in self.names or "*." + host.partition(".")[2] in self.names


def issue(request: CertificateRequest, signer: KeyPair | None, now: float) -> KeyPair:
    key = ec.generate_private_key(ec.SECP256R1())
    parts = [(NameOID.ORGANIZATION_NAME, name) for name in request.organizations]
    parts += [(NameOID.COMMON_NAME, request.common_name)] if request.common_name else []
    subject = x509.Name([x509.NameAttribute(*part) for part in parts])
    signing_key = serialization.load_pem_private_key(signer.key.encode(), None) if signer else key
    assert isinstance(signing_key, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey)
    builder = x509.CertificateBuilder(
        issuer_name=_load(signer.certificate).subject if signer else subject,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime.fromtimestamp(now - min(_BACKDATE_SECONDS, request.seconds / 10), UTC),
        not_valid_after=datetime.fromtimestamp(now + request.seconds, UTC),
    )
    is_ca = request.usages is None
    key_usage = x509.KeyUsage(True, False, False, False, False, is_ca, is_ca, False, False)
    builder = builder.add_extension(x509.BasicConstraints(is_ca, 0 if is_ca else None), critical=True)
    builder = builder.add_extension(key_usage, critical=True)
    names: list[x509.GeneralName] = [x509.DNSName(name) for name in request.names]
    names += [x509.IPAddress(ipaddress.ip_address(address)) for address in request.addresses]
    extensions: list[x509.ExtensionType] = [
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signing_key.public_key()),
        *([x509.SubjectAlternativeName(names)] if names else []),
        *([x509.ExtendedKeyUsage([_USAGES[usage] for usage in request.usages])] if request.usages else []),
    ]
    for extension in extensions:
        builder = builder.add_extension(extension, critical=False)
    return KeyPair(
        builder.sign(signing_key, hashes.SHA256()).public_bytes(_PEM).decode(),
        key.private_bytes(_PEM, _PKCS8, serialization.NoEncryption()).decode(),
    )


def _load(pem: str) -> x509.Certificate:
    return x509.load_pem_x509_certificate(pem.encode())


@lru_cache(maxsize=1024)
def summary(pem: str) -> CertificateSummary | None:
    """Describes the first certificate in a PEM text. None if that cannot be read."""
    names: Sequence[str] = ()
    usages, is_ca = tuple(_USAGES), False
    try:
        certificate = _load(pem)
        for extension in certificate.extensions:
            if isinstance(value := extension.value, x509.SubjectAlternativeName):
                addresses = map(str, value.get_values_for_type(x509.IPAddress))
                names = [*value.get_values_for_type(x509.DNSName), *addresses]
            elif isinstance(value, x509.ExtendedKeyUsage):
                usages = tuple(usage for usage, oid in _USAGES.items() if oid in value)
            elif isinstance(value, x509.BasicConstraints):
                is_ca = value.ca
    except _UNREADABLE:
        return None
    return CertificateSummary(
        not_before=certificate.not_valid_before_utc.timestamp(),
        not_after=certificate.not_valid_after_utc.timestamp(),
        common_name="".join(
            str(part.value) for part in certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)
        ),
        names=tuple(names),
        usages=usages,
        is_ca=is_ca,
    )


@lru_cache(maxsize=1024)
def key_matches(pair: KeyPair) -> bool:
    """The key can be read, and is the certificate's."""
    with suppress(*_UNREADABLE):
        key = serialization.load_pem_private_key(pair.key.encode(), None)
        return bool(key.public_key() == _load(pair.certificate).public_key())
    return False


@lru_cache(maxsize=1024)
def issuers(chain: str, authorities: str) -> frozenset[str]:
    """Those of the authorities that vouch for the chain's first certificate."""
    vouching: set[str] = set()
    links = split_pem(chain)
    for link, above in zip(links, [*links[1:], None], strict=False):
        vouching |= {authority for authority in split_pem(authorities) if _is_issued_by(link, authority)}
        if above is None or not _is_issued_by(link, above):
            break
    return frozenset(vouching)


def _is_issued_by(certificate: str, issuer: str) -> bool:
    with suppress(InvalidSignature, *_UNREADABLE):
        _load(certificate).verify_directly_issued_by(_load(issuer))
        return True
    return False
