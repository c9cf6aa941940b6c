import pyarrow as pa
import pytest

from cohortwatch.monitor.inputs import Input
from cohortwatch_streams.onboarding.fields import Profile


@pytest.mark.parametrize(
    ("words", "numbers"),
    [
        (["0.5", " 2 ", "", None], [0.5, 2]),
        (["$1,200.50", "12%", "(5)"], [1200.5, 0.12, -5]),
        (["1,125", "0,5"], [1.125, 0.5]),
        (["US$5", "5 R$", "1e2"], [5, 5, 100]),
        (["c-1", "c-2"], None),
        (["1_000", "2_000"], None),
        (["north", "7"], None),
        (["", None], None),
    ],
)
def test_a_field_is_numeric_if_the_mapping_can_read_it(words, numbers):
    found = Profile("field", pa.array(words), Input(), 0).numbers
    assert (found if found is None else found.tolist()) == numbers
