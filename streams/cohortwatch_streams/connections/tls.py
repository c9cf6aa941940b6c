"""TLS settings. Each connection has its own prefix, such as COHORTWATCH_KAFKA."""

import os
import ssl
from typing import NamedTuple

from cohortwatch.errors import BadInput
from cohortwatch_streams.connections.secrets import read_secret


class TlsFiles(NamedTuple):
    ca: str | None
    certificate: str | None
    key: str | None


def tls_files(prefix: str) -> TlsFiles:
    return TlsFiles(*(os.environ.get(f"{prefix}_{name}_FILE") or None for name in ("CA", "CERT", "KEY")))


def key_password(prefix: str) -> str:
    # With None instead of "", OpenSSL would wait for someone to type the password of an encrypted key.
    return read_secret(f"{prefix}_KEY_PASSWORD") or ""


def tls_context(prefix: str) -> ssl.SSLContext:
    """Verifies the server's certificate and name, against the system's authorities unless one is given."""
    files = tls_files(prefix)
    try:
        context = ssl.create_default_context(cafile=files.ca)
    except OSError as error:
        raise BadInput(f"{prefix}_CA_FILE is not a readable PEM certificate: {error.strerror}") from None
    if files.key and not files.certificate:
        raise BadInput(f"{prefix}_KEY_FILE is set, so {prefix}_CERT_FILE is needed too")
    if files.certificate:
        try:
            context.load_cert_chain(files.certificate, files.key, key_password(prefix))
        except OSError as error:
            raise BadInput(
                f"{prefix}_CERT_FILE, {prefix}_KEY_FILE and {prefix}_KEY_PASSWORD "
                f"do not make a PEM certificate with its key: {error.strerror}"
            ) from None
    return context
