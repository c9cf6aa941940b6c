"""Holdouts, review samples and amounts, from events to the report."""

import msgspec
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, precision_score, recall_score

import cohortwatch
from benchmarks.study import designs
from cohortwatch.errors import BadInput

FNR = "false_negative_rate"
SAMPLED = {"observed": {"chosen": True}, "observed_chance": "chance"}
VALUED = {"weight": "amount", "weight_cap": 500}
ORACLES = {"recall": recall_score, "precision": precision_score, "accuracy": accuracy_score}
START = pd.Timestamp("2026-01-01")


def payments(seed, size=30_000, days=30, miss=0.2):
    rng = np.random.default_rng(seed)
    fraud, amount = rng.random(size) < 0.15, rng.lognormal(3.5, 1.5, size).round(2)
    flagged = rng.random(size) < np.where(fraud, 1 - miss * (1 + (amount > 100)), 0.05)
    chance = np.where(flagged, rng.choice([0.1, 0.3, 0.37], size), rng.choice([1, 0.5], size))
    columns = {"id": np.arange(size), "at": START + pd.to_timedelta(np.arange(size) * days / size, "D")}
    columns |= {"region": rng.choice(["north", "south"], size, p=[0.8, 0.2]), "version": "v1"}
    columns |= {"fraud": fraud, "flagged": flagged, "amount": amount}
    return pd.DataFrame({**columns, "chance": chance, "chosen": rng.random(size) < chance})


def audit(predictions, labels, keys, label_keys=None, skip_bad_rows=False, **rest):
    config = {
        "name": "payments",
        "maturity": "1d",
        "bucket": "1d",
        "predictions": {"id": "id", "time": "at", "version": "version", "prediction": "flagged", **keys},
        "labels": {"time": "at", "label": "fraud", **(label_keys or {})},
        "cohorts": {"region": {"values": ["north", "south"]}},
        **rest,
    }
    return cohortwatch.audit(
        predictions,
        labels[["id", "at", "fraud"]],
        config=config,
        as_of="2026-06-01",
        skip_bad_rows=skip_bad_rows,
    )


def rows_of(report, version="v1"):
    return {row.cohort.get("region"): row for row in report.cohorts if row.version == version}


def within(cases, region):
    return cases[cases.region == region] if region else cases


def with_shadow(cases, seed, miss, name="v2", **columns):
    rng = np.random.default_rng(seed)
    flagged = rng.random(len(cases)) < np.where(cases.fraud, 1 - miss, 0.05)
    return pd.concat([cases, cases.assign(version=name, flagged=flagged, **columns)], ignore_index=True)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("keys", [SAMPLED, VALUED, SAMPLED | VALUED], ids=["chance", "amount", "both"])
def test_estimates_equal_scikit_learns(seed, keys):
    cases, prefix = payments(seed), "weighted_" * ("weight" in keys)
    # A label that comes for a case that was not drawn, such as a complaint, is no part of the sample.
    labels = cases[cases.chosen | cases.fraud] if "observed" in keys else cases
    report = audit(cases, labels, keys, metrics=[prefix + name for name in ORACLES])
    for region, row in rows_of(report).items():
        everyone = within(cases, region)
        seen = everyone[everyone.chosen] if "observed" in keys else everyone
        weight = (1 / seen.chance if "observed" in keys else 1) * (
            seen.amount.clip(upper=500) if prefix else 1
        )
        assert (row.mature, row.missing, row.passed_over) == (len(seen), 0, len(everyone) - len(seen))
        for name, oracle in ORACLES.items():
            rate = row.metrics[prefix + name]
            assert rate.estimate == pytest.approx(
                oracle(seen.fraud, seen.flagged, sample_weight=weight), abs=1e-6
            )
            assert rate.lower == rate.worst_lower < rate.estimate < rate.upper == rate.worst_upper
        recall, frauds = row.metrics[prefix + "recall"], seen.fraud
        assert recall.effective_cases == pytest.approx(
            weight[frauds].sum() ** 2 / (weight[frauds] ** 2).sum(), abs=1
        )
        assert recall.adjusted == (not prefix)
        assert recall.denominator == pytest.approx(weight[frauds].sum() if prefix else frauds.sum())
        if prefix:
            capped = row.capped["weighted_recall"]
            assert (capped.cases, capped.of) == ((seen.amount[frauds] >= 500).sum(), frauds.sum())


