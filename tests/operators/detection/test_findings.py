import numpy as np
import pytest

from benchmarks.study import findings as study
from benchmarks.study.traffic import STUDY, in_rings
from benchmarks.study.world import (
    FNR,
    START,
    STRUCK,
    arrivals,
    claims_monitor,
    hidden,
    known_on,
    ledger_of,
    matured,
    observed,
    outcomes,
    traffic,
)
from cohortwatch.aggregates.ledger import ARCHIVE
from cohortwatch.detection import screen
from cohortwatch.detection.timeline import FIRST_START, timeline_of
from cohortwatch.detection.watches import watches_of
from cohortwatch.history.frame import Frame
from cohortwatch.instants import DAY, HOUR, MINUTE, SECOND, to_datetime
from cohortwatch.report.build import Reporter

REGION = {"region": f"r{STRUCK}"}


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def struck(rng, length, *spells, rate=0.3, volume=2000):
    miss = np.full((length, 8), 0.1)
    for start, end in spells:
        miss[start:end, STRUCK] = rate
    return outcomes(rng, traffic(rng, length, volume), miss)


def findings(monitor, counts, as_of=None, reporter=None, **others):
    ledger = ledger_of({"v1": counts, **others}, bucket=monitor.bucket_us)
    as_of = as_of or matured(len(counts), monitor)
    return (reporter or Reporter(monitor)).decisions(ledger, as_of, labels_complete=True)[1]


def in_region(found):
    return [finding for finding in found if finding.cohort == REGION]


def test_a_finding_carries_the_counts_of_its_own_window(rng):
    truth = struck(rng, 200, (180, 200))
    monitor = claims_monitor(owner="claims", budgets=[{"metric": FNR, "max": 0.13, "owner": "regional"}])
    [finding] = findings(monitor, observed(truth))
    assert (finding.kind, finding.certainty, finding.cohort) == ("budget", "confirmed", REGION)
    assert (finding.owner, finding.limit, finding.window.end) == (
        "regional",
        0.13,
        to_datetime(START + 200 * DAY),
    )
    start = (finding.window.start - to_datetime(START)).days
    assert 176 <= start <= 184
    positives = truth[start:, STRUCK, :, 1].sum(axis=0)
    assert (finding.numerator, finding.denominator) == (positives[0], positives.sum())
    assert 0.13 < finding.lower < finding.estimate < finding.upper
    assert f"{finding.numerator} of {finding.denominator}" in finding.summary


@pytest.mark.parametrize(
    "rule",
    [
        {"budgets": [{"metric": FNR, "max": 0.12}]},
        {"budgets": [{"metric": "recall", "min": 0.88}]},
        {"gaps": [{"metric": FNR, "across": "region", "max": 0.02}]},
        {"changes": [{"metric": "recall"}]},
    ],
)
def test_it_opens_once_closes_after_the_fix_and_opens_again(rng, rule):
    monitor, counts = claims_monitor(**rule), observed(struck(rng, 200, (60, 100), (160, 200)))
    reporter = Reporter(monitor)
    daily = [in_region(findings(monitor, counts[:day], reporter=reporter)) for day in range(1, 201)]
    opened, closed, again = 1 + np.flatnonzero(np.diff([0, *map(len, daily)]))
    assert 60 < opened <= 78 and 100 < closed <= 125 and 160 < again <= 178
    assert len({finding.id for found in daily for finding in found}) == 1


def test_a_finding_lasts_while_its_cause_does_for_over_a_year(rng):
    monitor, counts = claims_monitor(**study.BUDGET), observed(struck(rng, 900, (30, 900), rate=0.2))
    assert all(in_region(findings(monitor, counts[:day])) for day in range(70, 900, 23))


def test_half_a_fix_does_not_close_it(rng):
    counts = np.concatenate([struck(rng, 20, (0, 20), rate=0.7), struck(rng, 100, (0, 100), rate=0.18)])
    incidents = study.incidents(claims_monitor(**study.BUDGET), observed(counts))
    assert [i.episode.closed for i in incidents if i.slot == STRUCK + 1] == [None]


def test_losing_the_labels_of_misses_does_not_close_it(rng):
    truth, monitor = struck(rng, 100, (0, 100)), claims_monitor(**study.BUDGET)
    counts = np.concatenate([observed(truth[:40]), hidden(rng, truth[40:], [[0, 0.9], [0, 0]])])
    [finding] = in_region(findings(monitor, counts))
    assert any("more labels are missing than before" in spot for spot in finding.blind_spots)


