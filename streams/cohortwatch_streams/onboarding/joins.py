"""How the labels of a sample meet its predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cohortwatch.instants import DAY, HOUR, MINUTE, SECOND
from cohortwatch_streams.onboarding.feeds import Reading

_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND}
_AGE_GROUPS = 20
_ABOUT_AS_OFTEN = 0.9
_SURE = 3.0  # standard errors


@dataclass(frozen=True)
class Join:
    """Each id is taken by its first prediction and its first label."""

    decided: NDArray[np.int64]  # the time of each predicted id
    has_label: NDArray[np.bool_]
    labelled: int  # different ids
    # For each id that has both:
    delays: NDArray[np.int64]
    scores: NDArray[np.floating]
    labels: NDArray[np.floating]

    @property
    def predicted(self) -> int:
        return len(self.decided)

    @property
    def joined(self) -> int:
        return len(self.delays)

    def delay(self, share: float) -> int:
        return int(np.quantile(self.delays, share, method="higher"))

    def describe_delays(self) -> str:
        half, most, nearly_all = (roughly(self.delay(share)) for share in (0.5, 0.9, 0.99))
        return f"half of the labels came within {half}, 90% within {most} and 99% within {nearly_all}"

    def apparent_wait(self) -> int:
        """For labels without times: the age from which cases are labelled about as often as old ones are."""
        order = self.decided.argsort(kind="stable")
        usual = self.has_label[order[: (len(order) + 1) // 2]].mean()
        wait = 0
        for newest in reversed(np.array_split(order, min(_AGE_GROUPS, len(order)))):
            if self.has_label[newest].mean() >= _ABOUT_AS_OFTEN * usual:
                break
            wait = int(self.decided.max() - self.decided[newest].min()) + SECOND
        return wait

    def score_direction(self) -> int:
        """1 if positives surely score higher, -1 if negatives do, and else 0. By Mann and Whitney's U."""
        positives, negatives = self.scores[self.labels == 1], np.sort(self.scores[self.labels == 0])
        pairs = len(positives) * len(negatives)
        if not pairs:
            return 0
        won = sum(negatives.searchsorted(positives, side).sum() for side in ("left", "right")) / 2
        errors = (won - pairs / 2) / np.sqrt(pairs * (len(positives) + len(negatives) + 1) / 12)
        return int(np.sign(errors)) if abs(errors) > _SURE else 0


def join(predictions: Reading, labels: Reading) -> Join:
    (decided_ids, decided, scores), (labelled_ids, labelled, values) = (
        _firsts(predictions, "score"),
        _firsts(labels, "value"),
    )
    _, left, right = np.intersect1d(decided_ids, labelled_ids, assume_unique=True, return_indices=True)
    has_label = np.zeros(len(decided), np.bool_)
    has_label[left] = True
    return Join(
        decided, has_label, len(labelled_ids), labelled[right] - decided[left], scores[left], values[right]
    )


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


def _firsts(reading: Reading, name: str) -> tuple[NDArray[np.uint64], NDArray[np.int64], NDArray[Any]]:
    """Each id, with the time and the named column of its earliest fact."""
    keys, times = facts_column(reading, "key"), facts_column(reading, "time").astype(np.int64)
    order = times.argsort(kind="stable")
    ids, firsts = np.unique(keys[order], return_index=True)
    return ids, times[order[firsts]], facts_column(reading, name)[order[firsts]]