@pytest.mark.parametrize("design", ["paired", "split"])
@pytest.mark.parametrize("cap", [1, 1000])
def test_weights_and_chances_of_1_change_nothing(design, cap):
    cases = payments(1).assign(amount=1, chance=1, chosen=True)
    both = with_shadow(cases, 2, 0.1)
    if design == "split":
        both = both[(both.version == "v1") == (both.id % 3 > 0)]
    labels = cases[cases.id % 50 > 0]

    def report(keys, metric):
        rules = {
            "budgets": [{"metric": metric, "max": 0.15}],
            "comparisons": [{"metric": metric, "design": design, "tolerance": 0.02}],
        }
        result = audit(both, labels, keys, metrics=[metric], **rules)
        assert result.findings
        rates = [msgspec.structs.astuple(row.metrics[metric]) for row in result.cohorts]
        findings = [(f.cohort, f.certainty, f.window, f.numerator, f.lower) for f in result.findings]
        return rates, findings, [(each.verdict, each.cohorts) for each in result.comparisons]

    keys = SAMPLED | {"weight": "amount", "weight_cap": cap}
    assert report(keys, FNR) == report({}, FNR) == report(keys, f"weighted_{FNR}")


def test_a_chosen_case_without_a_label_takes_its_worst_case():
    cases = payments(3)
    lost = cases.chosen & cases.fraud & ~cases.flagged & (cases.id % 2 == 0)
    row = rows_of(audit(cases, cases[cases.chosen & ~lost], SAMPLED))[None]
    truth, rate = 1 - recall_score(cases.fraud, cases.flagged), row.metrics[FNR]
    assert row.missing == lost.sum()
    assert rate.upper < truth < rate.worst_upper


@pytest.mark.parametrize("chance", ["0", "-0.1", "1.5", None, "high"])
def test_an_observed_case_needs_a_chance(chance):
    cases = payments(4, 200).astype({"chance": str})
    cases.loc[~cases.chosen, "chance"] = chance
    audit(cases, cases, SAMPLED)
    cases.loc[cases.chosen.idxmax(), "chance"] = chance
    with pytest.raises(BadInput, match=r"chance.* (is not a chance above 0 and up to 1|is missing)"):
        audit(cases, cases, SAMPLED)


def blocking(seed, size=60_000, holdout=0.1):
    cases = payments(seed, size)
    chance = np.where(cases.flagged, holdout, 1.0)
    return cases.assign(
        chance=chance, chosen=np.random.default_rng(seed).random(2 * size)[size::-1][1:] < chance
    )


def chargebacks(cases):
    return cases[cases.chosen & cases.fraud]


@pytest.mark.parametrize("observed", ["unflagged", {"chosen": True}])
def test_cases_that_can_get_no_label_never_take_the_default(observed):
    """Too few for the labels themselves to show that flags are blocked."""
    cases = blocking(5, 60, holdout=0)
    row = rows_of(audit(cases, chargebacks(cases), {"observed": observed}, {"default": 0}))[None]
    assert (row.missing, row.defaulted) == (cases.flagged.sum(), (cases.chosen & ~cases.fraud).sum())
    assert row.metrics["precision"].estimate is None


def test_blocked_cases_leave_only_what_can_be_known():
    cases = blocking(5, holdout=0)
    metrics = [FNR, f"weighted_{FNR}", "false_omission_rate"]
    for observed in ("unflagged", {"chosen": True}):
        report = audit(
            cases, chargebacks(cases), {"observed": observed, **VALUED}, {"default": 0}, metrics=metrics
        )
        estimates = [rows_of(report)[None].metrics[name].estimate for name in metrics]
        assert estimates == [None, None, pytest.approx(cases.fraud[cases.chosen].mean())]


