"""The counts by score and by age, as histories that go with a version's cases."""

from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.histogram import Histogram, sum_by_key
from cohortwatch.aggregates.ledger import ARCHIVE, CaseCounts, FineCounts, Ints
from cohortwatch.aggregates.score_bins import BINS
from cohortwatch.confidence.excess import Sample, divergence
from cohortwatch.history.counts import History, between, taken
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.trust import ANY_CLASS, Allowances, Trust
from cohortwatch.memo import remembered
from cohortwatch.monitor.cohorts import EVERYONE

_CLEARLY, _MUCH = 15.0, 0.25  # a log likelihood ratio, and a part of the usual chance

NO_FINE_COUNTS = FineCounts(*[np.empty(0, np.int64)] * 6)


def divided(history: History, table: FineCounts) -> History:
    """The history's cases, with the rows of a finer table of their version.

    A bucket is left out unless both have as many cases in it, as when only some of them were served.
    """
    return history.with_tables(_in_whole_buckets(between(table, ARCHIVE, history.end), history.cases), {})


def parts_of(history: History) -> Ints:
    """For each row of a divided history, its score's bin or its pattern of labels by age."""
    assert isinstance(history.cases, FineCounts)
    return history.cases.part


def whole_since(history: History, table: FineCounts, *, by_period: bool) -> int:
    """From when the table has all the history's cases, and `by_period` has them in their own buckets."""
    unlike, surplus = _surplus(table, history.cases)
    if not len(unlike) or not (by_period or surplus.sum()):
        return ARCHIVE
    return int(history.frame.ends(unlike[-1:])[0])


@remembered
def _in_whole_buckets(table: FineCounts, cases: CaseCounts) -> FineCounts:
    unlike, surplus = _surplus(table, cases)
    if not surplus.sum():  # though its archive may have taken some sooner
        return table
    whole = np.setdiff1d(cases.bucket[cases.slot == EVERYONE], unlike)
    table = between(table, int(whole.min(initial=FOREVER)), FOREVER)
    return (
        taken(table, np.isin(table.bucket, whole)) if (unlike > whole.min(initial=FOREVER)).any() else table
    )


@remembered
def _surplus(table: FineCounts, cases: CaseCounts) -> Histogram:
    """By bucket, where it is not zero."""
    own, theirs = (np.flatnonzero(each.slot == EVERYONE) for each in (table, cases))
    buckets = np.append(table.bucket[own], cases.bucket[theirs])
    return sum_by_key(buckets, np.append(table.count[own], -cases.count[theirs]))


class WhicheverActed(NamedTuple):
    """For a shadow's finer counts, which do not say what was done with a case."""

    trust: Trust

    @property
    def fingerprint(self) -> bytes:
        return b"any class" + self.trust.fingerprint

    def allowances(
        self, bucket: Ints, slot: Ints, acted: Ints, label: Ints, *, one_class: bool
    ) -> Allowances:
        return self.trust.allowances(bucket, slot, np.full_like(acted, ANY_CLASS), label, one_class=False)


class NoSample:
    """No estimate may rest on these labels."""

    @property
    def fingerprint(self) -> bytes:
        return b"no sample"

    def allowances(
        self, bucket: Ints, slot: Ints, acted: Ints, label: Ints, *, one_class: bool
    ) -> Allowances:
        none = np.zeros(len(bucket))
        return Allowances(none.astype(bool), none, none)


@remembered
def labels_follow_scores(mature: History) -> bool:
    """Whether, within a predicted class, the chance of a label clearly differs by score, and by much."""
    if mature.labelling.default is not None:
        return False
    everyone = mature.only([EVERYONE])
    table, bins = everyone.cases, parts_of(everyone) - BINS.start
    for rows in (table.predicted == 0, table.predicted == 1):
        cases = np.bincount(bins[rows], table.count[rows], len(BINS))
        labelled = np.bincount(bins[rows], (table.count * (table.label >= 0))[rows], len(BINS))
        lower = Sample(labelled.cumsum(), cases.cumsum())
        higher = Sample(labelled.sum() - lower.total, cases.sum() - lower.size)
        usual = lower.mean[-1]
        surprise = sum(side.size * divergence(side.mean, usual) for side in (lower, higher))
        if ((surprise >= _CLEARLY) & (np.abs(lower.mean - higher.mean) > _MUCH * usual)).any():
            return True
    return False
