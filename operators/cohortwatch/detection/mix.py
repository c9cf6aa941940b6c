"""How much of a cohort's change is that of other cohorts: of their shares of traffic, or of their rates."""

from collections.abc import Iterator

import numpy as np

from cohortwatch.confidence.excess import Sample
from cohortwatch.detection.incidents import Incident
from cohortwatch.history.tally import Tally
from cohortwatch.monitor.cohorts import Cohorts

_MOSTLY = 0.5  # of a change beyond the tolerance
_ENOUGH = 30  # cases, to show a move


def harm_before_and_during(incident: Incident, tally: Tally) -> tuple[Sample, Sample]:
    """By slot, from a tally by slot and period."""
    harm, (start, end) = tally.total if incident.watch.rising else tally.count - tally.total, incident.periods
    before, during = (
        Sample(harm[:, p].sum(axis=1), tally.count[:, p].sum(axis=1)) for p in np.s_[:start, start:end]
    )
    return before, during


def is_due_to_the_mix(incident: Incident, tally: Tally, cohorts: Cohorts) -> bool:
    """Whether some division of the cohort, at each part's past rate, accounts for most of a change."""
    (before, during), slot = harm_before_and_during(incident, tally), incident.slot
    usual = np.where(before.size >= 1, before.mean, during.mean)

    def excess(past: np.ndarray) -> float:
        return float(during.mean[slot] - incident.watch.question.allowance(np.asarray(past)))

    expected = (
        Sample(usual[parts] @ during.size[parts], during.size[parts].sum())
        for parts in _divisions(cohorts, slot)
    )
    return any(each.size > 0 and excess(each.mean) < _MOSTLY * excess(before.mean[slot]) for each in expected)


def is_shared_by_its_siblings(incident: Incident, tally: Tally, cohorts: Cohorts) -> bool:
    """Whether most of a change is gone once the median move of its dimension's other cohorts is taken off."""
    (before, during), slot = harm_before_and_during(incident, tally), incident.slot
    siblings = np.setdiff1d(cohorts.slots[tuple(cohorts.names[slot])], slot)
    moves = (during.mean - before.mean)[siblings[np.minimum(before.size, during.size)[siblings] >= _ENOUGH]]
    excess = during.mean[slot] - incident.watch.question.allowance(before.mean[slot])
    return bool(len(moves) and np.median(moves) > _MOSTLY * excess)


def rates_without(incident: Incident, tally: Tally, cohorts: Cohorts, others: set[int]) -> Iterator[float]:
    """The window's rate without its share of what other cohorts have added, for each grouping of them."""
    (before, during), slot = harm_before_and_during(incident, tally), incident.slot
    added, cohort = (during.total - before.mean * during.size).clip(0), cohorts.names[slot]
    for grouping, slots in cohorts.slots.items():
        if set(grouping) <= set(cohort):
            continue
        # Cohorts of different dimensions are taken to overlap as if by chance.
        common = {name: value for name, value in cohort.items() if name in grouping}
        chosen = [each for each in others if each in slots and cohorts.names[each].items() >= common.items()]
        if chosen:
            harm = during.mean[slot] - added[chosen].sum() / max(during.size[cohorts.names.index(common)], 1)
            yield float(harm if incident.watch.rising else 1 - harm)


def is_divisible(cohorts: Cohorts, slot: int) -> bool:
    return any(_divisions(cohorts, slot))


def _divisions(cohorts: Cohorts, slot: int) -> Iterator[list[int]]:
    cohort = cohorts.names[slot]
    for grouping, slots in cohorts.slots.items():
        if set(grouping) > set(cohort):
            yield [part for part in slots if cohorts.names[part].items() >= cohort.items()]
