"""Takes a provider's certificates into use: trust the new CA, present its certificates, drop the old one."""

from collections.abc import Sequence
from dataclasses import replace

from reconciler.etcd.actions import Step, WriteSecret
from reconciler.etcd.names import host_name
from reconciler.etcd.secrets import SecretWrite
from reconciler.etcd.survey import Survey
from reconciler.etcd.tls import auto
from reconciler.etcd.tls.certificates import is_whole, issuers, summary
from reconciler.etcd.tls.secrets import CHANGED_AT, InUse, KeyPair, TlsSecrets, bundle, copy_name, split_pem
from reconciler.etcd.tls.trust import is_accepted_by_all
from reconciler.manifests.objects import Manifest

# With less of its life left, a certificate is replaced though the overlap has not passed.
_URGENT_SHARE_LEFT = 0.1


def next_step(found: Survey, tls: TlsSecrets, desired: Sequence[Manifest]) -> Step | None:
    if tls.settings.provider == "auto" and (step := auto.issue_next(found, tls, desired)):
        return step
    member, client = KeyPair.read(tls.member), KeyPair.read(tls.client)
    if not (member and client) or awaited(tls) or flaw(found, tls):
        return None
    now = int(found.facts.now)
    if (in_use := tls.in_use) is None:
        running = [pod.trust or "" for pod in found.facts.pods.values()]
        first = InUse(member, client, bundle([tls.wanted_authorities, *running]), now)
        return _copy(found, tls, first, "CertificatesInUse", "took the certificates into use")
    if (both := bundle([in_use.authorities, tls.wanted_authorities])) != in_use.authorities:
        wider = replace(in_use, authorities=both, changed_at=now)
        return _copy(found, tls, wider, "CATrusted", "added a CA to those that the members trust")
    if (renewed := _renewed(found, tls, in_use, member, client)) != in_use:
        return _copy(found, tls, renewed, "CertificatesInUse", "took new certificates into use")
    if (
        tls.has_old_ca
        and (in_use.member, in_use.client) == (member, client)
        and _may_drop(found, tls, in_use)
    ):
        narrower = replace(in_use, authorities=tls.wanted_authorities)
        return _copy(found, tls, narrower, "CADropped", "dropped an old CA from those that the members trust")
    return None


def _share_left(found: Survey, pair: KeyPair, authorities: str) -> float:
    """Of the life of a certificate, or of its CA if that is less."""

    def of(pem: str) -> float:
        known = summary(pem)
        return known.share_left(found.facts.now) if known else 0

    return min(of(pair.certificate), max(map(of, issuers(pair.certificate, authorities)), default=0))


def _renewed(found: Survey, tls: TlsSecrets, in_use: InUse, member: KeyPair, client: KeyPair) -> InUse:
    facts, authorities, result = found.facts, in_use.authorities, in_use
    if _share_left(found, in_use.client, authorities) <= 0 or is_accepted_by_all(facts, client):
        result = replace(result, client=client)
    left = _share_left(found, in_use.member, authorities)
    if left > 0 and not is_accepted_by_all(facts, member):
        return result
    if issuers(in_use.member.certificate, authorities) & issuers(member.certificate, authorities):
        return replace(result, member=member)
    if left < _URGENT_SHARE_LEFT or facts.now >= in_use.changed_at + tls.settings.overlap:
        return replace(result, member=member, changed_at=int(facts.now))
    return result


def _may_drop(found: Survey, tls: TlsSecrets, in_use: InUse) -> bool:
    """The kubelet takes a while to hand a pod its new certificate, so the members themselves are asked."""
    presented = {found.answers[at].certificate if at in found.answers else None for at in found.facts.pods}
    has_passed = found.facts.now >= in_use.changed_at + tls.settings.overlap
    return has_passed and all(
        split_pem(pem or "") == split_pem(in_use.member.certificate)[:1] for pem in presented
    )


def _copy(found: Survey, tls: TlsSecrets, new: InUse, reason: str, message: str) -> Step:
    entries = new.member.entries() | new.client.entries("client") | {"ca.crt": new.authorities}
    annotations = {CHANGED_AT: str(new.changed_at)}
    write = SecretWrite(found.resource, copy_name(found.resource), tls.copy, lambda: entries, annotations)
    return WriteSecret(reason=reason, message=message, write=write, needs_objects_applied=False)


def awaited(tls: TlsSecrets) -> str | None:
    settings = tls.settings
    sources = {
        settings.member_secret: KeyPair.read(tls.member),
        settings.client_secret: KeyPair.read(tls.client),
    }
    missing = [f"the Secret {name} to have tls.crt and tls.key" for name, pair in sources.items() if not pair]
    if (name := settings.config.get("caBundleSecret")) and not tls.ca_bundle:
        missing.append(f"the Secret {name} to have ca.crt")
    return f"waiting for {' and '.join(missing)}" if missing else None


def flaw(found: Survey, tls: TlsSecrets) -> str | None:
    """Why the provider's certificates are not taken into use."""
    settings, resource = tls.settings, found.resource
    if auto.is_foreign(found, tls.copy) or settings.provider == "auto":
        ours = [tls.copy, *([tls.ca, tls.member, tls.client] if settings.provider == "auto" else [])]
        taken = [item["metadata"]["name"] for item in ours if item and auto.is_foreign(found, item)]
        return f"the Secret {taken[0]} is not this resource's: delete or rename it" if taken else None
    if awaited(tls):
        return None
    if None in map(summary, split_pem(tls.wanted_authorities)):
        return "a ca.crt holds a certificate that cannot be read: correct it"
    hosts = [host_name(resource, at) for at in range(found.size)] + [
        f"{resource.name}.{resource.namespace}.svc"
    ]
    for name, secret, names, usages in (
        (settings.member_secret, tls.member, hosts, ["server auth", "client auth"]),
        (settings.client_secret, tls.client, [], ["client auth"]),
    ):
        if (pair := KeyPair.read(secret)) and (problem := _flaw_of(found, tls, pair, names, usages)):
            return f"the certificate in the Secret {name} {problem}"
    return None


def _flaw_of(
    found: Survey, tls: TlsSecrets, pair: KeyPair, hosts: Sequence[str], usages: Sequence[str]
) -> str | None:
    if (known := summary(pair.certificate)) is None or not is_whole(pair):
        return "cannot be read, or tls.key is not its key: give both in PEM, without a password"
    if not issuers(pair.certificate, tls.wanted_authorities):
        return "is not from any CA in ca.crt: add its CA there, or in caBundleSecret"
    if known.not_before > found.facts.now or _share_left(found, pair, tls.wanted_authorities) <= 0:
        return "or its CA is not valid at this time: renew it"
    if lacking := [host for host in hosts if not known.covers(host)]:
        return f"lacks names: add {', '.join(lacking)}"
    if not set(usages) <= set(known.usages):
        return f"lacks a usage: give it {' and '.join(usages)}"
    if not hosts and known.common_name and "auth" in found.spec:
        return "has a common name, which etcd's gateway refuses with authentication on: issue it without"
    return None
