"""Whether a window has more or fewer labels than usual because of its cases, or because of the label feed.

A model that fails changes the labels of the decisions from some day on, at every age alike. A feed that
stalls, comes in batches or quickens changes when labels come, and mostly for older decisions too. The two can
be told apart in the table of labels by decision and by age: the separation method (Taylor, 1977).
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from cohortwatch.confidence.wealth import Floats, ratio

_BLOCKS = 48  # of calendar time
# How far the feed's flow may be from the usual: lastingly, and in single blocks. The best fit is taken.
_UNRESTS = np.array([(0.0, 0.0), (0.3, 0.0), (1.0, 0.3), (0.3, 1.5), (2.0, 5.0)])
_MISFIT, _MISFIT_OF_A_PART = 0.05, 0.2  # of the labels that are expected between two ages, or up to now
_IMAGINED = 1.0  # labels at the usual level, in a window
_HASTES = 2 ** (np.arange(-12, 13) / 4)
_PLAUSIBLE = 3.0  # log likelihood, short of the best
_STOPPED, _ENOUGH = 0.1, 5.0  # a share of the labels that were due, and how many must have been
_BY_MATURITY = 0.97  # of the curve through the ages, so that it has a slope there too


class Triangle(NamedTuple):
    """One cohort's cases. Times are in maturities, and 0 is now."""

    edges: Floats  # of the periods
    ages: Floats  # from 0 to 1
    labels: Floats  # by predicted class, label, period and span between ages: those that came then
    cases: Floats  # by predicted class and period; none where its labels had lapsed


class Window:
    """A level is by predicted class and label: the labels that a case gets, as a multiple of the usual."""

    def __init__(self, triangle: Triangle, start: float, end: float) -> None:
        edges, self._ages, self._labels, self._cases = triangle
        self._start, self._end, self._decided = start, end, (edges[:-1] + edges[1:]) / 2
        self._inside, self._later = (_overlap(edges[:-1], edges[1:], *s) for s in ((start, end), (end, 1.0)))
        self._reached = np.minimum(self._ages, -self._decided[:, None]).clip(0)
        self._whole = self._reached[:, 1:] == self._ages[1:]

        # The usual pace is that of the labels which came before the window.
        before = self._decided[:, None] + self._ages[1:] <= start
        exposed = (self._cases @ before)[:, None]
        self._pace = ratio((self._labels * before).sum(axis=2).clip(0), exposed.repeat(2, axis=1))
        self._shown = exposed > 0
        (self._due,) = self._due_at(np.ones(1))

    def levels(self) -> list[Floats]:
        """Under each account of the feed."""
        cells = [self._beside_older_cases(*cell) for cell in np.ndindex(2, 2)]
        return [np.reshape(cells, (2, 2)), self._at_its_own_pace(), self._without_stops()]

    def _due_at(self, hastes: Floats) -> Floats:
        """For each haste, the labels to expect, like `labels`, if they take a `haste`th of the usual time."""
        ages = (hastes[:, None, None] * self._reached).clip(1e-9, 1)
        by_cell = np.stack([_by_age(self._ages, self._pace[cell], ages) for cell in np.ndindex(2, 2)], axis=1)
        per_case = np.diff(by_cell, axis=-1).reshape(-1, *self._labels.shape) * self._shown[:, :, None]
        return np.asarray(per_case * self._cases[:, None, :, None])

    def _within(self, labels: Floats, periods: Floats | None = None) -> Floats:
        shown = (labels * self._shown[:, :, None]).sum(axis=-1)
        return np.asarray(shown @ (self._inside if periods is None else periods))

    @cached_property
    def _level(self) -> Floats:
        return (self._within(self._labels) + _IMAGINED) / (self._within(self._due) + _IMAGINED)

    def _beside_older_cases(self, predicted: int, label: int) -> float:
        """The feed's flow at each time is the same for all decisions. It is a Gaussian process."""
        first, last = self._start - 0.5, min(self._end + 0.5, 0.0)
        came = self._decided[:, None] + self._reached
        rows = (self._due[predicted, label] > 0) & (came[:, 1:] > first) & (came[:, :-1] < last)
        due, period = self._due[predicted, label][rows], np.nonzero(rows)[0]
        if not (due @ self._inside[period]):
            return 1.0
        blocks = np.linspace(first, last, _BLOCKS + 1)
        flow = _overlap(came[:, :-1][rows, None], came[:, 1:][rows, None], blocks[:-1], blocks[1:])
        noise = np.sqrt(due + 0.1 + (due * np.where(self._whole[rows], _MISFIT, _MISFIT_OF_A_PART)) ** 2)
        design = np.column_stack([self._inside[period], self._later[period], flow]) * (due / noise)[:, None]
        surplus = (self._labels[predicted, label][rows] - due) / noise
        return max(1 + _first_effect(design, surplus), 0.0)

    def _at_its_own_pace(self) -> Floats:
        """What all cells lack alike may be lost. What they gain alike is haste, as far as ages allow."""
        due = self._due_at(_HASTES)
        inside, totals = self._inside > 0.5, self._within(due)
        by_age = [(each * self._shown[:, :, None])[..., inside, :] for each in (self._labels.clip(0), due)]
        fit = _fit_of_ages(*by_age)
        share = np.where(
            fit >= fit.max(axis=0) - _PLAUSIBLE, ratio(totals, self._within(self._due), 1.0), np.nan
        )

        # A model that flags more moves labels from one class to the other, which is no common change.
        now, before = self._cases @ self._inside, self._cases @ (self._decided < self._start)
        grown = ratio(now * before.sum(), before * now.sum(), 1.0)[:, None]
        levels = (self._level * grown)[self._within(self._due) >= _ENOUGH]
        common = np.clip(1.0, levels.min(), levels.max()) if len(levels) > 1 else 1.0
        least = common if common < 1 else np.maximum(common, np.nanmin(share, axis=0))
        return ratio(self._level, np.minimum(least, np.nanmax(share, axis=0)), 1.0)

    def _without_stops(self) -> Floats:
        """Labels that all but stop are taken to be held up, unless the other class has gained them."""
        newer = self._inside * (self._decided >= (self._start + self._end) / 2)
        came, due = self._within(self._labels, newer), self._within(self._due, newer)
        lost = (due - came - (came - due)[::-1].clip(0)).clip(0)
        stopped = (due >= _ENOUGH) & (came <= _STOPPED * due)
        return np.where(stopped, np.maximum(self._level, ratio(lost, due)), self._level)


