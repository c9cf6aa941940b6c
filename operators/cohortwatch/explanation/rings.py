"""Cases that are too much alike to be strangers, such as the orders of one fraud ring.

Two cases are linked when the values that they share are so rare that no pair would share them by chance,
as in record linkage (Fellegi and Sunter, 1969). No outcome plays a part.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.wealth import Floats
from cohortwatch.mapping.facts import Rows
from cohortwatch.mapping.texts import distinct, plain

_COMPARED, _SORTED_BY = 40, 8  # of the fields with most values that recur
_MARGINS = (32, 16, 12, 8, 6, 4, 2, 0)  # of a link's surprise
# More cases than this are alike for another reason, such as one city with its country and language.
_LARGEST = 100


def rings_of(columns: Iterable[pa.Array], cases: int) -> Rows:
    """For each case, the first of those that it is linked with."""
    pairs, surprise = _like_pairs([distinct(plain(column))[1] for column in columns], cases)
    ring = np.arange(cases)
    # Weaker links can chain rings together, so each case keeps the widest of its rings that is not too large.
    for margin in _MARGINS:
        wider = _first_of_each_component(pairs[:, surprise > margin], cases)
        ring = np.where(np.bincount(wider)[wider] <= _LARGEST, wider, ring)
    return ring


def _like_pairs(fields: list[NDArray[np.int32]], cases: int) -> tuple[Ints, Floats]:
    """Pairs of cases, and the log of how many times rarer their likeness is than one among all pairs."""
    fields = sorted(fields, key=lambda value: -np.count_nonzero(np.bincount(value) > 1))[:_COMPARED]
    rarities = [-np.log(np.bincount(value) / cases) for value in fields]
    pairs, surprises = [np.empty((2, 0), np.intp)], [np.empty(0)]
    for leading in fields[:_SORTED_BY] if cases else ():
        # Only neighbours are compared, in an order that brings like cases together.
        order = np.lexsort((*fields[:_SORTED_BY][::-1], leading))
        surprise = np.full(cases - 1, -2 * np.log(cases))
        for value, rarity in zip(fields, rarities, strict=True):
            ordered = value[order]
            surprise += np.where(ordered[1:] == ordered[:-1], rarity[ordered[1:]], 0)
        alike = np.flatnonzero(surprise > min(_MARGINS))
        pairs.append(np.stack([order[alike], order[alike + 1]]))
        surprises.append(surprise[alike])
    return np.concatenate(pairs, axis=1), np.concatenate(surprises)


def _first_of_each_component(links: Ints, cases: int) -> Rows:
    first = np.arange(cases)
    while (first[links[0]] != first[links[1]]).any():
        ends = first[links]
        np.minimum.at(first, ends.max(axis=0), ends.min(axis=0))
        while (first[first] != first).any():
            first = first[first]
    return first
