"""JSON. Each payload is parsed by itself, so a broken one cannot run into its neighbour."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from cohortwatch import limits
from cohortwatch_streams.codecs.codec import TOO_DEEP, Codec, Decoded, Unreadable, collect
from cohortwatch_streams.codecs.json_text import standard, too_deep
from cohortwatch_streams.codecs.shape import Shape


def json_codec(shape: Shape) -> Codec:
    decode = msgspec.json.Decoder(shape.type).decode

    def codec(payloads: Sequence[bytes]) -> Decoded:
        def recover(position: int, _: Exception) -> Any:
            payload = payloads[position]
            if payload.startswith(b"\0"):
                raise Unreadable("is not JSON; if it comes from Schema Registry, set `format: registry`")
            try:
                return decode(standard(payload))
            except RecursionError:
                raise Unreadable(TOO_DEEP) from None
            except msgspec.ValidationError:
                raise Unreadable("is not a JSON object; for a list of cases, set `each: $message`") from None
            except ValueError:
                raise Unreadable("is not valid JSON") from None

        decoded = collect(map(decode, payloads), recover)
        suspects = [at for at in _bracketed(payloads, len(decoded.faults)) if at not in decoded.faults]
        for index in too_deep([payloads[position] for position in suspects]):
            decoded.documents[suspects[index]], decoded.faults[suspects[index]] = None, TOO_DEEP
        return decoded

    return codec


def schema_codec(schema: object, shape: Shape) -> Codec:
    """The producer has checked the body against its JSON Schema, and reading it needs none."""
    return json_codec(shape)


def _bracketed(payloads: Sequence[bytes], faulty: int) -> list[int]:
    """The payloads with enough opening brackets to be too deep, which is a tenth of the cost of knowing."""
    text = np.frombuffer(bytearray().join(payloads), np.uint8)
    text |= 0x20  # makes [ a {
    opening = np.equal(text, ord("{"), out=text.view(np.bool_))
    # Every payload that was read has one bracket of its own.
    if np.count_nonzero(opening) - (len(payloads) - faulty) < limits.NESTING:
        return []
    ends = np.fromiter(map(len, payloads), np.intp, len(payloads)).cumsum()
    counts = np.diff(opening.nonzero()[0].searchsorted(ends), prepend=0)
    return (counts > limits.NESTING).nonzero()[0].tolist()
