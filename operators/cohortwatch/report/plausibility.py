"""Counts that more likely come from a mistake in the monitor file than from the model."""

from collections.abc import Iterator, Sequence
from math import sqrt

from cohortwatch.aggregates.ledger import Intake
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.model import CohortReport

# A model that only guesses is this many standard errors under chance about once in 30,000 looks.
_SURE = 4.0
# "Far" worse: negatives are flagged more often than positives by this much.
_FAR = 0.2


def about_model(monitor: Monitor, cohorts: Sequence[CohortReport]) -> Iterator[str]:
    """For the rows of one version, of which the first is the whole population."""
    everyone = cohorts[0]
    if monitor.task == "binary":
        yield from _reversed_classes(monitor, everyone)
    elif monitor.classes and (right := everyone.metrics.get("accuracy")) and right.denominator:
        chance = 1 / len(monitor.classes)
        share, error = right.numerator / right.denominator, sqrt(chance * (1 - chance) / right.denominator)
        if share < min(chance / 2, chance - _SURE * error):
            yield (
                f"{everyone.version} is far worse than chance: it is right in {right.numerator:,} of "
                f"{right.denominator:,} cases. Most likely predictions and labels name the classes "
                "differently, or `classes` is not in the order of the model's probabilities."
            )


def _reversed_classes(monitor: Monitor, everyone: CohortReport) -> Iterator[str]:
    """The test of two proportions, on the flag rates of positives and of negatives."""
    caught, false_flags = everyone.true_positives or 0, everyone.false_positives or 0
    positives, negatives = (
        caught + (everyone.false_negatives or 0),
        false_flags + (everyone.true_negatives or 0),
    )
    if not (positives and negatives):
        return
    flagged = (caught + false_flags) / (positives + negatives)
    error = sqrt(flagged * (1 - flagged) * (1 / positives + 1 / negatives))
    if false_flags / negatives - caught / positives > max(_FAR, _SURE * error):
        source = monitor.predictions
        other_way = "negative" if source.score_for == "positive" else "positive"
        cause = (
            "`positive` and `negative` are swapped in the predictions or the labels"
            if source.prediction
            else f"the score is that of the other class; if so, set `score_for: {other_way}`"
        )
        yield (
            f"{everyone.version} is far worse than chance: it flags {caught:,} of {positives:,} positives "
            f"and {false_flags:,} of {negatives:,} negatives. Most likely {cause}."
        )


def about_decisions(intake: Intake) -> Iterator[str]:
    """For a monitor that maps both the decision and the score with its threshold."""
    if intake.off_threshold:
        yield (
            f"In {intake.off_threshold:,} of {intake.predictions:,} predictions, the logged decision is not "
            "the one that the threshold gives. The decisions are what is counted; production may use "
            "another threshold than the monitor file says."
        )
