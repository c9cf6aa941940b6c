"""From tallies and intervals to the report's rates."""

from typing import NamedTuple

import numpy as np

from cohortwatch.confidence.box import Histograms, Interval
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.history.readings import Readings
from cohortwatch.history.tally import Tally
from cohortwatch.monitor.metrics import Metric
from cohortwatch.report.model import Rate

Column = list[float | None]


class RateColumns(NamedTuple):
    """The fields of a `Rate`, in their order."""

    numerator: list[int | float]
    denominator: list[int]
    estimate: Column
    lower: Column
    upper: Column
    worst_lower: Column
    worst_upper: Column
    adjusted: list[bool]
    dispersion: list[float]
    effective_cases: list[int]

    def rates(self) -> list[Rate]:
        return [
            Rate(
                numerator=k,
                denominator=n,
                estimate=estimate,
                lower=a,
                upper=b,
                worst_lower=c,
                worst_upper=d,
                adjusted=adjusted,
                dispersion=dispersion,
                effective_cases=effective,
            )
            for k, n, estimate, a, b, c, d, adjusted, dispersion, effective in zip(*self, strict=True)
        ]


def rate_columns(
    metric: Metric, tallies: Readings[Tally], labelled: Interval, worst: Interval, dispersion: Floats
) -> RateColumns:
    """On the metric's own scale. What is undefined is None."""
    observed, fair, _ = tallies
    # Reweighted cases that amount to less than one say nothing.
    counted, estimated = observed.count > 0, fair.count >= 1

    def column(values: Floats, defined: list[bool]) -> Column:
        scaled = (metric.low + metric.span * values).tolist()
        return [value if known else None for value, known in zip(scaled, defined, strict=True)]

    numerator = metric.low * observed.count + metric.span * observed.total
    has_cases, has_estimate = counted.tolist(), estimated.tolist()
    return RateColumns(
        (numerator.astype(np.int64) if metric.counts else numerator).tolist(),
        observed.count.astype(np.int64).tolist(),
        column(ratio(fair.total, fair.count), has_estimate),
        column(labelled[0], has_estimate),
        column(labelled[1], has_estimate),
        column(np.where(estimated, np.minimum(worst[0], labelled[0]), worst[0]), has_cases),
        column(np.where(estimated, np.maximum(worst[1], labelled[1]), worst[1]), has_cases),
        (estimated & (fair.count != observed.count)).tolist(),
        dispersion.round(2).tolist(),
        np.rint(fair.count / dispersion).astype(np.int64).tolist(),
    )


def point_histograms(tallies: Readings[Tally], dispersion: Floats) -> Histograms:
    """For flat tallies: all the rows among the labelled cases, then all at worst."""
    labelled, worst = tallies.fair.zeros_and_ones(), tallies.sure.at_worst(tallies.sure.zeros_and_ones())
    both = Histograms(np.concatenate([labelled, worst.low]), np.concatenate([labelled, worst.high]))
    return both.scaled(np.tile(1 / dispersion, 2))
