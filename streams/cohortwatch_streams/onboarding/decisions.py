"""Whether the decisions that production logged are those that the monitor's threshold gives."""

import numpy as np
from msgspec.structs import replace

from cohortwatch.mapping.facts import INELIGIBLE
from cohortwatch.mapping.outcomes import off_threshold
from cohortwatch.monitor.spec import Monitor
from cohortwatch_streams.onboarding.feeds import Feed, Reading
from cohortwatch_streams.onboarding.remarks import Remarks
from cohortwatch_streams.onboarding.repeats import FEW
from cohortwatch_streams.onboarding.sampled import Sampled

# Another threshold errs to one side. A field that only has a likely name errs to both.
_ONE_SIDED = 0.95


def compare_decisions(
    monitor: Monitor, feed: Feed, reading: Reading, sampled: Sampled, now: int, remarks: Remarks
) -> None:
    source = monitor.predictions
    if source.threshold is None and not source.thresholds:
        return
    if source.prediction:
        cases, raised, lowered = _disagreements(monitor, reading)
        if raised + lowered:
            remarks.warn(
                f"in {raised + lowered:,} of {cases:,} predictions the logged decision is not what the "
                "threshold gives. The decision is what counts; production may use another threshold"
            )
    elif path := _unmapped_decision(monitor, sampled):
        logged = replace(monitor, predictions=replace(source, prediction=path))
        cases, raised, lowered = _disagreements(logged, feed.read(logged, "predictions", now))
        if raised + lowered > FEW * cases:
            say = remarks.problem if max(raised, lowered) >= _ONE_SIDED * (raised + lowered) else remarks.warn
            say(
                f"in {raised + lowered:,} of {cases:,} predictions the field {path} disagrees with the "
                f"threshold. If it is the decision that production made, add `prediction: {path}`"
            )


def _unmapped_decision(monitor: Monitor, sampled: Sampled) -> str | None:
    for field in sampled.likely("prediction"):
        if field.few and field.classes and field.classes.keys() <= monitor.prediction_words.keys():
            return field.path
    return None


def _disagreements(monitor: Monitor, reading: Reading) -> tuple[int, int, int]:
    """The eligible predictions, those flagged against the threshold, and those passed against it."""
    cases = raised = lowered = 0
    for batch in reading.batches:
        for code, name in batch.versions.items():
            facts = batch.facts[(batch.facts.version == code) & (batch.facts.cell != INELIGIBLE)]
            decisions = facts.predicted[off_threshold(monitor, name, facts.predicted, facts.score)]
            cases += len(facts)
            raised += int(np.count_nonzero(decisions))
            lowered += int(np.count_nonzero(decisions == 0))
    return cases, raised, lowered
