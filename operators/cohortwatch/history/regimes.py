"""Stretches of time in which the same share of cases got a label."""

import numpy as np

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.excess import Sample, divergence
from cohortwatch.confidence.sums import lengths_from, running
from cohortwatch.confidence.wealth import Floats

# The log likelihood ratio at which a share is taken to differ, before the log of the number of cohorts is
# added. It is under what a finding needs, so that a broken feed is seen before it can confirm one.
CLEARLY = 9.0


def unlikeness(first: Sample, second: Sample) -> Floats:
    """The log likelihood ratio of two shares against one."""
    both = Sample(first.total + second.total, first.size + second.size).mean
    return first.size * divergence(first.mean, both) + second.size * divergence(second.mean, both)


def regime_edges(labelled: Floats, cases: Floats, level: float) -> Ints:
    """Reading forward, a regime ends where the periods since differ from it by `level`.

    >>> regime_edges(np.array([50.0, 52, 49, 0, 0, 51]), np.full(6, 100.0), CLEARLY).tolist()
    [0, 3, 5, 6]
    """
    sums, periods = Sample(running(labelled), running(cases)), len(cases)

    def between(start: Ints | int, end: Ints | int) -> Sample:
        return Sample(*(np.asarray(column[end] - column[start]) for column in sums))

    edges = [0]
    while (first := edges[-1]) < periods:
        ends = np.arange(first + 2, periods + 1)[:, None]
        cuts = np.maximum(ends - lengths_from(1, periods), first + 1)
        differing = (unlikeness(between(first, cuts), between(cuts, ends)) >= level).any(axis=1)
        if not differing.any():
            edges.append(periods)
            break
        end = int(ends[differing.argmax(), 0])
        cuts = np.arange(first + 1, end)
        edges.append(int(cuts[unlikeness(between(first, cuts), between(cuts, end)).argmax()]))
    return np.array(edges)
