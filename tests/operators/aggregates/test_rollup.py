import numpy as np
import pytest

from cohortwatch.aggregates.rollup import KEPT, rolled_up
from cohortwatch.instants import DAY, HOUR, MINUTE, SECOND

END = 20_454 * DAY + 7 * HOUR


@pytest.mark.parametrize("size", [SECOND, 40 * SECOND, MINUTE, 15 * MINUTE, HOUR, DAY])
def test_rolling_up_early_changes_nothing_and_few_buckets_remain(size):
    random = np.random.default_rng(0)
    end = END // size * size
    buckets = (end - (3_000.0 * DAY) ** random.random(200_000)).astype(np.int64) // size * size
    once = rolled_up(buckets, end, size)
    for earlier in (size, 500 * size, 90 * DAY):
        assert (rolled_up(rolled_up(buckets, end - earlier, size), end, size) == once).all()
    recent = buckets >= end - KEPT * size
    assert (once[recent] == buckets[recent]).all()
    assert len(np.unique(once)) < 5 * KEPT
