"""The bounding box: intervals for many means that hold together, at all times.

With k = max(K+, K-) / 2 and equal weights w, coordinate d keeps the means m for which

    w k_d(m) <= 1 / alpha - sum over j != d of w min k_j
"""

from collections.abc import Callable, Sequence
from functools import cache
from math import floor, log
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cohortwatch.confidence.wealth import Floats, log_lower_edge, log_wealth, ratio

Interval = tuple[Floats, Floats]


class Histograms(NamedTuple):
    """One row for each coordinate, over an even grid from 0 to 1.

    `low` gives the lower edges and `high` the upper ones. They differ only in where unknown values are put.
    """

    low: Floats
    high: Floats
    squared: "Histograms | None" = None  # where cases carry weights up to 1: the same, of their squares

    @classmethod
    def joined(cls, parts: Sequence["Histograms"]) -> "Histograms":
        """The rows of each in turn."""
        squared = [part.squared or part._replace(squared=None) for part in parts]
        return cls(
            np.concatenate([part.low for part in parts]),
            np.concatenate([part.high for part in parts]),
            cls.joined(squared) if any(part.squared for part in parts) else None,
        )

    @property
    def grid(self) -> Floats:
        return _even_grid(self.low.shape[1])

    def map(self, function: Callable[[Floats], Floats]) -> "Histograms":
        return Histograms(
            function(self.low), function(self.high), self.squared and self.squared.map(function)
        )

    def scaled(self, factor: Floats) -> "Histograms":
        """With each row's cases counting for `factor`. Under 1, that can only widen its interval."""
        return self.map(lambda counts: counts * factor[:, None])

    def edges(self, level: float) -> Interval:
        """The means beyond which log wealth reaches `level`, rounded outward."""
        logs = log_lower_edge(self.grid, self._both_ways, level, self.squared and self.squared._both_ways)
        lower, upper = np.exp(logs[: len(self.low)]), -np.expm1(logs[len(self.low) :])
        return np.nextafter(lower, 0), np.nextafter(upper, 1)

    def least_wealth(self) -> Floats:
        """A lower bound of min k: left of any point K+ is larger than there, and right of it K- is."""
        both = self.low + self.high
        middle = ratio(both @ self.grid, both.sum(axis=1), 0.5)
        means = np.concatenate([middle, 1 - middle])
        logs = log_wealth(self.grid, self._both_ways, means, self.squared and self.squared._both_ways)
        least: Floats = np.exp(np.minimum(logs.reshape(2, -1).min(axis=0), 0.0)) / 2
        return least

    @property
    def _both_ways(self) -> Floats:
        """An upper edge is the lower one of 1 less the value."""
        return np.concatenate([self.low, self.high[:, ::-1]])


@cache
def _even_grid(points: int) -> Floats:
    return np.linspace(0.0, 1.0, points, dtype=np.float64)


def box_level(alpha: float, coordinates: int, least_wealth: Sequence[Floats] = ()) -> float:
    """The log wealth at which a mean leaves the box. Coordinates without `least_wealth` count as zero."""
    others = sum(float(part.sum()) for part in least_wealth) - 0.5  # min k is at most a half
    # Rounded down, so that the level, and all that is cached by it, seldom changes.
    held = floor(16 * max(others, 0.0) / coordinates) / 16
    return log(2 * coordinates * (1 / alpha - held))


class StreamingBoundingBox:
    """A confidence sequence for the mean of vectors in [0, 1]^dimension, in constant memory.

    With probability at least 1 - alpha, every box that it ever returns holds the whole true mean.

    >>> box = StreamingBoundingBox(alpha=0.05, dimension=2)
    >>> mean, (lower, upper) = box.observe_many([[1, 0], [1, 1], [0, 0], [1, 0]] * 250)
    >>> mean, lower.round(2), upper.round(2)
    (array([0.75, 0.25]), array([0.7, 0.2]), array([0.8, 0.3]))
    """

    _STEPS = 128

    def __init__(self, alpha: float = 0.05, dimension: int = 1) -> None:
        if not 0 < alpha < 1:
            raise ValueError(f"alpha must be between 0 and 1, not {alpha}")
        if dimension < 1:
            raise ValueError(f"dimension must be at least 1, not {dimension}")
        self.alpha = alpha
        self.dimension = dimension
        self.count = 0
        self._total = np.zeros(dimension)
        self._histograms = np.zeros((dimension, self._STEPS + 1))

    def observe(self, y: ArrayLike) -> tuple[Floats, Interval]:
        """Add one vector, and return the mean and the box."""
        vector = np.atleast_1d(np.asarray(y, np.float64))
        if vector.shape != (self.dimension,):
            raise ValueError(f"expected a vector of shape ({self.dimension},), not {vector.shape}")
        return self.observe_many(vector[None])

    def observe_many(self, ys: ArrayLike) -> tuple[Floats, Interval]:
        """Add the rows of `ys`, and return the mean (NaN before any row) and the box."""
        rows = np.asarray(ys, np.float64)
        if rows.ndim == 1 and (self.dimension == 1 or not len(rows)):
            rows = rows.reshape(-1, self.dimension)
        if rows.ndim != 2 or rows.shape[1] != self.dimension:
            raise ValueError(f"expected rows of shape (n, {self.dimension}), not {rows.shape}")
        if rows.size and not (rows.min() >= 0 and rows.max() <= 1):
            raise ValueError("every value must be a number from 0 to 1; nothing was added")
        for start in range(0, len(rows), 8192):
            self._add(rows[start : start + 8192])
        histograms = Histograms(self._histograms, self._histograms)
        level = box_level(self.alpha, self.dimension, [histograms.least_wealth()])
        return ratio(self._total, np.asarray(float(self.count)), np.nan), histograms.edges(level)

    def _add(self, rows: Floats) -> None:
        """A value shares its weight between its two neighbours on the grid, which can only lower wealth."""
        position = rows * self._STEPS
        below = np.minimum(position.astype(np.intp), self._STEPS - 1)
        upper_share = (position - below).ravel()
        cells = (below + np.arange(self.dimension) * (self._STEPS + 1)).ravel()
        flat = self._histograms.reshape(-1)
        flat += np.bincount(cells, 1 - upper_share, flat.size) + np.bincount(
            cells + 1, upper_share, flat.size
        )
        self._total += rows.sum(axis=0)
        self.count += len(rows)