def test_a_holdout_from_which_nothing_was_drawn_yet_confirms_nothing():
    for logged in (0.001, None):
        cases = blocking(6, 2_000, holdout=0)
        cases.loc[cases.flagged, "chance"] = logged
        report = audit(
            cases, chargebacks(cases), SAMPLED, {"default": 0}, budgets=[{"metric": FNR, "max": 0.5}]
        )
        assert not report.findings
        assert rows_of(report)[None].metrics[FNR].estimate is None


@pytest.mark.parametrize("logged", [0, None])
def test_cases_that_could_never_be_drawn_have_nobody_to_stand_for_them(logged):
    cases = blocking(7, holdout=0.2)
    surest = cases.flagged & cases.fraud & (cases.id % 3 > 0)
    cases.loc[surest, ["chosen", "chance"]] = False, logged
    report = audit(cases, chargebacks(cases), SAMPLED, {"default": 0}, budgets=[{"metric": FNR, "max": 0.27}])
    rate = rows_of(report)[None].metrics[FNR]
    assert all(finding.certainty == "suspected" for finding in report.findings)
    assert any("do not add up" in spot for spot in report.blind_spots) == (logged is None)
    if logged is None:
        assert rate.estimate is None
    else:
        assert rate.worst_lower < 1 - recall_score(cases.fraud, cases.flagged) < rate.worst_upper


def test_only_the_weeks_with_a_wrong_chance_are_left_out():
    cases = blocking(8, holdout=0.3)
    wrong = cases.flagged & (cases["at"] >= "2026-01-22")
    cases.loc[wrong, "chance"] = 0.9
    report = audit(cases, chargebacks(cases), SAMPLED, {"default": 0})
    sound = cases[cases.chosen & (cases["at"] < "2026-01-22")]
    expected = 1 - recall_score(sound.fraud, sound.flagged, sample_weight=1 / sound.chance)
    assert rows_of(report)[None].metrics[FNR].estimate == pytest.approx(expected, abs=1e-6)
    assert any("2 weeks from 2026-01-22" in spot for spot in report.blind_spots)


SHADOWS = {
    "the same fields": ("v2", {}, {}),
    "none of the fields": ("a", {"chosen": None, "chance": None}, {}),
    "its own, and a later name": ("v10", {"chosen": True, "chance": 1.0}, {}),
    "its own, and a marker": (
        "a",
        {"chosen": True, "chance": None, "live": False},
        {"served": {"live": True}},
    ),
}


@pytest.mark.parametrize(("name", "columns", "keys"), SHADOWS.values(), ids=SHADOWS)
def test_a_shadow_is_observed_as_the_served_version_is(name, columns, keys):
    cases = blocking(9).assign(live=True)
    both = with_shadow(cases, 10, 0.5, name, **columns)
    both = both[(both.version == "v1") | (both["at"] >= "2026-01-03")]
    report = audit(both, chargebacks(cases), SAMPLED | keys, {"default": 0}, comparisons=[{"metric": FNR}])
    shadow = both[both.version == name].set_index("id").flagged
    seen = cases[cases.chosen & cases.id.isin(shadow.index)]
    own, served = (
        recall_score(seen.fraud, each, sample_weight=1 / seen.chance)
        for each in (shadow[seen.id], seen.flagged)
    )
    assert rows_of(report, name)[None].metrics[FNR].estimate == pytest.approx(1 - own, abs=1e-6)
    [comparison] = report.comparisons
    assert (comparison.verdict, comparison.cohorts[0].estimate) == (
        "reject",
        pytest.approx(own - served, abs=1e-6),
    )


def test_following_a_shadow_by_mistake_holds_the_gate():
    cases = blocking(11)
    both = with_shadow(cases, 12, 0.05, "a", chosen=True, chance=1.0)
    both = both[(both.version == "v1") | (both["at"] >= "2026-01-03")]
    [comparison] = audit(
        both, chargebacks(cases), SAMPLED, {"default": 0}, comparisons=[{"metric": FNR}]
    ).comparisons
    assert comparison.verdict == "hold"
    assert "Map `predictions.served`" in comparison.reasons[0]


