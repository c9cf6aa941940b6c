"""The example in CONTRIBUTING.md: one declaration is all that a new aggregate takes."""

import re
from pathlib import Path

from cohortwatch.aggregates import declarations
from cohortwatch.instants import DAY
from tests.operators.join.worlds import START
from tests.operators.state.test_changes import running


def test_a_declared_aggregate_is_counted_stored_and_dated(monkeypatch):
    topology = running(days=10)
    example = re.search(
        r"```python\n(.*?)```", (Path(__file__).parents[3] / "CONTRIBUTING.md").read_text(), re.S
    )
    for name, aggregate in eval(f"{{{example[1]}}}", vars(declarations)).items():
        monkeypatch.setitem(declarations.AGGREGATES, name, aggregate)
    topology.restart()
    topology.tick_until_closed(START + 20 * DAY)
    topology.restart()

    ledger = topology.ledger()
    assert not any(owner.shard.state.open_cases for owner in topology.owners)
    assert ledger.measured_since == {"score_deciles": START + 5 * DAY}
    table = ledger.aggregates["score_deciles"]["v1"]
    everyone = table["slot"] == 0
    assert table["bucket"][everyone].tolist() == [START + day * DAY for day in range(5, 10)]
    assert [set(table[column][everyone]) for column in ("decile", "label", "amount")] == [{7}, {1}, {8}]
