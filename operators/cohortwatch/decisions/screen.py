"""A quick look at many cohorts, so that only the few that might hold an episode are replayed."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from cohortwatch.confidence.wealth import Floats
from cohortwatch.counts.ledger import Ints
from cohortwatch.decisions.memo import Memo, fingerprint
from cohortwatch.decisions.timeline import Timeline
from cohortwatch.decisions.windows import Question, Windows, lengths_from

_NEAR = 0.5  # of the log wealth that is needed: a coarse window misses a part of the true one
_SETTLED = 64  # periods


def row_keys(counts: Floats, levels: Floats, shared: bytes) -> list[tuple[bytes, float, bytes]]:
    rows = np.ascontiguousarray(counts)
    return [
        (shared, level, xxh3_128_digest(row.data)) for level, row in zip(levels.tolist(), rows, strict=True)
    ]


def worth_replaying(
    counts: Floats, question: Question, timeline: Timeline, levels: Floats, memo: Memo
) -> NDArray[np.bool_]:
    """For each row, whether some window of a coarse family gets near its level."""
    starts, ends = _coarse_windows(len(timeline))

    def passing(rows: Ints, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        passed = np.zeros(len(counts), bool)
        for first in range(0, len(rows) * bool(chosen.any()), 64):
            some = rows[first : first + 64]
            best = Windows(counts[some], question, worst=False).best(starts[chosen], ends[chosen])
            passed[some] = (best >= _NEAR * (levels[some, None] - timeline.log_weights[starts[chosen]])).any(
                axis=1
            )
        return passed

    # Old periods seldom change, so what their windows showed is remembered.
    settled = max(timeline.mature // _SETTLED - 1, 0) * _SETTLED
    keys = row_keys(counts[..., :settled], levels, fingerprint(timeline.log_weights[:settled]))
    fresh = passing(np.flatnonzero([key not in memo for key in keys]), ends <= settled).tolist()
    earlier = np.array(
        [memo.get(key, passed.__bool__) for key, passed in zip(keys, fresh, strict=True)], bool
    )
    memo.turn()
    return np.asarray(earlier | passing(np.flatnonzero(~earlier), ends > settled))


@lru_cache(maxsize=64)
def _coarse_windows(periods: int) -> tuple[Ints, Ints]:
    """Lengths double and neighbours overlap by half, so that every window is much like one of these."""
    lengths = [2**power for power in range(periods.bit_length() + 1)]
    ends = [np.append(np.arange(max(n, 2), periods, max(n // 2, 1)), periods) for n in lengths]
    starts = [np.maximum(end - length, 1) for end, length in zip(ends, lengths, strict=True)]
    from_first = np.unique(np.minimum(1 + lengths_from(1, periods), periods))
    return np.concatenate([*starts, np.ones_like(from_first)]), np.concatenate([*ends, from_first])
