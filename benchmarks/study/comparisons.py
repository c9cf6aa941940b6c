"""Which challengers are promoted."""

import numpy as np

from benchmarks.study.tables import days, share, table
from benchmarks.study.world import (
    FNR,
    SHARES,
    START,
    claims_monitor,
    hidden,
    ledger_of,
    matured,
    observed,
    outcomes,
    shadow_ledger,
    shadow_outcomes,
    traffic,
)
from cohortwatch.instants import DAY
from cohortwatch.report.build import Reporter

DAYS = 90
LOOKS = range(5, DAYS + 1, 5)


def comparing(metric, design, labels=None, tolerance=0.05, **keys):
    rule = {"incumbent": "v1", "challenger": "v2", "metric": metric, "design": design, "tolerance": tolerance}
    return claims_monitor(labels, comparisons=[rule], **keys)


def routed(rng, canary_share, length=DAYS):
    cases = traffic(rng, length)
    canary = rng.binomial(cases, canary_share)
    return cases - canary, canary


def canary(first, second):
    return lambda day: ledger_of({"v1": first[:day], "v2": second[:day]})


def misses_lose_labels(rng):
    first, second = (outcomes(rng, cases, 0.2) for cases in routed(rng, 0.5))
    return canary(observed(first), hidden(rng, second, [[0, 0.9], [0, 0]]))


def uneven_routing(rng):
    easy = np.arange(len(SHARES)) % 2 == 0
    versions = (
        outcomes(rng, cases, false_alarm=np.where(easy, 0.02, 0.2)) for cases in routed(rng, 0.2 + 0.6 * easy)
    )
    return canary(*map(observed, versions))


def ramp_under_drift(rng):
    ramp, base_rate = np.repeat([0.01, 0.1, 0.5], DAYS // 3), np.linspace(0.3, 0.1, DAYS)
    versions = (outcomes(rng, cases, 0.4, base_rate[:, None]) for cases in routed(rng, ramp[:, None]))
    return canary(*map(observed, versions))


def skips_hard_cases(rng):
    """Worse in all, but better on what it scores: it skips nine in ten cases that it would get wrong."""
    pairs = observed(shadow_outcomes(rng, traffic(rng, DAYS), (0.1, 0.05), (0.05, 0.07)))
    skipped = rng.binomial(pairs, [[0, 0.9, 0], [0.9, 0, 0]])
    return lambda day: shadow_ledger(pairs[:day], skipped[:day])


def label_outage(rng):
    """The challenger flags less and misses more. With no labels every case is negative, which flatters it."""
    truth = shadow_outcomes(rng, traffic(rng, DAYS), (0.1, 0.3), (0.05, 0.04))
    labelled = truth * [0, 1]
    labelled[2:80] = 0
    pairs = observed(truth, labelled)
    arrived = {START + day * DAY: 200 for day in (0, 1, *range(80, DAYS + 30))}

    def ledger(day):
        so_far = {time: count for time, count in arrived.items() if time < START + (day + 30) * DAY}
        return shadow_ledger(pairs[:day], label_arrivals=so_far, latest_label=max(so_far) + DAY)

    return ledger


def better_canary(canary_share):
    def scenario(rng):
        first, second = routed(rng, canary_share)
        return canary(
            observed(outcomes(rng, first)), observed(outcomes(rng, second, 0.05, false_alarm=0.025))
        )

    return scenario


def better_shadow(rng):
    pairs = observed(shadow_outcomes(rng, traffic(rng, DAYS), (0.1, 0.05), (0.05, 0.025)))
    return lambda day: shadow_ledger(pairs[:day])


def pooled_promotes(ledger, metric):
    """A z-test on the labelled cases of the whole population, with silence as negative in the outage."""
    rates = []
    for cases in ledger.cases.values():
        label = np.maximum(cases.label, 0) if ledger.label_arrivals else cases.label
        among = (cases.slot == 0) & (label == 1 if metric == FNR else label >= 0)
        count = cases.count[among].sum()
        rates.append((cases.count[among & (cases.predicted == label)].sum() / max(count, 1), max(count, 1)))
    (first, _), (second, _) = rates
    return second - first > 1.96 * np.sqrt(sum(rate * (1 - rate) / count for rate, count in rates))


SCENARIOS = {
    "Identical canary, 90% of its misses lose their label": (misses_lose_labels, comparing(FNR, "split")),
    "Identical canary, routed mostly to easy regions": (uneven_routing, comparing("accuracy", "split")),
    "Identical canary, ramped while the base rate drifts": (ramp_under_drift, comparing("accuracy", "split")),
    "Worse shadow that skips most of its hard cases": (skips_hard_cases, comparing("accuracy", "paired")),
    "Worse shadow, labels out for 78 days under `default`": (
        label_outage,
        comparing("accuracy", "paired", {"default": 0}),
    ),
    "Canary with half the errors, on 50% of traffic": (better_canary(0.5), comparing("accuracy", "split")),
    "The same on 20% of traffic": (better_canary(0.2), comparing("accuracy", "split")),
    "The same as a shadow": (better_shadow, comparing("accuracy", "paired")),
}


def verdicts(monitor, ledger, looks=LOOKS):
    reporter = Reporter(monitor)
    return [reporter.decisions(ledger(day), matured(day, monitor))[0][0].verdict for day in looks]


def promotions(rng, runs):
    rows = []
    for name, (scenario, monitor) in SCENARIOS.items():
        ledgers = [scenario(rng) for _ in range(runs // 10)]
        seen = [verdicts(monitor, ledger) for ledger in ledgers]
        first = [LOOKS[each.index("promote")] if "promote" in each else np.inf for each in seen]
        rows.append(
            [
                name,
                share(np.isfinite(first)),
                days(first) if np.isfinite(first).any() else "",
                share("reject" in each for each in seen),
                share(pooled_promotes(ledger(DAYS), monitor.comparisons[0].metric) for ledger in ledgers),
            ]
        )
    return table(["Challenger", "Ever promoted", "On day", "Ever rejected", "A pooled z-test promotes"], rows)
