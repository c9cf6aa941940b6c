"""A live monitor's file changes, and its counts stay exact for the span that the ledger claims."""

from collections import Counter
from contextlib import suppress
from random import Random
from typing import NamedTuple

import pyarrow as pa
import pytest

from cohortwatch.aggregates.ledger import UNIT
from cohortwatch.errors import BadInput
from cohortwatch.instants import DAY, HOUR, format_instant
from cohortwatch.mapping.events import mapper, paths
from cohortwatch.schema.layout import INELIGIBLE, Axis, Encoding, encoding_of
from cohortwatch.schema.records import Unreadable
from tests.operators.join.worlds import START, make_monitor
from tests.operators.state.topology import Topology

REGIONS = ["north", "south", "east", "west"]


class Event(NamedTuple):
    """It holds each field under two paths."""

    id: str
    time: int
    fields: dict


def read(monitor, side, events):
    rows = [{"id": e.id, "at": e.time, **e.fields} for e in events]
    columns = {
        path: pa.array([row.get(path.removeprefix("copy.")) for row in rows]) for path in paths(monitor, side)
    }
    columns["at"] = columns["at"].cast(pa.timestamp("us")) if rows else columns["at"]
    return mapper(side)(monitor, columns, len(rows), START + 10_000 * DAY)


def decision(id_, time, region="north", age=30, score=0.75, version="v1", channel="web"):
    return Event(id_, time, {"v": version, "s": score, "region": region, "age": age, "channel": channel})


def outcome(id_, time, label=1):
    return Event(id_, time, {"y": label})


def cohort_of(dimension, value):
    if value is None:
        return "unknown"
    if dimension.edges:
        return dimension.declared[sum(value > edge for edge in dimension.edges)]
    return value if value in dimension.values else "other"


def naive_counts(monitor, ledger, decisions, labels):
    """Each slot's cases from the time that the ledger claims for it, straight from the events."""
    counts = Counter()
    for event in decisions:
        own = {name: cohort_of(d, event.fields[name]) for name, d in monitor.cohorts.items()}
        for slot, cohort in enumerate(monitor.cohort_slots.names):
            if cohort.items() <= own.items() and event.time >= ledger.counted_since.get(slot, 0):
                predicted, bucket = int(event.fields["s"] >= 0.5), event.time // DAY * DAY
                counts[event.fields["v"], bucket, slot, predicted, labels.get(event.id, -1)] += 1
    return counts


def cells(ledger):
    return Counter(
        {
            (version, *row[:-1]): row[-1]
            for version, table in ledger.cases.items()
            for row in zip(*(column.tolist() for column in vars(table).values()), strict=True)
        }
    )


def some_file(random):
    dimensions = {
        "region": {"values": random.sample(REGIONS, random.randint(1, 4))},
        "age": {"edges": sorted(random.sample([25, 40, 60], random.randint(1, 2)))},
        "channel": {"values": ["web"], "field": random.choice(["channel", "copy.channel"])},
    }
    names = random.sample(list(dimensions), random.choice([1, 2, 3, 3, 3]))
    return {
        "cohorts": {name: dimensions[name] for name in names},
        "intersections": [random.sample(names, 2)] if len(names) > 1 and random.random() < 0.5 else [],
        "metrics": random.choice([["accuracy"], ["accuracy", "brier_score"]]),
        "maturity": random.choice(["1d", "2d"]),
        "retention": random.choice(["2d", "3d", "6d"]),
        "predictions": {"topic": random.choice(["p", "p2"]), "score": random.choice(["s", "copy.s"])},
        "labels": {"topic": random.choice(["l", "l2"])},
    }