def test_missing_labels_leave_a_finding_suspected_unless_declared_random(rng):
    counts = hidden(rng, outcomes(rng, traffic(rng, 60)), [[0, 0], [0, 0.5]])
    for missing, certainty in (("worst_case", "suspected"), ("at_random", "confirmed")):
        found = findings(claims_monitor({"missing": missing}, **study.BUDGET), counts)
        assert {finding.certainty for finding in found} == {certainty}


def test_only_final_labels_speak_before_maturity(rng):
    truth = outcomes(rng, traffic(rng, 12), 0.3)
    counts = known_on(12, truth, arrivals(rng, truth, [[5, 5], [1, 1]]))
    assert not findings(claims_monitor(**study.BUDGET), counts, START + 12 * DAY)
    found = findings(claims_monitor({"final": True}, **study.BUDGET), counts, START + 12 * DAY)
    assert {finding.certainty for finding in found} == {"confirmed"}


@pytest.mark.parametrize("labels", [{}, {"missing": "at_random"}, {"default": 0}])
def test_misses_that_are_reported_first_raise_nothing(rng, labels):
    truth = outcomes(rng, traffic(rng, 25))
    counts = known_on(25, truth, arrivals(rng, truth, [[10, 1], [10, 20]]))
    budgets = [{"metric": FNR, "max": 0.1}, {"metric": "precision", "min": 0.6}]
    assert not findings(claims_monitor({"final": True, **labels}, budgets=budgets), counts, START + 25 * DAY)


def test_a_model_that_stops_flagging_is_found_without_rules_or_labels(rng):
    truth = np.concatenate(
        [outcomes(rng, traffic(rng, 10)), outcomes(rng, traffic(rng, 1), 1, false_alarm=0)]
    )
    counts, monitor = observed(truth, 0 * truth), claims_monitor()
    assert not findings(monitor, counts[:10], START + 10 * DAY)
    finding = findings(monitor, counts, START + 10 * DAY + 20 * HOUR)[0]
    assert (finding.kind, finding.metric, finding.certainty) == ("change", "flag_rate", "confirmed")
    assert (finding.cohort, finding.numerator, finding.denominator) == ({}, 0, 2000)
    resumed = np.concatenate([counts, counts[:4]])
    assert not findings(monitor, resumed, START + 15 * DAY)


def test_a_release_that_never_flags_is_held_against_earlier_versions(rng):
    old, new = (
        observed(outcomes(rng, traffic(rng, 12))),
        observed(outcomes(rng, traffic(rng, 12), 1, false_alarm=0)),
    )
    old[10:], new[:10] = 0, 0
    finding = findings(claims_monitor(), old, START + 12 * DAY, v2=new)[0]
    assert (finding.version, finding.reference.name) == ("v2", "earlier versions")


def test_a_retired_version_raises_nothing_but_a_dead_feed_resolves_nothing(rng):
    monitor = claims_monitor(**study.BUDGET)
    old, new = observed(struck(rng, 120, (0, 120))), observed(outcomes(rng, traffic(rng, 120), 0.05))
    old[30:], new[:30] = 0, 0
    assert findings(monitor, old)
    assert not findings(monitor, old, v2=new)


def test_a_fall_in_label_coverage_is_a_change(rng):
    truth = outcomes(rng, traffic(rng, 40))
    counts = np.concatenate([hidden(rng, truth[:35], 0.05), hidden(rng, truth[35:], 0.3)])
    finding = findings(claims_monitor(changes=[{"metric": "label_coverage"}]), counts)[0]
    assert finding.estimate == pytest.approx(0.7, abs=0.02)
    assert finding.reference.estimate == pytest.approx(0.95, abs=0.01)


@pytest.mark.parametrize("maturity", ["20s", "20m", "20h"])
def test_short_buckets(rng, maturity):
    monitor = claims_monitor(maturity=maturity, changes=[{"metric": FNR, "per": "bucket"}], **study.BUDGET)
    counts = observed(struck(rng, 850, (600, 640)))
    assert not findings(monitor, counts[:600])
    assert {finding.kind for finding in in_region(findings(monitor, counts[:640]))} == {"budget", "change"}
    # Hours of trouble may come back with the next working day, so they take a week to count as over.
    assert bool(in_region(findings(monitor, counts[:700]))) == (maturity == "20h")
    assert not in_region(findings(monitor, counts))


def test_one_bad_day_or_a_daily_wobble_is_no_change(rng):
    monitor = claims_monitor(**study.CHANGE)
    assert not study.incidents(monitor, observed(struck(rng, 60, (50, 51), rate=0.9, volume=200_000)))
    assert sum(bool(study.incidents(monitor, study.wobbling(200_000)(rng))) for _ in range(20)) <= 1
    hourly = np.repeat(rng.normal(0.1, 0.03, 60).clip(0), 24)[:, None]
    counts = observed(outcomes(rng, traffic(rng, 60 * 24, 10_000), hourly))
    assert not findings(claims_monitor(maturity="7d", **study.CHANGE), counts)


