"""From the counts by group of clusters to the dispersion that a window of cases has for their sake.

The longer a window, the more cases each customer has in it. So its design effect grows with its cases as that
of a week does, but to no more than that of all the cases so far.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.history.design_effects import Residuals, design_effects
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.group_counts import GroupCounts, cases_in, groups_of, residuals_in, weeks_of
from cohortwatch.history.readings import Source, readings_of
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.memo import remembered
from cohortwatch.monitor.metrics import BINARY, FLAG_RATE, SCORE_DISTRIBUTION, Metric

# The box uses the variance of the values, whereas windows take them to vary as 0 and 1 do. A change between
# two times is not blurred by what the same customers do at both.
Use = Literal["box", "window", "change"]

_OF_EACH_CLASS = [rate for rate in BINARY if rate.name in ("false_negative_rate", "false_positive_rate")]
_STEPS = 8  # in a doubling: rounded so, a new case seldom changes what was worked out before


class WindowDispersion(NamedTuple):
    """What it takes to work out the dispersion of any window. By slot, and perhaps by period."""

    between_periods: Floats
    per_case: Floats  # what each case of the denominator adds to the design effect
    most: Floats

    def of(self, cases: Floats) -> Floats:
        """Rings show both between periods and between groups, so the larger of the two stands for both."""
        return np.maximum(self.between_periods, np.minimum(1 + self.per_case * cases, self.most))

    def by_point(self, cases: Floats) -> Floats:
        """For a flat array that has all the periods of one slot together."""
        return self.at(np.s_[:, None]).of(cases.reshape(len(self.most), -1)).ravel()

    def at(self, index: Any) -> "WindowDispersion":
        return WindowDispersion(*(column[index] for column in self))


class Clustering(NamedTuple):
    """By slot and week, from that week and those before it."""

    weeks: Ints
    per_case: Floats
    most: Floats
    cases: Floats

    def until(self, ends: Ints, cases: Floats) -> tuple[Floats, Floats]:
        """`per_case` and `most` at each of these times, by which the denominator had so many cases."""
        week = np.maximum(np.searchsorted(self.weeks, ends) - 1, 0)
        # A live monitor may have had cases before it was told of their clusters.
        uncounted = np.maximum(ratio(cases, self.cases[:, week]), 1.0)
        return self.per_case[:, week], rounded(1 + (self.most[:, week] - 1) * uncounted)


def dispersion_in(
    snapshot: Snapshot, source: Source, metric: Metric, between_periods: Floats
) -> WindowDispersion:
    """For intervals over any part of these cases."""
    clustering = clustering_of(snapshot, [source], metric, "box")
    if clustering is None:
        return WindowDispersion(
            between_periods, np.zeros_like(between_periods), np.ones_like(between_periods)
        )
    cases = readings_of([source], metric).observed.totals(metric).count
    per_case, most = clustering.until(np.array([FOREVER]), cases[:, None])
    return WindowDispersion(between_periods, per_case[:, 0], most[:, 0])


def clustering_of(
    snapshot: Snapshot, sources: Sequence[Source], metric: Metric, use: Use
) -> Clustering | None:
    """None where no case has a cluster."""
    if not snapshot.monitor.predictions.cluster:
        return None
    # Scores are not counted by group, so the decisions that follow from them stand in.
    if metric.ranks:
        positives, negatives = (clustering_of(snapshot, sources, rate, use) for rate in _OF_EACH_CLASS)
        return positives and negatives and _of_the_smaller_class(positives, negatives)
    metric = FLAG_RATE if metric is SCORE_DISTRIBUTION else metric
    parts, plain = (
        [part for source in sources for part in groups_of(snapshot, metric, source, plain=plain)]
        for plain in (False, True)
    )
    return _clustering(parts, plain, snapshot.monitor.cohort_slots.size, use)


@remembered
def _clustering(
    parts: Sequence[GroupCounts], plain: Sequence[GroupCounts], slots: int, use: Use
) -> Clustering | None:
    if not len(weeks := weeks_of(parts)):
        return None
    cases = cases_in(plain, weeks, slots).cumsum(axis=1)
    weekly = residuals_in(parts, weeks, slots, zeros_and_ones=use != "box")
    so_far = weekly.so_far()
    most = design_effects(so_far)
    if use == "change":
        excess = design_effects(weekly.less(Residuals(*map(np.subtract, so_far, weekly)))) - 1
        compared = cases - cases[:, :1]
        per_case = np.where(compared > 0, ratio(excess.cumsum(axis=1), compared), ratio(most - 1, cases))
    else:
        per_case = ratio(np.maximum((design_effects(weekly) - 1).cumsum(axis=1), most - 1), cases)
    return Clustering(weeks, rounded(per_case), most, cases)


def _of_the_smaller_class(first: Clustering, second: Clustering) -> Clustering:
    """ROC AUC has as many cases as that class. Each is taken to add as much as one of either class does."""
    cases = np.minimum(first.cases, second.cases)
    most = 1 + cases * np.maximum(*(ratio(each.most - 1, each.cases) for each in (first, second)))
    return Clustering(first.weeks, np.maximum(first.per_case, second.per_case), most, cases)


def rounded(effects: Floats) -> Floats:
    """Upward."""
    return np.where(effects > 0, 2 ** (np.ceil(_STEPS * np.log2(np.maximum(effects, 1e-300))) / _STEPS), 0.0)
