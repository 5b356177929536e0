"""The provider `auto`: a CA of the cluster's own, and certificates from it."""

from collections.abc import Sequence
from dataclasses import asdict

from reconciler.etcd.actions import Step, WriteSecret
from reconciler.etcd.records import PREFIX
from reconciler.etcd.secrets import SecretWrite, text_in
from reconciler.etcd.survey import Survey
from reconciler.etcd.tls.certificates import Request, is_whole, issue, issuers, summary
from reconciler.etcd.tls.secrets import ISSUED_FOR, KeyPair, TlsSecrets, bundle, ca_name
from reconciler.etcd.tls.trust import is_accepted_by_all
from reconciler.manifests.objects import Manifest, annotation, digest

_RENEW_AT_SHARE_LEFT = 1 / 3
# On the headless Service. The templates list them, as only they know the cluster's domain.
_NAMES = PREFIX + "certificate-names"


def is_foreign(found: Survey, secret: Manifest | None) -> bool:
    if secret is None:
        return False
    return not found.resource.labels.items() <= secret["metadata"].get("labels", {}).items()


def issue_next(found: Survey, tls: TlsSecrets, desired: Sequence[Manifest]) -> Step | None:
    resource, settings, now = found.resource, tls.settings, found.facts.now
    if any(is_foreign(found, secret) for secret in (tls.ca, tls.member, tls.client)):
        return None
    organizations = settings.config.get("organizations") or ["etcd"]
    ca = KeyPair.read(tls.ca)
    if ca is None or _is_due(ca, now):
        request = Request(settings.ca_validity, organizations, f"{resource.name[:40]} CA {now:.0f}")
        return _write(found, ca_name(resource), tls.ca, request, None, "CAIssued")
    listed = next(filter(None, (annotation(item, _NAMES) for item in desired)), "")
    addresses = ["127.0.0.1", *settings.config.get("altNames", {}).get("ipAddresses", ())]
    usages, common_name = ["server auth", "client auth"], settings.config.get("commonName")
    request = Request(settings.validity, organizations, common_name, listed.split(), addresses, usages)
    if _needs_issuing(tls.member, request, ca, now):
        return _write(found, settings.member_secret, tls.member, request, ca, "CertificateIssued")
    return _issue_for_clients(found, tls, ca, organizations)


def _issue_for_clients(
    found: Survey, tls: TlsSecrets, ca: KeyPair, organizations: Sequence[str]
) -> Step | None:
    """Applications mount this Secret, so at every moment it must fit the members as they are."""
    now, name = found.facts.now, tls.settings.client_secret
    authorities = bundle([tls.in_use.authorities if tls.in_use else "", tls.wanted_authorities])
    # With authentication on, etcd's gateway refuses a client certificate that has a common name.
    request = Request(tls.settings.validity, organizations, usages=["client auth"])
    current, member = KeyPair.read(tls.client), KeyPair.read(tls.member)
    is_useless = current is None or _is_due(current, now, share_left=0)
    may_switch = is_useless or (member is not None and is_accepted_by_all(found.facts, member))
    if may_switch and _needs_issuing(tls.client, request, ca, now):
        return _write(found, name, tls.client, request, ca, "CertificateIssued", authorities)
    if text_in(tls.client, "ca.crt") == authorities or tls.in_use is None:
        return None
    write = SecretWrite(found.resource, name, tls.client, lambda: {"ca.crt": authorities})
    return WriteSecret(
        reason="ClientTrustUpdated", message=f"updated the CAs in the Secret {name}", write=write
    )


def _is_due(pair: KeyPair, now: float, share_left: float = _RENEW_AT_SHARE_LEFT) -> bool:
    known = summary(pair.certificate)
    return known is None or not is_whole(pair) or known.share_left(now) < share_left


def _needs_issuing(secret: Manifest | None, request: Request, ca: KeyPair, now: float) -> bool:
    pair = KeyPair.read(secret)
    return (
        secret is None
        or pair is None
        or _is_due(pair, now)
        or not issuers(pair.certificate, ca.certificate)
        or not issuers(pair.certificate, text_in(secret, "ca.crt"))
        or annotation(secret, ISSUED_FOR) != digest(asdict(request))
    )


def _write(
    found: Survey,
    name: str,
    seen: Manifest | None,
    request: Request,
    ca: KeyPair | None,
    reason: str,
    further_authorities: str = "",
) -> Step:
    def make_entries() -> dict[str, str]:
        pair = issue(request, ca, found.facts.now)
        return pair.entries() | {"ca.crt": bundle([(ca or pair).certificate, further_authorities])}

    return WriteSecret(
        reason=reason,
        message=f"issued {'a certificate' if ca else 'a CA'} in the Secret {name}",
        write=SecretWrite(found.resource, name, seen, make_entries, {ISSUED_FOR: digest(asdict(request))}),
        needs_objects_applied=False,
    )
