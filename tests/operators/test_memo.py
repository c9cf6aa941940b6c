import numpy as np

from cohortwatch.memo import Memo, remembered


def test_work_is_kept_by_content_for_as_long_as_anything_that_needs_it_is_asked_for():
    calls = []

    @remembered
    def inner(values):
        calls.append(values.tolist())
        return values.sum()

    @remembered
    def outer(first, second):
        return inner(first) + inner(second)

    memo = Memo()
    for first, second in [(1, 2), (1, 2), (1, 3), (2, 3)]:
        with memo.evaluation():
            assert outer(np.array([first]), np.array([second])) == first + second
    assert calls == [[1], [2], [3], [2]]
    assert inner(np.array([3])) == 3 and len(calls) == 5
