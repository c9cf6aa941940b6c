"""How much of a window's evidence is left once errors may come in rings.

Rings that are common show as dispersion, which divides all evidence. A rare one leaves no such trace, so no
single day may carry a finding unless it is too bad for one ring to explain.
"""

import numpy as np

from cohortwatch.aggregates.histogram import run_starts
from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.excess import Sample, divergence
from cohortwatch.confidence.sums import running
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.detection.timeline import Timeline
from cohortwatch.detection.windows import Windows
from cohortwatch.history.dispersion import LARGE_RING, presumed

_ONE_DAY_GIVES = 0.25  # of the evidence that a finding needs, at face value
_ONE_DAY_GIVES_AT_LEAST = 3.0  # log wealth, as a window from a model's first day needs little
_HIDDEN_RING = 10  # cases that may fail together without swelling a day's count enough to show
_RARE = 4  # days in one window; more bad days than that are a pattern, or show as dispersion
# These were set by simulation.
_ON_TOP = 0.25  # of a presumed dispersion's log, beside damped days: both allow for the same rings
_LEEWAY = 3.0  # log wealth
_WELL_KNOWN = 120  # periods
_SMALL_RINGS = 3.5  # dispersion
_LEAST_MEAN = 1e-6


def credit_for(windows: Windows, timeline: Timeline, log_weights: Floats, levels: Floats) -> Floats:
    """By test and start, the share of the window's evidence that counts."""
    shape = log_weights.shape
    each = windows.at(np.nonzero(np.ones(shape, bool)))
    mean, limit = (
        np.clip(p, _LEAST_MEAN, 1 - _LEAST_MEAN) for p in np.broadcast_arrays(each.subjects.mean, each.limits)
    )
    dispersion = each.between_periods
    per_harm, per_case = np.log(mean / limit) / dispersion, np.log((1 - mean) / (1 - limit)) / dispersion
    per_harm -= per_case
    most = np.maximum(_ONE_DAY_GIVES * (levels[:, None] - log_weights).ravel(), _ONE_DAY_GIVES_AT_LEAST)

    window, days = _days_of(each, timeline)
    face_value = days.subjects.total * per_harm[window] + days.subjects.size * per_case[window]
    bad = np.flatnonzero(face_value > most[window])
    window, days, face_value = window[bad], days.at(bad), face_value[bad]
    in_large_rings = most[window] + (face_value - most[window]) / LARGE_RING
    without_ring = _without_a_ring(days, timeline, limit[window], dispersion[window])
    suspect = np.maximum(face_value - np.maximum(in_large_rings, without_ring), 0.0)

    evidence = each.subjects.total * per_harm + each.subjects.size * per_case
    credit = np.clip(1 - ratio(_sums_of_the_largest(suspect, window, len(mean)), evidence, 1.0), 0.0, 1.0)
    at_first = presumed(each.ends - 1)
    credit /= np.maximum(each.dispersion, at_first**_ON_TOP)
    return np.asarray(np.minimum(credit, 1 / at_first)).reshape(shape)


def leeway_at(windows: Windows) -> Floats:
    """How far the evidence that is left may fall short of a finding's level.

    The level is proved, and so has room to spare. That is spent where dispersion is small and well known.
    Where rings have only begun to show, or are large and so have long tails, more than the level is asked.
    """
    dispersion, known = windows.dispersion, np.minimum(windows.ends / _WELL_KNOWN, 1.0)
    spare = _LEEWAY * known * np.minimum(_SMALL_RINGS / dispersion, 1.0) ** 2
    doubt = np.maximum(
        (1 - known) * np.minimum(dispersion - 1, 1.0), np.minimum(dispersion / LARGE_RING, 1.0) ** 2 / 2
    )
    return np.asarray(spare - _LEEWAY * doubt * (dispersion > 1))


def _days_of(windows: Windows, timeline: Timeline) -> tuple[Ints, Windows]:
    """The days of all the windows, one after another, and the window that each belongs to."""
    edges = np.append(run_starts(timeline.days), timeline.periods)
    first = timeline.days[windows.starts]
    lengths = timeline.days[windows.ends - 1] + 1 - first
    window = np.repeat(np.arange(len(first)), lengths)
    day = np.arange(len(window)) + (first + lengths - lengths.cumsum())[window]
    starts, ends = (
        np.maximum(edges[day], windows.starts[window]),
        np.minimum(edges[day + 1], windows.ends[window]),
    )
    return window, Windows(windows.sums, windows.rows[window], starts, ends)


def _without_a_ring(days: Windows, timeline: Timeline, limit: Floats, dispersion: Floats) -> Floats:
    """The evidence of each day, less the largest ring that it could hold.

    A ring adds its cases to the day's usual number, whereas a broken model only turns hits into misses.
    """
    (total, size), time = days.subjects, running(timeline.durations)
    before = Windows(days.sums, days.rows, np.ones_like(days.starts), days.starts)
    usual = ratio(before.subjects.size, time[days.starts]) * (time[days.ends] - time[days.starts])
    ring = np.minimum(np.maximum(size - usual, 0) + np.sqrt(dispersion * usual) + _HIDDEN_RING, total)
    rest = Sample(total - ring, size - ring)
    return np.asarray((rest.mean > limit) * rest.size * divergence(rest.mean, limit) / dispersion)


def _sums_of_the_largest(values: Floats, window: Ints, windows: int) -> Floats:
    """Of the `_RARE` largest values of each window. `window` is in order."""
    descending = np.lexsort((-values, window))
    rank = np.arange(len(window)) - np.searchsorted(window, window)
    return np.bincount(window, values[descending] * (rank < _RARE), windows).astype(np.float64)
