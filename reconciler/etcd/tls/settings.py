"""spec.tls, with its defaults."""

import re
from dataclasses import dataclass

from reconciler.driver import Resource
from reconciler.manifests.objects import Manifest

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_SECTIONS = {"auto": "autoCfg", "cert-manager": "certManagerCfg", "secrets": "secretsCfg"}


def _seconds(duration: str) -> int:
    return sum(int(number) * _UNITS[unit] for number, unit in re.findall(r"(\d+)([dhms])", duration))


@dataclass(frozen=True)
class TlsSettings:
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
