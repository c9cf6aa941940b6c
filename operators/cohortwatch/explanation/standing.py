"""How the report takes single cases: which were acted on, and how many others each stands for."""

from collections.abc import Callable

import numpy as np

from cohortwatch.aggregates.declarations import Cases
from cohortwatch.aggregates.ledger import PASSED_OVER, SILENT, Ints
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.history.lineage import within
from cohortwatch.history.readings import needs_of
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.history.trust import ANY_CLASS, Allowances
from cohortwatch.join.order import Histories
from cohortwatch.mapping.facts import Rows, VersionCodes
from cohortwatch.mapping.texts import Mask
from cohortwatch.monitor.metrics import Metric


class Standing:
    def __init__(
        self, snapshot: Snapshot, cases: Cases, codes: VersionCodes, metric: Metric, slot: int
    ) -> None:
        """For one metric in one cohort. Methods take rows of `cases`."""
        self._snapshot, self._cases, self._codes = snapshot, cases, codes
        self._metric, self._slot = metric, slot

    def per_draw(self, rows: Rows) -> Floats:
        """One over the logged chance, where the report weighs this metric by it."""
        weights, chance = self._snapshot.weights_for(self._metric), self._cases.predictions.chance
        if chance is None or weights is None or weights.weighting == "amount":
            return np.ones(len(rows))
        return ratio(np.ones(len(rows)), chance[rows].astype(np.float64), 1.0)

    def per_label(self, rows: Rows) -> Floats:
        """The cases that a labelled one stands for, among those with its cohorts and the same decision."""
        label, acted = self._cases.label[rows], self._by_version(rows, self._acted).astype(np.int64)
        due = self.per_draw(rows) * (label != PASSED_OVER)
        labelled = due * (
            (label >= 0) | ((label == SILENT) & (self._snapshot.monitor.default_label is not None))
        )
        _, of_class = np.unique(acted, return_inverse=True)
        _, alike = np.unique([acted, self._cases.predictions.cell[rows]], axis=1, return_inverse=True)

        def sums(groups: Ints, amounts: Floats) -> Floats:
            return np.bincount(groups, amounts).astype(np.float64)[groups]

        # With one more label at the usual rate of its class, so that a tiny cohort gets no wild weight.
        usual = ratio(sums(of_class, due), sums(of_class, labelled), 1.0)
        return (sums(alike, due) + usual) / (sums(alike, labelled) + 1)

    def kept(self, rows: Rows) -> Floats:
        """The weight, up to 1, that the report's estimates give each case."""
        return self._by_version(rows, lambda version, own: self._allowances(version, own).weight)

    def _by_version(self, rows: Rows, of_cases: Callable[[str, Rows], Floats | Ints]) -> Floats:
        result, codes = np.empty(len(rows)), self._cases.predictions.version[rows]
        for code in np.unique(codes).tolist():
            result[codes == code] = of_cases(self._codes.names[code], rows[codes == code])
        return result

    def silence_says_nothing(self, version: str, rows: Rows) -> Mask:
        return np.asarray((self._cases.label[rows] == SILENT) & self._allowances(version, rows).unobserved)

    def _allowances(self, version: str, rows: Rows) -> Allowances:
        source, none = self._snapshot.source(version), np.zeros(len(rows))
        if source.trust is None or self._metric.basis != "labels" or not len(rows):
            return Allowances(none.astype(np.bool_), none, none + 1)
        one_class = needs_of(self._metric, source.history.labelling) == "one class" and not source.shadowing
        slots, acted = np.full(len(rows), self._slot), self._acted(version, rows)
        return source.trust.allowances(
            self.buckets(rows), slots, acted, self._cases.label[rows], one_class=one_class
        )

    def _acted(self, version: str, rows: Rows) -> Ints:
        """The class that was acted on: the version's own, or that of the one it shadows."""
        if not (self._metric.counts or self._metric.ranks):
            return np.full(len(rows), ANY_CLASS)
        acted = self._cases.predictions.predicted[rows].astype(np.int64)
        for shadowing in self._snapshot.source(version).shadowing:
            theirs = np.full(len(rows), ANY_CLASS)
            paired, partners = self.partners(rows, shadowing.served)
            theirs[paired] = self._cases.predictions.predicted[partners]
            acted = np.where(within(shadowing.spans, self.buckets(rows)), theirs, acted)
        return acted

    def partners(self, rows: Rows, version: str) -> tuple[Rows, Rows]:
        """Which of the rows have an id that the version scored too, and its cases of them."""
        facts = self._cases.predictions
        theirs = np.flatnonzero(facts.version == self._codes.of(version))
        paired, found = Histories(facts[theirs]).find(facts[rows])
        return paired, theirs[found]

    def buckets(self, rows: Rows) -> Ints:
        size = self._snapshot.frame.bucket
        return self._cases.predictions.time[rows] // size * size
