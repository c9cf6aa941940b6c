"""`explain` weighs cases as the report does, so that how they were chosen makes no lead."""

import numpy as np
import pandas as pd
import pytest

import cohortwatch

FNR = "false_negative_rate"


@pytest.fixture
def cases():
    """The model misses 30% everywhere."""
    rng, size = np.random.default_rng(0), 20_000
    fraud = rng.random(size) < 0.3
    return pd.DataFrame(
        {
            "id": np.arange(size),
            "fraud": 1 * fraud,
            "flagged": 1 * (rng.random(size) < np.where(fraud, 0.7, 0.05)),
            "region": rng.choice(["north", "south", "east"], size),
            "device": rng.choice(["phone", "laptop"], size),
            "amount": rng.lognormal(4, 1, size),
        }
    )


def drawn(cases):
    return np.random.default_rng(1).random(len(cases)) < cases.chance


def explained(predictions, labels, metric, keys=None):
    config = {
        "name": "weights",
        "predictions": {"id": "id", "prediction": "flagged", **(keys or {})},
        "labels": {"id": "id", "label": "fraud"},
        "cohorts": {"region": {"values": ["north", "south", "east"]}},
        "budgets": [{"metric": metric, "max": 0.15, "cohort": {}}],
    }
    frames = predictions.drop(columns="fraud"), labels[["id", "fraud"]]
    (finding,) = cohortwatch.audit(*frames, config=config).findings
    return cohortwatch.explain(*frames, config=config, finding=finding)


def test_a_region_that_is_reviewed_more_often_is_no_lead(cases):
    chance = np.where(cases.flagged, 1.0, np.where(cases.region == "south", 0.9, 0.1))
    result = explained(cases, cases[drawn(cases.assign(chance=chance))], FNR)
    assert result.estimate == pytest.approx(result.finding.estimate, abs=0.005)
    assert result.complete and not result.slices and "Labels are uneven" in result.notes[0]


def test_a_flag_rate_is_weighted_where_the_input_is_only_a_sample(cases):
    cases["chance"] = np.where(cases.flagged & (cases.device == "phone"), 0.9, 0.3)
    sample = cases[drawn(cases)]
    result = explained(sample, sample, "flag_rate", {"observed_chance": "chance"})
    assert result.estimate == pytest.approx(result.finding.estimate) and not result.slices


def test_amounts_in_a_holdout_add_up_to_the_finding(cases):
    cases["chance"] = np.where(cases.flagged, 0.2, 1.0)
    cases["seen"] = drawn(cases)
    keys = {"observed": {"seen": True}, "observed_chance": "chance", "weight": "amount", "weight_cap": 300}
    result = explained(cases, cases[cases.seen], f"weighted_{FNR}", keys)
    assert result.complete and result.denominator == pytest.approx(result.finding.denominator, rel=1e-4)
