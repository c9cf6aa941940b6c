"""The chance that a case is positive, given its cohort, its predicted class and its score.

Scores are only taken to be ordered. Their bins are merged into groups, and each group's share of positives is
learnt from all labelled cases. A cohort departs from that as far as its own cases show: first by one odds
ratio for each predicted class, and then group by group.
"""

from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.histogram import run_starts
from cohortwatch.aggregates.ledger import Ints
from cohortwatch.aggregates.score_bins import BINS
from cohortwatch.confidence.sums import running
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.forecast.confusion import labels_of, summed
from cohortwatch.forecast.quantiles import by_bin
from cohortwatch.history.counts import History, periods_of
from cohortwatch.history.fine_counts import parts_of
from cohortwatch.monitor.cohorts import EVERYONE

_GROUPS, _SPARE = 32, 3
# Imagined cases that hold each estimate to the one before it. The last two count those of the rarer label.
_LIKE_ITS_CLASS, _LIKE_EVERYONE, _LIKE_ITS_COHORT = 0.25, 10.0, 20.0
_MOST_UNLEARNT = 0.05  # of a class's cases may have scores that no labelled case had


class Calibration(NamedTuple):
    groups: Ints  # of each bin, from the lowest
    chances: Floats  # by slot, predicted class and group
    learnt: Floats  # by predicted class and group: 1 if it had labels
    seen: tuple[int, int] = BINS.start, BINS.stop  # the lowest and the highest bin that it speaks for

    def confusion(self, cases: Floats) -> Floats:
        """What is expected of cases by slot, predicted class and group."""
        sums = (np.einsum("...g,...g", cases, each) for each in (self.chances, self.learnt))
        return _confusion(cases.sum(axis=-1), *sums)

    def by_group(self, scores: History) -> Floats:
        """Everyone's cases, by predicted class and group."""
        return np.add.reduceat(by_bin(scores), run_starts(self.groups), axis=1)

    def confusion_by_rank(self, usual: Floats, cases: Floats) -> Floats:
        """What is expected of everyone's cases if they are the usual ones, scored on another scale."""
        share = ratio(usual.ravel(), np.asarray(usual.sum()))
        under, positives = running(share), running(share * self.chances[EVERYONE].ravel())
        ranks = running(cases.sum(axis=1)) / max(cases.sum(), 1)
        by_class = np.diff(np.interp(ranks, under, positives))
        return np.stack([np.diff(ranks) - by_class, by_class], axis=-1)

    def confusion_by_period(self, scores: History, edges: Ints) -> Floats:
        """The same for a history, by slot and period."""
        rows, period = periods_of(scores.cases.bucket, edges)
        slot, predicted, count = (
            scores.cases.slot[rows],
            scores.cases.predicted[rows],
            scores.cases.count[rows],
        )
        bins = parts_of(scores)[rows]
        group, shape = self.groups[bins - BINS.start], (scores.slots, len(edges) - 1, 2)
        cells = np.ravel_multi_index((slot, period, predicted), shape)
        learnt = self.learnt[predicted, group] * (bins >= self.seen[0]) * (bins <= self.seen[1])
        shares = (1.0, self.chances[slot, predicted, group], learnt)
        return _confusion(*(summed(cells, count * each, shape) for each in shares))


def groups_of(mature: History, groups: int = _GROUPS) -> Ints:
    """For each bin. Groups are narrow where there are many cases, or many of either label."""
    everyone = mature.only([EVERYONE])
    bins, label, count = parts_of(everyone) - BINS.start, labels_of(everyone), everyone.cases.count
    kinds = (summed(bins, count * chosen, (len(BINS),)) for chosen in (True, label == 0, label == 1))
    mass = np.sum([each / max(each.sum(), 1.0) for each in kinds], axis=0)
    seen = np.flatnonzero(mass)
    places = (groups * (mass.cumsum() - mass / 2)[seen] / mass.sum()).astype(np.int64)
    firsts = seen[1:][np.diff(places) > 0]
    return np.searchsorted(firsts, np.arange(len(BINS)), "right")


def labelled_range(mature: History) -> tuple[int, int]:
    """Of bins, with half a logit to spare."""
    bins = parts_of(mature)[(labels_of(mature) >= 0) & (mature.cases.count > 0)]
    return int(bins.min(initial=BINS.stop)) - _SPARE, int(bins.max(initial=BINS.start)) + _SPARE


def labelled_by_group(mature: History, groups: Ints) -> Floats:
    """By slot, predicted class, group and label."""
    table, label, shape = mature.cases, labels_of(mature), (mature.slots, 2, int(groups[-1]) + 1, 2)
    at = table.slot, table.predicted, groups[parts_of(mature) - BINS.start], np.maximum(label, 0)
    return summed(np.ravel_multi_index(at, shape), table.count * (label >= 0), shape)


def calibrate(groups: Ints, labelled: Floats) -> Calibration:
    """From what `labelled_by_group` gives."""
    negatives, positives = labelled[..., 0], labelled[..., 1]
    cases = negatives + positives
    of_class = (positives[EVERYONE].sum(axis=-1) + 0.5) / (cases[EVERYONE].sum(axis=-1) + 1)
    overall = _shrunk(positives[EVERYONE], cases[EVERYONE], of_class[:, None], _LIKE_ITS_CLASS)

    # One step of Newton's method for the log odds ratio, under a normal prior.
    surplus = (positives - cases * overall).sum(axis=-1, keepdims=True)
    variance = (cases * (overall * (1 - overall))).sum(axis=-1, keepdims=True)
    step = surplus / (variance + _LIKE_EVERYONE)
    of_cohort = overall + np.clip(step * overall * (1 - overall), -0.99 * overall, 0.99 * (1 - overall))

    chances = _shrunk(positives, cases, of_cohort, _LIKE_ITS_COHORT / (of_cohort * (1 - of_cohort)))
    return Calibration(groups, chances, 1.0 * (cases[EVERYONE] > 0))


def _shrunk(positives: Floats, cases: Floats, towards: Floats, imagined: Floats | float) -> Floats:
    return np.asarray((positives + imagined * towards) / (cases + imagined))


def _confusion(cases: Floats, positives: Floats, learnt: Floats) -> Floats:
    """NaN for a class about whose scores too little was learnt."""
    known = ratio(learnt, cases, 1.0) >= 1 - _MOST_UNLEARNT
    return np.where(known[..., None], np.stack([cases - positives, positives], axis=-1), np.nan)
