"""A shadow's gain in ROC AUC. No counts pair the scores, so it is the difference of two intervals."""

from dataclasses import dataclass, replace
from math import log

import numpy as np

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.comparison.evidence import Bound, Evidence
from cohortwatch.confidence.box import Interval, box_level
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.history.dispersion import widening
from cohortwatch.history.readings import Readings, Source, readings_of
from cohortwatch.history.tally import Tally
from cohortwatch.memo import remembered
from cohortwatch.monitor.metrics import ROC_AUC


@remembered
def ranked_evidence(
    pairs: Evidence, incumbent: Source, challenger: Source, running_on: bool, alpha: float
) -> Evidence:
    """`pairs` is the evidence of a rate over the same window, and says which cases both versions scored."""
    edges, slots = pairs.edges, incumbent.history.slots
    versions = [
        readings_of([source], ROC_AUC).map(lambda history: history.tally(ROC_AUC, edges))
        for source in (incumbent, challenger)
    ]
    # A case that a version skipped could have been in any of its pairs.
    cases = np.maximum(*(each.observed.cases for each in versions))
    skipped = 2 * pairs.unmatched[:, None] * ratio(cases, cases.sum(axis=1, keepdims=True))
    versions = [each._replace(sure=_with_unknown(each.sure, skipped)) for each in versions]

    def gains(weights: Floats, chosen: Ints) -> _Gains:
        def summed(tally: Tally) -> Tally:
            return tally.map(lambda sums: (weights @ sums[chosen].T).ravel())

        return _Gains([each.map(summed) for each in versions], box_level(alpha, 2 * slots), log(2 / alpha))

    counts = [each.observed.count.sum(axis=1) for each in versions]
    dispersions = (widening(*each.fair.moments, edges[:-1], running_on=running_on) for each in versions)
    return replace(
        pairs,
        gains=gains,
        dispersion=np.maximum(*dispersions),
        comparable=np.minimum(*counts) > 0,
        denominator=counts[1],
        doubted=pairs.doubted + sum(each.sure.could_count.sum(axis=1) for each in versions),
        effective_cases=versions[1].fair.count.sum(axis=1),
    )


def _with_unknown(tally: Tally, cases: Floats) -> Tally:
    return replace(tally, could_be_0=tally.could_be_0 + cases, could_be_1=tally.could_be_1 + cases)


@dataclass(frozen=True, eq=False)
class _Gains:
    versions: list[Readings[Tally]]
    level: float
    gate_level: float

    @property
    def estimate(self) -> Floats:
        fair = (each.fair for each in self.versions)
        first, second = (ratio(each.total, each.count * each.says_something, np.nan) for each in fair)
        return second - first

    def interval(self, bound: Bound, scale: Floats) -> Interval:
        histograms = (
            fair.zeros_and_ones() if bound == "labelled" else sure.at_worst(sure.zeros_and_ones())
            for _, fair, sure in self.versions
        )
        level = self.gate_level if bound == "gate" else self.level
        first, second = (each.scaled(scale).edges(level) for each in histograms)
        return second[0] - first[1], second[1] - first[0]
