"""Real rates wobble from one period to the next. At high volume that alone would pass for a change."""

import numpy as np

from cohortwatch.confidence.excess import Sample, divergence

SHORTEST_PAST = 7  # periods
SHORTEST_CHANGE = 3
_MARGIN = 4.0  # for trying many windows; set by simulation
_DISASTER = 30.0  # times the usual squared deviation of a period
_DISASTERS = 0.03  # of all periods, at the most; more than that are the wobble


def outlasts_wobble(before: Sample, after: Sample, limit: float, level: float) -> bool:
    """Whether the periods `after` exceed the limit by more than those `before` differ among themselves."""
    before = Sample(*(column[before.size > 0] for column in before))
    if len(before.size) < SHORTEST_PAST:
        return False
    total, count = after.total.sum(), after.size.sum()

    # One bad period is an event, not a change: the others must say something too.
    worst = int((after.total - limit * after.size).argmax())
    rest = Sample(total - after.total[worst], count - after.size[worst])
    if rest.mean <= limit or rest.size * divergence(rest.mean, np.asarray(limit)) < 3.0:
        return False

    before = _without_disasters(before)
    wobble, freedom = wobble_of(before), len(before.size) - 1
    variance = sum(
        limit * (1 - limit) / counts.sum() + wobble * (counts**2).sum() / counts.sum() ** 2
        for counts in (before.size, after.size)
    )
    # Student's tail, as the log likelihood ratio of a shift in the mean of normal periods.
    t_squared = (total / count - limit) ** 2 / max(variance, 1e-18)
    return bool(freedom / 2 * np.log1p(t_squared / freedom) >= level + _MARGIN)


def wobble_of(periods: Sample) -> float:
    """The variance of a period's true rate, by the method of moments."""
    cases = periods.size.sum()
    rate = periods.total.sum() / cases
    scatter = (periods.size * (periods.mean - rate) ** 2).sum() - (len(periods.size) - 1) * rate * (1 - rate)
    return float(max(scatter, 0.0) / (cases - (periods.size**2).sum() / cases))


def _without_disasters(periods: Sample) -> Sample:
    """One terrible day long ago must not make every later change look like wobble."""
    order = np.argsort(periods.size * (periods.mean - periods.total.sum() / periods.size.sum()) ** 2)
    ordinary = order[: len(order) - 1 - int(_DISASTERS * len(order))]
    rate = periods.total[ordinary].sum() / periods.size[ordinary].sum()
    deviation = periods.size * (periods.mean - rate) ** 2
    kept = deviation <= _DISASTER * max(deviation[ordinary].mean(), rate * (1 - rate))
    kept[ordinary] = True
    return Sample(periods.total[kept], periods.size[kept])
