"""What users really send, and the right report for each. The cases run through `audit` and through a worker.

Events are JSON documents, NaN included. A check gets the report as JSON, made today, with bad rows counted.
"""

import math
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

DECIDED, LABELLED = "2026-01-05T09:30:00Z", "2026-01-05T12:00:00Z"
TODAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
MARKUP = ["<script>alert(1)</script>", "=1+1", 'say "hi"\nand \\ go']


def monitor(*, predictions=(), labels=(), **keys):
    return {
        "name": "inputs",
        "maturity": "1d",
        "retention": "3650d",
        "predictions": {"id": "id", "time": "at", "score": "score", "threshold": 0.5, **dict(predictions)},
        "labels": {"id": "id", "time": "at", "label": "label", **dict(labels)},
        "cohorts": {"region": {"values": ["north", "south"]}},
        "metrics": ["false_negative_rate", "false_positive_rate", "precision", "accuracy"],
    } | keys


def prediction(id, score=0.9, **fields):
    return {"id": id, "at": DECIDED, "score": score, "region": "north"} | fields


def label(id, value=1, **fields):
    return {"id": id, "at": LABELLED, "label": value} | fields


def row(report, version="default", **cohort):
    [found] = (c for c in report["cohorts"] if c["cohort"] == cohort and c["version"] == version)
    return found


def confusion(cohort):
    return tuple(
        cohort[f"{k}s"] for k in ("true_positive", "false_negative", "false_positive", "true_negative")
    )


def sizes(report):
    return {c["cohort"]["region"]: c["eligible"] for c in report["cohorts"] if c["cohort"] and c["eligible"]}


@dataclass(frozen=True)
class Case:
    name: str
    monitor: dict
    predictions: list[dict]
    labels: list[dict]
    check: Callable[[dict], None] = field(repr=False)


CASES: list[Case] = []


def case(predictions, labels=(), config=()):
    def register(check):
        CASES.append(Case(check.__name__, monitor(**dict(config)), predictions, list(labels), check))

    return register


@case([prediction(i, 0.1) for i in range(3)], [label(i, 0) for i in range(3)])
def one_class_and_no_flags(report):
    north = row(report, region="north")
    assert confusion(north) == (0, 0, 0, 3)
    assert north["metrics"]["false_negative_rate"]["estimate"] is None
    assert north["metrics"]["precision"]["estimate"] is None
    assert north["metrics"]["false_positive_rate"]["estimate"] == 0


@case(
    [
        prediction(
            f"{day}-{i}", 0.9 if day > 10 and i % 4 == 0 else 0.1, at=(TODAY - timedelta(day)).isoformat()
        )
        for day in range(1, 41)
        for i in range(40)
    ],
    config={"maturity": "20d"},
)
def a_model_that_stops_flagging(report):
    assert "flag_rate" in {finding["metric"] for finding in report["findings"]}


@case(
    [
        prediction(1, region=None),
        prediction(2, region=""),
        {"id": 3, "at": DECIDED, "score": 1},
        prediction(4),
    ]
)
def missing_cohort_values(report):
    assert sizes(report) == {"unknown": 3, "north": 1}


@case(
    [prediction(i, region=region) for i, region in enumerate(["NA", "NA", "None", "EU", None, "Mars"])],
    config={"cohorts": {"region": {"values": ["NA", "None", "EU"]}}},
)
def declared_values_that_look_missing(report):
    assert sizes(report) == {"NA": 2, "None": 1, "EU": 1, "unknown": 1, "other": 1}


@case(
    [
        prediction(i, region=region)
        for i, region in enumerate(
            ["North", "north ", "NORTH", "Genève", unicodedata.normalize("NFD", "GENÈVE")]
        )
    ],
    config={"cohorts": {"region": {"values": ["north", "Genève"]}}},
)
def spellings_of_a_cohort(report):
    assert sizes(report) == {"north": 3, "Genève": 2}


@case(
    [prediction(id) for id in (17, "18", 19.0, "007", 2**53 + 1, 2**64 + 1)],
    [label(id) for id in ("17", 18.0, 19, "7", str(2**53 + 1), 2**53, 2**64 + 1, 2**64)],
)
def ids_of_different_types(report):
    assert (row(report)["mature"], row(report)["missing"]) == (5, 1)
    assert (report["intake"]["orphan_labels"], report["intake"]["duplicates"]) == (3, 0)


