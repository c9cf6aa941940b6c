"""Under `labels.default`: which silence is a label.

Silence means something only for a predicted class whose real labels keep coming at their usual share. Where
none come, as for blocked payments or in an outage, the silent cases are unobserved. Where fewer come, or some
are still on their way, as many silent cases as there are labels owed are in doubt.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import ARCHIVE, Ints
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.history.counts import History
from cohortwatch.history.lapses import DUE, Lapse, lapses_of
from cohortwatch.history.lateness import Lateness, still_to_come
from cohortwatch.history.left_out import LeftOut, left_out, wholes_of
from cohortwatch.history.trust import ANY_CLASS, Allowances, period_or_last
from cohortwatch.memo import fingerprint, remembered
from cohortwatch.monitor.cohorts import EVERYONE, Cohorts


@dataclass(frozen=True, eq=False)
class Silence:
    """The last period is for no period."""

    edges: Ints
    unobserved: NDArray[np.bool_]  # by period and class
    doubted: dict[int, Floats]  # by class, then by slot and period
    lapses: list[Lapse]  # with instants for `start` and `end`
    late: dict[int, float]  # by class, the share of its labels that came after maturity
    # By class, the cohorts in which it is unobserved; for ANY_CLASS, those in which any is. Their cases keep
    # the default, so that cohorts still add up, but enter no estimate.
    left_out: dict[int, LeftOut] = field(default_factory=dict)

    @cached_property
    def fingerprint(self) -> bytes:
        classes = np.array([*self.doubted, *self.left_out])
        parts = b"".join(each.fingerprint for each in self.left_out.values())
        return fingerprint(self.edges, self.unobserved, classes, *self.doubted.values()) + parts

    def allowances(
        self, bucket: Ints, slot: Ints, acted: Ints, label: Ints, *, one_class: bool
    ) -> Allowances:
        period = period_or_last(self.edges, bucket)
        any_unobserved = np.asarray(self.unobserved.any(axis=1))[period]
        unobserved = np.where(acted == ANY_CLASS, any_unobserved, self.unobserved[period, acted])
        doubted = np.zeros(len(bucket))
        for predicted, shares in self.doubted.items():
            applies = (acted == predicted) | (acted == ANY_CLASS)
            doubted = np.maximum(doubted, applies * shares[slot, period])
        # Of an unobserved class, the few labels that did come are no sample.
        weight = np.where(unobserved if one_class else any_unobserved, 0.0, 1.0)
        for predicted, part in self.left_out.items():
            if one_class != (predicted == ANY_CLASS):
                rows = np.flatnonzero((acted == predicted) | (not one_class))
                weight[rows] *= part.weights(slot[rows], period[rows], acted[rows], label[rows])
        return Allowances(unobserved, doubted, weight)


@remembered
def silence_of(mature: History, cohorts: Cohorts, lateness: Lateness) -> Silence | None:
    """From the cases that were served. None if all their silence can be trusted."""
    edges, classes = mature.edges, range(mature.labelling.classes)
    if len(edges) < 2:
        return None
    lapses = lapses_of(mature, cohorts)
    unobserved, doubted, late_shares = np.zeros((len(edges), len(classes)), bool), {}, {}
    for predicted in classes:
        labelled, cases = mature.label_counts(edges, predicted)
        found = [lapse for lapse in lapses if lapse.predicted == predicted]
        for lapse in found:
            if lapse.slot == EVERYONE and lapse.leaves_unobserved:
                unobserved[lapse.start : lapse.end, predicted] = True
        late = still_to_come(lateness, mature, predicted, labelled[EVERYONE], cases[EVERYONE])
        late_shares[predicted] = lateness.late[predicted] / max(labelled[EVERYONE].sum(), 1.0)
        owed = _owed(labelled, cases, found, late, cohorts) * ~unobserved[:-1, predicted]
        if owed.any():
            doubted[predicted] = np.pad(np.minimum(ratio(owed, cases - labelled), 1.0), ((0, 0), (0, 1)))
    ends = mature.frame.ends(mature.buckets)
    lapses = [each._replace(start=int(edges[each.start]), end=int(ends[each.end - 1])) for each in lapses]
    silence = Silence(edges, unobserved, doubted, lapses, late_shares)
    return with_left_out(silence, mature, cohorts) if doubted or lapses else None


@remembered
def without_any_label(mature: History, served: History) -> Silence | None:
    """One version whose ids find no label, as a canary's may, while those of the others do."""
    if (mature.cases.label >= 0).any() or not len(mature.buckets):
        return None
    labels = served.cases.count[(served.cases.slot == EVERYONE) & (served.cases.label >= 0)].sum()
    if labels * mature.sizes[EVERYONE] < DUE * served.sizes[EVERYONE] or not labels:
        return None
    unobserved = np.repeat([[True], [False]], mature.labelling.classes, axis=1)
    return Silence(np.array([ARCHIVE, mature.end]), unobserved, {}, [], {})


def with_left_out(silence: Silence, mature: History, cohorts: Cohorts) -> Silence:
    """With what each row of these counts keeps, be they of cases or of their weights."""
    unlabelled, edges = dict[int, NDArray[np.bool_]](), silence.edges
    for lapse in silence.lapses:
        if lapse.slot != EVERYONE and lapse.leaves_unobserved:
            for predicted in (lapse.predicted, ANY_CLASS):
                by_slot = unlabelled.setdefault(predicted, np.zeros((cohorts.size, len(edges) - 1), bool))
                by_slot[lapse.slot] |= (edges[:-1] >= lapse.start) & (edges[:-1] < lapse.end)
    return replace(
        silence, left_out={key: left_out(mature, edges, cohorts, each) for key, each in unlabelled.items()}
    )


def _owed(labelled: Floats, cases: Floats, lapses: list[Lapse], late: Floats, cohorts: Cohorts) -> Floats:
    """Labels by slot and period. `late` is the share of each period's cases whose label is yet to come."""
    sound = np.ones(cases.shape[1], bool)
    shared, own = np.zeros(cases.shape[1]), np.zeros(cases.shape)
    for lapse in lapses:
        periods = slice(lapse.start, lapse.end)
        lost = 1.0 if lapse.kind in ("never", "none at all") else lapse.usual - lapse.share
        if lapse.slot == EVERYONE:
            shared[periods] = np.maximum(shared[periods], lost)
            sound[periods] = False
        else:
            own[lapse.slot, periods] = lost * cases[lapse.slot, periods]
    # What the whole population is owed falls most on the cohorts that usually get most labels.
    labels, size = labelled[:, sound].sum(axis=1), cases[:, sound].sum(axis=1)
    expected = size * ratio(labels[:1], size[:1])
    usual = cases * ((labels + 1) / (expected + 1))[:, None]
    shares = np.maximum(shared, _handed_on(own, usual, cohorts))
    return np.asarray(np.maximum(own, usual * shares) + usual * late)


def _handed_on(owed: Floats, usual: Floats, cohorts: Cohorts) -> Floats:
    """What one cohort is owed, so are its parts, and in proportion every cohort of another kind."""
    shares = np.zeros(owed.shape)
    for name in cohorts.values:
        values = cohorts.slots[name,]
        if not owed[values].any():
            continue
        by_slot, overall = ratio(owed, usual), ratio(owed[values].sum(axis=0), usual[EVERYONE])
        for grouping, slots in cohorts.slots.items():
            handed = by_slot[wholes_of(cohorts, grouping, (name,))] if name in grouping else overall
            shares[slots] = np.maximum(shares[slots], handed)
    return shares