@pytest.mark.parametrize("seed", range(30))
def test_any_accepted_changes_restarts_and_resends_leave_every_count_exact(seed):
    random = Random(seed)
    document = some_file(random)
    topology = Topology(make_monitor(**document), mapper=read)
    decisions, outcomes, joined, due = [], [], {}, []
    for day in range(24):
        now = START + day * DAY
        if day < 18 and random.random() < 0.4:
            other = some_file(random)
            changed = document | {key: other[key] for key in random.sample(list(other), 3)}
            with suppress(BadInput):
                topology.restart(make_monitor(**changed), shorten_retention=random.random() < 0.5)
                document = changed
        elif random.random() < 0.2:
            topology.restart()
        today = [
            decision(
                f"{day}-{number}",
                now + random.randrange(12) * HOUR,
                region=random.choice([*REGIONS, "moon", None]),
                age=random.choice([20, 25, 30, 50, 70, None]),
                score=random.choice([0.25, 0.75]),
                version=random.choice(["v1", "v2"]),
                channel=random.choice(["web", "shop"]),
            )
            for number in range(12)
        ]
        # Labels come within the shortest retention, or later if the file allows for that when they do.
        patient = topology.monitor.retention_us > 2 * DAY + 12 * HOUR
        labelled = [e for e in due if now + 12 * HOUR - e.time < (3 if patient else 2) * DAY]
        new = [outcome(e.id, now + 12 * HOUR, random.randrange(2)) for e in labelled if random.random() < 0.4]
        joined |= {event.id: event.fields["y"] for event in new}
        due = [event for event in labelled if event.id not in joined] + today
        decisions, outcomes = decisions + today, outcomes + new
        again = [
            random.sample(events, min(len(events), random.choice([0, 0, 40])))
            for events in (decisions, outcomes)
        ]
        topology.scatter(random, today + again[0], new + again[1])
        topology.tick(now + 12 * HOUR)
        if random.random() < 0.8 or new:
            topology.step()
        if day % 6 == 5:
            ledger = topology.ledger()
            assert cells(ledger) == naive_counts(topology.monitor, ledger, decisions, joined)
    assert sum(owner.shard.state.closed.tallied("cases") for owner in topology.owners) > 50
    assert not ledger.blind_spots and 0 not in ledger.counted_since
    assert max(ledger.counted_since.values(), default=0) <= START + 18 * DAY
    if "brier_score" in topology.monitor.measures:
        since = ledger.measured_since.get("brier_score", 0)
        errors = [
            (e.fields["s"] - joined[e.id]) ** 2 for e in decisions if e.id in joined and e.time >= since
        ]
        tables = ledger.values.values()
        assert sum(table.weight[table.slot == 0].sum() for table in tables) == len(errors) * UNIT
        assert sum((t.weight * t.point)[t.slot == 0].sum() for t in tables) == sum(errors) * UNIT * 64


def running(days=10, **changes):
    """A monitor with a case of every region on each day, of which the first are closed."""
    topology = Topology(make_monitor(**changes), mapper=read)
    for day in range(days):
        now = START + day * DAY
        today = [
            decision(f"{day}-{region}-{n}", now, region, 30 + 20 * n) for region in REGIONS for n in range(2)
        ]
        topology.scatter(Random(0), today, [outcome(event.id, now) for event in today])
        topology.tick(now + HOUR)
        topology.step()
    return topology


def since(topology):
    names, ledger = topology.monitor.cohort_slots.names, topology.ledger()
    return {"/".join(names[slot].values()): (at - START) // DAY for slot, at in ledger.counted_since.items()}


@pytest.mark.parametrize(
    ("cohorts", "anew"),
    [
        ({"age": {"edges": [40], "names": ["young", "old"]}, "region": {"values": ["south", "north"]}}, {}),
        ({"region": {"values": ["north"]}}, {}),
        ({"region": {"values": ["north", "south", "east"]}}, {"east": 10, "other": 10}),
        ({"age": {"edges": [40, 60]}}, {"up_to_60": 10, "over_60": 10}),
        ({"channel": {"values": ["web"]}}, {"web": 10, "other": 10, "unknown": 10}),
    ],
)
def test_only_cohorts_that_could_have_missed_a_case_start_anew(cohorts, anew):
    topology = running()
    change = topology.restart(make_monitor(cohorts=cohorts))
    assert since(topology) == anew
    assert any("counted from now on" in effect for effect in change.effects()) == bool(anew)


def test_a_new_intersection_and_a_new_metric_cover_the_open_cases():
    topology = running()
    topology.restart(make_monitor(intersections=[["region", "age"]], metrics=["brier_score"]))
    assert set(since(topology).values()) == {5}
    assert topology.ledger().measured_since == {"brier_score": START + 5 * DAY}


def test_a_filter_changes_from_then_on():
    topology = running(days=2)
    topology.restart(make_monitor(predictions={"where": {"region": "north"}}))
    topology.produce("predictions", 0, [decision(region, START + 2 * DAY, region) for region in REGIONS])
    ledger = topology.ledger()
    assert (ledger.cases["v1"].count[ledger.cases["v1"].slot == 0].sum(), ledger.intake.filtered) == (17, 3)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"shards": 4}, "another shards"),
        ({"bucket": "1h"}, "another bucket"),
        ({"predictions": {"threshold": 0.6}}, "version v1 by another threshold"),
        ({"predictions": {"thresholds": {"v1": 0.7}}}, "version v1 by another threshold"),
        ({"predictions": {"score_for": "negative"}}, "another predictions.score_for"),
        ({"labels": {"positive": "0", "negative": "1"}}, "another labels.positive"),
        ({"labels": {"default": 0}}, "another labels.default"),
        (
            {"predictions": {"threshold_changes": [{"since": "2026-01-02", "threshold": 0.8}]}},
            "has closed its",
        ),
    ],
)
def test_a_change_that_would_mix_two_meanings_is_refused(change, named):
    with pytest.raises(BadInput, match=named):
        running(metrics=["brier_score"]).restart(make_monitor(metrics=["brier_score"], **change))


