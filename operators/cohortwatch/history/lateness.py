"""Labels that come after maturity. Until they do, their cases look silent."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.ledger import Ledger
from cohortwatch.confidence.wealth import Floats
from cohortwatch.history.counts import History
from cohortwatch.monitor.spec import Monitor

_MEAN_DELAY = 2  # maturities: late labels are taken to thin out this slowly, which errs towards doubt
_NEGLIGIBLE = 0.01  # of the labels that the same cases already have


class Lateness(NamedTuple):
    late: tuple[float, ...]  # by predicted class, the served cases whose label came late
    overdue: float  # for each of those, how many labels may have come too late to be joined at all
    maturity: int
    retention: int


def lateness_of(monitor: Monitor, ledger: Ledger, served_share: float) -> Lateness:
    """A shadow's cases are late together with the served ones, so only `served_share` of all is counted."""
    late = tuple(ledger.late_cases.get(number, 0) * served_share for number in range(monitor.class_count))
    # Orphans have other causes too, but a tail beyond retention is no larger than the one before it.
    intake = ledger.intake
    overdue = min(intake.orphan_labels / intake.late_labels, 1.0) if intake.late_labels else 0.0
    return Lateness(late, round(overdue, 2), monitor.maturity_us, monitor.retention_us)


def still_to_come(
    lateness: Lateness, mature: History, predicted: int, labelled: Floats, cases: Floats
) -> Floats:
    """By period, the share of a class's cases whose label may yet come, or came too late to join."""
    frame, wait = mature.frame, lateness.retention - lateness.maturity
    if frame.end is None or not wait or not lateness.maturity or not cases.any():
        return np.zeros(len(cases))
    past_maturity = frame.end - (mature.buckets + frame.ends(mature.buckets)) / 2
    scale = _MEAN_DELAY * lateness.maturity
    arrived = np.minimum(np.expm1(-past_maturity / scale) / np.expm1(-wait / scale), 1.0)
    exposure = (cases * arrived).sum()
    # In a monitor's first days few late labels have had time to come, so their number is bounded from above.
    seen = lateness.late[predicted]
    late_share = (seen + 2 * sqrt(seen) + 1) / exposure
    # Likewise those beyond retention show as orphans only once cases have been that old for a while.
    overdue = max(lateness.overdue, min(1 - (past_maturity[0] - wait) / scale, 1.0))
    share: Floats = late_share * (1 - arrived) + (seen / exposure) * overdue
    negligible = (share * cases).sum() < _NEGLIGIBLE * labelled[share > 0].sum()
    return np.zeros(len(cases)) if negligible else share
