"""JSON as bytes, before it is parsed."""

import json

import msgspec
import numpy as np

from cohortwatch import limits

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'\0"[]{}'))
_STEP = np.zeros(256, np.int8)
_STEP[list(b"[{")], _STEP[list(b"]}")] = 1, -1


def standard(payload: bytes) -> bytes:
    """Python's own encoder writes NaN and Infinity, and .NET's a byte order mark. JSON has none of them."""
    document = json.loads(payload.decode("utf-8-sig"), parse_constant=lambda w: None if w == "NaN" else w)
    return msgspec.json.encode(document)


def too_deep(valid: list[bytes]) -> list[int]:
    """In valid JSON the quotes and brackets pair up, so all payloads can be scanned as one text."""
    if not valid:
        return []
    unescaped = b"\0".join(valid).replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    quoted = np.logical_xor.accumulate(marks == ord('"'))
    depth = (_STEP.take(marks) * ~quoted).cumsum(dtype=np.int32)
    owners = (marks == 0).nonzero()[0].searchsorted((depth > limits.NESTING).nonzero()[0])
    return np.unique(owners).tolist()  # type: ignore[no-any-return]
