from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cohortwatch.report.model import MetricInfo
from cohortwatch_streams.render.wording import Scale

RATE = Scale(MetricInfo(name="recall", title="recall", better="higher"))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (None, "undefined"),
        (0.0, "0.0%"),
        (1.0, "100.0%"),
        (2e-6, "0.00020%"),
        (0.99999, "99.999%"),
        (0.25, "25.0%"),
    ],
)
def test_only_none_and_all_read_as_such(value, text):
    assert RATE.value(value) == text


@settings(derandomize=True)
@given(st.lists(st.integers(0, 10**7), min_size=2, max_size=2).map(sorted))
def test_a_printed_interval_contains_the_real_one_and_little_more(edges):
    lower, upper = (Decimal(edge) / 10**5 for edge in edges)
    printed = RATE.interval(*(edge / 10**7 for edge in edges))
    low, high = map(Decimal, printed.removesuffix("%").split(" to "))
    assert lower - Decimal("0.1") < low <= lower
    assert upper <= high < upper + Decimal("0.1")


def test_a_numeric_metric_is_no_percentage():
    scale = Scale(MetricInfo(name="brier_score", title="Brier score", better="lower", numeric=True))
    assert (scale.value(0.125), scale.counts(12.5, 100)) == ("0.125", "100 cases")
