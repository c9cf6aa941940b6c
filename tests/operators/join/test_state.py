from random import Random

import numpy as np
import pytest

from cohortwatch import limits
from cohortwatch.aggregates.ledger import GRID, UNIT
from cohortwatch.aggregates.ledgers import Ledgers
from cohortwatch.aggregates.tables import Packing
from cohortwatch.errors import BadInput
from cohortwatch.instants import DAY, to_datetime
from cohortwatch.join import counter, runs
from cohortwatch.join.census import replay, take_census
from cohortwatch.join.corrections import corrections
from cohortwatch.join.state import JoinState
from tests.operators.join.worlds import (
    START,
    as_facts,
    as_mapped,
    expected,
    found,
    make_monitor,
    names,
    world,
)
from tests.oracle import Label, Prediction

MONITOR = make_monitor()


def census(predictions, labels, as_of=None, monitor=MONITOR, **options):
    mapped_predictions, mapped_labels = as_mapped(monitor, predictions, labels, **options)
    return take_census(monitor, [mapped_predictions], [mapped_labels], as_of)


def case(id_="a", version="v1", time=START, score=0.75):
    return Prediction(id_, version, time, int(score >= 0.5), score, (0, 0))


@pytest.mark.parametrize("key_bits", [64, 3])
@pytest.mark.parametrize("seed", range(40))
def test_any_order_batching_and_repetition_gives_the_oracles_counts(seed, key_bits, monkeypatch):
    for size in ("_MERGED_AT_ONCE", "_SEARCHED_AT_ONCE", "_STRIDE") * (seed % 2):
        monkeypatch.setattr(runs, size, 5)
    random = Random(seed)
    predictions, labels = world(random, versions=("v1", "v2", "v3"))
    events, state = random.sample(predictions + labels, len(predictions + labels)), JoinState(MONITOR)
    while events:
        batch = [events.pop() for _ in range(min(len(events), random.choice([1, 2, 10, 60])))]
        sides = [[event for event in batch if isinstance(event, kind)] for kind in (Prediction, Label)]
        state.add(as_facts(MONITOR, *sides, key_bits=key_bits), names(predictions))
    ledger = Ledgers(MONITOR).of(state.counts, state.summary)
    assert found(MONITOR, ledger) == expected(MONITOR, predictions, labels)


def test_a_census_of_many_pieces_gives_the_oracles_counts(monkeypatch):
    monkeypatch.setattr(counter, "_PIECE", 2_000)
    predictions, labels = world(Random(0), ids=20_000)
    assert found(MONITOR, census(predictions, labels)) == expected(MONITOR, predictions, labels)


@pytest.mark.parametrize("bits", [0, 1, 3])
def test_cells_too_wide_for_a_key_give_the_oracles_counts(bits, monkeypatch):
    monkeypatch.setattr(Packing, "slot_room", bits)
    predictions, labels = world(Random(bits), ids=300)
    assert found(MONITOR, census(predictions, labels)) == expected(MONITOR, predictions, labels)


@pytest.mark.parametrize("seed", range(5))
def test_events_after_as_of_are_left_out_and_tallied(seed):
    predictions, labels = world(Random(seed))
    instants = [START + day * DAY for day in range(-1, 11)]
    mapped = ([side] for side in as_mapped(MONITOR, predictions, labels))
    for as_of, ledger in zip(instants, replay(MONITOR, *mapped, instants), strict=True):
        known = [[event for event in side if event.time <= as_of] for side in (predictions, labels)]
        wanted = expected(MONITOR, *known)
        wanted.intake["after_as_of"] = len(predictions + labels) - sum(map(len, known))
        assert found(MONITOR, ledger) == found(MONITOR, census(predictions, labels, as_of)) == wanted


@pytest.mark.parametrize("default", [None, 0])
def test_numeric_values_keep_their_mean_and_their_number(default):
    monitor, random = make_monitor(metrics=["brier_score"], labels={"default": default}), Random(1)
    scores = {version: [random.random() for _ in range(300)] for version in ("v1", "v2")}
    truths = [random.randrange(2) for _ in range(200)]
    predictions = [
        case(str(i), version, score=s) for version in scores for i, s in enumerate(scores[version])
    ]
    ledger = census(predictions, [Label(str(i), START, y) for i, y in enumerate(truths)], monitor=monitor)

    def totals(table, defaulted):
        rows = (table.slot == 0) & (table.defaulted == defaulted)
        return table.weight[rows].sum() / UNIT, (table.weight * table.point)[rows].sum() / UNIT / GRID

    first, second = ((np.array(scores[version]) - [*truths, *[0] * 100]) ** 2 for version in scores)
    for table, values in (
        (ledger.values["brier_score", "v1"], first),
        (ledger.differences["brier_score", "v1", "v2"], (1 + second - first) / 2),
    ):
        assert totals(table, 0) == (200, pytest.approx(values[:200].sum()))
        assert totals(table, 1) == ((0, 0) if default is None else (100, pytest.approx(values[200:].sum())))


def test_each_change_of_a_label_leaves_a_record():
    values = [1, 1, 0, None]
    labels = [Label("a", START + day * DAY, value) for day, value in enumerate(values)] + [
        Label("b", START, 0)
    ]
    records = corrections(MONITOR, as_facts(MONITOR, labels=labels[::-1]).labels)
    assert [(r.before, r.after, r.corrected_at) for r in records] == [
        (1, 0, to_datetime(START + 2 * DAY)),
        (0, None, to_datetime(START + 3 * DAY)),
    ]


def test_a_file_with_an_endless_id_or_endless_versions_is_refused():
    with pytest.raises(BadInput, match="one id has more than"):
        census([case(time=START + tick) for tick in range(limits.EVENTS_PER_ID + 1)], [])
    with pytest.raises(BadInput, match="model versions"):
        census([case(str(i), f"v{i}") for i in range(5_000)], [])


def test_repeats_of_one_event_take_no_memory():
    state = JoinState(MONITOR)
    for _ in range(3):
        state.add(as_facts(MONITOR, [case()] * 5_000), names([case()]))
    assert (state.open_cases, state.nbytes, state.summary.tallies["duplicates"]) == (1, 33, 14_999)
