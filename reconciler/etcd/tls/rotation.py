"""Takes a provider's certificates into use: trust the new CA, present its certificates, drop the old one."""

from collections.abc import Sequence
from dataclasses import replace

from reconciler.etcd.actions.objects import SecretWrite, Step, WriteSecret
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState
from reconciler.etcd.state.tls_secrets import (
    CHANGED_AT,
    ISSUED_FOR,
    CertificatesInUse,
    TlsSecrets,
    copy_name,
    published_name,
)
from reconciler.etcd.tls import auto, users
from reconciler.etcd.tls.checks import (
    certificate_problem,
    is_published_by_the_user,
    missing_secrets,
    share_left,
    why_cannot_write,
)
from reconciler.etcd.tls.trust import is_accepted_by_all
from reconciler.manifests.certificates import issuers
from reconciler.manifests.objects import Manifest
from reconciler.manifests.pem import KeyPair, bundle, split_pem
from reconciler.manifests.secrets import text_in

# With less of its life left, a certificate is replaced though the overlap has not passed.
_URGENT_SHARE_LEFT = 0.1


def next_step(state: ClusterState, tls: TlsSecrets, desired: Sequence[Manifest]) -> Step | None:
    if why_cannot_write(state, tls):
        return None
    issuing = auto.issue_next(state, tls, desired) if tls.settings.provider == "auto" else None
    return issuing or _publish(state, tls) or _take_into_use(state, tls)


def _publish(state: ClusterState, tls: TlsSecrets) -> Step | None:
    """Copies the driver's own client certificate for applications, as the members always accept that one."""
    if tls.in_use is None or is_published_by_the_user(state, tls):
        return None
    name, entries = (
        published_name(state.resource),
        tls.in_use.client.entries() | {"ca.crt": tls.in_use.authorities},
    )
    if all(text_in(tls.published, key) == text for key, text in entries.items()):
        return None
    write = SecretWrite(state.resource, name, tls.published, lambda: entries, {ISSUED_FOR: "copy"})
    message = f"wrote the Secret {name} for applications"
    return WriteSecret(
        reason="ClientSecretWritten", message=message, write=write, needs_objects_applied=False
    )


def _take_into_use(state: ClusterState, tls: TlsSecrets) -> Step | None:
    member, client = KeyPair.read(tls.member), KeyPair.read(tls.client)
    if not (member and client) or missing_secrets(tls) or certificate_problem(state, tls):
        return None
    now = int(state.facts.now)
    if (in_use := tls.in_use) is None:
        running = [pod.trust or "" for pod in state.facts.pods.values()]
        first = CertificatesInUse(member, client, bundle([tls.wanted_authorities, *running]), now)
        return _copy(state, tls, first, "CertificatesInUse", "took the certificates into use")
    if (both := bundle([in_use.authorities, tls.wanted_authorities])) != in_use.authorities:
        wider = replace(in_use, authorities=both, changed_at=now)
        return _copy(state, tls, wider, "CATrusted", "added a CA to those that the members trust")
    if (renewed := _renewed(state, tls, in_use, member, client)) != in_use:
        return _copy(state, tls, renewed, "CertificatesInUse", "took new certificates into use")
    if (
        tls.has_old_ca
        and (in_use.member, in_use.client) == (member, client)
        and _may_drop(state, tls, in_use)
    ):
        narrower = replace(in_use, authorities=tls.wanted_authorities)
        return _copy(state, tls, narrower, "CADropped", "dropped an old CA from those that the members trust")
    return None


def _renewed(
    state: ClusterState, tls: TlsSecrets, in_use: CertificatesInUse, member: KeyPair, client: KeyPair
) -> CertificatesInUse:
    facts, authorities, result = state.facts, in_use.authorities, in_use
    if share_left(state, in_use.client, authorities) <= 0 or is_accepted_by_all(facts, client):
        result = replace(result, client=client)
    left = share_left(state, in_use.member, authorities)
    if left > 0 and not is_accepted_by_all(facts, member):
        return result
    if issuers(in_use.member.certificate, authorities) & issuers(member.certificate, authorities):
        return replace(result, member=member)
    # Before a join has begun, no member has presented the certificate that is in use.
    is_due = left < _URGENT_SHARE_LEFT or state.phase is ClusterPhase.CHECKING_JOIN
    if is_due or facts.now >= in_use.changed_at + tls.settings.overlap:
        return replace(result, member=member, changed_at=int(facts.now))
    return result


def _may_drop(state: ClusterState, tls: TlsSecrets, in_use: CertificatesInUse) -> bool:
    """The old CA may go once the overlap has passed and every member and user has a new certificate.

    The members themselves are asked, because the kubelet takes a while to update a mounted Secret.
    """
    presented = {state.answers[at].certificate if at in state.answers else None for at in state.facts.pods}
    has_passed = state.facts.now >= in_use.changed_at + tls.settings.overlap
    is_presented = all(split_pem(pem or "") == split_pem(in_use.member.certificate)[:1] for pem in presented)
    return has_passed and is_presented and not users.relying_on_an_old_ca(state, tls)


def _copy(state: ClusterState, tls: TlsSecrets, new: CertificatesInUse, reason: str, message: str) -> Step:
    entries = new.member.entries() | new.client.entries("client") | {"ca.crt": new.authorities}
    annotations = {CHANGED_AT: str(new.changed_at), ISSUED_FOR: "copy"}
    write = SecretWrite(state.resource, copy_name(state.resource), tls.copy, lambda: entries, annotations)
    return WriteSecret(reason=reason, message=message, write=write, needs_objects_applied=False)
