"""The cases behind a finding, one by one, as the report's counts hold them."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from cohortwatch.aggregates.declarations import Cases
from cohortwatch.aggregates.ledger import ARCHIVE, AWAITED, SILENT, UNOBSERVED
from cohortwatch.confidence.wealth import Floats
from cohortwatch.errors import BadInput
from cohortwatch.explanation.standing import Standing
from cohortwatch.explanation.values import among_the_lowest, labels_by_age, values_of
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.lineage import within
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.instants import from_datetime
from cohortwatch.mapping.facts import Rows, VersionCodes
from cohortwatch.mapping.texts import Mask
from cohortwatch.monitor.metrics import SCORE_DISTRIBUTION, SHARE_OF_CASES, Metric, catalogue
from cohortwatch.report.model import Comparison, Finding, Reference, VersionCounts


@dataclass(frozen=True, eq=False)
class Behind:
    """The cases of a finding's cohort, versions and window, in its denominator or not."""

    metric: Metric
    tolerated: float | None  # the harm of the budget or the reference
    reweighted: bool  # labels are uneven, and not by design
    cases: Cases
    value: Floats  # what each adds to the numerator, for a weight of 1; NaN outside the denominator
    harm: Floats  # the same from 0 to 1, and higher in the direction of the finding
    weight: Floats  # what it adds to the denominator
    stands_for: Floats  # the cases that each is taken for in an estimate, beyond its weight

    def __getitem__(self, rows: Rows) -> "Behind":
        columns = ("cases", "value", "harm", "weight", "stands_for")
        return replace(self, **{name: getattr(self, name)[rows] for name in columns})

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
        metrics = {each.name: each for each in chain([SHARE_OF_CASES], *catalogue(monitor).values())}
        if finding.metric not in metrics or finding.cohort not in monitor.cohort_slots.names:
            raise BadInput(f"finding {finding.id} is about a metric or a cohort that the monitor file lacks")
        if finding.basis == "forecast":
            raise BadInput(
                f"finding {finding.id} is a forecast from scores: it has no cases until labels come"
            )
        self._metric, self._slot = metrics[finding.metric], monitor.cohort_slots.names.index(finding.cohort)
        self._standing = Standing(snapshot, cases, codes, self._metric, self._slot)

    def of_a_rule(self) -> Behind:
        finding, reference = self._finding, self._finding.reference
        # One that was stored in format 1 lists no versions.
        parts = [self._of_version(each) for each in finding.versions] or [self._of_version(finding)]
        rows, value = map(np.concatenate, zip(*parts, strict=True))
        level = _rate(reference) if reference else finding.limit or 0
        return self._behind(rows, value, level, rising=_rate(finding) > level)

    def of_a_comparison(self, comparison: Comparison) -> Behind:
        """A case of a pair is worth the challenger's gain on it. Without pairs, its cases stand alone."""
        metric, challenger, incumbent = self._metric, comparison.challenger, comparison.incumbent
        if comparison.design == "split" or metric.ranks or metric.weight_of_zero != 1:
            rows = self._in_view(challenger)
            return self._behind(rows, self._values(challenger, rows), None, rising=metric.better == "lower")
        theirs = self._in_view(incumbent)
        paired, rows = self._standing.partners(theirs, challenger)
        more = self._values(challenger, rows) - self._values(incumbent, theirs[paired])
        gain = more if metric.better == "higher" else -more
        return self._behind(rows, gain, 0, rising=False, ends=(-metric.span, metric.span))

    def _behind(
        self,
        rows: Rows,
        value: Floats,
        level: float | None,
        *,
        rising: bool,
        ends: tuple[float, float] | None = None,
    ) -> Behind:
        low, high = ends or (self._metric.low, self._metric.high)
        best, worst = (low, high) if rising else (high, low)
        cases, kept = self._cases[rows], self._standing.kept(rows)
        reweighted = bool(((kept > 0) & (kept < 1)).any())
        stands_for = np.where(kept > 0, self._standing.per_label(rows) if reweighted else 1.0, 0.0)
        return Behind(
            metric=self._metric,
            tolerated=None if level is None else (level - best) / (worst - best),
            reweighted=reweighted,
            cases=cases,
            value=value,
            harm=(value - best) / (worst - best),
            weight=self._weights(rows, value),
            stands_for=stands_for if self._metric.weighted else stands_for * self._standing.per_draw(rows),
        )

    def _of_version(self, counts: VersionCounts | Finding) -> tuple[Rows, Floats]:
        """All its cases if the finding counts so many, and otherwise those that were acted on."""
        everything = self._in_view(counts.version)
        served, buckets = np.ones(len(everything), np.bool_), self._standing.buckets(everything)
        for shadowing in self._snapshot.source(counts.version).shadowing:
            # In the bucket in which it took over, it served the ids that the other did not score.
            alone = np.ones(len(everything), np.bool_)
            alone[self._standing.partners(everything, shadowing.served)[0]] = False
            served &= ~within(shadowing.spans, buckets) | (alone & (buckets == shadowing.handover))
        # A shadow's own finding is about cases of which none was acted on.
        for rows in (everything, everything[served]) if served.any() else (everything,):
            value = self._values(counts.version, rows)
            if self._metric is SCORE_DISTRIBUTION:
                value = among_the_lowest(self._cases.predictions.score[rows], round(counts.numerator))
            if np.isclose(self._weights(rows, value)[~np.isnan(value)].sum(), counts.denominator):
                break
        return rows, value

    def _in_view(self, version: str) -> Rows:
        facts, window = self._cases.predictions, self._finding.window
        start = from_datetime(window.start) if window.start else ARCHIVE
        end = from_datetime(window.end) if window.end else FOREVER
        rows = np.flatnonzero(
            (facts.version == self._codes.of(version)) & (facts.time >= start) & (facts.time < end)
        )
        slots = self._snapshot.monitor.cohort_slots.slots_of(facts.cell[rows].astype(np.uint32))
        return rows[np.any([each == self._slot for each in slots], axis=0)]

    def _values(self, version: str, rows: Rows) -> Floats:
        snapshot, cases = self._snapshot, self._cases[rows]
        label = np.where(self._standing.silence_says_nothing(version, rows), UNOBSERVED, cases.label)
        if self._finding.age:
            label = np.where(label == UNOBSERVED, label, labels_by_age(snapshot, self._finding, cases))
        else:
            label[(cases.label == SILENT) & (cases.predictions.time >= snapshot.frame.cutoff)] = AWAITED
        return values_of(
            snapshot.monitor, self._metric, cases, label, snapshot.source(version).history.labelling
        )

    def _weights(self, rows: Rows, value: Floats) -> Floats:
        if self._metric.weighted:
            amounts = self._cases.predictions.column("weight")[rows].astype(np.float64)
            return np.minimum(
                amounts, self._snapshot.monitor.predictions.weight_cap or 0
            ) * self._standing.per_draw(rows)
        return np.where(value == 0, 1, 1 / self._metric.weight_of_zero)


def _rate(counts: Finding | Reference) -> float:
    return counts.numerator / (counts.denominator or 1) if counts.estimate is None else counts.estimate
