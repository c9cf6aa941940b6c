import math
import random
import uuid
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from cohortwatch.instants import DAY, UNDATED, from_datetime
from cohortwatch.mapping.events import CHANGED_AT, DELETED, map_labels, map_predictions, paths
from cohortwatch.mapping.facts import INELIGIBLE, WITHDRAWN, hash_ids, version_code
from cohortwatch.monitor.parse import parse_monitor
from tests.inputs import label, monitor, prediction

NOW = from_datetime(datetime(2026, 12, 1, tzinfo=UTC))
MOMENT = datetime(2026, 1, 5, 9, 30, tzinfo=UTC)
INSTANT = from_datetime(MOMENT)


def mapped(mapper, event, config, columns):
    rows = max(map(len, columns.values()))
    filled = {key: [value] * rows for key, value in event.items()} | columns
    arrays = {key: v if isinstance(v, pa.Array) else pa.array(v) for key, v in filled.items()}
    return mapper(parse_monitor(monitor(**(config or {}))), arrays, rows, NOW)


def predictions(config=None, **columns):
    return mapped(map_predictions, prediction(1), config, columns)


def labels(config=None, **columns):
    return mapped(map_labels, label(1), config, columns)


@pytest.mark.parametrize(
    ("column", "id"),
    [
        ([17], "17"),
        ([17.0], "17"),
        ([" 17.0 "], "17"),
        ([b"17"], "17"),
        ([Decimal("17.00")], "17"),
        (pa.array(["17"], pa.large_string()).dictionary_encode(), "17"),
        (pa.array(["17"], pa.string_view()), "17"),
        (pa.array([2**64 - 1], pa.uint64()), str(2**64 - 1)),
        ([1e15], "1000000000000000"),
        (["007"], "007"),
        (["1.05"], "1.05"),
        (["12e45"], "12e45"),
        (["caf\xe9\xa0"], "cafe\u0301"),
        (pa.array([uuid.UUID(int=5).bytes], pa.uuid()), str(uuid.UUID(int=5))),
    ],
)
def test_ids(column, id):
    assert predictions(id=column).facts.key.tolist() == hash_ids([id.encode()])[0].tolist()


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        ([2.0**53], "lost digits"),
        (pa.array([2.0**24], pa.float32()), "lost digits"),
        (["1.23457E+15"], "lost digits"),
        (["9007199254740992.0"], "lost digits"),
        ([{"id": 1}], "not a single value"),
        ([math.nan], "is missing"),
        (["NULL"], "is missing"),
    ],
)
def test_unusable_ids(column, cause):
    assert cause in predictions(id=column).refusals[0].cause


