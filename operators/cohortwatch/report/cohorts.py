"""One version's cohorts: their denominators, and each metric with its two intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.ledger import ARCHIVE, PASSED_OVER, SILENT, Ints
from cohortwatch.confidence.box import Histograms, box_level
from cohortwatch.confidence.wealth import Floats
from cohortwatch.history.clusters import WindowDispersion, dispersion_in
from cohortwatch.history.counts import History
from cohortwatch.history.dispersion import widening
from cohortwatch.history.readings import Readings, Source, readings_of
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.history.tally import Tally
from cohortwatch.instants import to_datetime
from cohortwatch.memo import remembered
from cohortwatch.monitor.cohorts import OTHER, UNKNOWN
from cohortwatch.monitor.metrics import ACCURACY, Metric
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.caps import CappedCases
from cohortwatch.report.model import Capped, Cohort, CohortReport, Rate
from cohortwatch.report.rates import box_histograms, rate_columns


def is_declared(cohort: Cohort) -> bool:
    """Such a cohort is listed even when it has no cases."""
    return len(cohort) <= 1 and not {OTHER, UNKNOWN} & set(cohort.values())


def dispersions_of(snapshot: Snapshot, metrics: Sequence[Metric]) -> dict[str, list[WindowDispersion]]:
    """By version and metric."""
    in_time = _between_periods(snapshot, metrics)
    return {
        source.version: [
            dispersion_in(snapshot, source if metric.basis == "predictions" else source.mature, metric, each)
            for metric, each in zip(metrics, in_time, strict=True)
        ]
        for source in map(snapshot.source, snapshot.versions)
    }


def _between_periods(snapshot: Snapshot, metrics: Sequence[Metric]) -> list[Floats]:
    """By metric and slot. Rings belong to the traffic, so a new version learns of them from those before."""
    if not snapshot.served:
        return []
    frame = snapshot.frame
    mature = [source.mature for source in snapshot.served]
    finished = [source.between(ARCHIVE, snapshot.newest - frame.bucket) for source in snapshot.served]
    return [
        _dispersion(finished, metric, False)
        if metric.basis == "predictions"
        else _dispersion(mature, metric, snapshot.newest > frame.cutoff)
        for metric in metrics
    ]


@remembered
def _dispersion(sources: Sequence[Source], metric: Metric, running_on: bool) -> Floats:
    history = readings_of(sources, metric).fair
    if not len(history.buckets):
        return np.ones(history.slots)
    tally = history.tally(metric, history.edges)
    exact = widening(*tally.plain_moments, history.buckets, running_on=running_on)
    # Rounded, so that the intervals of versions that have not changed can be kept.
    return np.asarray(np.round(exact, 1))


@remembered
def cohort_reports(
    monitor: Monitor,
    metrics: Sequence[Metric],
    source: Source,
    dispersions: Sequence[WindowDispersion],
    since: Ints,
    caps: Sequence[CappedCases],
) -> list[CohortReport]:
    history = source.history
    mature = _denominators(readings_of([source.mature._replace(weighted=())], ACCURACY).observed)
    pending = (history.sizes - history.mature.sizes).astype(np.int64).tolist()
    rates = _rates(monitor.alpha, metrics, source, dispersions)
    reports = []
    for slot, (cohort, waiting, counts) in enumerate(
        zip(monitor.cohort_slots.names, pending, mature, strict=True)
    ):
        labelled, missing, passed_over, defaulted, *confusion = counts
        if waiting or labelled or missing or passed_over or is_declared(cohort):
            tn, fn, fp, tp = confusion if monitor.task == "binary" else [None] * 4
            reports.append(
                CohortReport(
                    version=source.version,
                    cohort=cohort,
                    since=to_datetime(since[slot]) if since[slot] else None,
                    eligible=labelled + missing + passed_over + waiting,
                    mature=labelled,
                    unobserved=missing + passed_over + waiting,
                    pending=waiting,
                    missing=missing,
                    passed_over=passed_over,
                    defaulted=defaulted,
                    true_positives=tp,
                    false_negatives=fn,
                    false_positives=fp,
                    true_negatives=tn,
                    metrics={name: by_slot[slot] for name, by_slot in rates.items()},
                    capped={name: Capped(cases=int(met[slot]), of=int(of[slot])) for name, met, of in caps},
                )
            )
    return reports


@remembered
def _denominators(mature: History) -> list[list[int]]:
    """For each slot: mature, missing, passed over, defaulted, and the confusion matrix of classes 0 and 1."""
    slot, outcome, count = mature.outcomes()
    predicted, code = np.divmod(outcome, len(mature.labelling.codes))
    label = mature.labelling.resolved[code]
    selections = [label >= 0, mature.labelling.lacking[code], label == PASSED_OVER]
    selections += [(label >= 0) & (mature.labelling.codes[code] == SILENT)]
    selections += [(predicted == p) & (label == y) for p in (0, 1) for y in (0, 1)]
    sums = np.stack([np.bincount(slot, count * chosen, mature.slots) for chosen in selections], axis=1)
    rows: list[list[int]] = sums.astype(np.int64).tolist()
    return rows


class _Coordinates(NamedTuple):
    """One metric's part of the box: a coordinate for each slot."""

    tallies: Readings[Tally]
    labelled: Histograms
    worst: Histograms


def _rates(
    alpha: float, metrics: Sequence[Metric], source: Source, dispersions: Sequence[WindowDispersion]
) -> dict[str, list[Rate]]:
    parts = [_coordinates(source if m.basis == "predictions" else source.mature, m) for m in metrics]
    size = len(metrics) * source.history.slots
    level = box_level(alpha, size, [_least_wealth(part.labelled) for part in parts])
    at_worst = box_level(alpha, size, [_least_wealth(part.worst) for part in parts])
    return {
        metric.name: _rates_of(metric, part, dispersion.of(part.tallies.observed.count), level, at_worst)
        for metric, part, dispersion in zip(metrics, parts, dispersions, strict=True)
    }


@remembered
def _coordinates(source: Source, metric: Metric) -> _Coordinates:
    return _Coordinates(*box_histograms(metric, readings_of([source], metric)))


_least_wealth = remembered(Histograms.least_wealth)
_edges = remembered(Histograms.edges)


@remembered
def _rates_of(
    metric: Metric, part: _Coordinates, dispersion: Floats, level: float, at_worst: float
) -> list[Rate]:
    labelled = _edges(part.labelled.scaled(1 / dispersion), level)
    worst = _edges(part.worst.scaled(1 / dispersion), at_worst)
    return rate_columns(metric, part.tallies, labelled, worst, dispersion).rates()
