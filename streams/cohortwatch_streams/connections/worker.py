"""A running worker's report."""

import http.client
import urllib.error
import urllib.parse
import urllib.request
from typing import TypeVar

import msgspec

from cohortwatch.errors import BadInput, Failure
from cohortwatch.report.model import Report
from cohortwatch_streams.connections.secrets import read_secret

T = TypeVar("T")

_TOKEN = "COHORTWATCH_TOKEN"
_API = "/api/v1/monitors"
_SECONDS = 30


class _Monitors(msgspec.Struct):
    monitors: list[str]


def fetch_report(url: str, monitor: str | None) -> Report | None:
    """None while the worker has no report. `url` is the worker's address, or that of one monitor's report."""
    try:
        parts = urllib.parse.urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or "@" in parts.netloc or parts.query:
        raise BadInput(f"--url must look like http://127.0.0.1:8470, with any token in {_TOKEN}")
    prefix, _, rest = parts.path.partition(_API)
    api = f"{parts.scheme}://{parts.netloc}{prefix.rstrip('/')}{_API}"
    name = monitor or rest.strip("/").partition("/")[0]
    if not name:
        if (listing := _get(api, _Monitors)) is None:
            return None
        if len(listing.monitors) != 1:
            raise BadInput(f"the worker runs {listing.monitors}; choose one with --monitor")
        [name] = listing.monitors
    return _get(f"{api}/{urllib.parse.quote(name, safe='')}/report", Report)


def _get(url: str, kind: type[T]) -> T | None:
    request = urllib.request.Request(url)
    if token := read_secret(_TOKEN):
        if not (token.isascii() and token.isprintable()):
            raise BadInput(f"{_TOKEN} holds characters that cannot be sent in a header")
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    try:
        with urllib.request.urlopen(request, timeout=_SECONDS) as response:
            return msgspec.json.decode(response.read(), type=kind)
    except urllib.error.HTTPError as error:
        error.close()
        if error.code == http.HTTPStatus.SERVICE_UNAVAILABLE:
            return None
        hint = {401: f"; set {_TOKEN} to the worker's token", 404: "; check the monitor's name"}
        raise Failure(f"{url} answered with status {error.code}{hint.get(error.code, '')}") from None
    except (OSError, http.client.HTTPException) as error:
        raise Failure(f"cannot reach {url}: {getattr(error, 'reason', None) or repr(error)}") from None
    except (msgspec.DecodeError, UnicodeError):
        raise Failure(f"{url} did not answer as a cohortwatch worker does") from None
