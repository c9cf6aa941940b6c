"""Numbers, names and times in the words that the terminal and the page share."""

import math
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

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
_MOST_DIGITS = 12
_NOTABLY_FEWER = 2 / 3

_MEANINGS = {
    "false_negative_rate": "Of the cases that should have been flagged, the share that was missed.",
    "false_positive_rate": "Of the cases that should not have been flagged, the share that was.",
    "recall": "Of the cases that should have been flagged, the share that was.",
    "specificity": "Of the cases that should not have been flagged, the share that was left alone.",
    "precision": "Of the flagged cases, the share that deserved it.",
    "negative_predictive_value": "Of the unflagged cases, the share that was rightly left alone.",
    "false_omission_rate": "Of the unflagged cases, the share that should have been flagged.",
    "accuracy": "The share of cases that were decided rightly.",
    "flag_rate": "The share of cases that were flagged.",
    "label_coverage": "The share of cases that got a label in time.",
    "brier_score": "The mean squared distance from score to outcome: 0 is perfect.",
    "absolute_error": "The mean distance from prediction to outcome.",
    "mean_score": "The mean of the labels.",
    "f1": "A blend of precision and recall: 1 is perfect.",
    "roc_auc": "How often a positive case scores above a negative one: 0.5 is guessing, 1 is perfect.",
    "calibration_bias": "The mean score less the share of positives: above 0, the scores promise too much.",
}


class Scale:
    """Writes the values of one metric at any size, and never with an exponent: a rate in percent."""

    def __init__(self, metric: MetricInfo, *, gain: bool = False) -> None:
        self.percent = not metric.numeric
        self.factor = 100 if self.percent else 1
        self.unit = (" points" if gain else "%") if self.percent else ""
        self._sign, self._counted = "+" if gain else "", " by weight" if metric.weighted else ""

    def value(self, value: float | None) -> str:
        if value is None:
            return "undefined"
        shown = value * self.factor
        digits = self._digits(shown)
        # A rare failure must not read as always.
        while self.percent and digits < _MOST_DIGITS and round(shown, digits) == 100 != shown:
            digits += 1
        return f"{shown:{self._sign},.{digits}f}{self.unit}"

    def interval(self, lower: float | None, upper: float | None) -> str:
        """Rounded outward, so that what is printed still covers."""
        if lower is None or upper is None:
            return "undefined"
        lower, upper = lower * self.factor, upper * self.factor
        digits = self._digits(max(abs(lower), abs(upper)))
        digits += upper - lower < 5 * 10**-digits
        steps = 10**digits
        low, high = math.floor(round(lower * steps, 6)) / steps, math.ceil(round(upper * steps, 6)) / steps
        return f"{low:{self._sign},.{digits}f} to {high:{self._sign},.{digits}f}{self.unit}"

    def limit(self, limit: float) -> str:
        """With the digits that were typed, and no others."""
        typed = (Decimal(f"{limit:.12g}") * self.factor).normalize()
        return f"{typed:,f}{self.unit.removesuffix('s') if abs(typed) == 1 else self.unit}"

    def counts(self, numerator: float, denominator: float) -> str:
        return (
            f"{numerator:,.0f} of {denominator:,.0f}{self._counted}"
            if self.percent
            else plural(denominator, "case")
        )

    def _digits(self, shown: float) -> int:
        """A percentage has one decimal and at least two significant digits, and another number three."""
        size = math.floor(math.log10(abs(shown))) if abs(shown) > 10**-_MOST_DIGITS else 0
        return max(1, 1 - size) if self.percent else max(0, 2 - size)


def metric_named(report: Report, name: str) -> MetricInfo:
    """A model that stops flagging is found even when the report does not list the flag rate."""
    unlisted = MetricInfo(name=name, title=name.replace("_", " "), better=None)
    return next((metric for metric in report.metrics if metric.name == name), unlisted)


def meaning(metric: MetricInfo) -> str:
    """For a reader who is no statistician."""
    family, _, of_class = metric.name.partition(":")
    if of_class:
        among, counted = (
            ("really are", "predicted as") if family == "recall" else ("were predicted as", "really")
        )
        return f"Of the cases that {among} {of_class}, the share that were {counted} that."
    plain = _MEANINGS.get(metric.name.removeprefix("weighted_"), "")
    if metric.cap is None:
        return plain
    cap = f"{Decimal(f'{metric.cap:.12g}').normalize():,f}"
    if metric.weighted:
        return f"{plain} Each case counts by its weight, up to the cap of {cap}."
    return f"{plain} An error over the cap of {cap} counts as the cap."


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def budget(metric: MetricInfo) -> str:
    def limits(least: float | None, most: float | None) -> str:
        named = {"at least": least, "at most": most}
        return " and ".join(
            f"{word} {scale.limit(limit)}" for word, limit in named.items() if limit is not None
        )

    scale = Scale(metric)
    own = [f"{limits(each.min, each.max)} {words.place(each.cohort)}" for each in metric.cohort_budgets]
    return words.listing([*filter(None, [limits(metric.budget_min, metric.budget_max)]), *own])


def caveat(row: CohortReport, metric: MetricInfo, rate: Rate) -> str:
    """What a reader must know to read the counts of one of the row's rates."""
    since = max(filter(None, (row.since, metric.since)), default=None)
    notes = [f"since {moment(since)}"] if since else []
    if rate.denominator and rate.estimate is None:
        return ", ".join([*notes, "labels lacking"])
    capped = row.capped.get(metric.name)
    if capped and (capped.cases or not row.cohort) and rate is row.metrics[metric.name]:  # not of a window
        notes.append(f"{capped.cases:,} of {plural(capped.of, 'case')} met the cap")
    if rate.effective_cases and (metric.weighted or rate.effective_cases < _NOTABLY_FEWER * rate.denominator):
        notes.append(f"as sure as {rate.effective_cases:,} independent cases")
    return ", ".join([*notes, *["reweighted"] * rate.adjusted, *["too few"] * too_few(metric, rate)])


def current_comparisons(report: Report) -> list[Comparison]:
    """With a release each week, most are about challengers that are long gone."""
    live = {version.name for version in report.versions if version.live}
    newest = newest_of_each_rule(report.comparisons)
    return [
        each for each in report.comparisons if each in newest or (each.challenger in live and each.cohorts)
    ]


def cohort_name(cohort: Cohort) -> str:
    return words.cohort_name(cohort) if cohort else "Everyone"


def place(cohort: Cohort) -> str:
    """For a sentence."""
    named = " and ".join(f"{dimension} {value}" for dimension, value in cohort.items())
    return f"for {named}" if cohort else "overall"


def cases_of(metric: MetricInfo, rate: Rate) -> float:
    """A weighted rate's denominator is an amount, which says nothing of how many cases it rests on."""
    return (rate.effective_cases or 0) if metric.weighted else rate.denominator


def too_few(metric: MetricInfo, rate: Rate) -> bool:
    return rate.denominator > 0 and cases_of(metric, rate) < FEW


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


def duration(text: str) -> str:
    """
    >>> duration("1w"), duration("36h")
    ('1 week', '36 hours')
    """
    units = {"w": "week", "d": "day", "h": "hour", "m": "minute", "s": "second"}
    parts = re.findall(r"([\d.]+) ?([wdhms])", text)
    return " ".join(f"{amount} {units[unit]}{'s' * (amount != '1')}" for amount, unit in parts)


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
