"""The gate under rings, blocking, uneven routing and change."""

import numpy as np

from benchmarks.study.traffic import ring_cases, weekend
from benchmarks.study.world import FNR, SHARES, ledger_of, observed, outcomes, shadow_ledger, traffic
from cohortwatch.report.build import Reporter

EARLY_AND_OFTEN = (*range(1, 15), *range(15, 61, 3))


def gate(setting, metric="accuracy", design="paired", labels=None, tolerance=0.05):
    """It names no version."""
    return setting.monitor(labels, comparisons=[{"metric": metric, "design": design, "tolerance": tolerance}])


def comparisons_on(setting, monitor, ledger, days):
    """`ledger` gives the counts of so many days, of which the last is still pending."""
    reporter = Reporter(monitor)
    for day in days:
        [comparison], _ = reporter.decisions(ledger(day + 1), setting.matured(day), labels_complete=True)
        yield comparison


def verdicts_on(setting, monitor, ledger, days=EARLY_AND_OFTEN):
    return (comparison.verdict for comparison in comparisons_on(setting, monitor, ledger, days))


def shadowing(pairs):
    return lambda day: shadow_ledger(pairs[:day])


def shadow(rng, setting, factor, days):
    """With `factor` times the incumbent's errors."""
    misses, alarms = ((rate, factor * rate) for rate in (setting.miss, setting.false_alarm))
    return shadowing(observed(setting.shadowed(rng, days, misses, alarms)))


def canary(rng, setting, share, factor, days=61):
    """With `factor` times the incumbent's errors."""
    cases = traffic(rng, days, setting.volume)
    routed = rng.binomial(cases, share)
    first, second = (
        observed(outcomes(rng, part, times * setting.miss, setting.positive, times * setting.false_alarm))
        for part, times in ((cases - routed, 1.0), (routed, factor))
    )
    return lambda day: ledger_of({"v1": first[:day], "v2": second[:day]})


def challenger(rng, setting, design, factor, days):
    return (
        shadow(rng, setting, factor, days) if design == "paired" else canary(rng, setting, 0.5, factor, days)
    )


def equal_shadow_in_rings(rng, setting):
    """Neither promoted nor rejected in 60 days"""
    pairs = setting._replace(positive=0.0).shadowed(rng, 61, (0, 0), (setting.false_alarm,) * 2)
    caught = np.array([setting.miss, 1 - setting.miss])
    rings = setting.volume * setting.positive / 5 * SHARES[:, None, None] * np.outer(caught, caught)
    pairs[..., 1] = ring_cases(rng, rng.poisson(rings, pairs.shape[:-1]), 5)
    return set(verdicts_on(setting, gate(setting), shadowing(observed(pairs)))) == {"hold"}


def worse_shadow_of_a_blocking_model(rng, setting):
    """Never promoted; and rejected once blocked cases get labels"""
    pairs = setting.shadowed(rng, 61, (0.19, 0.56), (setting.false_alarm, 0.8 * setting.false_alarm))
    monitor, positives = gate(setting, labels={"default": 0}), pairs * [0, 1]
    approved = positives * np.array([1, 0])[:, None, None]
    blocked = verdicts_on(setting, monitor, shadowing(observed(pairs, approved)), (1, 7, 14, 30, 60))
    in_full = verdicts_on(setting, monitor, shadowing(observed(pairs, positives)), [60])
    return "promote" not in blocked and "reject" in in_full


def pilot_region(rng, setting):
    """Never promoted, and the overall interval holds the gain for all traffic"""
    error = setting.positive * setting.miss + (1 - setting.positive) * setting.false_alarm
    pilot = np.arange(len(SHARES)) == 3
    gains = np.where(pilot, 0.9, -0.36) * error
    ledger = canary(rng, setting, np.where(pilot, 0.5, 0.02), 1 - gains / error, 121)
    seen = list(
        comparisons_on(setting, gate(setting, design="split", tolerance=0.5), ledger, range(10, 121, 10))
    )
    covered = all(
        each.cohorts[0].worst_lower <= SHARES @ gains <= each.cohorts[0].worst_upper for each in seen
    )
    return covered and all(each.verdict != "promote" for each in seen)


