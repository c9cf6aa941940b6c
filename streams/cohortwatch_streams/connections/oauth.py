"""Bearer tokens for Kafka's OAUTHBEARER mechanism."""

import os
import time
from ipaddress import ip_address
from urllib.parse import quote_plus, urlsplit

from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from cohortwatch.errors import BadInput
from cohortwatch_streams.connections.secrets import read_secret, require_secret
from cohortwatch_streams.connections.tls import tls_context

PREFIX = "COHORTWATCH_KAFKA_OAUTH"


class NoToken(KafkaConnectionError):  # type: ignore[misc]
    """A connection error to aiokafka, which therefore tries again rather than stopping."""


def token_provider() -> "GivenToken":
    if os.environ.get(f"{PREFIX}_URL"):
        return ClientCredentials()
    if not read_secret(f"{PREFIX}_TOKEN"):
        raise BadInput(f"OAUTHBEARER needs {PREFIX}_URL, {PREFIX}_TOKEN or {PREFIX}_TOKEN_FILE")
    return GivenToken()


class GivenToken(AbstractTokenProvider):  # type: ignore[misc]
    """Read again for each connection, so that a file may be rotated under a running worker."""

    async def token(self) -> str:
        try:
            return require_secret(f"{PREFIX}_TOKEN")
        except BadInput as error:
            raise NoToken(str(error)) from None

    def extensions(self) -> dict[str, str]:
        pairs = filter(None, os.environ.get(f"{PREFIX}_EXTENSIONS", "").split(","))
        return {name.strip(): value.strip() for name, _, value in (pair.partition("=") for pair in pairs)}


class ClientCredentials(GivenToken):
    """OAuth 2's client credentials grant. A token is used for four fifths of its life."""

    def __init__(self) -> None:
        self._url = os.environ[f"{PREFIX}_URL"]
        if not _is_private(self._url):
            raise BadInput(f"{PREFIX}_URL must begin with https://, since the client secret is sent to it")
        self._client = [quote_plus(require_secret(f"{PREFIX}_CLIENT_{part}")) for part in ("ID", "SECRET")]
        self._tls = tls_context(PREFIX)
        self._token, self._stale_at = "", 0.0

    async def token(self) -> str:
        if not self._token or time.monotonic() >= self._stale_at:
            self._token, life = await self._fetch()
            self._stale_at = time.monotonic() + 0.8 * life
        return self._token

    async def _fetch(self) -> tuple[str, float]:
        import aiohttp

        form = {"grant_type": "client_credentials"}
        if scope := os.environ.get(f"{PREFIX}_SCOPE"):
            form["scope"] = scope
        headers = {"Authorization": aiohttp.encode_basic_auth(*self._client)}
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(10), headers=headers) as session,
                session.post(self._url, data=form, ssl=self._tls, allow_redirects=False) as response,
            ):
                if response.status != 200:
                    raise NoToken(f"{PREFIX}_URL answered {response.status}; check the client id and secret")
                grant = await response.json(content_type=None)
                return str(grant["access_token"]), float(grant.get("expires_in", 60))
        except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError) as error:
            raise NoToken(f"{PREFIX}_URL gave no token ({type(error).__name__})") from None


def _is_private(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return (
            parts.scheme == "https"
            or parts.hostname == "localhost"
            or ip_address(parts.hostname or "").is_loopback
        )
    except ValueError:
        return False
