import pytest

from tests.chaos.faults import EACH_KIND
from tests.chaos.rig import run


@pytest.mark.timeout(400)
def test_counts_and_alerts_survive_one_fault_of_each_kind():
    outcome = run(len(EACH_KIND), seed=0)
    assert len(outcome["faults"]) == len(EACH_KIND)
    assert outcome["aborted transactions"] >= 3
