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

_FEW_TIES = 0.06  # of all pairs, which move an AUC by under 0.002
_LEAST_ROOM = 0.01


def ranking_tally(
    cells: Ints, bins: Ints, code: Ints, count: Ints, labelling: Labelling, shape: tuple[int, int]
) -> Tally:
    """By slot and period, as in `cells`. `code` is the place of each label among `labelling.codes`."""

    def cases(codes: Flags) -> Floats:
        return _by_cell(cells, count * codes[code], shape)

    negative, positive = labelling.resolved == 0, labelling.resolved == 1
    negatives, positives = cases(negative), cases(positive)
    ordered, unclear = _pairs(cells, bins, 1.0 * count * negative[code], 1.0 * count * positive[code], shape)
    fewer, more = np.minimum(positives, negatives), np.maximum(positives, negatives)
    total = np.minimum(ratio(ordered, more), fewer)

    unlabelled = _in_doubt(fewer, more, cases((labelling.resolved < 0) & ~labelling.ignored))
    zeros, ones = (unlabelled + each for each in _for_ties(total, fewer, ratio(unclear, more)))
    could_count, missing, everyone = np.maximum(zeros, ones), cases(labelling.lacking), cases(negative | True)
    return Tally(fewer, total, total, zeros, ones, could_count, np.zeros(shape), missing, everyone)


def _by_cell(cells: Ints, amounts: Floats | Ints, shape: tuple[int, int]) -> Floats:
    return np.bincount(cells, amounts, shape[0] * shape[1]).astype(np.float64).reshape(shape)


def _pairs(
    cells: Ints, bins: Ints, negatives: Floats, positives: Floats, shape: tuple[int, int]
) -> tuple[Floats, Floats]:
    """Those in order, with a pair in one bin as half; and those in one bin whose scores may yet differ."""
    keys = cells * len(BINS) + (bins - BINS.start)
    order = np.argsort(keys, kind="stable")
    starts = run_starts(keys[order])
    cells, places = np.divmod(keys[order[starts]], len(BINS))
    negatives, positives = (np.add.reduceat(each[order], starts) for each in (negatives, positives))
    before = negatives.cumsum() - negatives
    firsts = run_starts(cells)
    below = before - np.repeat(before[firsts], np.diff(firsts, append=len(cells)))
    # Among others, a bin with empty neighbours holds one value, such as a decile.
    occupied = np.pad(np.bincount(places, minlength=len(BINS)) > 0, 1)
    one_value = ~occupied[:-2] & ~occupied[2:] & (occupied.sum() > 1)
    ordered, unclear = positives * (below + negatives / 2), positives * negatives * ~one_value[places]
    return _by_cell(cells, ordered, shape), _by_cell(cells, unclear, shape)


def _for_ties(total: Floats, count: Floats, unclear: Floats) -> tuple[Floats, Floats]:
    """As many cases of 0, and of 1, as move each slot's AUC as far as the order within its bins could.

    That is at most half their share of pairs. As bins narrow, so does the lead of positives within each, and
    the error is then under the square of that share.
    """
    auc, share = (ratio(each.sum(axis=1), count.sum(axis=1))[:, None] for each in (total, unclear))
    error = np.minimum(share / 2, share**2) * (share > _FEW_TIES)
    zeros, ones = (count * error / np.maximum(room - error, _LEAST_ROOM) for room in (auc, 1 - auc))
    return zeros, ones


def _in_doubt(fewer: Floats, more: Floats, unknown: Floats) -> Floats:
    """How many cases of unknown value allow for every pair that the unlabelled cases could be in."""
    to_the_fewer = np.minimum(unknown, (unknown + more - fewer) / 2)
    most_pairs = (fewer + to_the_fewer) * (more + unknown - to_the_fewer)
    # A case that joins the larger class also takes from what each known pair counts for.
    doubt = ratio(most_pairs - fewer * more + unknown * fewer, more)
    return np.where(fewer > 0, doubt, unknown)
