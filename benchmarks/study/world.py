"""A simulated claims model, as the ledger that counting its events would give.

Counts are arrays by period, region, predicted class and label. The label axis is negative, positive and,
in an array of what has been observed, silent.
"""

import numpy as np

from cohortwatch.aggregates.ledger import SILENT, CaseCounts, Intake, Ledger, PairCounts
from cohortwatch.instants import DAY
from cohortwatch.monitor.parse import parse_monitor

START = 20_454 * DAY  # 2026-01-01
SHARES = np.array([40, 20, 15, 10, 7, 5, 2, 1]) / 100
REGIONS = [f"r{number}" for number in range(len(SHARES))]
STRUCK = 3  # the region with a tenth of the traffic
VOLUME = 2_000
FNR = "false_negative_rate"
MISS = (..., 0, 1)
HIT = (..., 1, 1)


def claims_monitor(labels=None, regions=REGIONS, **keys):
    return parse_monitor(
        {
            "name": "claims",
            "maturity": "30d",
            "predictions": {"id": "id", "time": "at", "version": "version", "prediction": "flagged"},
            "labels": {"id": "id", "time": "at", "label": "genuine", **(labels or {})},
            "cohorts": {"region": {"values": regions}},
            **keys,
        }
    )


def traffic(rng, periods, volume=VOLUME, shares=SHARES):
    return rng.multinomial(volume, shares, size=periods)


def outcomes(rng, cases, miss=0.1, positive=0.1, false_alarm=0.05):
    positives = rng.binomial(cases, positive)
    misses, alarms = rng.binomial(positives, miss), rng.binomial(cases - positives, false_alarm)
    cells = [cases - positives - alarms, misses, alarms, positives - misses]
    return np.stack(cells, axis=-1).reshape(*cases.shape, 2, 2)


def shadow_outcomes(rng, cases, misses, alarms, positive=0.1):
    """By both predictions and the label. The better version errs only where the other does too."""

    def errors(count, rates):
        first, second = np.broadcast_arrays(*rates, count)[:2]
        both = np.minimum(first, second)
        chances = np.stack([1 - np.maximum(first, second), second - both, first - both, both], axis=-1)
        return rng.multinomial(count, chances).reshape(*count.shape, 2, 2)

    positives = rng.binomial(cases, positive)
    return np.stack([errors(cases - positives, alarms), errors(positives, misses)[..., ::-1, ::-1]], axis=-1)


def observed(truth, labelled=None):
    labelled = truth if labelled is None else labelled
    return np.concatenate([labelled, (truth - labelled).sum(axis=-1, keepdims=True)], axis=-1)


def hidden(rng, truth, chance):
    """Each label is lost with a chance that may depend on the prediction and the label."""
    return observed(truth, truth - rng.binomial(truth, np.broadcast_to(chance, truth.shape)))


def arrivals(rng, truth, median_delay, maturity=30):
    """Labels known by each age in days, on a last axis. Delays are exponential, and none exceeds maturity."""
    known_by = 1 - 0.5 ** ((np.arange(maturity) + 0.5) / np.asarray(median_delay, float)[..., None])
    known_by[..., -1] = 1
    return rng.multinomial(truth, np.diff(known_by, prepend=0)).cumsum(axis=-1)


def known_on(day, truth, arrived):
    """What has been observed at the end of a day, counted from 1."""
    ages = np.minimum(day - 1 - np.arange(day), arrived.shape[-1] - 1)
    return observed(truth[:day], arrived[np.arange(day), ..., ages])


def ledger_of(versions, pairs=None, bucket=DAY, **fields):
    """`pairs` holds what v1 and v2 both scored."""
    paired = {}
    if pairs is not None:
        paired[("v1", "v2")] = PairCounts(*_columns(pairs, bucket))
        paired[("v2", "v1")] = PairCounts(*_columns(pairs.swapaxes(2, 3), bucket))
    tally = Intake(
        predictions=int(sum(counts.sum() for counts in versions.values())),
        labels=int(max(counts[..., :2].sum() for counts in versions.values())),
    )
    cases = {name: CaseCounts(*_columns(counts, bucket)) for name, counts in versions.items()}
    return Ledger(cases, paired, **{"first_decision": START, "intake": tally, **fields})


def shadow_ledger(pairs, skipped=None, **fields):
    """`skipped` is those of the cases that v2 did not score after all."""
    scored = pairs if skipped is None else pairs - skipped
    return ledger_of({"v1": pairs.sum(axis=3), "v2": scored.sum(axis=2)}, scored, **fields)


def matured(periods, monitor):
    """The time at which so many periods are inside the frame."""
    return START + periods * monitor.bucket_us + monitor.maturity_us


def _columns(counts, bucket):
    by_slot = np.concatenate([counts.sum(axis=1, keepdims=True), counts], axis=1)
    cells = np.nonzero(by_slot)
    period, *middle, label = cells
    return START + period * bucket, *middle, np.where(label == 2, SILENT, label), by_slot[cells]
