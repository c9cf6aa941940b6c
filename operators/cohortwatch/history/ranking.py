"""ROC AUC, as a tally of cases worth 0 or 1.

It is the share of the pairs of a positive and a negative that the scores put in order. That is an average of
means over n = min(positives, negatives) separate pairs, so no convex function of it has a greater expectation
than of one such mean (Hoeffding, 1963, section 5b). Every wealth here is convex, so it may stand for n cases.
"""

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.histogram import run_starts
from cohortwatch.aggregates.ledger import Ints
from cohortwatch.aggregates.score_bins import BINS
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.history.outcomes import Labelling
from cohortwatch.history.tally import Tally

Flags = NDArray[np.bool_]


def ranking_tally(cells: Ints, bins: Ints, code: Ints, count: Ints, labelling: Labelling, size: int) -> Tally:
    """By cell, from rows of cases. `code` is the place of each row's label among `labelling.codes`."""

    def cases(codes: Flags) -> Floats:
        return np.bincount(cells, count * codes[code], size).astype(np.float64)

    negative, positive = labelling.resolved == 0, labelling.resolved == 1
    negatives, positives = cases(negative), cases(positive)
    unknown = cases((labelling.resolved < 0) & ~labelling.ignored)
    ordered = _ordered_pairs(cells, bins, 1.0 * count * negative[code], 1.0 * count * positive[code], size)

    fewer, more = np.minimum(positives, negatives), np.maximum(positives, negatives)
    total = np.minimum(ratio(ordered, more), fewer)
    doubt = _in_doubt(fewer, more, unknown)
    return Tally(
        fewer, total, total, doubt, doubt, doubt, 0 * doubt, cases(labelling.lacking), cases(negative | True)
    )


def _ordered_pairs(cells: Ints, bins: Ints, negatives: Floats, positives: Floats, size: int) -> Floats:
    """By cell. A pair in one bin counts as half."""
    keys = cells * len(BINS) + (bins - BINS.start)
    order = np.argsort(keys, kind="stable")
    starts = run_starts(keys[order])
    cells = cells[order[starts]]
    negatives, positives = (np.add.reduceat(each[order], starts) for each in (negatives, positives))
    before = negatives.cumsum() - negatives
    firsts = run_starts(cells)
    below = before - np.repeat(before[firsts], np.diff(firsts, append=len(cells)))
    return np.bincount(cells, positives * (below + negatives / 2), size).astype(np.float64)


def _in_doubt(fewer: Floats, more: Floats, unknown: Floats) -> Floats:
    """How many cases of unknown value allow for every pair that the unlabelled cases could be in."""
    to_the_fewer = np.minimum(unknown, (unknown + more - fewer) / 2)
    most_pairs = (fewer + to_the_fewer) * (more + unknown - to_the_fewer)
    # A case that joins the larger class also takes from what each known pair counts for.
    doubt = ratio(most_pairs - fewer * more + unknown * fewer, more)
    return np.where(fewer > 0, doubt, unknown)