def test_a_model_that_is_bad_from_the_start_is_found_in_three_days(rng):
    monitor = claims_monitor(budgets=[{"metric": FNR, "max": 0.12}])
    runs = (study.incidents(monitor, observed(outcomes(rng, traffic(rng, 9), 0.3))) for _ in range(15))
    assert np.median([min(study.day_of(each, each.episode.opened) for each in run) for run in runs]) <= 3


def test_an_early_incident_in_one_of_three_cohorts_is_not_taken_for_rings(rng):
    monitor = claims_monitor(budgets=[{"metric": FNR, "max": 0.15}])
    miss = np.where((np.arange(30)[:, None] >= 14) & (np.arange(8) == 0), 0.45, 0.1)
    for _ in range(10):
        cases = traffic(rng, 30, 1_000, np.append(np.full(3, 1 / 3), np.zeros(5)))
        found = findings(monitor, observed(outcomes(rng, cases, miss, 0.15)))
        assert {"region": "r0"} in [finding.cohort for finding in found]


def test_a_finding_shows_a_window_that_is_beyond_its_limit(rng):
    monitor = claims_monitor(budgets=[{"metric": FNR, "max": 0.15}])
    runs = (
        in_rings(rng, STUDY, 70, 8, STUDY.struck(70, 50, factor=2.8, region=slice(None))) for _ in range(20)
    )
    found = [finding for truth in runs for finding in findings(monitor, observed(truth))]
    assert len(found) > 10 and all(finding.estimate > 0.2 for finding in found)


def test_healthy_years_are_rarely_accused(rng):
    monitor = claims_monitor(**study.EVERY_RULE)
    assert sum(bool(study.incidents(monitor, study.shifting_mix(rng))) for _ in range(40)) <= 2


def test_the_screen_withholds_nothing(rng, monkeypatch):
    monitor = claims_monitor(**study.EVERY_RULE)
    runs = [observed(struck(rng, 150, (100 + day, 150), rate=0.19)) for day in range(0, 40, 5)]
    screened = [findings(monitor, counts) for counts in runs]
    monkeypatch.setattr(screen, "NEAR", 0.0)
    assert any(screened) and screened == [findings(monitor, counts) for counts in runs]


def test_the_shares_of_alpha_add_up():
    rules = {**study.EVERY_RULE, "changes": [{"metric": "flag_rate"}]}
    rules["budgets"] = [{"metric": "accuracy", "min": 0.5, "max": 0.99}]
    watches = watches_of(claims_monitor(**rules))
    assert sum(watch.alpha + watch.early_alpha for watch in watches) == pytest.approx(0.05)


@pytest.mark.parametrize("bucket", [SECOND, 10 * MINUTE, HOUR, DAY])
def test_a_year_of_starts_gets_at_most_half_the_weight(rng, bucket):
    end = START + 800 * DAY
    frame = Frame(START, end, end, bucket)
    buckets = frame.rolled(np.append(ARCHIVE, rng.integers(START, end, 20_000) // bucket * bucket))
    weight = np.exp(timeline_of(buckets, frame, end, 0).log_weights).sum()
    assert 0.1 < weight <= (1 - FIRST_START) / 2


def test_a_bound_that_is_proved_for_a_blocking_model_has_no_estimate_and_can_recover(rng):
    monitor = claims_monitor({"default": 0}, budgets=[{"metric": FNR, "max": 0.2}])
    truth = struck(rng, 110, (40, 70), rate=0.9)
    counts = observed(truth, truth * [[0, 1], [0, 0]])
    [finding] = findings(monitor, counts[:70])
    assert (finding.cohort, finding.certainty, finding.estimate) == (REGION, "confirmed", None)
    assert 0.2 < finding.lower < 0.9 and " was at least " in finding.summary
    assert not findings(monitor, counts)


@pytest.mark.parametrize(("region", "level"), [(STRUCK, 0.2), (STRUCK, 2.0), (0, 0.2)])
def test_a_gap_in_flag_rate_names_the_odd_cohort(rng, region, level):
    factor = np.where(np.arange(8) == region, level, 1.0)
    truth = outcomes(rng, traffic(rng, 30), positive=0.1 * factor, false_alarm=0.05 * factor)
    monitor = claims_monitor(gaps=[{"metric": "flag_rate", "across": "region", "max": 0.03}])
    [finding] = findings(monitor, observed(truth))
    assert finding.cohort == {"region": f"r{region}"} and (" below " in finding.summary) == (level < 1)
