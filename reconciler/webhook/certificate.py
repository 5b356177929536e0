"""Which certificates the Secret holds, the API server trusts, and a replica presents. Pure.

A new certificate is trusted before any replica presents it, and the old one is trusted for longer
than any replica presents it. So the replicas need not agree on the moment at which they change over.
"""

from collections.abc import Sequence
from typing import NamedTuple

from reconciler.manifests.certificates import CertificateRequest, issue, issuers, key_matches, summary
from reconciler.manifests.names import FIELD_MANAGER
from reconciler.manifests.objects import Manifest
from reconciler.manifests.pem import KeyPair, bundle
from reconciler.manifests.secrets import encode, text_in

VALID_SECONDS = 365 * 86_400
_RENEWED_WITH_SHARE_LEFT = 1 / 3
# How long a certificate stays trusted after it has vanished from the Secret. Replicas may still present it.
OVERLAP_SECONDS = 3600
# Of the Secret's keys, the newest first.
_PREFIXES = ("", "previous-")


class Certificate(NamedTuple):
    pair: KeyPair
    # It has signed only this certificate, and its key was thrown away.
    authority: str
    not_before: float
    not_after: float

    def is_trusted_by(self, authorities: str) -> bool:
        return bool(issuers(self.pair.certificate, authorities))


def _usable(pair: KeyPair | None, authority: str, host: str, now: float) -> Certificate | None:
    facts = summary(pair.certificate) if pair else None
    if not (pair and facts and facts.covers(host) and now < facts.not_after and key_matches(pair)):
        return None
    certificate = Certificate(pair, authority, facts.not_before, facts.not_after)
    return certificate if certificate.is_trusted_by(authority) else None


def stored_in(secret: Manifest | None, host: str, now: float) -> list[Certificate]:
    """Those that can be used, the newest first."""
    found = (
        _usable(KeyPair.read(secret, f"{prefix}tls"), text_in(secret, f"{prefix}ca.crt"), host, now)
        for prefix in _PREFIXES
    )
    return [certificate for certificate in found if certificate]


def needs_renewal(stored: Sequence[Certificate], now: float) -> bool:
    if not stored:
        return True
    newest = stored[0]
    return newest.not_after - now < (newest.not_after - newest.not_before) * _RENEWED_WITH_SHARE_LEFT


def renewed_data(stored: Sequence[Certificate], host: str, now: float) -> dict[str, str]:
    """The Secret's data with a new certificate, and the newest of those that it had."""
    signer = issue(CertificateRequest(VALID_SECONDS, [FIELD_MANAGER], "webhook CA"), None, now)
    request = CertificateRequest(VALID_SECONDS, [FIELD_MANAGER], names=[host], usages=["server auth"])
    kept = [(issue(request, signer, now), signer.certificate), *((old.pair, old.authority) for old in stored)]
    return {
        prefix + key: encode(text)
        for prefix, (pair, authority) in zip(_PREFIXES, kept, strict=False)
        for key, text in (pair.entries() | {"ca.crt": authority}).items()
    }


def to_trust(stored: Sequence[Certificate], trusted: str, now: float) -> str:
    """The next caBundle, where `trusted` is the present one."""
    is_changing_over = now < stored[0].not_before + OVERLAP_SECONDS
    return bundle([*(certificate.authority for certificate in stored), trusted * is_changing_over])


def to_present(stored: Sequence[Certificate], presented: Certificate | None, trusted: str) -> Certificate:
    """`trusted` is the caBundle as it was a while ago, so that every API server has it by now."""
    candidates = [*stored, *filter(None, [presented])]
    return next((item for item in candidates if item.is_trusted_by(trusted)), stored[-1])
