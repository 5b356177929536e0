"""A declared user's client certificate. Where the provider can issue one, it logs in as that user."""

from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.tls_secrets import CertificatesInUse, TlsSecrets, UserCertificate
from reconciler.etcd.state.users import UserSecrets, declared_users
from reconciler.etcd.tls import auto
from reconciler.etcd.tls.checks import share_left
from reconciler.etcd.tls.trust import is_accepted_by_all
from reconciler.manifests.certificates import CertificateRequest, issue, issuers, key_matches, summary
from reconciler.manifests.pem import KeyPair


def certificate(
    state: ClusterState, tls: TlsSecrets, in_use: CertificatesInUse, user: str, held: UserSecrets
) -> UserCertificate | None:
    """None while the provider has none. One that works is replaced only by one that every member accepts."""
    current, authorities = KeyPair.read(held.own), {"ca.crt": in_use.authorities}
    works = bool(current and key_matches(current) and share_left(state, current, in_use.authorities) > 0)
    source = {"auto": KeyPair.read(tls.ca), "cert-manager": KeyPair.read(held.issued)}.get(
        tls.settings.provider or "", in_use.client
    )
    if source is None or not key_matches(source) or (works and not is_accepted_by_all(state.facts, source)):
        return UserCertificate(authorities) if works else None
    if tls.settings.provider != "auto":
        return UserCertificate(authorities | source.entries())
    known = summary(current.certificate) if current else None
    is_ours = (
        current and known and known.common_name == user and issuers(current.certificate, source.certificate)
    )
    if current and is_ours and not auto.is_due(current, state.facts.now):
        return UserCertificate(authorities)
    request = CertificateRequest(tls.settings.validity, auto.organizations(tls), user, usages=["client auth"])
    return UserCertificate(authorities, lambda: issue(request, source, state.facts.now).entries())


def relying_on_an_old_ca(state: ClusterState, tls: TlsSecrets) -> list[str]:
    held = state.facts.user_secrets or {}
    pairs = {name: KeyPair.read(held[name].own) for name in declared_users(state.resource) if name in held}
    return [
        name for name, pair in pairs.items() if pair and not issuers(pair.certificate, tls.wanted_authorities)
    ]
