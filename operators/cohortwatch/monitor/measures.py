"""Numeric metrics: each gives every labelled case a value in a range known beforehand."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Better = Literal["higher", "lower"] | None
OF_PROBABILITIES = ("brier_score", "calibration_bias")  # the measures that need scores from 0 to 1


@dataclass(frozen=True)
class Measure:
    low: float
    high: float
    better: Better
    value: Callable[[Floats, Floats], Floats]  # of the score and the label

    def scaled(self, score: Floats, label: Floats) -> Floats:
        """The value moved into [0, 1]; beyond the range it is capped."""
        return np.clip((self.value(score, label) - self.low) / (self.high - self.low), 0.0, 1.0)


def available_measures(
    *, scores_a_class: bool, error_cap: float | None, label_range: tuple[float, float] | None
) -> dict[str, Measure]:
    measures = {}
    if scores_a_class:
        measures["brier_score"] = Measure(0.0, 1.0, "lower", lambda score, label: (score - label) ** 2)
        measures["calibration_bias"] = Measure(-1.0, 1.0, None, lambda score, label: score - label)
    if error_cap is not None:
        measures["absolute_error"] = Measure(
            0.0, error_cap, "lower", lambda score, label: np.abs(score - label)
        )
    if label_range is not None:
        measures["mean_score"] = Measure(*label_range, "higher", lambda score, label: label)
    return measures
