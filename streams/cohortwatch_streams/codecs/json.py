"""JSON. Each payload is parsed by itself, so a broken one cannot run into its neighbour."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from cohortwatch import limits
from cohortwatch_streams.codecs.codec import TOO_DEEP, Codec, Decoded, Unreadable, collect
from cohortwatch_streams.codecs.shape import Shape

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'\0"[]{}'))
_STEP = np.zeros(256, np.int8)
_STEP[list(b"[{")], _STEP[list(b"]}")] = 1, -1


def json_codec(shape: Shape) -> Codec:
    decode = msgspec.json.Decoder(shape.type).decode

    def codec(payloads: Sequence[bytes]) -> Decoded:
        def recover(position: int, _: Exception) -> Any:
            payload = payloads[position]
            if payload.startswith(b"\0"):
                raise Unreadable("is not JSON; if it comes from Schema Registry, set `format: registry`")
            try:
                return decode(_standard(payload))
            except RecursionError:
                raise Unreadable(TOO_DEEP) from None
            except msgspec.ValidationError:
                raise Unreadable("is not a JSON object; for a list of cases, set `each: $message`") from None
            except ValueError:
                raise Unreadable("is not valid JSON") from None

        decoded = collect(map(decode, payloads), recover)
        suspects = [position for position in _bracketed(payloads) if position not in decoded.faults]
        for index in _too_deep([payloads[position] for position in suspects]):
            decoded.documents[suspects[index]], decoded.faults[suspects[index]] = None, TOO_DEEP
        return decoded

    return codec


def schema_codec(schema: object, shape: Shape) -> Codec:
    """The producer has checked the body against its JSON Schema, and reading it needs none."""
    return json_codec(shape)


def _standard(payload: bytes) -> bytes:
    """Python's own encoder writes NaN and Infinity, and .NET's a byte order mark. JSON has none of them."""
    document = json.loads(payload.decode("utf-8-sig"), parse_constant=lambda w: None if w == "NaN" else w)
    return msgspec.json.encode(document)


def _bracketed(payloads: Sequence[bytes]) -> list[int]:
    """The payloads with enough opening brackets to be too deep, which is a tenth of the cost of knowing."""
    text = np.frombuffer(bytearray().join(payloads), np.uint8)
    text |= 0x20  # makes [ a {
    opening = np.equal(text, ord("{"), out=text.view(np.bool_)).nonzero()[0]
    if len(opening) <= limits.NESTING:
        return []
    ends = np.fromiter(map(len, payloads), np.intp, len(payloads)).cumsum()
    counts = np.diff(opening.searchsorted(ends), prepend=0)
    return (counts > limits.NESTING).nonzero()[0].tolist()


def _too_deep(valid: list[bytes]) -> list[int]:
    """In valid JSON the quotes and brackets pair up, so all payloads can be scanned as one text."""
    if not valid:
        return []
    unescaped = b"\0".join(valid).replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    quoted = np.logical_xor.accumulate(marks == ord('"'))
    depth = (_STEP.take(marks) * ~quoted).cumsum(dtype=np.int32)
    owners = (marks == 0).nonzero()[0].searchsorted((depth > limits.NESTING).nonzero()[0])
    return np.unique(owners).tolist()  # type: ignore[no-any-return]
