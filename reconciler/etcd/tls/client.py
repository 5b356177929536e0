"""The driver's own side of a TLS connection."""

import secrets
import ssl
import tempfile
from functools import lru_cache

from reconciler.etcd.tls.secrets import KeyPair


@lru_cache(maxsize=256)
def client_context(client: KeyPair, authorities: str) -> ssl.SSLContext:
    from reconciler.etcd.tls.certificates import encrypted_key

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=authorities)
    # As etcd does, trust a CA that is listed, though it is not a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    # Python loads a key only from a file.
    password = secrets.token_hex().encode()
    with tempfile.NamedTemporaryFile() as file:
        file.write(client.certificate.encode() + b"\n" + encrypted_key(client, password))
        file.flush()
        context.load_cert_chain(file.name, password=password)
    return context
