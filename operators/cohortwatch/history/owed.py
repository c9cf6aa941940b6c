"""What the labels that may be lost or late weigh, where cases carry weights.

Silence puts a share of the silent *cases* in doubt. A chargeback is seldom for an average payment, so those
cases weigh as the labelled ones of their class do, and as the heavier of them: by the size-biased mean.
"""

from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.ledger import ARCHIVE, Ints
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.history.counts import History
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.silence import Silence, with_left_out
from cohortwatch.history.trust import Allowances, Trust
from cohortwatch.memo import fingerprint, remembered
from cohortwatch.monitor.cohorts import EVERYONE, Cohorts

_STEPS = 4  # in a doubling: rounded up so, a new case seldom changes what was worked out before


class _DoubtsByWeight(NamedTuple):
    trust: Trust
    factors: Floats  # by slot and class, and last for any class

    @property
    def fingerprint(self) -> bytes:
        return self.trust.fingerprint + fingerprint(self.factors)

    def allowances(
        self, bucket: Ints, slot: Ints, acted: Ints, label: Ints, *, one_class: bool
    ) -> Allowances:
        by_case = self.trust.allowances(bucket, slot, acted, label, one_class=one_class)
        return by_case._replace(doubted=np.minimum(by_case.doubted * self.factors[slot, acted], 1.0))


@remembered
def by_weight(silence: Silence, cohorts: Cohorts, cases: History, *sums: History) -> list[Trust]:
    """What silence allows for, in sums of weights and then in those of their squares."""
    return [
        _DoubtsByWeight(with_left_out(silence, each, cohorts), factors)
        for each, factors in zip(sums, _heavier_by(cases, *sums), strict=True)
    ]


def _heavier_by(cases: History, weights: History, squared: History) -> Floats:
    """For weights and then for their squares: how many times an owed label outweighs a silent case."""
    whole, classes = np.array([ARCHIVE, FOREVER]), range(cases.labelling.classes)
    sums = [
        np.concatenate([each.label_counts(whole, number) for number in classes], axis=-1)
        for each in (cases, weights, squared)
    ]
    labelled, silent = np.array(sums)[:, 0], np.array([every - known for known, every in sums])
    owed = ratio(labelled[2], labelled[1])
    owed = np.maximum(owed, np.where(owed[EVERYONE] > 0, owed[EVERYONE], 1.0))
    factors = np.array([ratio(owed**power * silent[0], silent[power], 1.0) for power in (1, 2)])
    factors = np.concatenate([factors, factors.max(axis=-1, keepdims=True)], axis=-1)
    return np.asarray(2 ** (np.ceil(_STEPS * np.log2(np.maximum(factors, 1.0)) - 1e-6) / _STEPS))
