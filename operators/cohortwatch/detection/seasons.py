"""The days of the week, and hours of the day, at which a metric is evidently at its better."""

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.excess import Sample
from cohortwatch.detection.timeline import Timeline
from cohortwatch.instants import DAY, HOUR

_WORSE_TIMES = 0.8  # the quantile that others are held against: the second worst day, so not one disaster
_EVIDENT = 4.0  # standard errors


def easy_periods(everyone: Sample, timeline: Timeline) -> NDArray[np.bool_]:
    """A model that passes only then has not recovered."""
    mature = (np.arange(timeline.periods) < timeline.mature) & (timeline.durations > 0)
    by_day = _easy(everyone, timeline.starts // DAY % 7, mature)
    by_hour = _easy(everyone, timeline.starts // HOUR % 24, mature & (timeline.durations <= HOUR))
    return by_day | by_hour


def _easy(everyone: Sample, phase: Ints, counted: NDArray[np.bool_]) -> NDArray[np.bool_]:
    phases = Sample(*(np.bincount(phase, column * counted).astype(np.float64) for column in everyone))
    seen = phases.size > 0
    if not seen.any():
        return np.zeros(len(phase), bool)
    worse = np.quantile(phases.mean[seen], _WORSE_TIMES, method="higher")
    easy = worse - phases.mean > _EVIDENT * np.sqrt(2 * worse * (1 - worse) / np.maximum(phases.size, 1e-9))
    return np.asarray(easy[phase] & counted)
