"""How to reach Redis."""

from typing import Any

from redis.asyncio import Redis

from cohortwatch.errors import BadInput
from cohortwatch_streams.connections.secrets import read_secret
from cohortwatch_streams.connections.tls import key_password, tls_context, tls_files

PREFIX = "COHORTWATCH_REDIS"


def open_redis(url: str) -> Redis:
    """Connects on first use. `rediss://` is TLS, with the server's certificate and name verified."""
    options: dict[str, Any] = {
        "username": read_secret(f"{PREFIX}_USERNAME"),
        "password": read_secret(f"{PREFIX}_PASSWORD"),
        "socket_timeout": 5,
        "socket_connect_timeout": 5,
    }
    files = tls_files(PREFIX)
    if url.startswith("rediss://"):
        tls_context(PREFIX)  # a bad file is named now, not at the first connection
        options |= {
            "ssl_ca_certs": files.ca,
            "ssl_certfile": files.certificate,
            "ssl_keyfile": files.key,
            "ssl_password": key_password(PREFIX),
            "ssl_check_hostname": True,
        }
    elif any(files):
        raise BadInput(f"TLS files are set for {PREFIX}, so the Redis address must begin with rediss://")
    try:
        return Redis.from_url(url, **options)
    except ValueError:
        # Not quoted, since it may hold a password.
        raise BadInput(
            "write the Redis address as redis://HOST:PORT, or rediss://HOST:PORT for TLS"
        ) from None
