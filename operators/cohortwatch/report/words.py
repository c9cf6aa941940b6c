"""Numbers, cohorts and windows as the report's sentences spell them."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from math import floor, log10

from cohortwatch.instants import DAY, format_instant, from_datetime, to_datetime
from cohortwatch.monitor.metrics import Metric
from cohortwatch.report.model import Cohort, Window


def window_of(start: int | None, end: int | None) -> Window:
    return Window(start=to_datetime(start) if start else None, end=to_datetime(end) if end else None)


def moment(instant: int) -> str:
    return format_instant(instant)[: 10 if instant % DAY == 0 else None]


def during(window: Window) -> str:
    start, end = (moment(from_datetime(edge)) if edge else None for edge in (window.start, window.end))
    return "" if not end else f" from {start} to {end}" if start else f" up to {end}"


def cohort_name(cohort: Cohort) -> str:
    return ", ".join(f"{dimension}={value}" for dimension, value in cohort.items()) or "the whole population"


def place(cohort: Cohort) -> str:
    return f"in {cohort_name(cohort)}" if cohort else "overall"


def amount(metric: Metric, value: float) -> str:
    return f"{_digits(100 * value)}%" if metric.counts else _digits(value)


def margin(metric: Metric, value: float) -> str:
    points = _digits(100 * value)
    return f"{points} point{'s' * (points != '1')}" if metric.counts else _digits(value)


def signed_range(metric: Metric, lower: float, upper: float) -> str:
    """Rounded outward, so that what is printed still covers."""
    scale, unit = (100, " points") if metric.counts else (1, "")
    edges = _rounded(scale * lower, ROUND_FLOOR), _rounded(scale * upper, ROUND_CEILING)
    return " to ".join("+" * (edge >= 0) + _digits(edge) for edge in edges) + unit


def plural(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def listing(names: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return "; ".join(names[:most]) + rest


def _rounded(value: float, direction: str) -> float:
    """To the digits that `_digits` prints."""
    return float(Context(max(3, len(str(int(abs(value))))), direction).create_decimal(f"{value:.9g}"))


def _digits(value: float) -> str:
    """Three significant digits, and more where three would round up to 100."""
    if value == 0:
        return "0"
    decimals = 4 if 99.9 < value < 100 else max(0, 2 - floor(log10(abs(value))))
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text