@pytest.mark.parametrize(
    "change",
    [
        {"owner": "another-team", "alpha": 0.01, "budgets": [{"metric": "precision", "min": 0.5}]},
        {"maturity": "3d", "retention": "30d"},
        {"predictions": {"thresholds": {"v1": 0.5}, "threshold": 0.7, "format": "registry"}},
        {"labels": {"final": True, "default": 0, "positive": ["1", "fraud"], "negative": "0"}},
    ],
)
def test_other_changes_keep_every_count(change):
    topology = running()
    before = cells(topology.ledger())
    topology.restart(make_monitor(**change))
    assert cells(topology.ledger()) == before


def test_a_threshold_that_changes_from_a_time_is_shown_apart_and_counts_no_case_twice():
    topology = running()
    changes = [{"since": format_instant(START + 8 * DAY), "threshold": 0.8}]
    topology.restart(make_monitor(predictions={"threshold_changes": changes}))
    topology.produce("predictions", 0, [decision("9-north-0", START + 9 * DAY)])
    flagged = Counter()
    for (version, _, slot, predicted, _), count in cells(topology.ledger()).items():
        flagged[version, predicted] += count * (slot == 0)
    assert flagged == {("v1", 1): 64, ("v1@0.8", 0): 16}
    assert topology.monitor.predictions.threshold_of("v1@0.8") == 0.8


def test_a_shorter_retention_is_refused_with_its_cost_and_once_confirmed_undoes_no_join():
    topology = Topology(make_monitor(maturity="30d"), mapper=read)
    cases = [decision(str(number), START) for number in range(50)]
    topology.scatter(Random(0), cases, [outcome(event.id, START + 20 * DAY) for event in cases])
    topology.tick(START + 21 * DAY)
    before = cells(topology.ledger())
    with pytest.raises(BadInput, match=r"for 1h, twice `maturity`, in place of 60d: 50 of its 50 open cases"):
        topology.restart(make_monitor(maturity="30m"))
    topology.restart(make_monitor(maturity="30m"), shorten_retention=True)
    topology.tick_until_closed(START + 22 * DAY)
    assert not any(owner.shard.state.open_cases for owner in topology.owners)
    topology.restart(make_monitor(maturity="30d"))
    assert (cells(topology.ledger()), topology.ledger().intake.orphan_labels) == (before, 0)


def test_a_class_may_be_added_at_the_end():
    def monitor(*classes):
        return make_monitor(
            classes=classes, predictions={"prediction": "s", "score": None, "threshold": None}
        )

    topology = Topology(monitor("a", "b"), mapper=read)
    topology.scatter(Random(0), [decision("1", START, score="b")], [outcome("1", START, "a")])
    topology.tick_until_closed(START + 9 * DAY)
    before = cells(topology.ledger())
    with pytest.raises(BadInput, match="another classes"):
        topology.restart(monitor("b", "a"))
    topology.restart(monitor("a", "b", "c"))
    assert cells(topology.ledger()) == before and ("v1", START, 0, 1, 0) in before
    topology.produce("predictions", 0, [decision("2", START + 30 * DAY, score="c")])
    with pytest.raises(Unreadable, match="more `classes`"):
        [topology.copy_of(number, monitor("a", "b")) for number in range(2)]


def test_as_of_follows_the_latest_files_topic_unless_nobody_reads_it():
    topology = running(days=1)
    topology.restart(make_monitor(labels={"topic": "moved"}))
    topology.tick(START + DAY)
    topology.revisions.pop()
    topology.monitor, topology.topic_ids["labels"] = make_monitor(), "first"
    topology.inputs["labels"] = running(days=1).inputs["labels"]
    for ticks, as_of in ((10, START + DAY), (300, START + 2 * DAY)):
        for _ in range(ticks):
            topology.tick(START + 2 * DAY)
        assert not topology.ledger().blind_spots and topology.collector.as_of == as_of


def test_cells_widen_once_their_numbers_run_out():
    monitor = make_monitor()
    axis = Axis(name="gone", values=["other", "unknown"], words={}, edges=[], other=0, unknown=1)
    topology = running(days=2)
    nearly_full = Encoding(first_cell=INELIGIBLE - 5, axes=[axis], scored=True)
    last = topology.revisions[-1]
    topology.revisions.append(type(last)(number=1, settings=last.settings, encoding=nearly_full, retention=1))
    topology.restart()
    assert topology.revisions[-1].encoding == encoding_of(monitor, nearly_full)
    topology.produce("predictions", 0, [decision("wide", START + DAY, "south")])
    topology.step()
    topology.restart()
    assert cells(topology.ledger())["v1", START + DAY, 2, 1, -1] == 1
