"""Mutual TLS: the next step for a cluster's certificates, and their status.

Certificates come from a provider's Secrets. The pods mount a copy, which changes only when every member
trusts the new certificate's CA, because etcd reads its CAs only at start.

`cryptography` is slow to import, so the modules that need it are imported only for a cluster with TLS.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from reconciler.driver import Condition, State
from reconciler.etcd.actions.objects import Step
from reconciler.etcd.diagnosis import Verdict
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.tls_secrets import TlsSecrets, UserCertificate
from reconciler.etcd.state.users import UserSecrets
from reconciler.manifests.objects import Manifest


def _secrets(state: ClusterState) -> TlsSecrets | None:
    return state.facts.tls if state.is_tls and "tls" in state.spec else None


def has_certificates(state: ClusterState) -> bool:
    tls = _secrets(state)
    return tls is None or tls.in_use is not None


def next_step(state: ClusterState, desired: Sequence[Manifest]) -> Step | None:
    if (tls := _secrets(state)) is None:
        return None
    from reconciler.etcd.tls import rotation

    return rotation.next_step(state, tls, desired)


def user_certificate(state: ClusterState, user: str, held: UserSecrets) -> UserCertificate | None:
    """None while there is none to give."""
    if (tls := _secrets(state)) is None:
        return UserCertificate()
    from reconciler.etcd.tls import users

    return users.certificate(state, tls, tls.in_use, user, held) if tls.in_use else None


@dataclass(frozen=True)
class TlsReport:
    condition: Condition | None = None
    # Set while the certificates keep the cluster from being Ready.
    verdict: Verdict | None = None


def report(state: ClusterState) -> TlsReport:
    if (tls := _secrets(state)) is None or not (state.size or tls.in_use):
        return TlsReport()
    from reconciler.etcd.tls import checks, users

    if problem := checks.why_cannot_write(state, tls) or checks.certificate_problem(state, tls):
        return _not_ready(State.STALLED, "CertificateInvalid", problem)
    if missing := checks.missing_secrets(tls):
        return _not_ready(State.WAITING, "CertificateMissing", missing)
    if tls.has_old_ca:
        message = "the old and the new CA are both trusted: restart the clients that load their CAs only once"
        if behind := users.relying_on_an_old_ca(state, tls):
            message += f". The old one stays until these users have new certificates: {', '.join(behind)}"
        return TlsReport(Condition("CertificatesReady", True, "RotatingCA", message))
    return TlsReport(Condition("CertificatesReady", True, "InUse"))


def _not_ready(readiness: State, reason: str, message: str) -> TlsReport:
    return TlsReport(Condition("CertificatesReady", False, reason, message), (readiness, reason, message))
