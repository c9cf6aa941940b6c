"""ROC AUC and F1 beside scikit-learn's, and what the counts by score and by age take to store."""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from benchmarks.study.drift import peer_answers
from benchmarks.study.scored import MEAN, SPREAD, THRESHOLD, Run, Traffic, fraud_monitor, steady
from benchmarks.study.tables import share, table
from benchmarks.study.world import START
from cohortwatch import audit
from cohortwatch.aggregates.tables import pack_counts
from cohortwatch.instants import DAY, WEEK
from cohortwatch.join.order import Events
from cohortwatch.join.state import JoinState
from cohortwatch.mapping.facts import Labels, Predictions, version_code
from cohortwatch.report.build import Reporter

# From the logit, and the same in standard deviations.
SCALES = {
    "probabilities": lambda logit, _: expit(logit),
    "logits": lambda logit, _: logit,
    "deciles": lambda _, standard: np.ceil(10 * ndtr(standard)),
    "300 to 850": lambda _, standard: (575 + 80 * standard).clip(300, 850).round(),
}
# Three standard deviations either way. The bins are too wide for the last.
NARROW = {
    "0.48 to 0.52": lambda _, standard: 0.5 + 0.02 * standard / 3,
    "700 to 720": lambda _, standard: (710 + 10 * standard / 3).round(),
    "0.8 to 0.9": lambda _, standard: 0.85 + 0.05 * standard / 3,
}


def scored_cases(rng, size, scale, mean=-2.0, spread=1.5):
    standard = rng.normal(size=size)
    logit = mean + spread * standard
    label = 1 * (rng.random(size) < expit(logit))
    return pd.DataFrame(
        {"id": range(size), "score": (SCALES | NARROW)[scale](logit, standard), "label": label}
    )


def ranking(rng, runs):
    """Each scale with few, some and half positives, and weak, fair and strong models."""
    rows = []
    for scale in SCALES | NARROW:
        sets = [
            scored_cases(rng, 50_000, scale, mean, spread) for mean in (-5, -2, 0) for spread in (0.5, 1.5, 3)
        ]
        sets = [
            cases.assign(flagged=1 * (cases.score >= cases.score.quantile(0.8)), set=n)
            for n, cases in enumerate(sets)
        ]
        config = {
            "name": "ranking",
            "predictions": {"id": "id", "score": "score", "prediction": "flagged"},
            "labels": {"id": "id", "label": "label"},
            "metrics": ["roc_auc", "f1"],
        }
        ours = [
            [rate.estimate for rate in audit(cases, config=config).cohorts[0].metrics.values()]
            for cases in sets
        ]
        errors = np.abs(np.array(ours) - peer_answers("ranks", dict(pd.concat(sets).items()))).max(axis=0)
        rows.append([scale, f"{errors[0]:.5f}", f"{errors[1]:.1g}"])
    return table(["Scores", "Largest difference in ROC AUC", "In F1"], rows)


def ranking_coverage(rng, runs):
    monitor, looks = fraud_monitor(30, metrics=["roc_auc", "f1"]), 30 + 2 ** np.arange(9)

    def rates(run, day, reporter):
        report = reporter.report(run.ledger(day), START + int(day) * DAY, labels_complete=True)
        return [row.metrics for row in report.cohorts]

    truth = rates(Run.of(rng, Traffic(steady(31, 1e11)), 30), 31, Reporter(monitor))[0]

    def covered():
        run, reporter = Run.of(rng, Traffic(steady(looks[-1], 2_000)), 30), Reporter(monitor)
        found = [pair for day in looks for row in rates(run, day, reporter) for pair in row.items()]
        return all(r.estimate is None or r.lower <= truth[name].estimate <= r.upper for name, r in found)

    return table(
        ["Runs in which both intervals hold in every cohort at 9 looks"],
        [[share(covered() for _ in range(runs // 10))]],
    )


def stored_counts(rng, runs):
    """One of 8 shards, through the worker's own join state."""
    rows = [
        [f"{volume:,}", ", ".join(metrics) or "the defaults", *_megabytes(rng, volume // 8, metrics)]
        for volume, metrics in ((20_000, []), (200_000, []), (200_000, ["roc_auc"]))
    ]
    header = [
        "Cases a day",
        "Metrics",
        "Year 1: cases, by score, by age",
        "Year 1.5",
        "Year 2",
        "All, as stored",
    ]
    return table(header, rows)


def _megabytes(rng, daily, metrics, cohorts=1_000):
    monitor = fraud_monitor(30, regions=[f"r{number}" for number in range(cohorts)], metrics=metrics)
    state, shares, sizes = JoinState(monitor), 1 / np.sqrt(np.arange(1, cohorts + 1)), []
    for week in range(104):
        size, now = 7 * daily, START + (week + 1) * WEEK
        key, check = rng.integers(2**64, size=size, dtype=np.uint64), np.zeros(size, np.uint32)
        time, logit = now - rng.integers(1, WEEK, size), rng.normal(MEAN, SPREAD, size)
        cell = rng.choice(cohorts, size, p=shares / shares.sum()).astype(np.uint32)
        version, flagged = np.full(size, version_code("v1"), np.uint32), (logit > THRESHOLD).astype(np.uint8)
        delay = (DAY * np.minimum(rng.lognormal(np.log(8), 0.7, size), 30)).astype(np.int64)
        labels = Labels(key, check, time + delay, np.ones(size, np.float32))[rng.random(size) < expit(logit)]
        predictions = Predictions(key, check, time, version, cell, flagged, expit(logit).astype(np.float32))
        state.add(
            Events.none("binary")._replace(predictions=predictions, labels=labels), {version_code("v1"): "v1"}
        )
        if week % 13 == 12:
            state.close(now - monitor.retention_us)
        if week in (51, 77, 103):
            by_kind = {key.kind: 16 * len(keys) / 1e6 for key, (keys, _) in state.closed}
            sizes.append(", ".join(f"{by_kind[kind]:.1f}" for kind in ("cases", "scores", "ages")))
    return [*sizes, f"{len(pack_counts(state.closed, monitor)) / 1e6:.1f}"]
