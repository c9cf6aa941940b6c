"""A ledger as seen at one time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from cohortwatch.aggregates.ledger import (
    ARCHIVE,
    UNOBSERVED,
    CaseCounts,
    FineCounts,
    Ints,
    Ledger,
    PairCounts,
    ValueCounts,
)
from cohortwatch.history.counts import NO_CASES, NO_PAIRS, NO_VALUES, History, pooled
from cohortwatch.history.coverage import coverage_of
from cohortwatch.history.designs import Role, Weights, design_of, labels_due, observable, role_of
from cohortwatch.history.fine_counts import NO_FINE_COUNTS, whole_since
from cohortwatch.history.frame import FOREVER, Frame, frame_of
from cohortwatch.history.lateness import lateness_of
from cohortwatch.history.lineage import Shadowing, Version, accompanied, lineage_of, served_part
from cohortwatch.history.outcomes import Labelling
from cohortwatch.history.owed import by_weight
from cohortwatch.history.readings import Source, Weighted
from cohortwatch.history.silence import Silence, silence_of, without_any_label
from cohortwatch.history.trust import Trust, Withheld, both
from cohortwatch.memo import remembered
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.metrics import ROC_AUC, Metric
from cohortwatch.monitor.spec import Monitor


class Snapshot:
    """`as_of` is None for a test set, and for a worker that is still reading history.

    `labels_complete` is the user's word that no label up to `as_of` is absent, so that the frame need not
    wait for the latest label. With a `cutoff` only earlier decisions are mature, as when looking back.
    """

    def __init__(
        self,
        monitor: Monitor,
        ledger: Ledger,
        as_of: int | None,
        labels_complete: bool,
        cutoff: int | None = None,
    ) -> None:
        self.design = design_of(monitor, ledger)
        self.monitor, self.ledger, self.as_of = monitor, self.design.ledger, as_of
        frame = frame_of(monitor, ledger, as_of, labels_complete)
        self.frame = frame if cutoff is None else replace(frame, cutoff=cutoff)
        histories = {name: h for name in ledger.cases if len((h := self._history(self.ledger, name)).buckets)}
        challengers = {rule.challenger for rule in monitor.comparisons if rule.challenger}
        unserved = self.unserved if monitor.predictions.served else {}
        self.versions = {
            each.name: each for each in lineage_of(histories, self.ledger.pairs, unserved, challengers)
        }
        self.newest = max((history.end for history in histories.values()), default=ARCHIVE)

    def is_live(self, name: str) -> bool:
        """By the newest decision rather than the clock, so that a dead feed resolves no finding."""
        return self.versions[name].history.end >= self.newest - self.monitor.retention_us

    def source(self, name: str) -> Source:
        """All the cases of a version, which may have none."""
        return self._source(name, only_served=False)

    @cached_property
    def served(self) -> list[Source]:
        """The cases that were acted on, each once."""
        return [self._source(each.name, only_served=True) for each in self._serving]

    @cached_property
    def unserved(self) -> dict[tuple[str, str], PairCounts]:
        """The pairs whose first prediction fails `served` or, without that key, was overruled by the join."""
        tables = self.ledger.aggregates.get("unserved", {})
        return {names: PairCounts(*columns.values()) for names, columns in tables.items()}

    def counted_since(self, metric: Metric | None = None) -> Ints:
        """By slot: ARCHIVE, unless the cohort or the metric was added to a live monitor."""
        since = np.full(self.monitor.cohort_slots.size, ARCHIVE)
        since[list(self.ledger.counted_since)] = list(self.ledger.counted_since.values())
        return np.asarray(np.maximum(since, self.measured_since(metric) if metric else ARCHIVE))

    def measured_since(self, metric: Metric) -> int:
        weights = self.weights_for(metric)
        return max(self._measured_since.get(metric.name, ARCHIVE), weights.since if weights else ARCHIVE)

    @cached_property
    def _measured_since(self) -> dict[str, int]:
        if ROC_AUC.name not in self.monitor.named_metrics:
            return self.ledger.measured_since
        # What is allowed for a label, or for a shadow, depends on its period.
        since = (
            whole_since(
                each.history,
                self._scores_to_rank.get(name, NO_FINE_COUNTS),
                by_period=bool(self._trusts[name] or each.shadowing),
            )
            for name, each in self.versions.items()
        )
        return self.ledger.measured_since | {ROC_AUC.name: max(since, default=ARCHIVE)}

    @property
    def _scores_to_rank(self) -> dict[str, FineCounts]:
        return self.ledger.scores if ROC_AUC.name in self.monitor.named_metrics else {}

    def weights_for(self, metric: Metric) -> Weights | None:
        role = role_of(metric)
        return self.design.weights.get(role) if role else None

    @cached_property
    def accompanied(self) -> set[str]:
        return accompanied(list(self.versions.values()))

    @cached_property
    def silence(self) -> Silence | None:
        if self.monitor.default_label is None or not self.versions:
            return None
        cases = sum(version.history.mature.sizes[EVERYONE] for version in self.versions.values())
        served_share = round(self._mature_served.sizes[EVERYONE] / max(cases, 1), 2)
        lateness = lateness_of(self.monitor, self.ledger, served_share, self.newest)
        return silence_of(observable(self._mature_served), self.monitor.cohort_slots, lateness)

    @cached_property
    def _serving(self) -> list[Version]:
        return [version for version in self.versions.values() if len(version.served.buckets)]

    @cached_property
    def _mature_served(self) -> History:
        return pooled([version.served.mature for version in self._serving])

    @cached_property
    def _trusts(self) -> dict[str, Trust | None]:
        return self._trusts_under(self.silence)

    def _trusts_under(self, silence: Trust | None) -> dict[str, Trust | None]:
        if not self.versions:
            return {}
        source, trusts = self.monitor.predictions, dict(self._coverages)
        for name, version in self.versions.items():
            if self.monitor.default_label is not None:
                mature = observable(version.history.mature), observable(self._mature_served)
                trusts[name] = both(trusts[name], without_any_label(*mature) or silence)
            # With `served`, the join has seen to it case by case.
            if source.withheld_class is not None and not source.served:
                trusts[name] = both(trusts[name], Withheld(source.withheld_class))
        return trusts

    @cached_property
    def _coverages(self) -> dict[str, Trust | None]:
        """Of the cases that could get a label, or that nothing stands for."""
        by_chance, cohorts = self.design.weights.get("labels"), self.monitor.cohort_slots
        ledger = by_chance.ledgers.weights if by_chance and not by_chance.equal else self.ledger

        def due(name: str, only_served: bool) -> History:
            return labels_due(self._cases(ledger, name, only_served)[0].mature)

        if self.monitor.default_label is not None and (self._mature_served.cases.label > UNOBSERVED).all():
            return dict.fromkeys(self.versions)
        whole = coverage_of(pooled([due(version.name, True) for version in self._serving]), cohorts, None)
        if len(self._serving) == 1:
            return dict.fromkeys(self.versions, whole)
        usual = whole.chances if whole else None
        return {
            name: whole if version.shadowing else coverage_of(due(name, False), cohorts, usual)
            for name, version in self.versions.items()
        }

    def _source(self, name: str, *, only_served: bool) -> Source:
        trust, measured_since = self._trusts.get(name), tuple(self._measured_since.items())

        def of(ledger: Ledger, trust: Trust | None) -> Source:
            return Source(name, *self._cases(ledger, name, only_served), trust, measured_since)

        weighted = []
        for role, each in self.design.weights.items():
            first, second = map(
                of, each.ledgers[:2], (trusts.get(name) for trusts in self._weighted_trusts[role])
            )
            weighted.append(Weighted.of(role, first, second, each, self.monitor.predictions.weight_cap or 1))
        scores = self._scores_to_rank.get(name, NO_FINE_COUNTS)
        return of(self.ledger, trust)._replace(weighted=tuple(weighted), scores=scores)

    @cached_property
    def _weighted_trusts(self) -> dict[Role, list[dict[str, Trust | None]]]:
        """For the weights, and for their squares."""

        def served(ledger: Ledger, since: int) -> History:
            parts = (self._cases(ledger, version.name, True)[0].mature for version in self._serving)
            return observable(pooled([part.between(since, FOREVER) for part in parts]))

        trusts = dict.fromkeys(self.design.weights, [self._trusts] * 2)
        for role, each in self.design.weights.items():
            if self.silence:
                sums = [served(ledger, each.since) for ledger in (self.ledger, *each.ledgers[:2])]
                trusts[role] = list(
                    map(self._trusts_under, by_weight(self.silence, self.monitor.cohort_slots, *sums))
                )
        return trusts

    def _cases(self, ledger: Ledger, name: str, only_served: bool) -> tuple[History, tuple[Shadowing, ...]]:
        """A version's cases and what they shadow, in the plain ledger or a weighted one."""
        version = self.versions.get(name)
        if version is None:
            return self._history(ledger, name), ()
        if ledger is self.ledger:
            return (version.served, ()) if only_served else (version.history, version.shadowing)
        history = self._history(ledger, name)
        shadowing = tuple(
            each._replace(pairs=ledger.pairs.get((name, each.served), NO_PAIRS)) for each in version.shadowing
        )
        return (served_part(history, shadowing), ()) if only_served else (history, shadowing)

    def _history(self, ledger: Ledger, name: str) -> History:
        values = [ledger.values.get((measure, name), NO_VALUES) for measure in self.monitor.measures]
        return _history(self.monitor, ledger.cases.get(name, NO_CASES), values, self._labelling, self.frame)

    @cached_property
    def _labelling(self) -> Labelling:
        monitor, default = self.monitor, self.monitor.default_label
        default_class = None if default is None else 0 if monitor.task == "numeric" else int(default)
        # Cases that the design hides are not like the rest, whatever is said of missing labels.
        at_random = monitor.labels.missing == "at_random" and not self.design.hides_cases
        return Labelling(monitor.class_count, default_class, at_random)


@remembered
def _history(
    monitor: Monitor, cases: CaseCounts, values: Sequence[ValueCounts], labelling: Labelling, frame: Frame
) -> History:
    by_measure = dict(zip(monitor.measures, values, strict=True))
    return History(cases, by_measure, monitor.cohort_slots.size, labelling, frame)
