"""Text for the page: one way to write a time, terms explained where they stand, and names kept in order."""

import re
from datetime import UTC, datetime
from functools import lru_cache

from markupsafe import Markup, escape

from cohortwatch.report.model import Cohort, Window
from cohortwatch_streams.render.table import printable

# Each term: what it matches in the report's sentences, and what it means.
TERMS = {
    "frame": (
        "frame",
        "The decisions that are old enough for their labels to have come. Rates cover only these.",
    ),
    "mature": (
        "mature|maturity",
        "A label takes time to come. Maturity is how long the monitor waits; a mature case is that old.",
    ),
    "pending": (
        "pending",
        "Too recent to be judged, even if it has a label: early labels are no fair sample.",
    ),
    "range": (
        "intervals?",
        "Or interval: where the true rate lies, allowing for chance. The fewer the cases, the wider it is.",
    ),
    "worst case": (
        "worst[- ]case",
        "The range if every missing label turned out as badly, or as well, as it could.",
    ),
    "cohort": ("cohorts?", "A group of cases that the monitor watches apart, such as one region."),
    "gain": ("gain", "How much better the challenger does than the incumbent. A negative gain is a loss."),
    "challenger": ("challenger", "The new version, which may replace the incumbent."),
    "incumbent": ("incumbent", "The version in use, against which a challenger is measured."),
    "reweighted": (
        "reweighted",
        "Some decisions get a label more often than others, and the estimate corrects for that. "
        "So it is not simply the one count divided by the other.",
    ),
    "retention": ("retention", "How long after a decision its label can still be counted or corrected."),
}
_NAMES = list(TERMS)
_TERM = "|".join(f"({pattern})" for pattern, _ in TERMS.values())
# Hebrew, Arabic and the other right-to-left scripts.
_RIGHT_TO_LEFT = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
_RUN = re.compile(f"[{_RIGHT_TO_LEFT}](?:[{_RIGHT_TO_LEFT} \u200c]*[{_RIGHT_TO_LEFT}])?")
_DIRECTION_CONTROL = re.compile("[\u202a-\u202e\u2066-\u2069]")
_TIME = r"\d{4}-\d\d-\d\d(?:T[\d:.]+Z| \d\d:\d\d(?::\d\d UTC)?)?"
_TIMES = re.compile(rf"\b(?:from ({_TIME}) to|up to) ({_TIME})|\b(at|about|since) ({_TIME})")


def time(when: datetime | None) -> str:
    """
    >>> time(datetime(2026, 3, 1, tzinfo=UTC)), time(datetime(2026, 3, 1, 9, 30, 5, tzinfo=UTC))
    ('2026-03-01 00:00 UTC', '2026-03-01 09:30:05 UTC')
    """
    return f"{when.astimezone(UTC):%Y-%m-%d %H:%M:%S}".removesuffix(":00") + " UTC" if when else "never"


def span(window: Window) -> str:
    start = f"from {time(window.start)}" if window.start else ""
    end = f"until just before {time(window.end)}" if window.end else ""
    return f"{start} {end}".strip() or "of any time"


@lru_cache(maxsize=1 << 14)
def name(text: str) -> Markup:
    """A user's word, which then neither hides nor reorders the words around it."""
    return Markup("<bdi>{}</bdi>").format(printable(text))


def cohort_name(cohort: Cohort) -> Markup:
    return Markup(
        ", ".join(f"{name(dimension)}={name(value)}" for dimension, value in cohort.items()) or "Everyone"
    )


def plain(text: str) -> Markup:
    """A sentence that may hold users' words anywhere."""
    text = _DIRECTION_CONTROL.sub(lambda control: printable(control[0]), _TIMES.sub(_rewritten, text))
    return Markup(_RUN.sub(r"<bdi>\g<0></bdi>", str(escape(text))))


def explained(text: str) -> Markup:
    """The same, with code set as code, and the first use of each term opening its meaning."""
    seen = set[str]()

    def marked(found: re.Match[str]) -> str:
        if found[1]:
            return f"<code>{found[1]}</code>"
        key = _NAMES[(found.lastindex or 2) - 2]
        if key in seen:
            return found[0]
        seen.add(key)
        return term(key, found[0])

    return Markup(re.sub(rf"`([^`<]+)`|(?<![\w=-])(?:{_TERM})(?![\w=-])", marked, str(plain(text))))


def term(key: str, text: str | None = None) -> Markup:
    button = Markup('<button type="button" class="term" popovertarget="term-{}">{}</button>')
    return button.format(_NAMES.index(key), text or key)


def _rewritten(found: re.Match[str]) -> str:
    try:
        start, end, moment = (_parsed(found[group]) for group in (1, 2, 4))
    except ValueError:  # a name that only looks like a date
        return found[0]
    return f"{found[3]} {time(moment)}" if moment else span(Window(start=start, end=end))


def _parsed(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text.removesuffix(" UTC")).replace(tzinfo=UTC) if text else None
