"""Numbers, names and times in the words that the terminal and the page share."""

import math
from datetime import UTC, datetime, timedelta

from cohortwatch.report import words
from cohortwatch.report.model import (
    Cohort,
    CohortReport,
    Comparison,
    Gain,
    MetricInfo,
    Rate,
    Report,
    Window,
    newest_of_each_rule,
)
from cohortwatch.report.words import plural as plural

# Under this denominator a rate is marked as resting on too few cases. Its interval is valid all the same.
FEW = 30


class Scale:
    """Writes the values of one metric: a rate in percent, a numeric metric as it is."""

    def __init__(self, metric: MetricInfo, *, gain: bool = False) -> None:
        self.percent = not metric.numeric
        self.factor, self._digits = (100, 1) if self.percent else (1, 3)
        self.unit = (" pts" if gain else "%") if self.percent else ""
        self._sign = "+" if gain else ""

    def value(self, value: float | None) -> str:
        if value is None:
            return "undefined"
        shown, digits = value * self.factor, self._digits
        # A rare event must not read as never, nor a rare failure as always.
        while digits < 9 and round(shown, digits) != shown and round(shown, digits) in (0, self.factor):
            digits += 1
        return f"{shown:{self._sign}.{digits}f}{self.unit}"

    def interval(self, lower: float | None, upper: float | None) -> str:
        """Rounded outward, so that what is printed still covers."""
        if lower is None or upper is None:
            return "undefined"
        digits = self._digits + ((upper - lower) * self.factor < 5 * 10**-self._digits)
        steps = 10**digits
        low = math.floor(round(lower * self.factor * steps, 6)) / steps
        high = math.ceil(round(upper * self.factor * steps, 6)) / steps
        return f"{low:{self._sign}.{digits}f} to {high:{self._sign}.{digits}f}{self.unit}"

    def counts(self, numerator: float, denominator: int) -> str:
        return f"{numerator:,.0f} of {denominator:,}" if self.percent else f"n = {denominator:,}"


def metric_named(report: Report, name: str) -> MetricInfo:
    """A model that stops flagging is found even when the report does not list the flag rate."""
    unlisted = MetricInfo(name=name, title=name.replace("_", " "), better=None)
    return next((metric for metric in report.metrics if metric.name == name), unlisted)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def budget(metric: MetricInfo) -> str:
    def limits(least: float | None, most: float | None) -> str:
        named = {"at least": least, "at most": most}
        return " and ".join(
            f"{word} {scale.value(limit)}" for word, limit in named.items() if limit is not None
        )

    scale = Scale(metric)
    own = [f"{limits(each.min, each.max)} {words.place(each.cohort)}" for each in metric.cohort_budgets]
    return words.listing([*filter(None, [limits(metric.budget_min, metric.budget_max)]), *own])


def caveat(row: CohortReport, metric: MetricInfo) -> str:
    """What a reader must know to read a rate's counts."""
    rate, since = row.metrics[metric.name], max(filter(None, (row.since, metric.since)), default=None)
    notes = [f"since {moment(since)}"] if since else []
    if rate.denominator and rate.estimate is None:
        return ", ".join([*notes, "labels lacking"])
    return ", ".join([*notes, *["reweighted"] * rate.adjusted, *["too few"] * too_few(rate)])


def current_comparisons(report: Report) -> list[Comparison]:
    """With a release each week, most are about challengers that are long gone."""
    live = {version.name for version in report.versions if version.live}
    newest = newest_of_each_rule(report.comparisons)
    return [
        each for each in report.comparisons if each in newest or (each.challenger in live and each.cohorts)
    ]


def cohort_name(cohort: Cohort) -> str:
    return words.cohort_name(cohort) if cohort else "Everyone"


def too_few(rate: Rate) -> bool:
    return 0 < rate.denominator < FEW


def obstacle(gain: Gain) -> str:
    """What it would take to settle a cohort that blocks promotion."""
    if not gain.blocks:
        return ""
    if gain.needs_labels:
        return "blocks; needs its missing labels"
    return f"blocks; needs about {gain.cases_needed:,} more cases" if gain.cases_needed else "blocks"


def moment(when: datetime | None) -> str:
    return f"{when.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if when else "none"


def window(span: Window) -> str:
    if span.end is None:
        return "all cases" if span.start is None else f"from {moment(span.start)}"
    if span.start is None:
        return f"up to {moment(span.end)}"
    start, end = span.start.astimezone(UTC), span.end.astimezone(UTC)
    if start.time() == end.time() == datetime.min.time():
        return f"{start:%Y-%m-%d} to {end:%Y-%m-%d} UTC"
    return f"{start:%Y-%m-%d %H:%M:%S} to " + (
        f"{end:%H:%M:%S} UTC" if start.date() == end.date() else moment(end)
    )


def frame(report: Report) -> str:
    if report.maturity is None:
        return "all cases (a test set, without times)"
    start, end = report.frame.start, report.frame.end
    return window(report.frame) if start and end and start < end else "no decision is mature yet"


def age(span: timedelta) -> str:
    seconds = int(span.total_seconds())
    units = (("day", 86_400), ("hour", 3_600), ("minute", 60))
    unit, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("second", 1))
    return plural(seconds // size, unit)


def guarantee(report: Report) -> str:
    return (
        f"With {100 * (1 - report.alpha):g}% confidence, a version's intervals over the frame all hold "
        "together, however often you look, if cases are independent and labels are right. They widen where "
        "the counts show that cases fail together. The worst case holds whatever the missing labels are, "
        "unless the monitor declares them missing at random."
    )
