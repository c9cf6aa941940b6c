"""Coverage and width of the box."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
from scipy.stats import norm

from benchmarks.study.peers import baseline_box
from benchmarks.study.tables import share, table
from cohortwatch.confidence.box import Histograms, StreamingBoundingBox, box_level
from cohortwatch.instants import from_datetime
from cohortwatch.join.census import take_census
from cohortwatch.mapping.events import map_labels, map_predictions
from cohortwatch.monitor.parse import parse_monitor
from cohortwatch.report.build import Reporter
from cohortwatch.report.words import cohort_name

ADULT = Path(__file__).parents[2] / "tests/data/adult"
RATES = np.array([0.001, 0.01, 0.05, 0.1, 0.3, 0.5, 0.9])


def covered(rng, draw, means, length, alpha):
    """Whether the box holds the mean at 60 looks, from the first observation to the last."""
    box, ys = StreamingBoundingBox(alpha, len(means)), draw(rng, length)
    for batch in np.split(ys, np.unique(np.geomspace(1, length, 70).astype(int))[:-1]):
        _, (lower, upper) = box.observe_many(batch)
        if (lower > means).any() or (upper < means).any():
            return False
    return True


def covered_at_every_step(rng, length, alpha):
    """The report's path: counts in, edges out. The level is the lowest that any box of this size can have."""
    ones = (rng.random((length, len(RATES))) < RATES).cumsum(axis=0)
    counts = np.stack([np.arange(1, length + 1)[:, None] - ones, ones], axis=-1).reshape(-1, 2).astype(float)
    level = box_level(alpha, len(RATES), [np.full(len(RATES), 0.5)])
    lower, upper = (edge.reshape(length, -1) for edge in Histograms(counts, counts).edges(level))
    return ((lower <= RATES) & (upper >= RATES)).all()


def coverage(rng, runs):
    def continuous(rng, length):
        return rng.beta(2 * RATES, 2 * (1 - RATES), (length, len(RATES)))

    def dependent(rng, length):
        return rng.random((length, 1)) < RATES

    rows = [
        [name, *(share(run(alpha) for _ in range(count)) for alpha in (0.05, 0.5))]
        for name, count, run in [
            (
                "Independent 0/1, each of 1,000 steps",
                runs // 2,
                lambda a: covered_at_every_step(rng, 1000, a),
            ),
            (
                "Nested 0/1, 60 looks up to 20,000",
                runs // 2,
                lambda a: covered(rng, dependent, RATES, 20_000, a),
            ),
            ("Beta, 60 looks up to 5,000", runs // 10, lambda a: covered(rng, continuous, RATES, 5_000, a)),
        ]
    ]
    return table(["Seven coordinates", "Always covered, alpha 0.05", "Alpha 0.5"], rows)


def width_ratio(cases, rate, dimension, alpha=0.05):
    """Against the normal interval for one look, with alpha divided among the coordinates."""
    counts = np.tile([(1 - rate) * cases, rate * cases], (dimension, 1))
    histograms = Histograms(counts, counts)
    lower, upper = histograms.edges(box_level(alpha, dimension, [histograms.least_wealth()]))
    return (upper[0] - lower[0]) / (2 * norm.isf(alpha / 2 / dimension) * np.sqrt(rate * (1 - rate) / cases))


def widths(rng, runs):
    rates = [0.001, 0.01, 0.1, 0.5]

    def cell(cases, rate):
        return " / ".join(f"{width_ratio(cases, rate, d):.2f}" for d in (7, 44)) if cases * rate >= 10 else ""

    rows = [[f"10^{power}", *(cell(10**power, rate) for rate in rates)] for power in range(2, 10)]
    return table(["Cases", *(f"Rate {rate:.1%}" for rate in rates)], rows)


def adult_report(as_of):
    monitor = parse_monitor((ADULT / "monitor.yaml").read_text())
    now = from_datetime(pd.Timestamp(as_of).to_pydatetime())
    mapped = []
    for name, mapping in (("predictions", map_predictions), ("labels", map_labels)):
        rows = pyarrow.csv.read_csv(ADULT / f"{name}.csv")
        columns = {column: rows[column].combine_chunks() for column in rows.column_names}
        mapped.append([mapping(monitor, columns, len(rows), 2 * now)])
    return Reporter(monitor).report(take_census(monitor, *mapped, now), now, labels_complete=True)


def adult_vectors(cases):
    """The tutorial's vectors of seven, for the accuracy of `b` and for its gain over `a`."""
    predictions, labels = (pd.read_csv(ADULT / f"{name}.csv") for name in ("predictions", "labels"))
    rows = predictions.merge(labels, on="case_id")
    a, b = (rows[rows.model_version == version][:cases] for version in "ab")
    correct_a, correct_b = (((m.score >= 0.5) == m.over_50k).to_numpy(float) for m in (a, b))
    woman, older = (b.sex == "Female").to_numpy(float), (b.age > 40).to_numpy(float)
    groups = np.stack([np.ones(cases), woman, 1 - woman, older, 1 - older], axis=1)
    accuracy, gain = correct_b[:, None] * groups, ((correct_b - correct_a)[:, None] * groups + 1) / 2
    return [np.column_stack([values, woman, older]) for values in (accuracy, gain)]


def by_division(lower, upper, gains):
    """The tutorial's recipe: the interval of each joint mean over that of its group's share."""
    shares = {
        "the whole population": (1, 1),
        "sex=Female": (lower[5], upper[5]),
        "sex=Male": (1 - upper[5], 1 - lower[5]),
        "age=over_40": (lower[6], upper[6]),
        "age=up_to_40": (1 - upper[6], 1 - lower[6]),
    }
    joint = 2 * np.array([lower, upper]) - 1 if gains else np.array([lower, upper])
    quotients = {name: np.divide.outer(joint[:, i], ends) for i, (name, ends) in enumerate(shares.items())}
    return {name: (each.min(), min(each.max(), 1.0)) for name, each in quotients.items()}


def adult_intervals(cases, as_of):
    """The verdict and, by quantity and cohort, the baseline's interval and the report's."""
    report = adult_report(as_of)
    ours = {
        "accuracy": {
            cohort_name(c.cohort): c.metrics["accuracy"] for c in report.cohorts if c.version == "b"
        },
        "gain": {cohort_name(gain.cohort): gain for gain in report.comparisons[0].cohorts},
    }
    intervals = {
        (quantity, name): (baseline, (ours[quantity][name].lower, ours[quantity][name].upper))
        for quantity, ys in zip(ours, adult_vectors(cases), strict=True)
        for name, baseline in by_division(*baseline_box(ys), gains=quantity == "gain").items()
    }
    return report.comparisons[0].verdict, intervals


def adult(rng, runs):
    rows = []
    for cases, as_of in ((3_500, "2026-02-12"), (15_060, "2026-06-08")):
        verdict, intervals = adult_intervals(cases, as_of)
        for (quantity, name), (baseline, ours) in intervals.items():
            if quantity == "gain" or cases == 3_500:
                shown = (f"{low:.4f} to {high:.4f}" for low, high in (baseline, ours))
                narrower = np.ptp(baseline) / np.ptp(ours)
                rows.append([f"{cases:,}: {verdict}", quantity, name, *shown, f"{narrower:.2f}"])
    return table(["Cases: verdict", "Of `b`", "Cohort", "Baseline", "cohortwatch", "Times narrower"], rows)
