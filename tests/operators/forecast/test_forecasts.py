from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.study.forecasts import looks, rates
from benchmarks.study.scored import FLAGGED, Run, Traffic, chances, fraud_monitor, from_day, miss_rate, steady
from benchmarks.study.world import FNR, START, STRUCK
from cohortwatch import audit
from cohortwatch.instants import DAY
from cohortwatch.report.build import Reporter

ADULT = Path(__file__).parents[2] / "data" / "adult"


def report_on(run, day, **options):
    return Reporter(fraud_monitor(30)).report(
        run.ledger(day, **options), START + day * DAY, labels_complete=True
    )


def misses(report, slot=0):
    return report.cohorts[slot].metrics[FNR]


def test_it_follows_pending_cases_that_differ_from_the_mature_ones():
    risk = from_day(120, 150, STRUCK, -1.5, 0)
    rate = misses(
        report_on(Run.of(np.random.default_rng(0), Traffic(steady(150, 20_000), risk), 30), 150), 1 + STRUCK
    )
    assert rate.estimate == pytest.approx(miss_rate(), abs=0.02)
    assert rate.upper < rate.forecast.lower < miss_rate(-1.5) < rate.forecast.upper


def test_a_bad_record_widens_the_interval():
    rng = np.random.default_rng(1)
    waves = 1 + 0.5 * np.sin(np.arange(180) / 12)[:, None]
    calm, wavy = (
        misses(report_on(Run.of(rng, Traffic(steady(180, 20_000), missed=missed), 30), 180)).forecast
        for missed in (1.0, waves)
    )
    assert calm.held == calm.checks > 10
    assert wavy.error > 3 * calm.error
    assert wavy.upper - wavy.lower > 3 * (calm.upper - calm.lower)


def test_the_record_holds_what_was_forecast_at_the_time():
    run = Run.of(
        np.random.default_rng(2), Traffic(steady(130, 5_000), risk=np.linspace(0, -1, 130)[:, None]), 30
    )
    record = next(each for each in report_on(run, 130).forecast_records if each.metric == FNR)
    first, last = (
        round(moment[-1].timestamp() * 1e6 - START) // DAY for moment in (record.start, record.end)
    )
    frauds = run.known_by[first:last].sum(axis=(0, 1, 3))
    assert record.outcome[-1] == pytest.approx(frauds[0] / frauds.sum(), abs=1e-6)
    assert record.estimate[-1] == pytest.approx(
        misses(report_on(run, first + 30)).forecast.estimate, abs=0.003
    )


def test_a_first_release_has_none_until_some_of_its_own_cases_are_mature():
    report = report_on(Run.of(np.random.default_rng(3), Traffic(steady(80, 2_000)), 30), 80, release_every=60)
    has_one = {row.version: bool(row.metrics[FNR].forecast) for row in report.cohorts if not row.cohort}
    assert has_one == {"v1": True, "v2": False}


def latest_of_weekly_releases(seed, bug=0.0, missed=1.0, risk=0.0, metric=FNR):
    run = Run.of(np.random.default_rng(seed), Traffic(steady(140, 20_000), risk, bug, missed), 30)
    report = report_on(run, 140, release_every=7, rescaled=0)
    return [row.metrics[metric].forecast for row in report.cohorts if row.version == "v20"]


def test_a_weekly_release_borrows_from_the_versions_before_it():
    forecast = latest_of_weekly_releases(6, risk=from_day(133, 140, STRUCK, -1.5, 0))[1 + STRUCK]
    assert forecast.borrowed and forecast.checks >= 10
    assert miss_rate() < forecast.lower < miss_rate(-1.5) < forecast.upper


def test_releases_that_differ_widen_a_borrowed_interval():
    missed = np.random.default_rng(7).uniform(0.5, 1.5, 20).repeat(7)[:, None]
    alike, unlike = (latest_of_weekly_releases(7, missed=each)[0] for each in (1.0, missed))
    assert unlike.upper - unlike.lower > 3 * (alike.upper - alike.lower)


