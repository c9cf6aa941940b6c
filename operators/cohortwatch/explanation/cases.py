"""The cases behind a finding, one by one, as the report's counts hold them."""

from dataclasses import dataclass

import numpy as np

from cohortwatch.aggregates.declarations import Cases
from cohortwatch.aggregates.ledger import AWAITED, SILENT, UNOBSERVED, Ints
from cohortwatch.confidence.wealth import Floats
from cohortwatch.errors import BadInput
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.lineage import within
from cohortwatch.history.outcomes import UNLABELLED, worth_of
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.history.trust import ANY_CLASS
from cohortwatch.instants import from_datetime
from cohortwatch.join.order import Histories
from cohortwatch.mapping.facts import Rows, VersionCodes
from cohortwatch.mapping.texts import Mask
from cohortwatch.monitor.metrics import FLAG_RATE, SHARE_OF_CASES, Metric, catalogue
from cohortwatch.report.model import Comparison, Finding


@dataclass(frozen=True, eq=False)
class Behind:
    """The cases of a finding's cohort, versions and window, in its denominator or not."""

    metric: Metric
    cases: Cases
    value: Floats  # what each adds to the numerator, for a weight of 1; NaN outside the denominator
    harm: Floats  # the same from 0 to 1, and higher in the direction of the finding
    weight: Floats  # its amount, for a weighted rate
    stands_for: Floats  # 1/chance
    tolerated: float | None  # the harm of the budget or the reference

    def __getitem__(self, rows: Rows) -> "Behind":
        columns = (self.value, self.harm, self.weight, self.stands_for)
        return Behind(self.metric, self.cases[rows], *(each[rows] for each in columns), self.tolerated)  # type: ignore[call-arg, arg-type]

    @property
    def counted(self) -> Mask:
        return ~np.isnan(self.value)

    def quotient(self, rows: Mask) -> tuple[float, float]:
        """The numerator and the denominator of these cases."""
        rows = rows & self.counted
        return float(self.weight[rows] @ self.value[rows]), float(self.weight[rows].sum())


