"""What `decide` asks about TLS. The code that needs `cryptography` is imported only if there is any."""

from collections.abc import Sequence

from reconciler.driver import Condition
from reconciler.etcd.actions.objects import Step
from reconciler.etcd.state.cluster import Survey
from reconciler.etcd.state.tls_secrets import TlsSecrets
from reconciler.manifests.objects import Manifest


def _secrets(found: Survey) -> TlsSecrets | None:
    return found.facts.tls if found.is_tls and "tls" in found.spec else None


def is_equipped(found: Survey) -> bool:
    tls = _secrets(found)
    return tls is None or tls.in_use is not None


def next_step(found: Survey, desired: Sequence[Manifest]) -> Step | None:
    if (tls := _secrets(found)) is None:
        return None
    from reconciler.etcd.tls import rotation

    return rotation.next_step(found, tls, desired)


def condition(found: Survey) -> Condition | None:
    if (tls := _secrets(found)) is None or not (found.size or tls.in_use):
        return None
    from reconciler.etcd.tls import checks

    if flaw := checks.obstacle(found, tls) or checks.flaw(found, tls):
        return Condition("CertificatesReady", False, "CertificateInvalid", flaw)
    if awaited := checks.awaited(tls):
        return Condition("CertificatesReady", False, "CertificateMissing", awaited)
    if tls.has_old_ca:
        message = "the old and the new CA are both trusted: restart the clients that load their CAs only once"
        return Condition("CertificatesReady", True, "RotatingCA", message)
    return Condition("CertificatesReady", True, "InUse")
