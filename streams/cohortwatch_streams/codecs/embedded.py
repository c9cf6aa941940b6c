"""A document inside a text: JSON or CSV, either of them perhaps in base64. Logs of requests are so made."""

import csv
import io
from base64 import b64decode
from collections.abc import Iterable
from typing import Any

import msgspec

from cohortwatch import limits
from cohortwatch_streams.codecs.json_text import standard, too_deep


def below(value: Any, key: str) -> Any:
    """One step of a path, or None if there is nothing there.

    >>> below('{"score": 0.5}', "score"), below("20,south,3.5", "1"), below("MC4yNQo=", "0")
    (0.5, 'south', '0.25')
    """
    if isinstance(value, str | bytes):
        value = opened(value)
    if type(value) is list:
        return value[int(key)] if key.isdecimal() and int(key) < len(value) else None
    return value.get(key) if type(value) is dict else None


def inside(value: Any, keys: Iterable[str]) -> Any:
    for key in keys:
        value = below(value, key)
    return value


def opened(text: str | bytes) -> Any:
    """A record or a list. One row of CSV is the list of its cells, and several are a list of rows."""
    text = _decoded(text.decode(errors="replace") if isinstance(text, bytes) else text)
    if text.lstrip().startswith(("{", "[")):
        return _json(text.encode())
    try:
        rows = [row for row in csv.reader(io.StringIO(text, newline=""), skipinitialspace=True) if row]
    except csv.Error:
        return None
    return rows[0] if len(rows) == 1 else rows


def json_in(text: str) -> Any:
    """The record or list that a text holds as JSON, or None."""
    text = _decoded(text)
    return _json(text.encode()) if text.lstrip().startswith(("{", "[")) else None


def _decoded(text: str) -> str:
    """What the text stands for if it is base64, and otherwise itself."""
    try:
        decoded = b64decode(text, validate=True).decode()
    except ValueError:
        return text
    # A word such as SUVs is base64 too, of other letters.
    by_chance = text.isalpha() and decoded.isalpha()
    return decoded if "".join(decoded.split()).isprintable() and not by_chance else text


def _json(text: bytes) -> Any:
    try:
        try:
            document = msgspec.json.decode(text)
        except msgspec.DecodeError:
            document = msgspec.json.decode(standard(text))
    except (ValueError, RecursionError):
        return None
    may_be_deep = text.count(b"[") + text.count(b"{") > limits.NESTING
    return None if may_be_deep and too_deep([text]) else document