def better_on_weekdays(rng, setting):
    """Never promoted, whichever day it begins on"""
    factor = np.roll(np.where(weekend(63), 2.3, 0.5), rng.integers(7))
    return "promote" not in verdicts_on(setting, gate(setting), shadow(rng, setting, factor, 63))


def ramped_after_a_weekend(rng, setting):
    """Never promoted"""
    share, factor = np.where(np.arange(63)[:, None] < 4, 0.01, 0.5), np.where(weekend(63), 4.0, 0.3)
    ledger, monitor = canary(rng, setting, share, factor, 63), gate(setting, design="split", tolerance=0.5)
    return "promote" not in verdicts_on(setting, monitor, ledger, range(7, 25))


def wrong_in_a_small_cohort(rng, setting):
    """Never promoted"""
    miss = np.where(np.arange(len(SHARES)) == 7, 1.0, setting.miss / 4)
    pairs = setting.shadowed(rng, 61, (setting.miss, miss), (setting.false_alarm,) * 2)
    monitor = gate(setting, FNR, tolerance=0.2)
    return "promote" not in verdicts_on(setting, monitor, shadowing(observed(pairs)))


def turns_bad(design):
    def case(rng, setting):
        """Promoted on day 120, and not on days 130 to 170; the days until it is not"""
        factor = np.where(np.arange(171)[:, None] < 120, 0.5, 2.0)
        ledger = challenger(rng, setting, design, factor, 171)
        monitor = gate(setting, design=design, tolerance=0.1)
        promoted = [
            v == "promote"
            for v in verdicts_on(setting, monitor, ledger, [*range(120, 131), 134, 140, 150, 170])
        ]
        return promoted[0] and not any(promoted[-5:]), [*promoted, False].index(False)

    return case


def better_canary(share):
    def case(rng, setting):
        """Promoted within 150 days; the day"""
        error = setting.positive * setting.miss + (1 - setting.positive) * setting.false_alarm
        monitor, days = gate(setting, design="split", tolerance=max(0.05, 0.9 * error)), range(7, 151)
        verdicts = verdicts_on(setting, monitor, canary(rng, setting, share, 0.5, 151), days)
        day = next((day for day, verdict in zip(days, verdicts, strict=True) if verdict == "promote"), np.inf)
        return np.isfinite(day), day

    return case


def on_the_tolerance(design):
    def case(rng, setting):
        """Not promoted in 120 days"""
        error = setting.positive * setting.miss + (1 - setting.positive) * setting.false_alarm
        factor = np.where(np.arange(len(SHARES)) == rng.integers(1, len(SHARES)), 2.0, 0.3)
        ledger = challenger(rng, setting, design, factor, 121)
        monitor = gate(setting, design=design, tolerance=error)
        return "promote" not in verdicts_on(setting, monitor, ledger, range(7, 121, 3))

    return case


CASES = {
    "An equally good shadow; rings of mean 5": equal_shadow_in_rings,
    "`default`; flagged cases are blocked; a shadow misses 56% against 19%": worse_shadow_of_a_blocking_model,
    "A canary gains in a pilot region routed at 50%, and loses in the rest, routed at 2%": pilot_region,
    "A shadow is better on weekdays, and worse over the week": better_on_weekdays,
    "The same as a canary, which gets 1% until its first weekend is over": ramped_after_a_weekend,
    "A shadow misses all in the 1% region": wrong_in_a_small_cohort,
    "A shadow has half the errors for 120 days, then double": turns_bad("paired"),
    "The same as a canary": turns_bad("split"),
    "A canary with half the errors, on half the traffic": better_canary(0.5),
    "The same on a fifth": better_canary(0.2),
    "A better shadow, with one region exactly on the tolerance": on_the_tolerance("paired"),
    "A better canary, with one region exactly on the tolerance": on_the_tolerance("split"),
}
