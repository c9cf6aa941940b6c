"""What every codec is: a function from payloads to documents, in which a bad payload spoils only itself."""

from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import msgspec

from cohortwatch import limits
from cohortwatch_streams.codecs.shape import Shape

TOO_DEEP = f"is nested more than {limits.NESTING} levels deep"

# What decoders raise on bytes that they cannot read differs between libraries, and between their versions.
_BAD_BYTES = Exception


class Decoded(NamedTuple):
    documents: list[Any]  # one for each payload; None where it has a fault
    faults: dict[int, str]  # why, by position; reads after "the message" and never quotes it


class Unreadable(Exception):
    """Carries a cause that is fit for `Decoded.faults`."""


Codec = Callable[[Sequence[bytes]], Decoded]


def collect(results: Iterable[Any], recover: Callable[[int, Exception], Any]) -> Decoded:
    """Drains a `map`, which goes on with its next item after one has raised, without a loop in Python.

    `recover` gets the position and the error, and returns a document or raises `Unreadable`.
    """
    documents: list[Any] = []
    faults: dict[int, str] = {}
    while True:
        try:
            documents.extend(results)
            return Decoded(documents, faults)
        except _BAD_BYTES as error:
            try:
                documents.append(recover(len(documents), error))
            except Unreadable as cause:
                faults[len(documents)] = str(cause)
                documents.append(None)


def codec_of(read: Callable[[Any], Any], shape: Shape, cause: str) -> Codec:
    """A codec from a function that reads one payload into dicts and lists. `cause` is for when it raises."""

    def recover(position: int, error: Exception) -> Any:
        if isinstance(error, msgspec.ValidationError):
            raise Unreadable("is not a record of the shape that the monitor's paths describe")
        raise Unreadable(TOO_DEEP if isinstance(error, RecursionError) else cause)

    return lambda payloads: collect(map(msgspec.convert, map(read, payloads), repeat(shape.type)), recover)
