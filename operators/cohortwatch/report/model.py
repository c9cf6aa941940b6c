"""The report, field for field as it appears in JSON. Undefined is always `None`, never zero."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from msgspec import Struct

from cohortwatch.aggregates.ledger import Intake

Cohort = dict[str, str]  # {} is the whole population
Verdict = Literal["promote", "hold", "reject"]


class Record(Struct, frozen=True, kw_only=True):
    pass


class Window(Record, frozen=True, kw_only=True):
    start: datetime | None
    end: datetime | None


class Forecast(Record, frozen=True, kw_only=True):
    """What a rate will be among the pending cases, going by their scores. It is not a measurement."""

    estimate: float
    lower: float
    upper: float
    # Its record: the earlier forecasts whose cases have matured, those whose interval held the outcome, and
    # their mean absolute error.
    checks: int
    held: int
    error: float | None
    borrowed: bool = False  # learnt from other versions; its record is that of such forecasts


class Rate(Record, frozen=True, kw_only=True):
    numerator: int | float  # a sum of values for a numeric metric
    denominator: int | float  # for a weighted rate, both are sums of weights
    estimate: float | None  # None also where it needs a class of cases that gets no labels
    lower: float | None  # among the labelled cases
    upper: float | None
    worst_lower: float | None  # whatever the missing labels are
    worst_upper: float | None
    adjusted: bool = False  # labels are uneven, so the estimate is reweighted and not the plain quotient
    dispersion: float = 1.0  # the intervals count this many cases as one, since cases fail together
    forecast: Forecast | None = None
    effective_cases: int | None = None  # as many independent cases of equal weight would say as much


class Capped(Record, frozen=True, kw_only=True):
    """Of the cases in a metric's denominator, those whose weight or error met its cap."""

    cases: int
    of: int


class CohortReport(Record, frozen=True, kw_only=True):
    version: str
    cohort: Cohort
    since: datetime | None = None  # it was added to a live monitor, and has no decisions from before this
    eligible: int
    mature: int
    unobserved: int
    pending: int
    missing: int
    passed_over: int = 0  # mature and not drawn, so that others stand for them; a part of `unobserved`
    defaulted: int = 0  # those of the mature cases that `default` labelled
    true_positives: int | None = None  # the four are None unless the task is binary
    false_negatives: int | None = None
    false_positives: int | None = None
    true_negatives: int | None = None
    metrics: dict[str, Rate]
    capped: dict[str, Capped] = {}  # by metric


class CohortBudget(Record, frozen=True, kw_only=True):
    cohort: Cohort
    min: float | None
    max: float | None


class MetricInfo(Record, frozen=True, kw_only=True):
    name: str
    title: str
    better: Literal["higher", "lower"] | None
    low: float = 0.0
    high: float = 1.0
    budget_min: float | None = None
    budget_max: float | None = None
    cohort_budgets: list[CohortBudget] = []  # each in place of the two above
    weighted: bool = False
    cap: float | None = None  # `weight_cap` or `error_cap`
    numeric: bool = False  # a mean on the scale from `low` to `high`, rather than a share
    counts_pending: bool = False  # it needs no label, so its window runs to `as_of`
    since: datetime | None = None  # it was added to a live monitor, and has no decisions from before this


class VersionInfo(Record, frozen=True, kw_only=True):
    name: str
    threshold: float | None
    eligible: int
    window: Window  # from its first decision to its last, in whole buckets
    live: bool  # it has decisions within retention of the newest decision of any version
    shadow: bool = False  # in its latest bucket, an older version scored most of the same ids


class Series(Record, frozen=True, kw_only=True):
    """A metric over consecutive periods, as parallel lists. Each period has an interval of its own."""

    version: str
    cohort: Cohort
    metric: str
    period: str  # "day" or "week", or the bucket, such as "1m", while the frame is too short for days
    start: list[datetime]
    numerator: list[int | float]
    denominator: list[int | float]
    estimate: list[float | None]
    lower: list[float | None]
    upper: list[float | None]
    worst_lower: list[float | None]
    worst_upper: list[float | None]


class ForecastRecord(Record, frozen=True, kw_only=True):
    """The whole population's earlier forecasts beside what their labels then showed, as parallel lists."""

    version: str
    metric: str
    start: list[datetime]  # of the decisions that each was about; neighbours overlap
    end: list[datetime]
    estimate: list[float]
    lower: list[float]
    upper: list[float]
    outcome: list[float]


class Gain(Record, frozen=True, kw_only=True):
    """The challenger's gain in one cohort: positive is better."""

    cohort: Cohort
    denominator: int
    missing: int
    unmatched: int = 0  # cases that only one version of a pair scored
    estimate: float | None
    lower: float | None
    upper: float | None
    worst_lower: float | None
    worst_upper: float | None
    assured: float | None = None  # the least that the gain is, by the one-sided test that promotes
    dispersion: float = 1.0
    effective_cases: int | None = None
    verdict: Literal["better", "worse", "undecided"]
    blocks: bool = False
    cases_needed: int | None = None  # roughly how many more cases would settle a blocking cohort
    needs_labels: bool = False  # only finding the missing labels would


