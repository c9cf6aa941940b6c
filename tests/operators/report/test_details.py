"""Windows and trends, against counting the cases one by one and against the report."""

from datetime import UTC, datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest

from cohortwatch import audit
from cohortwatch.instants import DAY, from_datetime
from cohortwatch.monitor.parse import parse_monitor
from cohortwatch.report.details import Selection
from cohortwatch.report.model import Report, Window
from cohortwatch.report.trends import trends_of

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)
REGIONS = {"large": 0.79, "medium": 0.2, "small": 0.01}
WORLDS = {
    "plain": {},
    "uneven labels": {},
    "hourly buckets": {"bucket": "1h"},
    "default": {"labels": {"id": "id", "time": "at", "label": "genuine", "default": "false"}},
}


@cache
def cases(world):
    """450 days, so that some are in the archive. v2 shadows v1 for the last 50."""
    random, count = np.random.default_rng(5), 70_000
    genuine, age = random.random(count) < 0.3, random.integers(1, 450 * DAY, count)
    flagged = genuine != (random.random(count) < 0.1)
    chance = {"uneven labels": np.where(flagged, 0.95, 0.3), "default": genuine}.get(world, 0.97)
    served = pl.DataFrame(
        {
            "id": np.arange(count),
            "at": pl.Series(from_datetime(NOW) - age).cast(pl.Datetime("us", "UTC")),
            "region": random.choice(list(REGIONS), count, p=list(REGIONS.values())),
            "genuine": genuine,
            "labelled": random.random(count) < chance,
            "version": "v1",
            "score": np.where(flagged, 0.8, 0.1),
        }
    )
    shadow = served.with_columns(version=pl.lit("v2"), score=random.random(count)).filter(age < 50 * DAY)
    return pl.concat([served, shadow])


@cache
def evaluated(world):
    usual = {
        "name": "claims",
        "maturity": "20d",
        "predictions": {"id": "id", "time": "at", "version": "version", "score": "score", "threshold": 0.5},
        "labels": {"id": "id", "time": "at", "label": "genuine"},
        "cohorts": {"region": {"values": list(REGIONS)}},
        "metrics": ["false_negative_rate", "accuracy", "flag_rate", "brier_score", "f1", "roc_auc"],
    }
    monitor, rows = parse_monitor(usual | WORLDS[world]), cases(world)
    report = audit(rows, rows.filter("labelled", version="v1"), config=monitor, as_of=NOW)
    fields = {name: getattr(report, name) for name in Report.__struct_fields__}
    return monitor, Report(**fields), report.details


def of_regions(details, *regions):
    return Selection(details, [{"region": region} if region else {} for region in regions])


def misses(world, version, region, start, end):
    rows = cases(world).filter("genuine", "labelled", version=version, region=region)
    rows = rows.filter(pl.col("at") >= start, pl.col("at") < end)
    return (rows["score"] < 0.5).sum(), len(rows)


@pytest.mark.parametrize("world", WORLDS)
def test_a_window_over_everything_has_the_rates_of_the_report(world):
    monitor, report, details = evaluated(world)
    for row in report.cohorts:
        slot = monitor.cohort_slots.names.index(row.cohort)
        for metric, theirs in row.metrics.items():
            everything = Window(start=None, end=None)
            ((ours,),) = Selection(details, [row.cohort]).rates(metric, [(row.version, everything)])
            for field in "numerator", "denominator", "estimate", "adjusted", "dispersion":
                assert getattr(ours, field) == pytest.approx(getattr(theirs, field))
            for field in "lower", "upper", "worst_lower", "worst_upper":
                assert getattr(ours, field) == pytest.approx(getattr(theirs, field), abs=0.002)
            quick = [column[slot] for column in details.estimates(metric, row.version, everything)]
            estimate = np.nan if theirs.estimate is None else theirs.estimate
            assert quick == pytest.approx([theirs.denominator, estimate], nan_ok=True)


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("days", [7, 30, 90])
def test_a_window_holds_just_its_cases(world, days):
    _, report, details = evaluated(world)
    window = details.last(days, "false_negative_rate")
    assert window.end == report.frame.end
    assert timedelta(days) <= window.end - window.start < timedelta(days + 1)
    parts = of_regions(details, *REGIONS).rates("false_negative_rate", [("v1", window), ("v2", window)])
    for version, rates in zip(("v1", "v2"), parts, strict=True):
        counted = [misses(world, version, region, window.start, window.end) for region in REGIONS]
        assert [(rate.numerator, rate.denominator) for rate in rates] == counted

    recent = details.last(days, "flag_rate")
    ((flags,),) = of_regions(details, None).rates("flag_rate", [("v1", recent)])
    assert recent.end >= NOW
    assert flags.denominator == len(cases(world).filter(pl.col("at") >= recent.start, version="v1"))


@pytest.mark.parametrize("world", WORLDS)
def test_each_point_of_a_trend_holds_just_its_cases_and_small_cohorts_get_long_periods(world):
    _, report, details = evaluated(world)
    trends = dict(zip(REGIONS, trends_of(of_regions(details, *REGIONS), "false_negative_rate"), strict=True))
    periods = {region: {series.period for series in own} for region, own in trends.items()}
    assert periods == {"large": {"week", "day"}, "medium": {"week"}, "small": {"28d"}}
    oldest = report.frame.end.replace(hour=0) - timedelta(400)
    for region, own in trends.items():
        assert own[0].start[0] <= oldest
        for series in own:
            edges = [max(series.start[0], oldest), *series.start[1:], report.frame.end]
            for at in 0, len(series.start) // 2, len(series.start) - 1:
                counted = misses(world, series.version, region, edges[at], edges[at + 1])
                assert (series.numerator[at], series.denominator[at]) == counted


@pytest.mark.parametrize("world", WORLDS)
def test_a_trend_agrees_with_the_series_of_the_report(world):
    _, report, details = evaluated(world)
    ours = next(
        series for series in trends_of(of_regions(details, "large"), "accuracy")[0] if series.period == "week"
    )
    about = ("version", "cohort", "metric", "period")
    (theirs,) = (s for s in report.series if all(getattr(s, key) == getattr(ours, key) for key in about))
    for field in "start", "estimate", "lower", "worst_upper":
        assert getattr(ours, field)[-50:] == getattr(theirs, field)[-50:]


def test_a_cohort_s_bands_hold_just_its_cases():
    _, _, details = evaluated("plain")
    window, bands = details.scores["v2"].recent_window, details.bands("v2", {"region": "medium"})
    recent = cases("plain").filter(pl.col("at") >= window.start, version="v2", region="medium")["score"]
    assert len(bands) == 10
    for band in bands:
        count = recent.is_between(band.low or 0, band.high or 2, "left").sum()
        assert (band.recent, band.recent_share) == (count, pytest.approx(count / len(recent)))
        assert (band.low or 0) < band.mean_score < (band.high or 1)
    assert {band.recent_share for band in details.bands("v2", {"region": "other"})} == {None}


@pytest.mark.parametrize("world", WORLDS)
def test_a_shadowed_case_is_served_once(world):
    _, report, _ = evaluated(world)
    (first,) = (row for row in report.cohorts if not row.cohort and row.version == "v1")
    served = report.served
    assert (served.mature, served.missing, served.pending) == (first.mature, first.missing, first.pending)
