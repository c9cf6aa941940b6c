"""The blind spots of ROC AUC and of score shifts."""

from collections.abc import Iterator

import numpy as np

from cohortwatch.aggregates.score_bins import BINS
from cohortwatch.confidence.wealth import ratio
from cohortwatch.forecast.confusion import labels_of, summed
from cohortwatch.forecast.quantiles import scale_of
from cohortwatch.history.fine_counts import labels_follow_scores, parts_of
from cohortwatch.history.readings import Source
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.metrics import SCORE_DISTRIBUTION

_MANY_TIES = 0.15  # of all pairs; deciles have at most a tenth
_MOST = np.array([0.05, 0.95])


def about_narrow_scores(snapshot: Snapshot, version: str) -> Iterator[str]:
    table = snapshot.ledger.scores.get(version)
    if table is None or SCORE_DISTRIBUTION.name not in snapshot.monitor.named_metrics:
        return
    scores = snapshot.source(version).divided(table).history
    if len(scores.buckets) and np.ptp(scale_of(scores).places_of(_MOST)) < 2:
        yield (
            f"{version}: nine in ten scores are too close to tell apart, so a shift among them may not be "
            "seen. Map a score with more spread, such as a percentile."
        )


def about_ranks(source: Source) -> Iterator[str]:
    mature = source.mature.divided(source.scores).history
    if not len(mature.buckets):
        return
    if labels_follow_scores(mature):
        yield f"{source.version}: the chance of a label differs by score, so its ROC AUC has no estimate."
    everyone = mature.only([EVERYONE])
    negatives, positives = (
        summed(
            parts_of(everyone) - BINS.start,
            everyone.cases.count * (labels_of(everyone) == label),
            (len(BINS),),
        )
        for label in (0, 1)
    )
    if (tied := float(ratio(negatives @ positives, negatives.sum() * positives.sum()))) > _MANY_TIES:
        yield (
            f"{source.version}: {tied:.0%} of the pairs of a positive and a negative have scores too close "
            "to tell apart, and count as half right in its ROC AUC. Only the worst case allows for that."
        )