def _overlap(starts: Floats, ends: Floats, first: Floats | float, last: Floats | float) -> Floats:
    """The share of each span that lies between two times."""
    return np.asarray((np.minimum(ends, last) - np.maximum(starts, first)).clip(0) / (ends - starts))


def _by_age(knots: Floats, pace: Floats, ages: Floats) -> Floats:
    """The labels that a case has by these ages. Between knots, their logit is linear in the log of age."""
    if not (total := pace.sum() / _BY_MATURITY):
        return np.zeros_like(ages)
    shares = (pace.cumsum() / total).clip(1e-9)
    at, odds = np.log(knots[1:]), np.log(shares / (1 - shares))
    younger = np.minimum(np.log(ages) - at[0], 0) * max((odds[1] - odds[0]) / (at[1] - at[0]), 1.0)
    return np.asarray(total / (1 + np.exp(-(np.interp(np.log(ages), at, odds) + younger).clip(-50))))


def _first_effect(design: Floats, surplus: Floats) -> float:
    """Of a regression whose first two effects are free, under the likeliest prior for the others."""
    apart = np.abs(np.subtract.outer(*[np.arange(_BLOCKS)] * 2))
    lasting, single = _UNRESTS.T[:, :, None, None] ** 2
    priors = np.zeros((len(_UNRESTS), _BLOCKS + 2, _BLOCKS + 2))
    priors[:, 2:, 2:] = lasting * np.exp(-apart / _BLOCKS) + single * (apart == 0)
    priors[:, [0, 1], [0, 1]] = 100.0
    system, pull = np.eye(_BLOCKS + 2) + priors @ (design.T @ design), design.T @ surplus
    effects = np.linalg.solve(system, (priors @ pull)[..., None])[..., 0]
    # The noise has a scale of its own, since labels may come in rings.
    left = np.maximum(surplus @ surplus - effects @ pull, 1e-9)
    scale = np.maximum(left / len(surplus), 1.0)
    misfit = left / scale + len(surplus) * np.log(scale) + np.linalg.slogdet(system)[1]
    return float(effects[misfit.argmin(), 0])


def _fit_of_ages(labels: Floats, due: Floats) -> Floats:
    """By haste and cell: the log likelihood of the ages at which each period's labels came."""
    due = due + 1e-3 * due.mean(axis=(-2, -1), keepdims=True) + 1e-12
    expected = due / due.sum(axis=-1, keepdims=True) * labels.sum(axis=-1, keepdims=True)
    pearson = ((labels - expected) ** 2 / (expected + 1)).sum(axis=(-2, -1))
    dispersion = ratio(pearson, (expected / (expected + 1)).sum(axis=(-2, -1))).min(axis=0)
    return np.asarray((labels * np.log(expected + 1e-300)).sum(axis=(-2, -1)) / np.maximum(dispersion, 1.0))
