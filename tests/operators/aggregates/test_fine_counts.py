"""The counts by score and by age: exact against the events, and bounded."""

from collections import Counter
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cohortwatch.aggregates.ages import ages_of, label_at
from cohortwatch.aggregates.ledger import ARCHIVE, SILENT
from cohortwatch.aggregates.score_bins import BINS, bins_of, scores_at
from cohortwatch.instants import DAY, HOUR, WEEK, from_datetime
from cohortwatch.report.build import Reporter
from tests.operators.join.worlds import START, make_monitor
from tests.operators.state.test_changes import decision, outcome, read
from tests.operators.state.topology import Topology


def feed(topology, now, decisions, labels):
    topology.scatter(Random(0), decisions, labels)
    topology.tick(now)
    topology.step()


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.floats(width=32, allow_nan=False), min_size=1))
def test_bins_keep_the_order_of_any_scores(scores):
    bins = bins_of(np.sort(np.array(scores, np.float32)))
    assert (np.diff(bins) >= 0).all()
    assert BINS.start <= bins[0] and bins[-1] < BINS.stop


def test_the_middle_of_each_bin_lies_in_it():
    bins = np.delete(np.array(BINS), -BINS.start)
    assert (bins_of(scores_at(bins + 0.5)) == bins).all()


@pytest.mark.parametrize("seed", range(5))
def test_each_case_is_counted_as_it_stood_at_each_age(seed):
    random, monitor = Random(seed), make_monitor(maturity="16d")
    decisions = [
        decision(f"c{n}", START + random.randrange(48) * HOUR, score=random.random()) for n in range(200)
    ]
    labels = [
        outcome(each.id, each.time + days * DAY, random.randrange(2))
        for each in decisions
        for days in random.sample(range(12), random.choice([0, 1, 1, 3]))
    ]
    topology = Topology(monitor, mapper=read)
    feed(topology, START + 2 * DAY, decisions, [])
    for part in (labels[1::2], labels[::2]):
        feed(topology, START + 15 * DAY, [], part)
    table = topology.ledger().ages["v1"]

    for stage, age in enumerate(ages_of(monitor)):
        expected, found = Counter(), Counter()
        for each in decisions:
            known = [label for label in labels if label.id == each.id and label.time <= each.time + age]
            label = max(known, key=lambda event: event.time).fields["y"] if known else SILENT
            expected[each.time // DAY * DAY, each.fields["s"] >= 0.5, label] += 1
        rows = np.stack([table.bucket, table.predicted, label_at(table.part, stage), table.count], axis=1)
        for *key, count in rows[table.slot == 0].tolist():
            found[*key] += count
        assert found == expected


@pytest.mark.parametrize("uneven", [False, True])
def test_old_scores_are_archived_and_still_give_an_auc_that_is_asked_for_later(uneven):
    """Unless labels need weights, which go by period."""
    random, topology, cases = Random(0), Topology(make_monitor(), mapper=read), []
    for now in range(START, START + 30 * WEEK, WEEK):
        scores = {f"{now}-{n}": random.randrange(1, 10) / 10 for n in range(30)}
        reviewed = {id_: s for id_, s in scores.items() if not uneven or s >= 0.5 or random.random() < 0.3}
        labels = {id_: int(random.random() < score) for id_, score in reviewed.items()}
        decisions = [decision(id_, now, score=score) for id_, score in scores.items()]
        feed(topology, now + DAY, decisions, [outcome(id_, now, label) for id_, label in labels.items()])
        cases += [(now, scores[id_], label) for id_, label in labels.items()]
    monitor, end = make_monitor(metrics=["roc_auc"]), START + 30 * WEEK
    topology.restart(monitor)
    feed(topology, end, [], [])

    ledger = topology.ledger()
    buckets = np.unique(ledger.scores["v1"].bucket)
    assert buckets[0] == ARCHIVE and len(buckets) < 16
    report = Reporter(monitor).report(ledger, end)
    since, rate = report.metrics[0].since, report.cohorts[0].metrics["roc_auc"]
    assert bool(since) == uneven
    counted = [each for each in cases if not since or each[0] >= from_datetime(since)]
    pairs = [(a > b) + (a == b) / 2 for _, a, y in counted if y for _, b, other in counted if not other]
    assert rate.numerator / rate.denominator == pytest.approx(np.mean(pairs))
