"""What `decide` asks about TLS. The code that needs `cryptography` is imported only if there is any."""

from collections.abc import Sequence

from reconciler.driver import Condition
from reconciler.etcd.actions.objects import Step
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.tls_secrets import TlsSecrets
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


def condition(state: ClusterState) -> Condition | None:
    if (tls := _secrets(state)) is None or not (state.size or tls.in_use):
        return None
    from reconciler.etcd.tls import checks

    if problem := checks.why_cannot_write(state, tls) or checks.certificate_problem(state, tls):
        return Condition("CertificatesReady", False, "CertificateInvalid", problem)
    if awaited := checks.missing_secrets(tls):
        return Condition("CertificatesReady", False, "CertificateMissing", awaited)
    if tls.has_old_ca:
        message = "the old and the new CA are both trusted: restart the clients that load their CAs only once"
        return Condition("CertificatesReady", True, "RotatingCA", message)
    return Condition("CertificatesReady", True, "InUse")
