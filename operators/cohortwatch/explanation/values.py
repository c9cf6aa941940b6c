"""What one case is worth to a metric."""

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ages import ages_of, label_at
from cohortwatch.aggregates.declarations import Cases
from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.wealth import Floats
from cohortwatch.detection.timeline import timeline_of
from cohortwatch.detection.watches import by_days
from cohortwatch.history.outcomes import UNLABELLED, Labelling, worth_of
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.instants import parse_duration
from cohortwatch.monitor.metrics import Metric
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.model import Finding


def values_of(monitor: Monitor, metric: Metric, cases: Cases, label: Ints, labelling: Labelling) -> Floats:
    """NaN outside the denominator."""
    score = cases.predictions.score.astype(np.float64)
    if metric.ranks:
        return _placements(score, labelling.resolved[label + UNLABELLED])
    value = worth_of(metric, labelling).value[cases.predictions.predicted, label + UNLABELLED]
    if metric.counts:
        return np.asarray(value)
    outcome = np.where(label >= 0, cases.value.astype(np.float64), monitor.default_label or 0)
    scaled = monitor.measures[metric.name].scaled(score, outcome)
    return np.where(np.isnan(value), np.nan, metric.low + metric.span * scaled)


def among_the_lowest(score: NDArray[np.floating], so_many: int) -> Floats:
    """A shift's numerator is the cases under some score, which therefore are the lowest."""
    value = np.zeros(len(score))
    value[np.argsort(score)[:so_many]] = 1
    return value


def labels_by_age(snapshot: Snapshot, finding: Finding, cases: Cases) -> Ints:
    """For an early outcome: each label as it stood at the last age that its case's period has reached."""
    monitor, frame, ages = snapshot.monitor, snapshot.frame, np.array(ages_of(snapshot.monitor))
    reached = frame.cutoff + monitor.maturity_us - ages
    buckets = np.unique(np.concatenate([each.history.buckets for each in snapshot.versions.values()]))
    daily = finding.kind == "change" and by_days(monitor)
    timeline = timeline_of(
        buckets, frame, reached[0], monitor.maturity_us, daily=daily, first_start=0.0, needs_labels=False
    )
    ends = timeline.ends.take(np.searchsorted(timeline.ends, cases.predictions.time, "right"), mode="clip")
    oldest = np.abs(ages - parse_duration(finding.age or "0s")).argmin()
    stage = ((ends[:, None] <= reached).sum(axis=1) - 1).clip(0, oldest)
    by_stage = [label_at(cases.by_age.astype(np.int64), each) for each in range(len(ages))]
    return np.asarray(np.choose(stage, by_stage))


def _placements(score: Floats, label: Ints) -> Floats:
    """The share of the other class that each case is on the right side of. A class's mean is the AUC.

    >>> _placements(np.array([0.1, 0.4, 0.3, 0.8, 0.5]), np.array([0, 0, 1, 1, -1])).tolist()
    [1.0, 0.5, 0.5, 1.0, nan]
    """
    value = np.full(len(score), np.nan)
    for own in (0, 1):
        others, scores = np.sort(score[label == 1 - own]), score[label == own]
        if len(others):
            under = (
                (others.searchsorted(scores, "left") + others.searchsorted(scores, "right")) / 2 / len(others)
            )
            value[label == own] = under if own else 1 - under
    return value