class Comparison(Record, frozen=True, kw_only=True):
    # Its place in the monitor file, from 1. A rule that names no challenger has a comparison for each.
    rule: int | None = None
    incumbent: str
    challenger: str
    metric: str
    design: Literal["paired", "split"]
    tolerance: float
    window: Window
    verdict: Verdict
    reasons: list[str]
    cohorts: list[Gain]


def newest_of_each_rule(comparisons: Iterable[Comparison]) -> list[Comparison]:
    return list({each.rule or -place: each for place, each in enumerate(comparisons)}.values())


class Reference(Record, frozen=True, kw_only=True):
    """What a gap or a change was measured against."""

    name: str
    numerator: int | float
    denominator: int | float
    estimate: float | None


class VersionCounts(Record, frozen=True, kw_only=True):
    """One version's part of a finding's window."""

    version: str
    numerator: int | float
    denominator: int | float
    missing: int
    estimate: float | None


class Finding(Record, frozen=True, kw_only=True):
    id: str  # the same for as long as this rule holds for this cohort, whichever version is served
    kind: Literal["budget", "gap", "change", "comparison"]
    certainty: Literal["confirmed", "suspected"]
    basis: Literal["mature", "early_labels", "forecast", "predictions"] = "mature"
    age: str | None = None  # its counts are of the labels that came within this time of their decision
    owner: str
    version: str  # the latest in the window or, of several that ran together, the one that did most harm
    versions: list[VersionCounts] = []
    metric: str
    cohort: Cohort
    window: Window
    numerator: int | float
    denominator: int | float
    missing: int
    estimate: float | None  # None where only a bound is known
    lower: float | None
    upper: float | None
    limit: float | None  # the budget, or the gap or change that is tolerated
    reference: Reference | None = None
    summary: str  # one sentence with the counts, the interval and the window
    blind_spots: list[str] = []


class FindingSpan(Record, frozen=True, kw_only=True):
    """One spell of a finding. Each time is that of the last decisions which it took to show this."""

    opened: datetime
    confirmed: datetime | None
    resolved: datetime | None  # None while it holds
    finding: Finding  # over the window that shows it best


class VerdictSpan(Record, frozen=True, kw_only=True):
    """One spell of a verdict. Its times are those of decisions too."""

    rule: int | None
    incumbent: str
    challenger: str
    metric: str
    verdict: Verdict
    start: datetime
    end: datetime | None  # None for the latest
    reasons: list[str]  # at its start


class Announcement(Record, frozen=True, kw_only=True):
    """An alert that a worker sent, or a new answer of its gate."""

    at: datetime  # the report's `as_of`
    status: Literal["suspected", "confirmed", "resolved"] | Verdict
    finding: str | None  # its id; None for a verdict
    summary: str


class Past(Record, frozen=True, kw_only=True):
    """Each list has the newest first.

    Spans are replayed from today's counts under today's rules, so they cover loaded history and files.
    Announcements are what workers did say, whatever labels or rules have changed since.
    """

    findings: list[FindingSpan] = []
    findings_left_out: int = 0
    verdicts: list[VerdictSpan] = []
    announcements: list[Announcement] = []


class Rule(Record, frozen=True, kw_only=True):
    """One direction of one rule on one metric. `stopped` and `vanished` run without being asked for."""

    kind: str  # budget, gap, change, stopped or vanished
    metric: str
    rising: bool  # whether it is a high value that breaks it
    limit: float | None  # as the monitor file gives it
    across: str | None  # the dimension of a gap
    cohort: Cohort | None  # the only one that a budget is for
    owner: str
    lacks_past: bool = False  # a change that cannot be found yet


class Served(Record, frozen=True, kw_only=True):
    """The cases that were acted on, each once however many versions scored it."""

    mature: int
    missing: int
    pending: int
    passed_over: int = 0


class Report(Record, frozen=True, kw_only=True):
    monitor: str
    owner: str
    alpha: float
    as_of: datetime | None  # None for a test set, and while a worker reads history
    maturity: str | None
    bucket: str | None
    frame: Window
    latest_label: datetime | None
    decision_due: datetime | None = None  # with no decision by then, the pause is longer than usual ones
    metrics: list[MetricInfo]
    versions: list[VersionInfo]
    cohorts: list[CohortReport]
    comparisons: list[Comparison]
    findings: list[Finding]
    series: list[Series] = []
    forecast_records: list[ForecastRecord] = []
    history: Past = Past()
    blind_spots: list[str]
    warnings: list[str] = []  # those of the blind spots that point to a fault in the inputs or their mapping
    rules: list[Rule] | None = None  # None in a report of the first release, as is `served`
    served: Served | None = None
    intake: Intake
    evaluated_at: datetime | None = None  # the wall clock, set by whoever publishes the report
