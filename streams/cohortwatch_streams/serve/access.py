"""Who may read what a worker serves.

Reports and metrics both name groups of people and how a model fails them, so both need the token.
"""

import base64
import hmac
import ipaddress
from dataclasses import dataclass, field

from aiohttp import hdrs, web

from cohortwatch.errors import BadInput
from cohortwatch_streams.connections.secrets import read_secret

TOKEN = "COHORTWATCH_TOKEN"
# Opens only the gate's yes or no. Flagger can carry a secret nowhere but in its Canary resource.
GATE_TOKEN = "COHORTWATCH_GATE_TOKEN"


@dataclass(frozen=True)
class Access:
    token: str | None = field(default=None, repr=False)
    gate_token: str | None = field(default=None, repr=False)
    open_to_all: bool = False

    def check(self, request: web.Request, *, gate: bool = False, token_in_body: str | None = None) -> None:
        if self.open_to_all:
            return
        if not self.token:
            # Any site can point its own name at 127.0.0.1 and so have a visitor's browser read from us.
            if not _is_loopback(request.url.host or ""):
                raise web.HTTPForbidden(text=f"Ask for localhost, or start the worker with {TOKEN}.\n")
            return
        offered = token_in_body.strip().encode() if token_in_body else _offered_token(request)
        accepted = [self.token, self.gate_token] if gate else [self.token]
        if not any(token and hmac.compare_digest(offered, token.encode()) for token in accepted):
            # A page's refresh would wait at the browser's password prompt, and never learn why it failed.
            scheme = "Bearer" if "X-Requested-With" in request.headers else "Basic"
            raise web.HTTPUnauthorized(
                text="Send the token as a bearer token, or as the password with any user name.\n",
                headers={hdrs.WWW_AUTHENTICATE: f'{scheme} realm="cohortwatch", charset="UTF-8"'},
            )


def access_for(host: str, *, open_access: bool) -> Access:
    """The rule for a server that is about to listen on `host`. A token that is set holds on loopback too."""
    if open_access:
        return Access(open_to_all=True)
    token = read_secret(TOKEN)
    if not token and not _is_loopback(host):
        raise BadInput(
            f"listening on {host or 'every address'} would show reports to the network; "
            f"set {TOKEN} or {TOKEN}_FILE, or pass --no-auth"
        )
    return Access(token, read_secret(GATE_TOKEN))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _offered_token(request: web.Request) -> bytes:
    """A bearer token, or the password of basic authentication, which is what a browser can send."""
    scheme, _, credentials = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    try:
        if scheme.lower() == "basic":
            return base64.b64decode(credentials).partition(b":")[2]
        return credentials.strip().encode() if scheme.lower() == "bearer" else b""
    except ValueError:
        return b""
