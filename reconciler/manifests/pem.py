"""Certificates and keys as the PEM texts that Secrets hold."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from reconciler.manifests.objects import Manifest
from reconciler.manifests.secrets import text_in

_PEM = re.compile(r"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----")


def split_pem(text: str) -> list[str]:
    """The certificates in a PEM text, normalised so that they compare as strings. Keys are left out."""
    bodies = ("".join(body.split()) for body in _PEM.findall(text))
    wrapped = ("\n".join(re.findall(".{1,64}", body)) for body in bodies)
    return [f"-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n" for body in wrapped]


def bundle(texts: Iterable[str]) -> str:
    return "".join(sorted({certificate for text in texts for certificate in split_pem(text)}))


@dataclass(frozen=True)
class KeyPair:
    # In PEM, followed by any intermediate CAs.
    certificate: str
    key: str = field(repr=False)

    @classmethod
    def read(cls, secret: Manifest | None, stem: str = "tls") -> "KeyPair | None":
        certificate, key = text_in(secret, f"{stem}.crt"), text_in(secret, f"{stem}.key")
        return cls(certificate, key) if certificate and key else None

    def entries(self, stem: str = "tls") -> dict[str, str]:
        return {f"{stem}.crt": self.certificate, f"{stem}.key": self.key}
