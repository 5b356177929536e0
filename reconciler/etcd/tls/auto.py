"""The provider `auto`: a CA of the cluster's own, and certificates from it."""

from collections.abc import Sequence

from reconciler.etcd.actions.objects import SecretWrite, Step, WriteSecret
from reconciler.etcd.names import advertised_hosts, is_ip_address
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.records import PREFIX
from reconciler.etcd.state.tls_secrets import ISSUED_FOR, TlsSecrets, ca_name
from reconciler.manifests.certificates import CertificateRequest, issue, issuers, key_matches, summary
from reconciler.manifests.objects import Manifest, annotation, digest
from reconciler.manifests.pem import KeyPair
from reconciler.manifests.secrets import text_in

_RENEW_AT_SHARE_LEFT = 1 / 3
_MAX_NAME_BYTES = 64
# An annotation of the headless Service with the certificate's DNS names. Only templates know the domain.
_NAMES = PREFIX + "certificate-names"


def config_error(config: Manifest) -> str | None:
    """A mistake in autoCfg that the CRD's schema cannot catch."""
    for address in config.get("altNames", {}).get("ipAddresses", ()):
        if not is_ip_address(address):
            return f"altNames.ipAddresses: {address} is no IP address: correct it"
    if any(
        len(name.encode()) > _MAX_NAME_BYTES
        for name in [config.get("commonName", ""), *config.get("organizations", ())]
    ):
        return f"commonName and each of organizations may have {_MAX_NAME_BYTES} bytes: shorten it"
    return None


def organizations(tls: TlsSecrets) -> list[str]:
    return list(tls.settings.config.get("organizations") or ["etcd"])


def issue_next(state: ClusterState, tls: TlsSecrets, desired: Sequence[Manifest]) -> Step | None:
    resource, settings, now = state.resource, tls.settings, state.facts.now
    ca = KeyPair.read(tls.ca)
    if ca is None or is_due(ca, now):
        request = CertificateRequest(
            settings.ca_validity, organizations(tls), f"{resource.name[:40]} CA {now:.0f}"
        )
        return _write(state, ca_name(resource), tls.ca, request, None)
    listed = next(filter(None, (annotation(item, _NAMES) for item in desired)), "")
    addresses = ["127.0.0.1", *settings.config.get("altNames", {}).get("ipAddresses", ())]
    addresses += advertised_hosts(resource)[1]
    usages, common_name = ["server auth", "client auth"], settings.config.get("commonName")
    request = CertificateRequest(
        settings.validity, organizations(tls), common_name, listed.split(), addresses, usages
    )
    if _needs_issuing(tls.member, request, ca, now):
        return _write(state, settings.member_secret, tls.member, request, ca)
    # With authentication on, etcd's gateway refuses a client certificate that has a common name.
    request = CertificateRequest(settings.validity, organizations(tls), usages=["client auth"])
    if _needs_issuing(tls.client, request, ca, now):
        return _write(state, settings.client_secret, tls.client, request, ca)
    return None


def is_due(pair: KeyPair, now: float) -> bool:
    known = summary(pair.certificate)
    return known is None or not key_matches(pair) or known.share_left(now) < _RENEW_AT_SHARE_LEFT


def _needs_issuing(secret: Manifest | None, request: CertificateRequest, ca: KeyPair, now: float) -> bool:
    pair = KeyPair.read(secret)
    return (
        secret is None
        or pair is None
        or is_due(pair, now)
        or not issuers(pair.certificate, ca.certificate)
        or not issuers(pair.certificate, text_in(secret, "ca.crt"))
        or annotation(secret, ISSUED_FOR) != _digest_of(request)
    )


def _digest_of(request: CertificateRequest) -> str:
    """This digest is stored on the Secret. Changing a key here would reissue every certificate."""
    return digest(
        {
            "seconds": request.seconds,
            "organizations": request.organizations,
            "common_name": request.common_name,
            "names": request.names,
            "addresses": request.addresses,
            "usages": request.usages,
        }
    )


def _write(
    state: ClusterState, name: str, seen: Manifest | None, request: CertificateRequest, ca: KeyPair | None
) -> Step:
    def make_entries() -> dict[str, str]:
        pair = issue(request, ca, state.facts.now)
        return pair.entries() | {"ca.crt": (ca or pair).certificate}

    return WriteSecret(
        reason="CertificateIssued" if ca else "CAIssued",
        message=f"issued {'a certificate' if ca else 'a CA'} in the Secret {name}",
        write=SecretWrite(state.resource, name, seen, make_entries, {ISSUED_FOR: _digest_of(request)}),
        needs_objects_applied=False,
    )
