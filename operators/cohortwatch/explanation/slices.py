"""Which slices of some cases hold more than their share of the harm.

Slices are chosen on one half of the cases and measured on the other, so that the search, however wide, makes
no lead (Cox, 1975). They are measured in the order in which they were chosen, and the first that fails ends
the list, which keeps the chance of any false lead at that of one test.

Cases that fail together would defeat that, so both the halves and the test are made of whole *blocks*: runs
of time or groups of a cluster, which divide no ring.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.wealth import Floats
from cohortwatch.explanation.fields import divisions_of
from cohortwatch.explanation.rings import rings_of
from cohortwatch.mapping.texts import Mask

_BLOCKS = 64
_MOST_LEADS = 5
_LEVEL = 1.96  # standard errors: 2.5% for one side
_SMALLEST = 5  # cases of the first half
_BEAM = 5  # so many conditions are tried with a second one
_SIMPLICITY = 3.0  # a second condition must be about 20 times as likely as the best of chance ones
_TINY = 1e-12


class Lead(NamedTuple):
    where: dict[str, str | None]
    holds: Mask


class _Candidate(NamedTuple):
    merit: float  # its log likelihood ratio, less what the search for it would give by chance
    lead: Lead


class Search:
    def __init__(
        self, harm: Floats, weight: Floats, fields: Mapping[str, pa.Array], cluster: Ints | None = None
    ) -> None:
        """The cases are in the order of their time, and each one's `harm` is from 0 to 1."""
        cases = len(harm)
        ring = rings_of(fields.values(), cases)
        in_turn = np.arange(cases) * min(_BLOCKS, cases) // max(cases, 1)
        self._block = (in_turn if cluster is None else cluster)[ring]
        self.measured: Mask = self._block % 2 == 1
        self._harm, self._weight = harm, weight
        # In choosing, a ring counts as one case.
        share = 1 / np.bincount(ring)[ring]
        self._moments = np.stack([share, share * weight, share * weight**2, share * weight * harm])
        self._divisions = [each for name, column in fields.items() for each in divisions_of(name, column)]

    def leads(self) -> Iterator[Lead]:
        """The most telling first. Each is sought among the cases that the earlier ones leave."""
        left = self._weight > 0
        for _ in range(_MOST_LEADS):
            lead = self._chosen(left & ~self.measured)
            if lead is None or self._standard_errors(lead.holds, left & self.measured) < _LEVEL:
                return
            yield lead
            left &= ~lead.holds

    def _chosen(self, among: Mask) -> Lead | None:
        if np.count_nonzero(among) < 2 * _SMALLEST:
            return None
        everyone = Lead({}, np.ones(len(among), np.bool_))
        singles = sorted(self._narrowed(everyone, among, 0), key=lambda each: -each.merit)[:_BEAM]
        second_search = np.log(max(len(self._divisions), 1)) + _SIMPLICITY
        pairs = (pair for single in singles for pair in self._narrowed(single.lead, among, second_search))
        best = max([*singles, *pairs], key=lambda each: each.merit, default=None)
        return best.lead if best else None

    def _narrowed(self, start: Lead, among: Mask, cost: float) -> Iterator[_Candidate]:
        """By the best condition of each division."""
        rows = np.flatnonzero(start.holds & among)
        moments, everyone = self._moments[:, rows], self._moments[:, among].sum(axis=1, keepdims=True)
        for division in (each for each in self._divisions if each.field not in start.where):
            evidence = _log_likelihood_ratio(division.sums(rows, moments), everyone)
            best = int(evidence.argmax())
            if evidence[best] > 0:
                where = start.where | {division.field: division.names[best]}
                merit = evidence[best] - np.log(len(evidence)) - cost
                yield _Candidate(merit, Lead(where, start.holds & division.meets(best)))

    def _standard_errors(self, holds: Mask, among: Mask) -> float:
        """By which harm and the slice go together, with each block as one observation."""
        if not among.any():
            return 0
        weight = self._weight[among]
        harm, inside = (each[among] - np.average(each[among], weights=weight) for each in (self._harm, holds))
        by_block = np.bincount(self._block[among], weight * harm * inside)
        return float(by_block.sum() / np.sqrt(max((by_block**2).sum(), _TINY)))


def _log_likelihood_ratio(own: Floats, everyone: Floats) -> Floats:
    """That each slice's mean is above the rest's, from sums of cases, weights, their squares and harm."""
    mean, rest, evidence = float(everyone[3, 0] / everyone[1, 0]), everyone - own, np.zeros(own.shape[1])
    for _, weight, squares, harm in (own, rest):
        effective_cases, rate = weight**2 / np.maximum(squares, _TINY), harm / np.maximum(weight, _TINY)
        for seen, expected in ((rate, mean), (1 - rate, 1 - mean)):
            evidence += effective_cases * seen * np.log(np.maximum(seen, _TINY) / max(expected, _TINY))
    return np.where((np.minimum(own[0], rest[0]) >= _SMALLEST) & (own[3] > mean * own[1]), evidence, 0)