@case(
    [prediction(i) for i in range(13)],
    [
        label(i, v)
        for i, v in enumerate([1, 1.0, "1", True, "TRUE", "yes", 0, 0.0, "0", False, "No.", "maybe", 2])
    ],
)
def spellings_of_a_label(report):
    assert confusion(row(report)) == (6, 0, 5, 0)
    assert (row(report)["missing"], report["intake"]["rejected"]) == (2, 2)


@case(
    [prediction(i) for i in range(4)],
    [label(i, v) for i, v in enumerate(["Fraud", "chargeback", "legit ", "disputed"])],
    config={"labels": {"positive": ["fraud", "chargeback"], "negative": "legit"}},
)
def label_words_of_the_monitor(report):
    assert confusion(row(report)) == (2, 0, 1, 0)
    assert report["intake"]["rejected"] == 1


@case(
    [prediction(1), prediction(2)],
    [label(1), *(label(id, v, at="2026-01-05T13:00:00Z") for id in (1, 2) for v in (None, "", math.nan))],
)
def empty_labels(report):
    assert (confusion(row(report)), row(report)["missing"]) == ((1, 0, 0, 0), 1)
    assert [report["intake"][key] for key in ("empty_labels", "corrections", "rejected")] == [6, 0, 0]


@case(
    [prediction(i, s) for i, s in enumerate([math.nan, math.inf, -math.inf, "high", None, "0.75", 0.5])],
    [label(i) for i in range(7)],
)
def scores_that_are_not_numbers(report):
    assert confusion(row(report)) == (2, 0, 0, 0)
    assert report["intake"]["rejected"] == 5


_MIDNIGHT = 1767571200
_SPELLINGS = ["2026-01-05T00:00:00Z", "2026-01-05T05:30:00+05:30", "2026-01-04T19:00:00.000-0500"]
_SPELLINGS += ["2026-01-05 00:00:00", "2026-01-05", str(_MIDNIGHT), *(_MIDNIGHT * 1000**n for n in range(4))]


@case([prediction(1, at=at) for at in _SPELLINGS])
def spellings_of_an_instant(report):
    # Any other instant would be a conflict.
    assert [report["intake"][key] for key in ("duplicates", "conflicts", "rejected")] == [9, 0, 0]
    assert report["frame"]["start"] == "2026-01-05T00:00:00Z"


@case(
    [prediction(1, at=at) for at in ("2026-01-05T09:00:00", "2026-01-05T00:00:00Z", _MIDNIGHT)],
    config={"predictions": {"timezone": "Asia/Tokyo"}},
)
def a_zone_named_by_the_monitor(report):
    assert [report["intake"][key] for key in ("duplicates", "conflicts")] == [2, 0]


@case([prediction(1, at="03/04/2026")], config={"predictions": {"time_format": "%d/%m/%Y"}})
def a_format_named_by_the_monitor(report):
    assert report["frame"]["start"] == "2026-04-03T00:00:00Z"


@case([prediction(1, at="03/04/2026"), prediction(2)])
def day_or_month_without_a_format(report):
    assert (row(report)["eligible"], report["intake"]["rejected"]) == (1, 1)


@case([prediction(i, at=at) for i, at in enumerate([0, "1970-01-01T00:00:00Z", "2999-01-01", 4e9, DECIDED])])
def wild_times(report):
    assert (row(report)["eligible"], report["intake"]["rejected"]) == (1, 4)
    assert report["frame"]["start"].startswith("2026-01-05")
    assert datetime.fromisoformat(report["as_of"]) <= datetime.now(UTC)


@case([prediction(i) for i in range(50)], [label(f"claim-{i}") for i in range(50)])
def labels_that_do_not_join(report):
    assert report["intake"]["orphan_labels"] == 50
    assert any("DO NOT JOIN" in spot and "labels.id" in spot for spot in report["blind_spots"])


@case(
    [prediction(i, region=text, model=text) for i, text in enumerate(MARKUP)],
    [label(i) for i in range(len(MARKUP))],
    config={"predictions": {"version": "model"}, "cohorts": {"region": {"values": MARKUP}}},
)
def markup_in_names(report):
    for text in MARKUP:
        assert confusion(row(report, text, region=text)) == (1, 0, 0, 0)
