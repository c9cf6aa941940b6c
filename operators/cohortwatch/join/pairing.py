"""Which cases of one id, under different versions, are counted as pairs."""

import numpy as np
from numpy.typing import NDArray

from cohortwatch.instants import HOUR
from cohortwatch.join.order import follows_same
from cohortwatch.mapping.facts import Predictions, Rows, VersionCodes
from cohortwatch.monitor.spec import Monitor

# Versions that score an id this close together shadow each other. Pairing all versions of an id instead would
# take quadratic time where each retrained model scores the same customers.
SHADOW_DELAY = HOUR
MOST_SHADOWS = 7  # a case is paired with so many of its id's cases before it, and so many after


def pair_codes(first: NDArray[np.uint32], second: NDArray[np.uint32]) -> NDArray[np.uint64]:
    return (first.astype(np.uint64) << np.uint64(32)) | second


class Pairing:
    def __init__(self, monitor: Monitor, codes: VersionCodes) -> None:
        """Versions that a comparison names are always paired, and others when they shadow each other."""
        named = [(c.incumbent, c.challenger) for c in monitor.comparisons if c.incumbent and c.challenger]
        compared = {(codes.of(incumbent), codes.of(challenger)) for incumbent, challenger in named}
        self._compared = np.array(sorted({tuple(sorted(pair)) for pair in compared}), np.uint32).reshape(
            -1, 2
        )
        # A comparison that names no version must also find the shadow that scores in nightly batches.
        open_ended = len(named) < len(monitor.comparisons)
        self._delay = max(SHADOW_DELAY, monitor.maturity_us) if open_ended else SHADOW_DELAY
        self._shadows = monitor.timed or open_ended

    def rows(self, cases: Predictions) -> tuple[Rows, Rows]:
        """The two rows of each pair, in both orders. The cases are ordered by id."""
        first, second = [np.empty(0, np.intp)], [np.empty(0, np.intp)]
        same_id = follows_same(cases.key, cases.check)
        if same_id.any():
            ids = np.cumsum(~same_id, dtype=np.intp)
            for one, other in self._compared:
                partner = np.full(ids[-1] + 1, -1)
                rows, partners = np.flatnonzero(cases.version == one), np.flatnonzero(cases.version == other)
                partner[ids[partners]] = partners
                rows = rows[partner[ids[rows]] >= 0]
                first.append(rows)
                second.append(partner[ids[rows]])
            if self._shadows:
                self._add_shadows(cases, ids, first, second)
        return np.concatenate(first + second), np.concatenate(second + first)

    def _add_shadows(self, cases: Predictions, ids: Rows, first: list[Rows], second: list[Rows]) -> None:
        order = np.lexsort((cases.time, ids))
        time, compared = cases.time[order], pair_codes(*self._compared.T)
        rows, step = np.arange(len(ids)), 0
        while len(rows) and step < MOST_SHADOWS:
            step += 1
            rows = rows[rows + step < len(ids)]
            rows = rows[(ids[rows + step] == ids[rows]) & (time[rows + step] - time[rows] <= self._delay)]
            one, other = order[rows], order[rows + step]
            versions = cases.version[one], cases.version[other]
            codes = pair_codes(np.minimum(*versions), np.maximum(*versions))
            new = ~np.isin(codes, compared, kind="sort")
            first.append(one[new])
            second.append(other[new])
