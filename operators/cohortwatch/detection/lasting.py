"""Real rates wobble from one period to the next. At high volume that alone would pass for a change."""

import numpy as np

from cohortwatch.confidence.excess import Sample, divergence
from cohortwatch.confidence.wealth import Bools, Floats, ratio
from cohortwatch.detection.windows import Windows

SHORTEST_PAST = 7  # periods
SHORTEST_CHANGE = 3
_MARGIN = 4.0  # for trying many windows; set by simulation
_WITHOUT_THE_WORST = 3.0  # log wealth
_DISASTER = 30.0  # times the usual squared deviation of a period
_DISASTERS = 0.03  # of all periods, at the most; more than that are the wobble


def outlasts_wobble(windows: Windows, levels: Floats) -> Bools:
    """Whether each window exceeds its limit by more than the periods before it differ among themselves."""
    counts, limit = windows.sums.counts, windows.limits
    assert counts.reference
    periods, start, end = np.arange(windows.sums.periods), windows.starts[:, None], windows.ends[:, None]
    before = counts.reference.at(windows.rows).scaled((periods > 0) & (periods < start))
    after = counts.subject.at(windows.rows).scaled((periods >= start) & (periods < end))
    enough = np.count_nonzero(before.size, axis=1) >= SHORTEST_PAST

    # One bad period is an event, not a change: the others must say something too.
    whole, worst = windows.subjects, (after.total - limit[:, None] * after.size).argmax(axis=1)
    rest = Sample(*np.subtract(whole, after.at((np.arange(len(worst)), worst))))
    widespread = (rest.mean > limit) & (rest.size * divergence(rest.mean, limit) >= _WITHOUT_THE_WORST)

    before = before.scaled(_without_disasters(before))
    wobble, freedom = wobble_of(before), _freedom(before)
    variance = sum(
        ratio(limit * (1 - limit), sizes.sum(axis=1)) + wobble * _concentration(sizes)
        for sizes in (before.size, after.size)
    )
    # Student's tail, as the log likelihood ratio of a shift in the mean of normal periods.
    t_squared = (whole.mean - limit) ** 2 / np.maximum(variance, 1e-18)
    return np.asarray(enough & widespread & (freedom / 2 * np.log1p(t_squared / freedom) >= levels + _MARGIN))


def wobble_of(periods: Sample) -> Floats:
    """For each row of periods, the variance of a period's true rate, by the method of moments."""
    rate = _rate(periods)
    scatter = _deviations(periods, rate).sum(axis=1) - _freedom(periods) * rate * (1 - rate)
    return ratio(np.maximum(scatter, 0.0), periods.size.sum(axis=1) * (1 - _concentration(periods.size)))


def _freedom(periods: Sample) -> Floats:
    return np.asarray(np.maximum(np.count_nonzero(periods.size, axis=1) - 1.0, 1.0))


def _without_disasters(periods: Sample) -> Bools:
    """One terrible day long ago must not make every later change look like wobble."""
    order = np.argsort(np.where(periods.size > 0, -_deviations(periods, _rate(periods)), 1.0), axis=1)
    extremes = 1 + (_DISASTERS * np.count_nonzero(periods.size, axis=1, keepdims=True)).astype(np.int64)
    ordinary = periods.size > 0
    most = int(extremes.max(initial=0))
    ordinary[np.arange(len(order))[:, None], order[:, :most]] &= np.arange(most) >= extremes
    rate = _rate(periods.scaled(ordinary))
    deviations = _deviations(periods, rate)
    usual = np.maximum(ratio((deviations * ordinary).sum(axis=1), ordinary.sum(axis=1)), rate * (1 - rate))
    return ordinary | (deviations <= _DISASTER * usual[:, None])


def _rate(periods: Sample) -> Floats:
    return ratio(periods.total.sum(axis=1), periods.size.sum(axis=1))


def _deviations(periods: Sample, rate: Floats) -> Floats:
    return periods.size * (periods.mean - rate[:, None]) ** 2


def _concentration(sizes: Floats) -> Floats:
    """One over the number of equal periods that these are worth."""
    return ratio((sizes**2).sum(axis=1), sizes.sum(axis=1) ** 2)
