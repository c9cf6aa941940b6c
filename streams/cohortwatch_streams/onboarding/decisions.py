"""Whether the decisions that production logged are those that the monitor's threshold gives."""

import numpy as np
from msgspec.structs import replace

from cohortwatch.errors import BadInput
from cohortwatch.mapping.events import paths
from cohortwatch.mapping.facts import INELIGIBLE
from cohortwatch.mapping.outcomes import off_threshold
from cohortwatch.monitor.spec import Monitor
from cohortwatch_streams.onboarding.feeds import Feed, Reading
from cohortwatch_streams.onboarding.fields import Profile, hint
from cohortwatch_streams.onboarding.remarks import Remarks
from cohortwatch_streams.onboarding.repeats import FEW

# Another threshold errs to one side. A field that only has a likely name errs to both.
_ONE_SIDED = 0.95


def compare_decisions(monitor: Monitor, feed: Feed, reading: Reading, now: int, remarks: Remarks) -> None:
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
    elif path := _unmapped_decision(monitor, feed, now):
        logged = replace(monitor, predictions=replace(source, prediction=path))
        cases, raised, lowered = _disagreements(logged, feed.read(logged, "predictions", now))
        if raised + lowered > FEW * cases:
            say = remarks.problem if max(raised, lowered) >= _ONE_SIDED * (raised + lowered) else remarks.warn
            say(
                f"in {raised + lowered:,} of {cases:,} predictions the field {path} disagrees with the "
                f"threshold. If it is the decision that production made, add `prediction: {path}`"
            )


def _unmapped_decision(monitor: Monitor, feed: Feed, now: int) -> str | None:
    mapped = {*paths(monitor, "predictions"), *paths(monitor, "labels")}
    try:
        columns = feed.columns(monitor.predictions)
    except BadInput:  # there are no events, or a field that the monitor does not use cannot be read
        return None
    for path in sorted(columns.keys() - mapped, key=lambda path: (-hint(path, "prediction"), path)):
        if hint(path, "prediction") and columns[path] is not None:
            field = Profile(path, columns[path], monitor.predictions, now)
            if field.few and field.classes and field.classes.keys() <= monitor.prediction_words.keys():
                return path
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
