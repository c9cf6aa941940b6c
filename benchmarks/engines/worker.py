"""Runs the real worker, and checks the report that it serves."""

import json
import sys
from collections import Counter
from datetime import datetime
from pathlib import Path
from urllib.request import urlopen

import numpy as np

from benchmarks.engines.events import WEIGHT_CAP, Cases, expected_counts, monitor_file
from benchmarks.engines.measure import Cost, measure
from tests.services import Kafka, free_port

OUTCOMES = {
    (1, 1): "true_positives",
    (0, 1): "false_negatives",
    (1, 0): "false_positives",
    (0, 0): "true_negatives",
}


def run(kafka: Kafka, prefix: str, cases: Cases, folder: Path, *, weighted: bool) -> Cost:
    config, port, report = folder / "monitor.yaml", free_port(), {}
    name = f"{prefix}-weighted" if weighted else prefix
    config.write_text(monitor_file(prefix, name, weighted=weighted))
    labelled = int(cases.has_label.sum())

    def done() -> bool:
        try:
            with urlopen(f"http://127.0.0.1:{port}/api/v1/monitors/{name}/report", timeout=60) as answer:
                report.update(json.load(answer))
        except OSError:
            return False
        read = report["intake"]["predictions"] + report["intake"]["labels"]
        mature = sum(row["mature"] for row in report["cohorts"] if not row["cohort"])
        return read >= cases.events and mature >= labelled

    options = [
        "--config",
        config,
        "--broker",
        kafka.address,
        "--port",
        str(port),
        "--data-dir",
        folder / "state",
    ]
    cost = measure([sys.executable, "-m", "cohortwatch_streams", "worker", *options], folder, done)
    reported, expected = _reported(report), _expected(cases)
    if reported != expected:
        raise RuntimeError(
            f"the worker miscounted: {list(((expected - reported) + (reported - expected)).items())[:5]}"
        )
    if weighted:
        _check_weights(report, cases)
    return cost


def _check_weights(report: dict, cases: Cases) -> None:
    weight = np.minimum(cases.amount, WEIGHT_CAP)
    for row in (row for row in report["cohorts"] if not row["cohort"]):
        genuine = cases.has_label & (cases.genuine == 1) & (cases.version == int(row["version"][1:]))
        rate = row["metrics"]["weighted_false_negative_rate"]
        expected = weight[genuine & (cases.score < 0.5)].sum(), weight[genuine].sum()
        if not np.allclose((rate["numerator"], rate["denominator"]), expected, rtol=1e-5):
            raise RuntimeError(f"the worker's sums of weights are {rate}, and not {expected}")


def _reported(report: dict) -> Counter:
    """Each cohort's confusion counts, and the numerator and denominator of its two error rates by day."""
    counts = Counter()
    for row in report["cohorts"]:
        for outcome in OUTCOMES.values():
            counts[row["version"], *row["cohort"].values(), outcome] = row[outcome]
    for series in report["series"]:
        genuine = {"false_negative_rate": 1, "false_positive_rate": 0}.get(series["metric"])
        if series["period"] == "day" and genuine is not None:
            for start, wrong, cases in zip(
                series["start"], series["numerator"], series["denominator"], strict=True
            ):
                day = int(datetime.fromisoformat(start).timestamp()) // 86_400
                key = series["version"], *series["cohort"].values(), day
                counts[*key, OUTCOMES[1 - genuine, genuine]] = wrong
                counts[*key, OUTCOMES[genuine, genuine]] = cases - wrong
    return counts


def _expected(cases: Cases) -> Counter:
    counts = Counter()
    for (version, day, region, over_40, flagged, genuine), count in expected_counts(cases).items():
        for cohort in ((), (region,), ("over_40" if over_40 else "up_to_40",)):
            counts[version, *cohort, OUTCOMES[flagged, genuine]] += count
            counts[version, *cohort, day, OUTCOMES[flagged, genuine]] += count
    return counts
