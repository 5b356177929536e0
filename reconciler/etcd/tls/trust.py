"""Which pods accept which certificates. Each pod lists the CAs that it trusts in its own annotation."""

from reconciler.etcd.state.facts import Facts
from reconciler.manifests.pem import KeyPair


def _accepts(trust: str | None, pair: KeyPair) -> bool:
    from reconciler.manifests.certificates import issuers

    return bool(issuers(pair.certificate, trust or ""))


def is_accepted_by_all(facts: Facts, pair: KeyPair) -> bool:
    """Every pod trusts this certificate, including any that the StatefulSet is about to create."""
    trusts = [pod.trust for pod in facts.pods.values()]
    if facts.workload and facts.workload.replicas:
        if not facts.workload.is_observed:
            return False
        trusts.append(facts.workload.trust)
    return all(_accepts(trust, pair) for trust in trusts)


def is_changing_ca(facts: Facts) -> bool:
    """The provider's certificates come from another CA than those in use."""
    from reconciler.manifests.certificates import issuers

    tls = facts.tls
    member, client = (KeyPair.read(tls.member), KeyPair.read(tls.client)) if tls else (None, None)
    if not (tls and member and client):
        return False
    if (in_use := tls.in_use) is None:
        return not is_accepted_by_all(facts, member)
    return not all(
        issuers(old.certificate, in_use.authorities) & issuers(new.certificate, in_use.authorities)
        for old, new in ((in_use.member, member), (in_use.client, client))
    )


def is_cut_off(facts: Facts, ordinal: int) -> bool:
    """The pod does not trust its peers' certificate, as happens when every Secret was lost at once."""
    in_use = facts.tls.in_use if facts.tls else None
    return in_use is not None and not _accepts(facts.pods[ordinal].trust, in_use.member)
