"""TLS settings from PEM texts."""

import ssl
import tempfile
from functools import lru_cache
from pathlib import Path


def load_key_pair(context: ssl.SSLContext, pem: bytes) -> None:
    # Python loads a key only from a file.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "client.pem").write_bytes(pem)
        # Without a password, OpenSSL would ask the terminal for that of an encrypted key.
        context.load_cert_chain(Path(folder, "client.pem"), password="")


@lru_cache(maxsize=256)
def client_context(authorities: str | None, key_pair: str | None) -> ssl.SSLContext:
    """Without `authorities`, it trusts the system's. Raises ValueError or OSError."""
    context = ssl.create_default_context(cadata=authorities)
    # Many private authorities lack extensions that Python 3.13 began to demand.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if key_pair:
        load_key_pair(context, key_pair.encode())
    return context
