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
from cohortwatch.instants import DAY, MINUTE

_ONE_DAY_GIVES = 0.25  # of the evidence that a finding needs, at face value
_ONE_DAY_GIVES_AT_LEAST = 3.0  # log wealth, as a window from a model's first day needs little
_HIDDEN_RING = 10  # cases that may fail together without swelling a day's count enough to show
_RARE = 4  # days in one window; more bad days than that are a pattern, or show as dispersion
# These three were set by simulation.
_LEEWAY = 3.0  # log wealth
_WELL_KNOWN = 120  # periods
_SMALL_RINGS = 3.5  # dispersion
_LEAST_MEAN = 1e-6


def credit_for(windows: Windows, timeline: Timeline, starts: Ints, end: int, level: float) -> Floats:
    """For each start, the share of the window's evidence that counts."""
    ends, dispersion = np.full_like(starts, end), float(windows.dispersion(end))
    means = np.broadcast_arrays(windows.subjects(starts, ends).mean, windows.limits(starts, ends))
    mean, limit = (np.clip(each, _LEAST_MEAN, 1 - _LEAST_MEAN)[:, None] for each in means)
    edges = np.maximum(_days(timeline, int(starts.min()), end), starts[:, None])
    total, size = windows.subjects(edges[:, :-1], edges[:, 1:])
    face_value = (
        total * np.log(mean / limit) + (size - total) * np.log((1 - mean) / (1 - limit))
    ) / dispersion
    most = np.maximum(_ONE_DAY_GIVES * (level - timeline.log_weights[starts, None]), _ONE_DAY_GIVES_AT_LEAST)
    in_large_rings = most + (face_value - most) / LARGE_RING

    # A ring adds its cases to the day's usual number, whereas a broken model only turns hits into misses.
    time = running(timeline.durations)
    pace = ratio(windows.subjects(np.ones_like(edges), edges).size, time[edges])[:, :-1]
    usual = pace * np.diff(time[edges])
    ring = np.minimum(np.maximum(size - usual, 0) + np.sqrt(dispersion * usual) + _HIDDEN_RING, total)
    rest = Sample(total - ring, size - ring)
    without_ring = (rest.mean > limit) * rest.size * divergence(rest.mean, limit) / dispersion

    suspect = np.maximum(face_value - np.maximum(in_large_rings, without_ring), 0.0)
    withheld = np.sort(suspect, axis=1)[:, -_RARE:].sum(axis=1)
    credit = np.clip(1 - ratio(withheld, face_value.sum(axis=1), 1.0), 0.0, 1.0)
    return np.asarray(credit / np.maximum(windows.with_clusters(starts, ends), presumed(end - 1)))


def leeway_at(windows: Windows, start: int, end: int) -> float:
    """How far the evidence that is left may fall short of a finding's level.

    The level is proved, and so has room to spare. That is spent where dispersion is small and well known.
    Where rings have only begun to show, or are large and so have long tails, more than the level is asked.
    """
    dispersion, known = float(windows.with_clusters(start, end)), min(end / _WELL_KNOWN, 1.0)
    spare = _LEEWAY * known * min(_SMALL_RINGS / dispersion, 1.0) ** 2
    doubt = max((1 - known) * min(dispersion - 1, 1.0), min(dispersion / LARGE_RING, 1.0) ** 2 / 2)
    return spare - _LEEWAY * doubt * (dispersion > 1)


def _days(timeline: Timeline, start: int, end: int) -> Ints:
    """The periods at which days begin, then `end`. Where periods are seconds, each stands for a day."""
    if timeline.durations[end - 1] < MINUTE:
        return np.arange(start, end + 1)
    return np.append(start + run_starts(timeline.starts[start:end] // DAY), end)
