"""Why a provider's certificates cannot be taken into use."""

from collections.abc import Sequence
from itertools import chain

from reconciler.etcd.names import advertised_hosts, host_name
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.tls_secrets import TlsSecrets, published_name
from reconciler.etcd.tls import auto
from reconciler.manifests.certificates import issuers, key_matches, summary
from reconciler.manifests.pem import KeyPair, split_pem


def share_left(state: ClusterState, pair: KeyPair, authorities: str) -> float:
    """The share of a certificate's lifetime that is left, or of its CA's if that is less."""

    def of(pem: str) -> float:
        known = summary(pem)
        return known.share_left(state.facts.now) if known else 0

    return min(of(pair.certificate), max(map(of, issuers(pair.certificate, authorities)), default=0))


def is_published_by_the_user(state: ClusterState, tls: TlsSecrets) -> bool:
    return tls.settings.client_secret == published_name(state.resource)


def why_cannot_write(state: ClusterState, tls: TlsSecrets) -> str | None:
    """Why the driver may write no Secret at all."""
    is_auto = tls.settings.provider == "auto"
    written = [tls.copy, *([] if is_published_by_the_user(state, tls) else [tls.published])]
    for secret in written + ([tls.ca, tls.member, tls.client] if is_auto else []):
        if secret and not state.resource.labels.items() <= secret["metadata"].get("labels", {}).items():
            return f"the Secret {secret['metadata']['name']} is not this resource's: delete or rename it"
    return auto.config_error(tls.settings.config) if is_auto else None


def missing_secrets(tls: TlsSecrets) -> str | None:
    settings = tls.settings
    sources = {
        settings.member_secret: KeyPair.read(tls.member),
        settings.client_secret: KeyPair.read(tls.client),
    }
    missing = [f"the Secret {name} to have tls.crt and tls.key" for name, pair in sources.items() if not pair]
    if (name := settings.config.get("caBundleSecret")) and not tls.ca_bundle:
        missing.append(f"the Secret {name} to have ca.crt")
    return f"waiting for {' and '.join(missing)}" if missing else None


def certificate_problem(state: ClusterState, tls: TlsSecrets) -> str | None:
    settings, resource = tls.settings, state.resource
    if settings.provider == "auto" or missing_secrets(tls):
        return None
    if None in map(summary, split_pem(tls.wanted_authorities)):
        return "a ca.crt holds a certificate that cannot be read: correct it"
    hosts = [host_name(resource, at) for at in range(state.size)] + [
        f"{resource.name}.{resource.namespace}.svc"
    ]
    hosts += chain(*advertised_hosts(resource, state.size))
    for name, secret, names, usages in (
        (settings.member_secret, tls.member, hosts, ["server auth", "client auth"]),
        (settings.client_secret, tls.client, [], ["client auth"]),
    ):
        if (pair := KeyPair.read(secret)) and (problem := _problem_of(state, tls, pair, names, usages)):
            return f"the certificate in the Secret {name} {problem}"
    return None


def _problem_of(
    state: ClusterState, tls: TlsSecrets, pair: KeyPair, hosts: Sequence[str], usages: Sequence[str]
) -> str | None:
    if (known := summary(pair.certificate)) is None or not key_matches(pair):
        return "cannot be read, or tls.key is not its key: give both in PEM, without a password"
    if not issuers(pair.certificate, tls.wanted_authorities):
        return "is not from any CA in ca.crt: add its CA there, or in caBundleSecret"
    if known.not_before > state.facts.now or share_left(state, pair, tls.wanted_authorities) <= 0:
        return "or its CA is not valid at this time: renew it"
    if lacking := [host for host in hosts if not known.covers(host)]:
        return f"lacks names: add {', '.join(lacking)}"
    if not set(usages) <= set(known.usages):
        return f"lacks a usage: give it {' and '.join(usages)}"
    if not hosts and known.common_name and "auth" in state.spec:
        return "has a common name, which etcd's gateway refuses with authentication on: issue it without"
    return None