def test_served_decides_case_by_case_whose_flags_are_blocked():
    cases = payments(13)
    both = with_shadow(cases, 14, 0.4)
    both["live"] = (both.version == "v1") == (both.id % 2 == 0)
    passed = both[both.live & ~both.flagged]
    keys = {"observed": "unflagged", "served": {"live": True}}
    report = audit(both, passed[passed.fraud], keys, {"default": 0})
    assert [rows_of(report, name)[None].mature for name in ("v1", "v2")] == [len(passed)] * 2
    assert report.served.mature == len(passed)


def test_served_may_name_the_newer_version():
    both = with_shadow(payments(15), 16, 0.4)
    both["live"] = (both.version == "v2") == (both["at"] >= "2026-01-20")
    report = audit(both, both[both.version == "v1"], {"served": {"live": True}})
    assert {version.name: version.shadow for version in report.versions} == {"v1": True, "v2": False}
    assert report.served.mature == len(both) // 2


def test_a_judges_scores_on_a_sample_are_weighted():
    cases = payments(17)
    cases["fraud"] = np.where(cases.flagged, 2.0, 4.0) + cases.id % 3 / 2
    seen = cases[cases.chosen]
    report = audit(
        cases.assign(flagged=0),
        seen,
        SAMPLED,
        {"range": [1, 5]},
        budgets=[{"metric": "mean_score", "min": 4.3}],
    )
    rate = rows_of(report)[None].metrics["mean_score"]
    assert rate.estimate == pytest.approx(np.average(seen.fraud, weights=1 / seen.chance), abs=1e-4)
    assert rate.lower < cases.fraud.mean() < rate.upper < 4.3 < seen.fraud.mean()
    assert {finding.certainty for finding in report.findings} == {"confirmed"}


def test_the_errors_that_met_the_cap_are_counted():
    cases = payments(18, 500).assign(fraud=lambda each: each.amount, flagged=30.0)
    report = audit(cases, cases, {}, error_cap=60)
    capped = rows_of(report)[None].capped["absolute_error"]
    assert (report.metrics[0].cap, capped.cases, capped.of) == (60, (cases.amount >= 90).sum(), 500)


@pytest.mark.parametrize("name", designs.DESIGNS)
def test_a_healthy_model_is_covered_and_raises_nothing(name):
    covered, found, error, plain_error, _ = designs.healthy_run(
        designs.DESIGNS[name], np.random.default_rng(0)
    )
    assert covered
    assert not found
    assert abs(error) < abs(plain_error) / 3


def test_a_holdout_confirms_a_failing_region_and_judges_challengers():
    rng = np.random.default_rng(0)
    assert designs.days_to_confirm(rng, 4_000, onset=20, span=90) < 60
    assert designs.first_verdict(rng, 4_000, 0.35, span=14)[0] == "reject"
    assert designs.first_verdict(rng, 4_000, 0.45, span=30, canary=0.5)[0] == "reject"


@pytest.mark.parametrize("design", ["paired", "split"])
def test_by_value_a_challenger_that_misses_fewer_but_larger_frauds_is_rejected(design):
    cases, rng = payments(19, 100_000), np.random.default_rng(20)
    flagged = rng.random(len(cases)) < np.where(cases.fraud, np.where(cases.amount > 200, 0.2, 0.97), 0.05)
    both = pd.concat([cases, cases.assign(version="v2", flagged=flagged)])
    if design == "split":
        both = both[(both.version == "v1") == (both.id % 3 > 0)]
    rules = [{"metric": name, "design": design, "tolerance": 0.02} for name in (FNR, f"weighted_{FNR}")]
    by_case, by_value = audit(both, cases, VALUED, comparisons=rules).comparisons
    first, second = (
        recall_score(cases.fraud, each, sample_weight=cases.amount.clip(upper=500))
        for each in (cases.flagged, flagged)
    )
    assert (by_case.verdict, by_value.verdict) == ("promote", "reject")
    assert by_value.cohorts[0].lower < second - first < by_value.cohorts[0].upper
