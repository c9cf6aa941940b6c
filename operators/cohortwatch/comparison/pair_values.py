"""What a pair of predictions is worth to the challenger, given what is known of its case.

Values are 0, a half and 1. A version that did not score the case has the class after the last.
"""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.wealth import Floats
from cohortwatch.history.outcomes import Labelling, values_by_class, worth_by_code
from cohortwatch.monitor.metrics import Metric

# The columns of `PairValues.adds`. The first three are histograms over the three values.
KNOWN = slice(0, 3)
LOW = slice(3, 6)  # the unknown cases, placed for the lower edge
HIGH = slice(6, 9)
MAYBE_LOW, MAYBE_HIGH = 9, 10  # cases that are worth a half, or else outside the denominator


class PairValues(NamedTuple):
    kind: Ints  # by the two predictions and the label code
    adds: Floats  # by kind: what a case adds to each column


@lru_cache(maxsize=16)
def pair_values(metric: Metric, labelling: Labelling) -> list[PairValues]:
    """One for the gain or, where the prediction sets the denominator, one for each version's rate."""
    classes = np.arange(labelling.classes)
    shape = (len(classes) + 1, len(classes) + 1, len(classes))
    if not metric.counts:
        return [_by_label_code(np.zeros(shape), np.ones(shape), np.ones(shape, bool), labelling)]
    good = values_by_class(metric, classes, classes)
    good = good if metric.better == "higher" else 1 - good
    inside = ~np.isnan(good)
    # One more row, for a prediction that was not made and so could have been any.
    least, most = (np.vstack([good, extreme.reduce(good, axis=0)]) for extreme in (np.fmin, np.fmax))
    sure = np.vstack([inside, inside.all(axis=0)])
    if (inside == inside[0]).all():
        low, high = (least[None] - most[:, None] + 1) / 2, (most[None] - least[:, None] + 1) / 2
        return [_by_label_code(low, high, ~np.isnan(low), labelling)]
    spread = partial(np.broadcast_to, shape=shape)
    versions = (np.s_[:, None], np.s_[None])
    rates = [_by_label_code(spread(least[v]), spread(most[v]), spread(sure[v]), labelling) for v in versions]
    for _, adds in rates:
        adds[:, [KNOWN.start, LOW.start, HIGH.start]] *= metric.weight_of_zero
    return rates


def _by_label_code(low: Floats, high: Floats, sure: NDArray[np.bool_], labelling: Labelling) -> PairValues:
    """From the least and most value by true class, and whether the case is then surely in the denominator."""
    lows, highs, sures = (worth_by_code(a, labelling) for a in (low, high, np.where(sure, 0.0, np.nan)))
    known = lows.value.copy()
    known[-1] = known[:, -1] = np.nan
    least = np.where(np.isnan(known), np.fmin(lows.value, lows.least), np.nan)
    most = np.where(np.isnan(known), np.fmax(highs.value, highs.most), np.nan)
    inside = sures.inside | ~np.isnan(sures.value)
    # A case that may lie outside is placed only where that is less favourable than leaving it out.
    columns = [known == 0, known == 0.5, known == 1]
    columns += [least == 0, inside & (least == 0.5), inside & (least == 1)]
    columns += [inside & (most == 0), inside & (most == 0.5), most == 1]
    columns += [~inside & (least == 0.5), ~inside & (most == 0.5)]
    rows = np.stack(columns, axis=-1).reshape(known.size, -1)
    _, first, kind = np.unique(rows @ 2 ** np.arange(len(columns)), return_index=True, return_inverse=True)
    return PairValues(kind.reshape(known.shape), rows[first].astype(np.float64))
