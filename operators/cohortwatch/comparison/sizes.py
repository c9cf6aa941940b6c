"""How much a gate waits for: how long a time, which cohorts, and how little lost input."""

from collections.abc import Sequence

import numpy as np

from cohortwatch.aggregates.ledger import Ints, Ledger
from cohortwatch.comparison.evidence import Evidence
from cohortwatch.comparison.verdicts import Flags
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.readings import Source, readings_of
from cohortwatch.instants import DAY, WEEK, parse_duration
from cohortwatch.memo import remembered
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.metrics import ACCURACY, Metric
from cohortwatch.monitor.rules import ComparisonRule
from cohortwatch.monitor.spec import Monitor

_SOON = 2.0  # a cohort that reaches `min_count` within as long again is waited for


def least_duration(monitor: Monitor, rule: ComparisonRule) -> int:
    if rule.min_duration is not None:
        return parse_duration(rule.min_duration)
    return WEEK if monitor.maturity_us >= DAY else 0


def too_small(
    rule: ComparisonRule,
    metric: Metric,
    evidence: Evidence,
    incumbent: Source,
    challenger: Source,
    since: Ints,
) -> Flags:
    """By slot: under `min_count` for the incumbent, and not about to reach it."""
    start, end = int(evidence.edges[0]), int(evidence.edges[-1])
    size, cases = _sizes(incumbent.between(start, end), metric)
    both_until = min(incumbent.history.end, challenger.history.end)
    if end != FOREVER and both_until > incumbent.history.frame.cutoff:
        pending = incumbent.history.between(end, both_until).sizes
        size = size * np.maximum(_SOON, 1 + ratio(pending, cases))
    # A cohort that was added since has had cases that were not counted.
    counted = (end - np.maximum(since, start)) / (end - start)
    return np.asarray((size < rule.min_count * counted) & (counted > 0))


def weight_behind(metric: Metric, evidence: Evidence, challenger: Source) -> float:
    """The overall denominator, in cases as heavy as a dropped one could have been."""
    cases = float(evidence.denominator[EVERYONE])
    if not challenger.weighted_for(metric):
        return cases
    window = challenger.between(int(evidence.edges[0]), int(evidence.edges[-1]))
    return min(cases, float(readings_of([window], metric).sure.totals(metric).count[EVERYONE]))


def dropped_during(ledger: Ledger, versions: Sequence[str], evidence: Evidence) -> int:
    """Cases of the window that are in no count. Rejected events have no time, so they go by their share."""
    start, end = evidence.edges[[0, -1]]
    by_bucket = (ledger.dropped.get(version, {}).items() for version in versions)
    too_late = sum(cases for each in by_bucket for bucket, cases in each if start <= bucket < end)
    rejected_share = ledger.intake.rejected / max(ledger.intake.predictions, 1)
    return too_late + round(rejected_share * float(evidence.cases[EVERYONE]))


@remembered
def _sizes(window: Source, metric: Metric) -> tuple[Floats, Floats]:
    totals = readings_of([window], metric).observed.totals(metric)
    size = totals.count + totals.missing
    if sample := window.weighted_for(ACCURACY):  # a cohort is not small because few of its cases were drawn
        drawn = readings_of([sample.weights], metric).observed.totals(metric)
        size = np.maximum(size, (drawn.count + drawn.missing) * sample.most)
    return size, totals.cases
