"""Chances and weights in a worker's shards."""

from random import Random

import msgspec
import pytest

from cohortwatch.errors import BadInput
from cohortwatch.instants import DAY
from cohortwatch.report.build import Reporter
from tests.operators.join.worlds import START, make_monitor
from tests.operators.state.test_changes import Event, outcome, read
from tests.operators.state.topology import Topology

DESIGN = {"observed": {"drawn": True}, "observed_chance": "chance", "weight": "amount", "weight_cap": 100}
METRICS = ["accuracy", "weighted_accuracy"]


def day_of_cases(random, day):
    """The events, and for each drawn case: whether the shadow is right, its chance and its amount."""
    predictions, labels, drawn = [], [], []
    for number in range(60):
        id_, time, label = f"{day}-{number}", START + day * DAY, random.randrange(2)
        chance, amount = random.choice([1, 0.5, 0.3]), random.randrange(1, 150)
        fields = {"drawn": random.random() < chance, "chance": chance, "amount": amount, "s": random.random()}
        shadow = {"v": "v2", "s": random.random(), "amount": amount}
        predictions += [Event(id_, time, {"v": "v1", **fields}), Event(id_, time + 1, shadow)]
        labels += [outcome(id_, time + 1, 1 - label), outcome(id_, time + 2, label)]
        drawn += [((shadow["s"] >= 0.5) == label, chance, min(amount, 100))] * fields["drawn"]
    return predictions, labels, drawn


def estimates(topology, day):
    report = Reporter(topology.monitor).report(topology.ledger(), START + day * DAY)
    row = next(row for row in report.cohorts if row.version == "v2" and not row.cohort)
    return [row.metrics[name].estimate for name in METRICS], report


def naive(drawn):
    weights = ([1 / chance for _, chance, _ in drawn], [amount / chance for _, chance, amount in drawn])
    return pytest.approx(
        [sum(w * case[0] for w, case in zip(ws, drawn, strict=True)) / sum(ws) for ws in weights]
    )


@pytest.mark.parametrize("seed", range(5))
def test_order_repeats_restarts_and_closing_change_no_weighted_estimate(seed):
    random, drawn = Random(seed), []
    topology = Topology(make_monitor(predictions=DESIGN, metrics=METRICS), mapper=read)
    for day in range(8):
        predictions, labels, cases = day_of_cases(random, day)
        drawn += cases
        for _ in range(2):
            topology.scatter(random, *(random.sample(each, len(each) // 2) for each in (predictions, labels)))
            topology.tick(START + day * DAY)
        topology.restart(topology.monitor)
        topology.scatter(random, predictions, labels)
        topology.tick(START + day * DAY)
    topology.tick_until_closed(START + 40 * DAY)
    assert estimates(topology, 40)[0] == naive(drawn)


def test_a_design_that_is_added_to_a_live_monitor_holds_from_then_on():
    random = Random(0)
    topology = Topology(make_monitor(), mapper=read)
    topology.scatter(random, *day_of_cases(random, 0)[:2])
    topology.tick(START + DAY)
    topology.restart(make_monitor(predictions=DESIGN, metrics=METRICS))
    predictions, labels, drawn = day_of_cases(random, 1)
    topology.scatter(random, predictions, labels)
    topology.tick(START + 2 * DAY)
    found, report = estimates(topology, 9)
    assert found == naive(drawn)
    assert {msgspec.to_builtins(info.since)[:10] for info in report.metrics} == {"2026-01-02"}


@pytest.mark.parametrize("change", [{"weight_cap": 200}, {"observed_chance": None}])
def test_the_cap_and_the_chances_cannot_be_taken_back(change):
    topology = Topology(make_monitor(predictions=DESIGN), mapper=read)
    with pytest.raises(BadInput, match=f"another predictions.{min(change)}"):
        topology.restart(make_monitor(predictions=DESIGN | change))
