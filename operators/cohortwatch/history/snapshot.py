"""A ledger as seen at one time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from cohortwatch.aggregates.ledger import ARCHIVE, CaseCounts, Ints, Ledger, ValueCounts
from cohortwatch.history.counts import NO_CASES, NO_VALUES, History, pooled
from cohortwatch.history.coverage import coverage_of
from cohortwatch.history.frame import Frame, frame_of
from cohortwatch.history.lateness import lateness_of
from cohortwatch.history.lineage import Version, accompanied, lineage_of
from cohortwatch.history.outcomes import Labelling
from cohortwatch.history.readings import Source
from cohortwatch.history.silence import Silence, silence_of, without_any_label
from cohortwatch.history.trust import Trust
from cohortwatch.memo import remembered
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.metrics import Metric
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
        self.monitor, self.ledger, self.as_of = monitor, ledger, as_of
        frame = frame_of(monitor, ledger, as_of, labels_complete)
        self.frame = frame if cutoff is None else replace(frame, cutoff=cutoff)
        histories = {name: history for name in ledger.cases if len((history := self._history(name)).buckets)}
        challengers = {rule.challenger for rule in monitor.comparisons if rule.challenger}
        self.versions = {each.name: each for each in lineage_of(histories, ledger.pairs, challengers)}
        self._measured_since = tuple(ledger.measured_since.items())
        self.newest = max((history.end for history in histories.values()), default=ARCHIVE)

    def is_live(self, name: str) -> bool:
        """By the newest decision rather than the clock, so that a dead feed resolves no finding."""
        return self.versions[name].history.end >= self.newest - self.monitor.retention_us

    def source(self, name: str) -> Source:
        """All the cases of a version, which may have none."""
        if (version := self.versions.get(name)) is None:
            return Source(name, self._history(name), (), None)
        return Source(name, version.history, version.shadowing, self._trusts[name], self._measured_since)

    @cached_property
    def served(self) -> list[Source]:
        """The cases that were acted on, each once."""
        return [
            Source(each.name, each.served, (), self._trusts[each.name], self._measured_since)
            for each in self._serving
        ]

    def counted_since(self, metric: Metric | None = None) -> Ints:
        """By slot: ARCHIVE, unless the cohort or the metric was added to a live monitor."""
        since = np.full(self.monitor.cohort_slots.size, ARCHIVE)
        since[list(self.ledger.counted_since)] = list(self.ledger.counted_since.values())
        measured = self.ledger.measured_since.get(metric.name, ARCHIVE) if metric else ARCHIVE
        return np.asarray(np.maximum(since, measured))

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
        return silence_of(self._mature_served, self.monitor.cohort_slots, lateness)

    @cached_property
    def _serving(self) -> list[Version]:
        return [version for version in self.versions.values() if len(version.served.buckets)]

    @cached_property
    def _mature_served(self) -> History:
        return pooled([version.served.mature for version in self._serving])

    @cached_property
    def _trusts(self) -> dict[str, Trust | None]:
        if not self.versions:
            return {}
        if self.monitor.default_label is not None:
            return {
                name: without_any_label(version.history.mature, self._mature_served) or self.silence
                for name, version in self.versions.items()
            }
        whole = coverage_of(self._mature_served, self.monitor.cohort_slots, None)
        if len(self._serving) == 1:
            return dict.fromkeys(self.versions, whole)
        usual = whole.chances if whole else None
        return {
            name: whole
            if version.shadowing
            else coverage_of(version.history.mature, self.monitor.cohort_slots, usual)
            for name, version in self.versions.items()
        }

    def _history(self, name: str) -> History:
        values = [self.ledger.values.get((measure, name), NO_VALUES) for measure in self.monitor.measures]
        return _history(self.monitor, self.ledger.cases.get(name, NO_CASES), values, self.frame)


@remembered
def _history(monitor: Monitor, cases: CaseCounts, values: Sequence[ValueCounts], frame: Frame) -> History:
    default = monitor.default_label
    default_class = None if default is None else 0 if monitor.task == "numeric" else int(default)
    labelling = Labelling(monitor.class_count, default_class, monitor.labels.missing == "at_random")
    by_measure = dict(zip(monitor.measures, values, strict=True))
    return History(cases, by_measure, monitor.cohort_slots.size, labelling, frame)
