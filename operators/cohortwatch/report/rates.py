"""One version's cohorts: their denominators, and each metric with its two intervals."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from cohortwatch.confidence.box import Histograms, Interval, box_level
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.counts.ledger import ARCHIVE, SILENT
from cohortwatch.decisions.frame import FOREVER
from cohortwatch.decisions.history import History, Tally
from cohortwatch.decisions.memo import Memo, fingerprint
from cohortwatch.monitor.cohorts import OTHER, UNKNOWN
from cohortwatch.monitor.metrics import Metric
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.model import Cohort, CohortReport, Rate

Column = list[float | None]


def cohort_reports(
    monitor: Monitor, metrics: Sequence[Metric], history: History, memo: Memo
) -> list[CohortReport]:
    cutoff = history.frame.cutoff
    mature = memo.get(("outcomes", history.mature_key), partial(_denominators, history, cutoff))
    slot, _, count = history.outcomes(cutoff, FOREVER)
    pending = np.bincount(slot, count, history.slots).astype(np.int64).tolist()
    rates = _rates(monitor.alpha, metrics, history, memo)
    memo.turn()

    reports = []
    for slot_number, (cohort, waiting, counts) in enumerate(
        zip(monitor.cohort_slots.names, pending, mature, strict=True)
    ):
        labelled, missing, defaulted, *confusion = counts
        if waiting or labelled or missing or is_declared(cohort):
            tn, fn, fp, tp = confusion if monitor.task == "binary" else [None] * 4
            reports.append(
                CohortReport(
                    version=history.version,
                    cohort=cohort,
                    eligible=labelled + missing + waiting,
                    mature=labelled,
                    unobserved=missing + waiting,
                    pending=waiting,
                    missing=missing,
                    defaulted=defaulted,
                    true_positives=tp,
                    false_negatives=fn,
                    false_positives=fp,
                    true_negatives=tn,
                    metrics={name: by_slot[slot_number] for name, by_slot in rates.items()},
                )
            )
    return reports


def rate_columns(
    metric: Metric, tally: Tally, labelled: Interval, worst: Interval
) -> tuple[list[int | float], list[int], Column, Column, Column, Column, Column]:
    """The fields of a `Rate` in their order, on the metric's own scale. Without a denominator, None."""

    def column(values: Floats) -> Column:
        scaled = (metric.low + metric.span * values).tolist()
        return [value if count else None for value, count in zip(scaled, counts, strict=True)]

    counts = tally.count.astype(np.int64).tolist()
    numerator = metric.low * tally.count + metric.span * tally.total
    return (
        (numerator.astype(np.int64) if metric.counts else numerator).tolist(),
        counts,
        column(ratio(tally.total, tally.count)),
        column(labelled[0]),
        column(labelled[1]),
        column(np.minimum(worst[0], labelled[0])),
        column(np.maximum(worst[1], labelled[1])),
    )


def rates_from(metric: Metric, tally: Tally, labelled: Interval, worst: Interval) -> list[Rate]:
    return [
        Rate(numerator=k, denominator=n, estimate=e, lower=a, upper=b, worst_lower=c, worst_upper=d)
        for k, n, e, a, b, c, d in zip(*rate_columns(metric, tally, labelled, worst), strict=True)
    ]


def is_declared(cohort: Cohort) -> bool:
    """Such a cohort is listed even when it has no cases."""
    return len(cohort) <= 1 and not {OTHER, UNKNOWN} & set(cohort.values())


def _denominators(history: History, cutoff: int) -> list[list[int]]:
    """For each slot: mature, missing, defaulted, and the confusion matrix of classes 0 and 1."""
    slot, outcome, count = history.outcomes(ARCHIVE, cutoff)
    predicted, code = np.divmod(outcome, len(history.labelling.codes))
    label = history.labelling.resolved[code]
    selections = [label >= 0, label < 0, (label >= 0) & (history.labelling.codes[code] == SILENT)]
    selections += [(predicted == p) & (label == y) for p in (0, 1) for y in (0, 1)]
    sums = np.stack([np.bincount(slot, count * chosen, history.slots) for chosen in selections], axis=1)
    rows: list[list[int]] = sums.astype(np.int64).tolist()
    return rows


class _Coordinates:
    """One metric's part of the box: a coordinate for each slot."""

    def __init__(self, metric: Metric, tally: Tally, histograms: tuple[Histograms, Histograms]) -> None:
        self.metric, self.tally = metric, tally
        self.labelled, self.worst = histograms
        self.complete = not tally.could_count.any()
        self.least = self.labelled.least_wealth()
        self.least_at_worst = self.least if self.complete else self.worst.least_wealth()

    def rates(self, level: float, level_at_worst: float) -> list[Rate]:
        labelled = self.labelled.edges(level)
        worst = labelled if self.complete and level == level_at_worst else self.worst.edges(level_at_worst)
        return rates_from(self.metric, self.tally, labelled, worst)


def _rates(alpha: float, metrics: Sequence[Metric], history: History, memo: Memo) -> dict[str, list[Rate]]:
    def summed(metric: Metric, end: int) -> tuple[bytes, Tally, tuple[Histograms, Histograms]]:
        tally = history.totals(metric, ARCHIVE, end)
        labelled, worst = history.histograms(metric, tally, ARCHIVE, end)
        return fingerprint(labelled.low, worst.low, worst.high), tally, (labelled, worst)

    parts = {}
    for metric in metrics:
        end, pending_key = history.frame.cutoff, None
        if metric.basis == "predictions":
            end, pending_key = FOREVER, history.pending_key
        key, tally, histograms = memo.get(
            (metric, history.mature_key, pending_key), partial(summed, metric, end)
        )
        parts[metric, key] = memo.get((metric, key), partial(_Coordinates, metric, tally, histograms))

    size = len(metrics) * history.slots
    level = box_level(alpha, size, [part.least for part in parts.values()])
    at_worst = box_level(alpha, size, [part.least_at_worst for part in parts.values()])
    return {
        part.metric.name: memo.get((key, level, at_worst), partial(part.rates, level, at_worst))
        for key, part in parts.items()
    }