@pytest.mark.parametrize(
    ("value", "source"),
    [
        (MOMENT.astimezone(timezone(timedelta(hours=3))), {"timezone": "Asia/Tokyo"}),
        (datetime.fromisoformat("2026-01-05T18:30"), {"timezone": "Asia/Tokyo"}),
        ("2026-01-05t09:30:00.000000999z", {}),
        ("2026-01-05 09:30:00,0 UTC", {}),
        ("2026-01-05 10:30:00 +0100", {}),
        ("2026-01-05 10:30:00+01", {}),
        ("2026-01-05T10:30+01:00[Europe/Paris]", {}),
        (INSTANT / 1e6, {}),
        (f"{INSTANT / 1e6}", {}),
        (INSTANT // 1000, {"time_format": "epoch_ms"}),
        (INSTANT / DAY, {"time_format": "epoch_days"}),
        ("1/5/2026 4:30 AM", {"time_format": "%m/%d/%Y %I:%M %p", "timezone": "America/New_York"}),
        ("05.01.2026 10:30:00.000", {"time_format": "%d.%m.%Y %H:%M:%S.%f", "timezone": "Europe/Paris"}),
        (202601050930, {"time_format": "%Y%m%d%H%M"}),
    ],
)
def test_times(value, source):
    [time] = predictions({"predictions": source}, at=[value, None]).facts.time
    assert abs(time - INSTANT) <= (1 if source.get("time_format") == "epoch_days" else 0)


@pytest.mark.parametrize(
    ("value", "source", "cause"),
    [
        ("03/04/2026", {}, "give its format"),
        ("2026-02-30T00:00:00Z", {}, "not an ISO 8601"),
        ("30/02/2026", {"time_format": "%d/%m/%Y"}, "does not fit `time_format`"),
        (20260105, {}, "1970"),
        (202601050930, {}, "future"),
        (-1, {}, "1970"),
        (date(1, 1, 1), {}, "1970"),
        (date(9999, 12, 31), {"timezone": "Asia/Tokyo"}, "future"),
        (NOW + DAY + 1, {}, "future"),
        (None, {}, "is missing"),
    ],
)
def test_unusable_times(value, source, cause):
    [refusal] = predictions({"predictions": source}, at=[value]).refusals
    assert refusal.field == "at"
    assert cause in refusal.cause


def test_iso_times_agree_with_the_standard_library():
    rng, texts, expected = random.Random(2), [], []
    for _ in range(5000):
        day = f"{rng.randint(1999, 2025)}-{rng.randint(0, 13):02}-{rng.choice([0, 1, 28, 29, 30, 31, 32]):02}"
        clock = f"{rng.choice('T ')}{rng.choice([0, 9, 23, 25]):02}:{rng.randint(0, 61):02}:07"
        texts.append(day + rng.choice(["", clock + rng.choice(["", ".5"]) + rng.choice(["", "Z", "-03:30"])]))
        try:
            expected.append(from_datetime(datetime.fromisoformat(texts[-1])))
        except ValueError:
            continue
    assert len(expected) > 1000
    assert predictions(at=texts).facts.time.tolist() == expected


@pytest.mark.parametrize(
    ("text", "decimal", "number"),
    [
        ("0,25", None, 0.25),
        ("1,234.5", None, 1234.5),
        ("1.234,5", None, 1234.5),
        ("1\xa0234,5", None, 1234.5),
        (" 25% ", None, 0.25),
        ("\u22122.5E-1", None, -0.25),
        (" 1.500", None, 1.5),
        ("1,500", ",", 1.5),
        ("1.500", ",", 1500),
        ("1,500", ".", 1500),
        ("1,500", None, None),
        ("0.5", ",", None),
        ("1_0", None, None),
        ("1e999", None, None),
    ],
)
def test_numbers(text, decimal, number):
    result = predictions({"predictions": {"decimal": decimal}}, score=[text])
    assert result.facts.score.tolist() == ([] if number is None else [number])


def test_thresholds_are_per_version_and_apply_before_scores_are_narrowed():
    config = {"predictions": {"version": "v", "threshold": None, "thresholds": {"a": 0.7, "b": 0.2}}}
    scores = [0.7, 0.7 - 1e-12, float(np.float32(0.7)), 0.3, 1e300, -0.0, -1e-300, 0.9]
    result = predictions(config, v=[*"aaabbbbc"], score=scores)
    assert result.facts.predicted.tolist() == [1, 0, 1, 1, 1, 0, 0]
    assert np.isfinite(result.facts.score).all()
    assert not np.signbit(result.facts.score).any()
    assert [(r.row, r.value) for r in result.refusals] == [(7, "c")]
    assert result.versions == {version_code(name): name for name in "ab"}


def test_filters_constants_and_value_maps():
    config = {
        "predictions": {
            "where": {"type": ["response"]},
            "eligible": {"paid": True},
            "version": {"value": 1.10},
        },
        "cohorts": {
            "region": {
                "field": {"field": "code", "map": {1: "north", 2: "south"}},
                "values": ["north", "south"],
            }
        },
    }
    result = predictions(
        config,
        type=["Response", "request", "response", "response", "response"],
        paid=[True, True, False, True, True],
        code=[2.0, 1, 1, 3, None],
        score=[0.9, None, None, 0.9, 0.9],
    )
    assert (result.filtered.tolist(), result.refusals) == ([1], [])
    assert result.facts.cell.tolist() == [1, INELIGIBLE, 2, 3]
    assert list(result.versions.values()) == ["1.1"]
    assert paths(parse_monitor(monitor(**config)), "predictions") == [
        "id",
        "at",
        "type",
        "score",
        "paid",
        "code",
    ]


def test_upper_edges_are_inclusive():
    result = predictions(
        {"cohorts": {"age": {"edges": [18, 40]}}}, age=["18", "18.5", "40", "41", "old", "NA"]
    )
    assert result.facts.cell.tolist() == [0, 1, 1, 2, 3, 4]


def test_classes_and_numeric_outcomes():
    source = {"score": None, "threshold": None, "prediction": "said"}
    config = {"predictions": source, "classes": ["cat", "NA", "3"], "metrics": []}
    assert predictions(config, said=["3.0", "Cat", "dog", None]).facts.predicted.tolist() == [2, 0]
    assert labels(config, label=["NA", "nan"]).facts.value.tolist() == [1]
    result = labels(
        {"predictions": source, "labels": {"range": [1, 5]}, "metrics": []}, label=["4.1", "", "6", "x"]
    )
    assert (result.facts.value.tolist(), result.empty.tolist()) == ([4.1], [1])
    assert [r.row for r in result.refusals] == [2, 3]


def test_changed_deleted_and_undated_labels():
    made_up = {DELETED: [False, False, True], CHANGED_AT: [None, MOMENT, MOMENT]}
    result = labels(label=["1", "0", "?"], at=["2026-01-01", "2026-01-01", None], **made_up)
    assert result.facts.value.tolist() == [1, 0, WITHDRAWN]
    assert result.facts.time.tolist()[1:] == [INSTANT, INSTANT]
    assert labels({"labels": {"time": None}}, label=[1]).facts.time.tolist() == [UNDATED]


_POOLS = [
    [
        "",
        " ",
        "1",
        "0",
        "17.0",
        "yes",
        "NaN",
        "inf",
        "1e400",
        "1,500",
        "0,5",
        "-",
        "%",
        ".",
        "north",
        "\0",
        "٣",
        "²",
    ],
    [
        "2026-01-05",
        "2026-02-29",
        "2026-01-05T09:30:00Z",
        "2026-01-05 24:00:00",
        "9999-12-31T00:00:00Z",
        "9" * 30,
    ],
    [
        "2026-01-05T09:30:60Z",
        "2026-01-05T09:30:00.Z",
        "2026-01-05T09:30+99:99",
        "[",
        '{"a":1}',
        "x" * 300,
        "0x1",
    ],
    [
        "2610-01-05T09:30:00Z",
        "2026-01-05T09Z",
        "2026-01-05Z",
        "1767571200",
        "+1",
        "1.",
        "+inf",
        "nan(1)",
        "-nan",
    ],
    [0, 1, -1, 17, 1767571200, 2**63 - 1, -(2**63), 20458],
    [0.0, -0.0, 1.0, 0.5, math.nan, math.inf, -math.inf, 1e308, 5e-324, 1767571200.5],
    [True, False],
    [b"", b"1", b"\xff\xfe"],
    [[1], []],
    [{"a": 1}, {"a": None}],
    [MOMENT, datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)],
    [date(2026, 1, 5), date.min, date.max],
    [Decimal("1.0"), Decimal("0.5")],
    [timedelta(1)],
]
_POOLS += [[word for pool in _POOLS[:4] for word in pool]] * 4
_CONFIGS = [
    {"predictions": {"version": "v", "eligible": {"paid": 1}}, "cohorts": {"age": {"edges": [1]}}},
    {"predictions": {"timezone": "Europe/Paris", "decimal": ","}, "labels": {"time_format": "epoch_days"}},
    {"predictions": {"threshold": None, "time_format": "%Y-%m-%d"}, "error_cap": 1, "metrics": []},
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("config", _CONFIGS)
@pytest.mark.parametrize(("mapper", "event"), [(map_predictions, prediction(1)), (map_labels, label(1))])
def test_fuzzed_rows_are_all_accounted_for_and_mean_the_same_in_any_batch(config, mapper, event):
    rng, parsed = random.Random(3), parse_monitor(monitor(**config))
    fields, rows = paths(parsed, "labels" if mapper is map_labels else "predictions"), 8
    for _ in range(100):
        columns = {path: pa.array([event.get(path, 1)] * rows) for path in fields}
        for path in rng.sample(fields, rng.randint(1, 2)):
            columns[path] = pa.array(rng.choices([*rng.choice(_POOLS), None], k=rows))
        whole = mapper(parsed, columns, rows, NOW)
        refused = [refusal.row for refusal in whole.refusals]
        assert sorted([*whole.rows, *refused, *whole.filtered, *whole.empty]) == list(range(rows))
        singles = [mapper(parsed, {p: c[i : i + 1] for p, c in columns.items()}, 1, NOW) for i in range(rows)]
        together = whole.facts.concatenate([single.facts for single in singles])
        assert [c.tobytes() for c in together.columns] == [c.tobytes() for c in whole.facts.columns], columns
        assert [i for i, single in enumerate(singles) if single.refusals] == refused
