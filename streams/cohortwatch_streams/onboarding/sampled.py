"""The first cases of a sample, each with all its fields and with whether it has a label."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cohortwatch.errors import BadInput
from cohortwatch.mapping.events import paths
from cohortwatch.mapping.facts import INELIGIBLE, Predictions
from cohortwatch.monitor.spec import Monitor
from cohortwatch_streams.files.table import loosely
from cohortwatch_streams.onboarding.feeds import Feed, Reading
from cohortwatch_streams.onboarding.fields import Profile
from cohortwatch_streams.onboarding.joins import facts_column


@dataclass(frozen=True)
class Sampled:
    """All have a row for each eligible prediction."""

    facts: Predictions
    has_label: NDArray[np.bool_]
    unmapped: list[Profile]  # the fields that have no role in the monitor, unless as a cohort

    def likely(self, role: str) -> list[Profile]:
        """Those whose names suggest the role, the likeliest first."""
        return sorted((one for one in self.unmapped if one.hint(role)), key=lambda one: -one.hint(role))

    @property
    def one_of_each_id(self) -> NDArray[np.bool_]:
        first = np.zeros(len(self.facts), np.bool_)
        first[np.unique(self.facts.key, return_index=True)[1]] = True
        return first


def sampled_cases(monitor: Monitor, feed: Feed, decided: Reading, labelled: Reading, now: int) -> Sampled:
    try:
        columns = {path: each for path, each in feed.columns(monitor.predictions).items() if each is not None}
    except BadInput:  # there are no events, or a field that the monitor does not use cannot be read
        columns = {}
    facts = decided.batches[0].facts if decided.batches else Predictions.empty(monitor.task)
    kept = (decided.raw_rows < min(map(len, columns.values()), default=0)) & (facts.cell != INELIGIBLE)
    facts, rows = facts[kept], decided.raw_rows[kept]
    roles = {
        loosely(path) for side in ("predictions", "labels") for path in paths(monitor, side, cohorts=False)
    }
    profiles = (
        Profile(path, column.take(rows), monitor.predictions, now)
        for path, column in columns.items()
        if loosely(path) not in roles
    )
    has_label = np.isin(facts.key, facts_column(labelled, "key"))
    return Sampled(facts, has_label, [one for one in profiles if one.filled])
