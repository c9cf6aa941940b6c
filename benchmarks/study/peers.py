"""What the product is measured against."""

from importlib.util import find_spec

import numpy as np

from benchmarks.study.world import HIT, MISS
from cohortwatch.confidence.box import Histograms, box_level


def adwin_alarms(rng, truth):
    """The days on which river's ADWIN, with its defaults, sees a change in one cohort's stream of misses."""
    from river.drift import ADWIN

    positives = truth[MISS] + truth[HIT]
    day = np.repeat(np.arange(len(truth)), positives)
    missed = np.arange(len(day)) - np.repeat(positives.cumsum() - positives, positives) < truth[MISS][day]
    detector, alarms = ADWIN(), []
    for index, value in enumerate(missed[np.lexsort((rng.random(len(day)), day))].astype(float).tolist()):
        detector.update(value)
        if detector.drift_detected:
            alarms.append(day[index] + 1)
    return np.array(alarms)


def wilson_alarms(rng, truth, budget=0.1, z=1.96):
    """The days whose 95% Wilson interval lies above the budget."""
    positives = truth[MISS] + truth[HIT]
    return 1 + np.flatnonzero(
        truth[MISS] - budget * positives > z * np.sqrt(budget * (1 - budget) * positives)
    )


DETECTORS = {"Daily Wilson interval above 10%": wilson_alarms}
if find_spec("river"):
    DETECTORS["river's ADWIN"] = adwin_alarms


def first_day_edges_part(monitor, counts, slot):
    """When the box's lower edge for this cohort's miss rate first passes another cohort's upper edge."""
    histograms = np.stack([counts[HIT], counts[MISS]], axis=-1).cumsum(axis=0).reshape(-1, 2).astype(float)
    size = monitor.cohort_slots.size
    # The box's level if every other coordinate gave it all the help that it can.
    level = box_level(monitor.alpha, size, [np.full(size, 0.5)])
    lower, upper = (edge.reshape(len(counts), -1) for edge in Histograms(histograms, histograms).edges(level))
    return min(1 + np.flatnonzero(lower[:, slot - 1] > upper.min(axis=1)), default=np.inf)


def baseline_box(ys, alpha=0.05):
    """Hedged capital with a bet that changes at each step, as in the published tutorial of the bounding box.

    It needs every observation for every query. Returns the lower and the upper edges.
    """
    from scipy.optimize import brentq

    steps = np.arange(1, len(ys) + 1)
    wealths = []
    for x in np.asarray(ys, float).T:
        means = np.append(0.5, (0.5 + x.cumsum()) / (steps + 1))[:-1]
        variances = (0.25 + ((x - means) ** 2).cumsum()) / (steps + 1)
        bets = np.sqrt(2 * np.log(2 / alpha) / (variances * steps * np.log1p(steps)))

        def up(m, x=x, bets=bets):
            return np.log1p(np.minimum(bets, 0.75 / m) * (x - m)).sum() - np.log(2)

        def down(m, x=x, bets=bets):
            return np.log1p(-np.minimum(bets, 0.75 / (1 - m)) * (x - m)).sum() - np.log(2)

        middle = brentq(lambda m, up=up, down=down: up(m) - down(m), 1e-9, 1 - 1e-9, xtol=1e-6)
        wealths.append((up, down, middle, np.exp(up(middle))))
    spare = len(wealths) / alpha - sum(least for *_, least in wealths)

    def edge(wealth, middle, end, level):
        return end if wealth(end) < level else brentq(lambda m: wealth(m) - level, middle, end, xtol=1e-6)

    edges = [
        [edge(wealth, middle, end, np.log(spare + least)) for wealth, end in ((up, 1e-9), (down, 1 - 1e-9))]
        for up, down, middle, least in wealths
    ]
    return np.array(edges).T
