"""Under `default`: labels that join too late, and cohorts that get none. Through the public API."""

import numpy as np
import pandas as pd
import pytest

import cohortwatch

START = pd.Timestamp("2026-01-01", tz="UTC")
FNR = "false_negative_rate"


def payments(days, first=0, false_alarms=0.05):
    """A tenth are fraud, and a tenth of those are missed, so precision is two thirds."""
    rng, size = np.random.default_rng(0), (days - first) * 1000
    fraud = rng.random(size) < 0.1
    return pd.DataFrame(
        {
            "id": np.arange(size),
            "day": rng.uniform(first, days, size),
            "region": rng.choice(["north", "south", "west"], size),
            "card": rng.choice(["debit", "credit"], size),
            "flagged": rng.random(size) < np.where(fraud, 0.9, false_alarms),
            "fraud": fraud,
            "delay": rng.uniform(0, 4, size),
            "luck": rng.random(size),
        }
    )


def audit(cases, charged_back, as_of, **keys):
    def at(days):
        return START + pd.to_timedelta(days, unit="D")

    config = {
        "name": "payments",
        "maturity": "5d",
        "bucket": "1d",
        "predictions": {"id": "id", "time": "time", "prediction": "flagged"},
        "labels": {"id": "id", "time": "time", "label": "fraud", "default": 0},
        "cohorts": {
            "region": {"values": ["north", "south", "west"]},
            "card": {"values": ["debit", "credit"]},
        },
        "metrics": [FNR, "precision", "false_omission_rate"],
        "budgets": [{"metric": "precision", "min": 0.62}],
        **keys,
    }
    labels = charged_back.assign(time=at(charged_back.day + charged_back.delay))
    return cohortwatch.audit(cases.assign(time=at(cases.day)), labels, config=config, as_of=at(as_of))


def certainties(report):
    return {finding.certainty for finding in report.findings}


@pytest.mark.parametrize(("running_since", "as_of"), [(0, 20), (0, 60), (-20, 14), (-20, 60)])
def test_labels_after_retention_confirm_nothing(running_since, as_of):
    cases = payments(60, running_since)
    cases.loc[cases.luck < 0.23, "delay"] = 15
    report = audit(cases[cases.day >= 0], cases[cases.fraud], as_of)
    precision = report.cohorts[0].metrics["precision"]
    assert certainties(report) == {"suspected"} and precision.upper < 2 / 3 < precision.worst_upper


def test_labels_of_decisions_before_and_after_the_export_cast_no_doubt():
    cases = payments(50, -20, false_alarms=0.09)
    report = audit(cases[cases.day.between(0, 20)], cases[cases.fraud], 50)
    assert report.intake.orphan_labels > report.intake.labels / 2
    assert "confirmed" in certainties(report)


@pytest.mark.parametrize("intersected", [False, True])
@pytest.mark.parametrize("since", [0, 20])
def test_a_blocked_region_is_left_out_of_every_estimate_that_needs_its_labels(intersected, since):
    cases = payments(45)
    blocking = (cases.region == "north") & (cases.day >= since)
    intersections = [["region", "card"]] * intersected
    report = audit(cases, cases[cases.fraud & ~(blocking & cases.flagged)], 45.5, intersections=intersections)
    assert not report.findings

    mature = cases[cases.day < 40]
    for row in (row for row in report.cohorts if row.mature):
        own = mature[(mature[list(row.cohort)] == pd.Series(row.cohort, dtype=object)).all(axis=1)]
        divisible = intersected or "card" not in row.cohort
        seen = own[~blocking[own.index]] if divisible else own[own.day < since]
        expected = {
            FNR: (~seen.flagged[seen.fraud]).mean(),
            "precision": seen.fraud[seen.flagged].mean(),
            "false_omission_rate": own.fraud[~own.flagged].mean(),
        }
        for name, rate in expected.items():
            assert row.metrics[name].estimate == (None if np.isnan(rate) else pytest.approx(rate))
