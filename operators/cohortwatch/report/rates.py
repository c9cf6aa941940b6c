"""From tallies and intervals to the report's rates."""

from typing import NamedTuple

import numpy as np

from cohortwatch.confidence.box import Histograms, Interval
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.history.counts import History
from cohortwatch.history.readings import Readings
from cohortwatch.history.tally import Tally
from cohortwatch.monitor.metrics import Metric
from cohortwatch.report.model import Rate

Column = list[float | None]


class RateColumns(NamedTuple):
    """The fields of a `Rate`, in their order."""

    numerator: list[int | float]
    denominator: list[int | float]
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
    counted, estimated = observed.count > 0, fair.says_something

    def column(values: Floats, defined: list[bool]) -> Column:
        scaled = (metric.low + metric.span * values).tolist()
        return [value if known else None for value, known in zip(scaled, defined, strict=True)]

    if observed.amounts:
        shown = ratio(observed.amounts.total, observed.amounts.count)
        adjusted = ~np.isclose(shown, ratio(fair.total, fair.count), rtol=1e-6, atol=0)
    else:
        adjusted = ~np.isclose(fair.count, observed.count, rtol=1e-6, atol=0)
    has_cases, has_estimate = counted.tolist(), estimated.tolist()
    return RateColumns(
        *quotient_columns(metric, observed),
        column(ratio(fair.total, fair.count), has_estimate),
        column(labelled[0], has_estimate),
        column(labelled[1], has_estimate),
        column(np.where(estimated, np.minimum(worst[0], labelled[0]), worst[0]), has_cases),
        column(np.where(estimated, np.maximum(worst[1], labelled[1]), worst[1]), has_cases),
        (estimated & adjusted).tolist(),
        dispersion.round(2).tolist(),
        np.rint(fair.effective_cases / dispersion).astype(np.int64).tolist(),
    )


def quotient_columns(metric: Metric, observed: Tally) -> tuple[list[int | float], list[int | float]]:
    """Numerators and denominators. Those of a weighted rate are sums of weights, good to seven digits."""
    if amounts := observed.amounts:
        total, count = ([float(f"{x:.7g}") for x in sums.tolist()] for sums in (amounts.total, amounts.count))
        return [*total], [*count]
    cases, summed = observed.count / metric.weight_of_zero, observed.total / metric.weight_of_zero
    numerator = metric.low * cases + metric.span * summed
    whole = numerator.round().astype(np.int64) if metric.counts else numerator
    return whole.tolist(), cases.round().astype(np.int64).tolist()


def box_histograms(
    metric: Metric, readings: Readings[History]
) -> tuple[Readings[Tally], Histograms, Histograms]:
    """By slot: the totals, their histograms among the labelled cases, and those at worst."""
    tallies = readings.map(lambda history: history.totals(metric))
    worst = tallies.sure.at_worst(readings.sure.histogram(metric, tallies.sure))
    return tallies, readings.fair.histogram(metric, tallies.fair), worst


def point_histograms(tallies: Readings[Tally], dispersion: Floats) -> Histograms:
    """For flat tallies: all the rows among the labelled cases, then all at worst."""
    labelled, worst = tallies.fair.zeros_and_ones(), tallies.sure.at_worst(tallies.sure.zeros_and_ones())
    return Histograms.joined([labelled, worst]).scaled(np.tile(1 / dispersion, 2))
