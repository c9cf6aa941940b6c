"""How far the labels, and their absence, can be taken at face value."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.wealth import Floats

# In place of the class that was acted on, where the counts do not say. The least favourable one then applies.
ANY_CLASS = -1


class Allowances(NamedTuple):
    """For each row of counts."""

    unobserved: NDArray[np.bool_]  # its silent cases have no label, whatever the `default`
    doubted: Floats  # the share of its silent cases whose label may be lost or late
    weight: Floats  # up to 1: what a labelled case counts for, so that all classes are labelled alike


class Trust(Protocol):
    @property
    def fingerprint(self) -> bytes: ...

    def allowances(
        self, bucket: Ints, slot: Ints, acted: Ints, label: Ints, *, one_class: bool
    ) -> Allowances:
        """Labels depend on the decision that was `acted` on. A metric of `one_class` needs no other."""


class Withheld(NamedTuple):
    """The monitor file says that the cases of one predicted class get no label."""

    predicted: int

    @property
    def fingerprint(self) -> bytes:
        return bytes([self.predicted])

    def allowances(
        self, bucket: Ints, slot: Ints, acted: Ints, label: Ints, *, one_class: bool
    ) -> Allowances:
        unobserved = (acted == self.predicted) | (acted == ANY_CLASS)
        return Allowances(unobserved, np.zeros(len(bucket)), 1.0 * (~unobserved & one_class))


class _Both(NamedTuple):
    first: Trust
    second: Trust

    @property
    def fingerprint(self) -> bytes:
        return self.first.fingerprint + self.second.fingerprint

    def allowances(
        self, bucket: Ints, slot: Ints, acted: Ints, label: Ints, *, one_class: bool
    ) -> Allowances:
        a, b = (trust.allowances(bucket, slot, acted, label, one_class=one_class) for trust in self)
        return Allowances(a.unobserved | b.unobserved, np.maximum(a.doubted, b.doubted), a.weight * b.weight)


def both(first: Trust | None, second: Trust | None) -> Trust | None:
    return _Both(first, second) if first and second else first or second


def period_or_last(edges: Ints, bucket: Ints) -> Ints:
    """The period of each bucket, or one place more for a bucket outside the edges, such as a pending one."""
    return (np.searchsorted(edges, bucket, "right") - 1) % len(edges)
