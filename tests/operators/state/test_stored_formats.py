"""What a release has stored must open whole in every later one. So the files here never change."""

import json
from base64 import b64decode
from pathlib import Path

import pytest

from cohortwatch.alerts.transitions import Alerts
from cohortwatch.counts.ledger import UNIT
from cohortwatch.mapping.facts import hash_ids, version_code
from cohortwatch.schema import records
from cohortwatch.state.format_1 import read_revisions
from tests.operators.cases.worlds import expected, make_monitor
from tests.operators.state.topology import Topology
from tests.oracle import Label, Prediction

STORED = json.loads((Path(__file__).parents[2] / "data" / "format-1.json").read_text())
MONITOR = make_monitor(shards=1, metrics=["accuracy", "brier_score"])


def log(topic):
    return [(key.encode(), b64decode(value)) for key, value in STORED[topic]]


def test_a_shard_of_format_1_reads_on_to_exact_counts():
    topology = Topology(MONITOR, revisions=read_revisions(list(map(b64decode, STORED["definition"]))))
    topology.changelogs = [log("cases-changelog")]
    topology.facts = [[batch and b64decode(batch) for batch in STORED["facts"]]]
    topology.restart()
    assert len(topology.revisions) == 2
    predictions = [Prediction(*fields, cohort and tuple(cohort)) for *fields, cohort in STORED["predictions"]]
    wanted = expected(MONITOR, predictions, [Label(*fields) for fields in STORED["labels"]])
    assert topology.counted() == wanted
    labelled = sum(
        count for (version, *_, label), count in wanted.cases.items() if version == "v1" and label >= 0
    )
    assert topology.ledger().values["brier_score", "v1"].weight.sum() == labelled * UNIT


def test_the_findings_of_format_1_open():
    assert [finding for finding, _ in Alerts("reader", dict(log("findings-changelog"))).outbox] == ["north"]


def test_ids_and_versions_hash_as_in_format_1():
    key, check = hash_ids([b"case-1"])
    assert (int(key[0]), int(check[0]), version_code("v1")) == (18296836614721146110, 2431411592, 1771738793)


def test_a_later_format_is_refused():
    with pytest.raises(records.Unreadable, match="format 3"):
        records.unpack(b"\3" + records.pack(0)[1:], int)
