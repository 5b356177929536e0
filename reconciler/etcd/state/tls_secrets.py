"""spec.tls, and the Secrets that hold a cluster's certificates."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from reconciler.driver import Cluster, Resource
from reconciler.etcd.state.records import PREFIX, numbers
from reconciler.etcd.state.secrets import find_secret
from reconciler.manifests.objects import Manifest, annotation
from reconciler.manifests.pem import KeyPair, bundle
from reconciler.manifests.secrets import text_in

# When the CAs, or the CA of the members' certificate, last changed.
CHANGED_AT = PREFIX + "ca-changed-at"
# On each Secret that the driver makes. A digest of what it issued the certificate for, if it did.
ISSUED_FOR = PREFIX + "issued-for"
_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_SECTIONS = {"auto": "autoCfg", "cert-manager": "certManagerCfg", "secrets": "secretsCfg"}


def _seconds(duration: str) -> int:
    return sum(int(number) * _UNITS[unit] for number, unit in re.findall(r"(\d+)([dhms])", duration))


@dataclass(frozen=True)
class TlsSettings:
    """spec.tls with its defaults. Durations are in seconds."""

    # None once spec.tls is removed from a cluster that runs with it.
    provider: str | None
    config: Manifest
    member_secret: str
    client_secret: str
    validity: int
    ca_validity: int
    overlap: int

    @classmethod
    def of(cls, resource: Resource) -> "TlsSettings":
        tls = resource.spec.get("tls", {})
        provider = (tls.get("provider") or "auto") if "tls" in resource.spec else None
        config = tls.get("providerCfg", {}).get(_SECTIONS.get(provider or "", ""), {})
        return cls(
            provider=provider,
            config=config,
            member_secret=config.get("memberSecret", f"{resource.name}-issued-server"),
            client_secret=config.get("clientSecret", f"{resource.name}-issued-client"),
            validity=_seconds(config.get("validityDuration") or ("365d" if provider == "auto" else "90d")),
            ca_validity=_seconds(config.get("caValidityDuration") or "3650d"),
            overlap=_seconds(tls.get("caOverlap") or "24h"),
        )


@dataclass(frozen=True)
class CertificatesInUse:
    """The content of the Secret that the pods mount, which is a delayed copy of the provider's."""

    member: KeyPair
    client: KeyPair
    authorities: str
    changed_at: int

    @classmethod
    def read(cls, secret: Manifest | None) -> "CertificatesInUse | None":
        member, client = KeyPair.read(secret), KeyPair.read(secret, "client")
        authorities = bundle([text_in(secret, "ca.crt")])
        if not (secret and member and client and authorities):
            return None
        return cls(member, client, authorities, [*numbers(annotation(secret, CHANGED_AT)), 0][0])


@dataclass(frozen=True, repr=False)
class TlsSecrets:
    settings: TlsSettings
    member: Manifest | None = None
    client: Manifest | None = None
    # The CA of the provider `auto`.
    ca: Manifest | None = None
    ca_bundle: Manifest | None = None
    copy: Manifest | None = None
    in_use: CertificatesInUse | None = None
    # The client Secret that applications mount.
    published: Manifest | None = None

    @property
    def wanted_authorities(self) -> str:
        return bundle(text_in(source, "ca.crt") for source in (self.member, self.client, self.ca_bundle))

    @property
    def has_old_ca(self) -> bool:
        return self.in_use is not None and self.in_use.authorities != self.wanted_authorities

    @property
    def made_by_the_driver(self) -> list[Manifest]:
        secrets = (self.ca, self.member, self.client, self.copy, self.published)
        return [item for item in secrets if item and annotation(item, ISSUED_FOR) is not None]


@dataclass(frozen=True, repr=False)
class UserCertificate:
    """What a user's Secret should hold of TLS."""

    entries: Mapping[str, str] = field(default_factory=dict)
    # Makes further entries, if a new certificate is due.
    issue: Callable[[], Mapping[str, str]] | None = None


def copy_name(resource: Resource) -> str:
    return f"{resource.name}-tls-in-use"


def published_name(resource: Resource) -> str:
    return f"{resource.name}-client-tls"


def ca_name(resource: Resource) -> str:
    return f"{resource.name}-ca"


async def read_tls_secrets(resource: Resource, cluster: Cluster) -> TlsSecrets:
    settings = TlsSettings.of(resource)
    bundle_name, copy = settings.config.get("caBundleSecret"), await find_secret(cluster, copy_name(resource))
    return TlsSecrets(
        settings=settings,
        member=await find_secret(cluster, settings.member_secret),
        client=await find_secret(cluster, settings.client_secret),
        ca=await find_secret(cluster, ca_name(resource)) if settings.provider == "auto" else None,
        ca_bundle=await find_secret(cluster, bundle_name) if bundle_name else None,
        copy=copy,
        in_use=CertificatesInUse.read(copy),
        published=await find_secret(cluster, published_name(resource)),
    )
