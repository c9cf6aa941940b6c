"""The blind spots of ROC AUC."""

from collections.abc import Iterator

from cohortwatch.aggregates.score_bins import BINS
from cohortwatch.confidence.wealth import ratio
from cohortwatch.forecast.confusion import labels_of, summed
from cohortwatch.history.fine_counts import labels_follow_scores, parts_of
from cohortwatch.history.readings import Source
from cohortwatch.monitor.cohorts import EVERYONE

_MANY_TIES = 0.15  # of all pairs; deciles have at most a tenth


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
