"""What a request to the API asks. A parameter that is not understood is refused, never ignored."""

from collections.abc import Sequence

import msgspec
from aiohttp import web


class Question(msgspec.Struct, forbid_unknown_fields=True):
    """The body of a request for a verdict.

    Argo Rollouts pastes its arguments into a URL or a header as they are, so there a plus sign in a version
    becomes a space, and the newline that ends a token is an error. Into a JSON body it pastes them escaped.
    """

    challenger: str
    incumbent: str | None = None
    metric: str | None = None
    token: str | None = None

    @property
    def selectors(self) -> dict[str, str]:
        stated = msgspec.structs.asdict(self)
        return {key: text for key, text in stated.items() if key != "token" and text is not None}


async def question_in(request: web.Request) -> Question:
    parameters(request)
    try:
        return msgspec.json.decode(await request.read(), type=Question)
    except (ValueError, RecursionError):
        keys = ", ".join(Question.__struct_fields__)
        raise web.HTTPBadRequest(
            text=f"Send a JSON object with a challenger, and only these: {keys}.\n"
        ) from None


def parameters(request: web.Request, allowed: Sequence[str] = ()) -> dict[str, str]:
    """Ignoring `as_of` would pass today's report for an old one, and a misspelt selector any challenger."""
    query = request.query
    if not set(query) <= set(allowed) or len(set(query)) < len(query):
        takes = f"each of these once: {', '.join(allowed)}" if allowed else "no parameters"
        raise web.HTTPBadRequest(text=f"This address takes {takes}.\n")
    return dict(query)
