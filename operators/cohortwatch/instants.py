"""Instants and durations, both as integer microseconds. Instants count from the Unix epoch, in UTC."""

import re
from datetime import UTC, datetime, timedelta

from cohortwatch.errors import BadInput

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY

# The time of an event whose monitor maps none. No real event has it: times in 1970 are rejected.
UNDATED = 0

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {"w": WEEK, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND}
_PART = r"(\d{1,9}(?:\.\d+)?) ?([wdhms]) ?"


def parse_duration(text: str) -> int:
    """
    >>> parse_duration("1h30m") // MINUTE
    90
    """
    if not re.fullmatch(f"(?:{_PART})+", text):
        raise BadInput(f"{text!r} is not a duration; write it like 90s, 15m, 12h, 30d or 2w")
    return sum(round(float(amount) * _UNITS[unit]) for amount, unit in re.findall(_PART, text))


def format_duration(duration: int) -> str:
    """
    >>> format_duration(36 * HOUR)
    '36h'
    """
    for unit in "dhm":
        if duration and duration % _UNITS[unit] == 0:
            return f"{duration // _UNITS[unit]}{unit}"
    return f"{duration / SECOND:.15g}s"


def to_datetime(instant: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(instant))


def from_datetime(moment: datetime) -> int:
    """A moment without a zone is taken as UTC."""
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def format_instant(instant: int) -> str:
    return to_datetime(instant).isoformat().replace("+00:00", "Z")