class Finder:
    def __init__(self, snapshot: Snapshot, cases: Cases, codes: VersionCodes, finding: Finding) -> None:
        """`cases` are all those behind the snapshot, by id."""
        monitor = snapshot.monitor
        self._snapshot, self._cases, self._codes, self._finding = snapshot, cases, codes, finding
        metrics = [
            FLAG_RATE,
            SHARE_OF_CASES,
            *(each for named in catalogue(monitor).values() for each in named),
        ]
        metric = next((each for each in metrics if each.name == finding.metric), None)
        if metric is None or finding.cohort not in monitor.cohort_slots.names:
            raise BadInput(f"finding {finding.id} is about a metric or a cohort that the monitor file lacks")
        self._metric, self._slot = metric, monitor.cohort_slots.names.index(finding.cohort)

    def of_a_rule(self) -> Behind:
        finding, metric = self._finding, self._metric
        parts = [self._of_version(each.version, each.denominator) for each in finding.versions]
        rows, value = (np.concatenate(columns) for columns in zip(*parts, strict=True))
        reference = finding.reference
        level = reference.estimate if reference else finding.limit
        if level is None and reference:
            level = reference.numerator / max(reference.denominator, 1)
        rate = (
            finding.numerator / max(finding.denominator, 1) if finding.estimate is None else finding.estimate
        )
        return self._behind(
            rows, value, rising=rate > (level or 0), level=level, span=(metric.low, metric.high)
        )

    def of_a_comparison(self, comparison: Comparison) -> Behind:
        """A case of a pair is worth the challenger's gain on it. A canary's cases stand alone."""
        metric, higher_is_better = self._metric, self._metric.better == "higher"
        rows = self._in_view(comparison.challenger)
        if comparison.design == "split":
            value = self._values(comparison.challenger, rows)
            return self._behind(
                rows, value, rising=not higher_is_better, level=None, span=(metric.low, metric.high)
            )
        theirs = self._in_view(comparison.incumbent)
        paired, rows = self._partners(theirs, comparison.challenger)
        gain = self._values(comparison.challenger, rows) - self._values(comparison.incumbent, theirs[paired])
        gain = gain if higher_is_better else -gain
        return self._behind(rows, gain, rising=False, level=0, span=(-metric.span, metric.span))

    def _behind(
        self, rows: Rows, value: Floats, *, rising: bool, level: float | None, span: tuple[float, float]
    ) -> Behind:
        cases, source, (low, high) = self._cases[rows], self._snapshot.monitor.predictions, span
        best, worst = (low, high) if rising else (high, low)
        weight, stands_for = np.ones(len(rows)), np.ones(len(rows))
        if self._metric.weighted:
            weight = np.minimum(cases.predictions.column("weight").astype(np.float64), source.weight_cap or 0)
        if self._metric.basis == "labels" and (chance := cases.predictions.chance) is not None:
            np.divide(1, chance, out=stands_for, where=chance > 0)
        tolerated = None if level is None else (level - best) / (worst - best)
        return Behind(
            self._metric, cases, value, (value - best) / (worst - best), weight, stands_for, tolerated
        )

    def _of_version(self, version: str, denominator: float) -> tuple[Rows, Floats]:
        """All its cases if the finding counts so many, and otherwise those that were acted on."""
        rows = self._in_view(version)
        value = self._values(version, rows)
        weight = self._behind(rows, value, rising=True, level=None, span=(0, 1)).weight
        if self._metric is not SHARE_OF_CASES and np.isclose(weight[~np.isnan(value)].sum(), denominator):
            return rows, value
        served, buckets = np.ones(len(rows), np.bool_), self._buckets(rows)
        for shadowing in self._snapshot.source(version).shadowing:
            # In the bucket in which it took over, it served the ids that the other did not score.
            alone = np.ones(len(rows), np.bool_)
            alone[self._partners(rows, shadowing.served)[0]] = False
            served &= ~within(shadowing.spans, buckets) | (alone & (buckets == shadowing.handover))
        return rows[served], value[served]

    def _in_view(self, version: str) -> Rows:
        facts, window = self._cases.predictions, self._finding.window
        start, end = (
            from_datetime(at) if at else wide for at, wide in ((window.start, 0), (window.end, FOREVER))
        )
        rows = np.flatnonzero(
            (facts.version == self._codes.of(version)) & (facts.time >= start) & (facts.time < end)
        )
        slots = self._snapshot.monitor.cohort_slots.slots_of(facts.cell[rows].astype(np.uint32))
        return rows[np.any([each == self._slot for each in slots], axis=0)]

    def _values(self, version: str, rows: Rows) -> Floats:
        monitor, metric, cases = self._snapshot.monitor, self._metric, self._cases[rows]
        labelling = self._snapshot.source(version).history.labelling
        label = np.where(self._silence_says_nothing(version, rows), UNOBSERVED, cases.label)
        label[(cases.label == SILENT) & (cases.predictions.time >= self._snapshot.frame.cutoff)] = AWAITED
        value = worth_of(metric, labelling).value[cases.predictions.predicted, label + UNLABELLED]
        if metric.counts:
            return np.asarray(value)
        outcome = np.where(label >= 0, cases.value.astype(np.float64), monitor.default_label or 0)
        scaled = monitor.measures[metric.name].scaled(cases.predictions.score.astype(np.float64), outcome)
        return np.where(np.isnan(value), np.nan, metric.low + metric.span * scaled)

    def _silence_says_nothing(self, version: str, rows: Rows) -> Mask:
        source, cases, buckets = self._snapshot.source(version), self._cases[rows], self._buckets(rows)
        if source.trust is None or self._metric.basis != "labels" or not len(rows):
            return np.zeros(len(rows), np.bool_)
        acted = cases.predictions.predicted.astype(np.int64)
        for shadowing in source.shadowing:
            theirs = np.full(len(rows), ANY_CLASS)
            paired, partners = self._partners(rows, shadowing.served)
            theirs[paired] = self._cases.predictions.predicted[partners]
            acted = np.where(within(shadowing.spans, buckets), theirs, acted)
        if not self._metric.counts:
            acted[:] = ANY_CLASS
        slots = np.full(len(rows), self._slot)
        allowances = source.trust.allowances(buckets, slots, acted, cases.label, one_class=False)
        return np.asarray((cases.label == SILENT) & allowances.unobserved)

    def _partners(self, rows: Rows, version: str) -> tuple[Rows, Rows]:
        """Which of the rows have an id that the version scored too, and its cases of them."""
        facts = self._cases.predictions
        theirs = np.flatnonzero(facts.version == self._codes.of(version))
        paired, found = Histories(facts[theirs]).find(facts[rows])
        return paired, theirs[found]

    def _buckets(self, rows: Rows) -> Ints:
        size = self._snapshot.frame.bucket
        return self._cases.predictions.time[rows] // size * size
