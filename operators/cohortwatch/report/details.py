"""The counts behind a report, from which rates over any window are worked out when somebody asks.

An evaluation has these readings anyway, so keeping them costs it nothing. Readers run beside the next
evaluation, and a `History` remembers its last tally, so each reader narrows or copies one before using it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.ledger import ARCHIVE
from cohortwatch.confidence.box import Histograms, box_level
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.history.clusters import WindowDispersion
from cohortwatch.history.counts import History
from cohortwatch.history.frame import FOREVER, Frame
from cohortwatch.history.readings import Readings, readings_of
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.history.tally import Tally
from cohortwatch.instants import DAY, from_datetime
from cohortwatch.monitor.cohorts import Cohorts
from cohortwatch.monitor.metrics import Metric
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.model import Cohort, Rate, Window
from cohortwatch.report.rates import box_histograms, quotient_columns, rate_columns
from cohortwatch.report.score_bands import ScoreBands, score_bands
from cohortwatch.report.words import window_of


class Measured(NamedTuple):
    metric: Metric
    end: int  # of the decisions that it covers: the frame's, or the newest if it needs no label
    dispersions: dict[str, WindowDispersion]  # by version
    readings: dict[str, Readings[History]]


class Band(NamedTuple):
    """One cohort's cases between two scores. An open end, or what is undefined, is None."""

    low: float | None
    high: float | None
    earlier: int
    recent: int
    labelled: int
    earlier_share: float | None
    recent_share: float | None
    mean_score: float | None
    positive_share: float | None


@dataclass(frozen=True, eq=False)
class Details:
    monitor: Monitor
    frame: Frame
    measured: dict[str, Measured]  # by the metric's name
    scores: dict[str, ScoreBands]  # of the live versions that have any

    def slots(self, cohorts: Sequence[Cohort]) -> list[int]:
        slots = _slots_by_cohort(self.monitor.cohort_slots)
        return [slots[tuple(cohort.items())] for cohort in cohorts]

    def last(self, days: int, metric: str) -> Window:
        """Begins earlier where a bucket would otherwise be cut."""
        end, bucket = self.measured[metric].end, self.frame.bucket
        start = self.frame.rolled(np.array([(end - days * DAY) // bucket * bucket]))
        return window_of(int(start[0]), end)

    def bands(self, version: str, cohort: Cohort) -> list[Band]:
        scores, (slot,) = self.scores[version], self.slots([cohort])
        earlier, recent, labelled = (each[slot] for each in (scores.earlier, scores.recent, scores.labelled))
        shares = [ratio(cases, cases.sum(), np.nan) for cases in (earlier, recent)]
        fractions = np.stack([*shares, scores.mean_score[slot], scores.positive_share[slot]])
        edges = [None, *scores.edges.tolist(), None]
        counts = np.rint([earlier, recent, labelled]).astype(np.int64).tolist()
        defined = np.where(np.isnan(fractions), np.array(None), fractions).tolist()
        return list(map(Band._make, zip(edges[:-1], edges[1:], *counts, *defined, strict=True)))

    def estimates(self, metric: str, version: str, window: Window) -> tuple[Floats, Floats]:
        """For every slot, and quickly: the cases in the denominator, and the estimate or NaN."""
        of, _, _, by_version = self.measured[metric]
        observed, fair, _ = by_version[version].map(
            lambda history: history.copy().totals(of, *_edges(window))
        )
        share = np.where(fair.says_something, ratio(fair.total, fair.count), np.nan)
        cases = (
            fair.effective_cases if observed.amounts else np.array(quotient_columns(of, observed)[1], float)
        )
        return cases, of.low + of.span * share


class Selection:
    """Some cohorts, for one reader. Finding their rows is the slow part, and serves every metric."""

    def __init__(self, details: Details, cohorts: Sequence[Cohort]) -> None:
        self.details, self.cohorts = details, cohorts
        self._slots = details.slots(cohorts)
        self._narrowed = cache(lambda history: history.only(self._slots))

    def readings(self, metric: str, version: str) -> Readings[History]:
        return self.details.measured[metric].readings[version].map(self._narrowed)

    def dispersion(self, metric: str, version: str) -> WindowDispersion:
        return self.details.measured[metric].dispersions[version].at(self._slots)

    def rates(self, metric: str, parts: Sequence[tuple[str, Window]]) -> list[list[Rate]]:
        """By version and window, then by cohort. The intervals of one version and window hold together."""
        monitor, of = self.details.monitor, self.details.measured[metric].metric
        tallies, *histograms = zip(
            *(box_histograms(of, self._during(metric, *part)) for part in parts), strict=True
        )
        dispersion = np.concatenate(
            [
                self.dispersion(metric, version).of(own.observed.count)
                for (version, _), own in zip(parts, tallies, strict=True)
            ]
        )
        level = box_level(monitor.alpha, len(self.details.measured) * monitor.cohort_slots.size)
        labelled, worst = (Histograms.joined(each).scaled(1 / dispersion).edges(level) for each in histograms)
        joined = Readings(*map(Tally.joined, zip(*tallies, strict=True)))
        rates, size = rate_columns(of, joined, labelled, worst, dispersion).rates(), len(self._slots)
        return [rates[first : first + size] for first in range(0, len(rates), size)]

    def _during(self, metric: str, version: str, window: Window) -> Readings[History]:
        start, end = _edges(window)
        return self.readings(metric, version).map(
            lambda history: history.where(lambda bucket: (bucket >= start) & (bucket < end))
        )


def details_of(
    snapshot: Snapshot, metrics: Sequence[Metric], dispersions: dict[str, list[WindowDispersion]]
) -> Details:
    sources, measured = [snapshot.source(name) for name in snapshot.versions], {}
    for number, metric in enumerate(metrics if sources else ()):
        pending_too = metric.basis == "predictions"
        readings = {s.version: readings_of([s if pending_too else s.mature], metric) for s in sources}
        end = max(snapshot.newest, snapshot.frame.cutoff) if pending_too else snapshot.frame.cutoff
        by_version = {name: each[number] for name, each in dispersions.items()}
        measured[metric.name] = Measured(metric, end, by_version, readings)
    live = filter(snapshot.is_live, snapshot.versions)
    scores = {name: bands for name in live if (bands := score_bands(snapshot, name))}
    return Details(snapshot.monitor, snapshot.frame, measured, scores)


@lru_cache(maxsize=64)
def _slots_by_cohort(cohorts: Cohorts) -> dict[tuple[tuple[str, str], ...], int]:
    return {tuple(cohort.items()): slot for slot, cohort in enumerate(cohorts.names)}


def _edges(window: Window) -> tuple[int, int]:
    start, end = window.start, window.end
    return from_datetime(start) if start else ARCHIVE, from_datetime(end) if end else FOREVER
