"""How the labels of a sample meet its predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cohortwatch.instants import DAY, HOUR, MINUTE, SECOND
from cohortwatch_streams.onboarding.feeds import Reading

_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND}


@dataclass(frozen=True)
class Join:
    predicted: int  # different ids
    labelled: int
    delays: NDArray[np.int64]  # from an id's first prediction to its first label, for each id that has both

    @property
    def joined(self) -> int:
        return len(self.delays)

    def delay(self, share: float) -> int:
        return int(np.quantile(self.delays, share, method="higher"))

    def describe_delays(self) -> str:
        half, most, nearly_all = (roughly(self.delay(share)) for share in (0.5, 0.9, 0.99))
        return f"half of the labels came within {half}, 90% within {most} and 99% within {nearly_all}"


def join(predictions: Reading, labels: Reading) -> Join:
    (decided_ids, decided), (labelled_ids, labelled) = _firsts(predictions), _firsts(labels)
    _, left, right = np.intersect1d(decided_ids, labelled_ids, assume_unique=True, return_indices=True)
    return Join(len(decided_ids), len(labelled_ids), labelled[right] - decided[left])


def roughly(duration: int) -> str:
    """Rounded up, in the largest unit that it holds three of.

    >>> roughly(50 * HOUR + 1), roughly(80 * HOUR), roughly(-5)
    ('51h', '4d', '0s')
    """
    unit = next((name for name, size in _UNITS.items() if duration >= 3 * size), "s")
    return f"{max(0, -(-duration // _UNITS[unit]))}{unit}"


def facts_column(reading: Reading, name: str) -> NDArray[Any]:
    columns = [getattr(batch.facts, name) for batch in reading.batches]
    return np.concatenate(columns) if columns else np.empty(0, np.uint32)


def _firsts(reading: Reading) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
    keys, times = facts_column(reading, "key"), facts_column(reading, "time").astype(np.int64)
    order = keys.argsort()
    ids, starts = np.unique(keys[order], return_index=True)
    return ids, np.minimum.reduceat(times[order], starts)
