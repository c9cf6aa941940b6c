"""Labels that come after maturity. Until they do, their cases look silent; after retention, for good."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.ledger import ARCHIVE, Ledger
from cohortwatch.confidence.wealth import Floats
from cohortwatch.history.counts import History
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.spec import Monitor

_MEAN_DELAY = 2  # maturities: late labels are taken to thin out this slowly, which errs towards doubt
_NEGLIGIBLE = 0.01  # of the labels that the same cases already have
_LATELY = 4  # the last quarter of the time shows orphans that have only begun to come
_FEW_LABELS = 20  # fewer give no share that could be carried over to others


class Lateness(NamedTuple):
    late: tuple[float, ...]  # by predicted class, the served cases whose label came late
    overdue: float  # for each label that joined, how many may have come too late to join
    maturity: int
    retention: int


def lateness_of(monitor: Monitor, ledger: Ledger, served_share: float, newest: int) -> Lateness:
    """A shadow's cases are late together with the served ones, so only `served_share` of all is counted."""
    late = tuple(ledger.late_cases.get(number, 0) * served_share for number in range(monitor.class_count))
    # Earlier orphans are for decisions before the first, and later ones may be for those after the newest.
    start = max((ledger.first_decision or 0) + monitor.maturity_us, ARCHIVE + 1)
    lately = newest - (newest - start) // _LATELY
    overdue = max(_orphans_per_label(ledger, since, newest) for since in (start, lately))
    return Lateness(late, round(overdue, 2), monitor.maturity_us, monitor.retention_us)


def _orphans_per_label(ledger: Ledger, start: int, end: int) -> float:
    """Once its case is closed, a label that is overdue cannot be told from one that never had a case."""
    orphans, labels = (
        sum(count for bucket, count in arrivals.items() if start <= bucket < end)
        for arrivals in (ledger.orphan_arrivals, ledger.label_arrivals)
    )
    return orphans / max(labels - orphans, _FEW_LABELS)


def still_to_come(
    lateness: Lateness, mature: History, predicted: int, labelled: Floats, cases: Floats
) -> Floats:
    """By period, the share of a class's cases whose label may yet come, or came too late to join."""
    if not cases.any():
        return np.zeros(len(cases))
    # Overdue labels may fall on the classes as the joined ones do, or as the late ones do.
    joined = mature.cases.count[(mature.cases.slot == EVERYONE) & (mature.cases.label >= 0)].sum()
    of_class = max(labelled.sum(), joined * lateness.late[predicted] / max(sum(lateness.late), _FEW_LABELS))
    share = _on_their_way(lateness, mature, predicted, cases) + lateness.overdue * of_class / cases.sum()
    negligible = (share * cases).sum() < _NEGLIGIBLE * labelled[share > 0].sum()
    return np.zeros(len(cases)) if negligible else np.asarray(share)


def _on_their_way(lateness: Lateness, mature: History, predicted: int, cases: Floats) -> Floats:
    frame, wait = mature.frame, lateness.retention - lateness.maturity
    if frame.end is None or not wait or not lateness.maturity:
        return np.zeros(len(cases))
    past_maturity = frame.end - (mature.buckets + frame.ends(mature.buckets)) / 2
    scale = _MEAN_DELAY * lateness.maturity
    arrived = np.minimum(np.expm1(-past_maturity / scale) / np.expm1(-wait / scale), 1.0)
    exposure = (cases * arrived).sum()
    # In a monitor's first days few late labels have had time to come, so their number is bounded from above.
    seen = lateness.late[predicted]
    late_share = (seen + 2 * sqrt(seen) + 1) / exposure
    # Until cases have been older than retention for a while, as many again may come after it.
    unseen = np.clip(1 - (past_maturity[0] - wait) / scale, 0.0, 1.0)
    return np.asarray(late_share * (1 - arrived) + unseen * seen / exposure)