def test_a_release_on_another_scale_borrows_a_wide_forecast_or_none():
    last = (np.arange(140) >= 133)[:, None]
    slightly, far = (latest_of_weekly_releases(8, by * last, metric="precision")[0] for by in (0.5, 1))
    share, fraud = chances(bug=0.5)
    assert slightly.lower < np.average(fraud[FLAGGED], weights=share[FLAGGED]) < slightly.upper
    assert far is None


@pytest.mark.parametrize(
    ("labelled", "keys", "foretold"),
    [
        ("score >= 0", {}, {FNR, "precision", "false_omission_rate"}),
        ("score >= 0.5 or draw < 0.1", {}, {FNR, "precision", "false_omission_rate"}),
        ("draw < score", {}, {FNR, "precision", "false_omission_rate"}),
        ("score >= 0.5", {}, {"precision"}),
        ("score >= 0.3", {}, {"precision"}),
        ("score < 0.5 and label == 1", {"labels": {"default": "0"}}, {"false_omission_rate"}),
        ("draw < score", {"predictions": {"observed_chance": "score"}}, set()),
    ],
)
def test_it_is_right_or_absent_whichever_cases_get_labels(labelled, keys, foretold):
    rng, size = np.random.default_rng(4), 60_000
    score = rng.beta(1, 2, size).clip(0.01, 0.99)
    at = pd.Timestamp("2026-01-01", tz="UTC") + pd.to_timedelta(rng.random(size) * 40, "D")
    cases = pd.DataFrame({"id": range(size), "at": at, "score": score, "draw": rng.random(size)})
    cases = cases.assign(label=1 * (rng.random(size) < score), flagged=1 * (score >= 0.5))
    config = {
        "name": "uneven",
        "maturity": "10d",
        "bucket": "1d",
        "predictions": {
            "id": "id",
            "time": "at",
            "score": "score",
            "threshold": 0.5,
            **keys.get("predictions", {}),
        },
        "labels": {"id": "id", "time": "at", "label": "label", **keys.get("labels", {})},
        "metrics": [FNR, "precision", "false_omission_rate", "flag_rate"],
    }
    report = audit(cases.drop(columns="label"), cases.query(labelled), config=config, as_of="2026-02-10")
    pending = cases[cases["at"] >= report.frame.end]
    _, missed, precision = rates(pending)
    truth = {
        FNR: missed,
        "precision": precision,
        "false_omission_rate": pending.query("flagged == 0").label.mean(),
    }
    forecasts = {name: rate.forecast for name, rate in report.cohorts[0].metrics.items() if rate.forecast}
    assert forecasts.keys() == foretold
    for name, forecast in forecasts.items():
        assert forecast.lower < truth[name] < forecast.upper < forecast.lower + 0.2


def test_its_intervals_hold_on_census_data():
    predictions = pd.read_csv(ADULT / "predictions.csv").query("model_version == 'a'")
    cases = predictions.merge(pd.read_csv(ADULT / "labels.csv")).rename(columns={"over_50k": "label"})
    cases = cases.assign(day=np.arange(len(cases)) // 200, flagged=1 * (cases.score >= 0.5))
    held = [
        forecast.lower <= truth <= forecast.upper
        for _, forecasts, pending, _ in looks(cases, ["sex"], 5, range(15, 76, 5))
        for forecast, truth in zip(forecasts, rates(pending), strict=True)
    ]
    assert len(held) == 13 * 3 * 3
    assert np.mean(held) >= 0.95


def test_there_is_none_for_scores_that_no_mature_case_had():
    run = Run.of(
        np.random.default_rng(5), Traffic(steady(90, 2_000), bug=-3.0 * (np.arange(90) >= 60)[:, None]), 30
    )
    run.scores[:60, :, :30] = 0
    rates = report_on(run, 90).cohorts[0].metrics
    assert rates["precision"].forecast and not rates[FNR].forecast
