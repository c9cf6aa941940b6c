"""What a release has stored must open whole in every later one. So the files here never change."""

import json
from base64 import b64decode
from pathlib import Path

import pytest

from cohortwatch.aggregates.ledger import UNIT
from cohortwatch.alerts.transitions import Alerts
from cohortwatch.errors import BadInput
from cohortwatch.mapping.facts import Predictions, hash_ids, version_code
from cohortwatch.schema import records
from cohortwatch.state.format_1 import read_revisions
from tests.operators.join.worlds import as_facts, expected, make_monitor
from tests.operators.state.test_changes import Event, cells
from tests.operators.state.test_loading import assert_exact
from tests.operators.state.topology import Topology, compacted, surviving
from tests.oracle import Label, Prediction

DATA = Path(__file__).parents[2] / "data"
STORED = json.loads((DATA / "format-1.json").read_text())
MONITOR = make_monitor(shards=1, metrics=["accuracy", "brier_score"])
FORMAT_2_MONITOR = make_monitor(
    shards=1, retention="4d", metrics=["brier_score"], cohorts={"region": {"values": ["east", "north"]}}
)


def log(topic, stored=STORED):
    return [(key.encode(), b64decode(value)) for key, value in stored[topic]]


def opened(stored, monitor, changelog=None):
    topology = Topology(monitor, revisions=read_revisions(list(map(b64decode, stored["definition"]))))
    topology.changelogs = [changelog or log("cases-changelog", stored)]
    topology.facts = [[record and b64decode(record) for record in stored["facts"]]]
    topology.restart()
    return topology


def wanted_of_format_1():
    predictions = [Prediction(*fields, cohort and tuple(cohort)) for *fields, cohort in STORED["predictions"]]
    return expected(MONITOR, predictions, [Label(*fields) for fields in STORED["labels"]])


def test_a_shard_of_format_1_reads_on_to_exact_counts():
    topology, wanted = opened(STORED, MONITOR), wanted_of_format_1()
    assert topology.counted() == wanted
    labelled = sum(
        count for (version, *_, label), count in wanted.cases.items() if version == "v1" and label >= 0
    )
    assert topology.ledger().values["brier_score", "v1"].weight.sum() == labelled * UNIT
    assert topology.owners[0].shard.state.closed.tallied("cases")
    assert not topology.ledger().counted_since


def test_the_migration_may_be_interrupted_after_any_record(monkeypatch):
    monkeypatch.setattr(records, "RECORD_BYTES", 1_000)
    topology, wanted = opened(STORED, MONITOR), wanted_of_format_1()
    for _ in range(3):
        topology.step()
    (changelog,), stored = topology.changelogs, len(STORED["cases-changelog"])
    assert not any(map(records.is_format_1, surviving(changelog).values()))
    for length in range(stored, len(changelog) + 1):
        for prefix in (changelog[:length], compacted(changelog[:length], length, True)):
            assert opened(STORED, MONITOR, prefix).counted() == wanted, length


def test_format_1_may_be_changed_as_it_is_opened_but_not_cut_short():
    changed = make_monitor(shards=1, cohorts={"region": {"values": ["south", "north"]}})
    before, after = (cells(opened(STORED, monitor).ledger()) for monitor in (MONITOR, changed))
    assert {key: n for key, n in before.items() if key[2] == 1} == {
        (*key[:2], 1, *key[3:]): n for key, n in after.items() if key[2] == 2
    }
    with pytest.raises(BadInput, match="in place of at least"):
        opened(STORED, make_monitor(shards=1, maturity="30m"))
    with pytest.raises(BadInput, match="by another threshold"):
        opened(STORED, make_monitor(shards=1, predictions={"thresholds": {"v1": 0.7}}))


def test_a_shard_of_format_2_reads_on_to_exact_counts():
    """It holds two encodings and part of a load, and the rest of that load is still in the facts topic."""
    stored = json.loads((DATA / "format-2.json").read_text())
    events = [[Event(*fields) for fields in stored[side]] for side in ("predictions", "labels")]
    ledger = assert_exact(opened(stored, FORMAT_2_MONITOR), events)
    assert sum(table.weight[table.slot == 0].sum() for table in ledger.values.values()) == 150 * UNIT


def test_a_column_that_is_newer_than_a_record_holds_zeros():
    facts = as_facts(MONITOR, [Prediction("a", "v1", 5, 1, 0.75, (0, 0))]).predictions
    packed = facts.packed()
    without = Predictions.unpacked(
        {name: packed[name] for name in reversed(packed) if name != "score"}, "binary"
    )
    assert (without.time.tolist(), without.score.tolist()) == ([5], [0])
    with pytest.raises(records.Unreadable, match="column amount"):
        Predictions.unpacked(packed | {"amount": packed["score"]}, "binary")


def test_the_findings_of_format_1_open():
    assert [finding for finding, _ in Alerts("reader", dict(log("findings-changelog"))).outbox] == ["north"]


def test_ids_and_versions_hash_as_in_format_1():
    key, check = hash_ids([b"case-1"])
    assert (int(key[0]), int(check[0]), version_code("v1")) == (18296836614721146110, 2431411592, 1771738793)


def test_a_later_format_is_refused():
    with pytest.raises(records.Unreadable, match="format 3"):
        records.unpack(b"\3" + records.pack(0)[1:], int)
