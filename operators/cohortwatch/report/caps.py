"""How many cases met `weight_cap` or `error_cap`, and so count for less than they are."""

from collections.abc import Sequence
from typing import NamedTuple

from cohortwatch.aggregates.ledger import ARCHIVE, CaseCounts
from cohortwatch.confidence.wealth import Floats
from cohortwatch.history.counts import NO_CASES
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.readings import Source, readings_of
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.memo import remembered
from cohortwatch.monitor.metrics import Metric
from cohortwatch.monitor.spec import Monitor


class CappedCases(NamedTuple):
    metric: str
    met: Floats  # by slot
    of: Floats


def cap_of(monitor: Monitor, metric: Metric) -> float | None:
    if metric.weighted:
        return monitor.predictions.weight_cap
    return monitor.error_cap if metric.name == "absolute_error" else None


def capped_cases(snapshot: Snapshot, metrics: Sequence[Metric], version: str) -> list[CappedCases]:
    found = []
    for metric in metrics:
        if cap_of(snapshot.monitor, metric) is not None:
            aggregate = "capped_weights" if metric.weighted else "capped_errors"
            columns = snapshot.ledger.aggregates.get(aggregate, {}).get(version)
            every = snapshot.source(version)._replace(weighted=())
            # Only the number of cases matters, so the other tables may stay.
            capped = every.history.with_tables(
                CaseCounts(*columns.values()) if columns else NO_CASES, every.history.values
            )
            since = snapshot.ledger.measured_since.get(aggregate, ARCHIVE)
            sources = every._replace(history=capped, shadowing=()), every
            found.append(CappedCases(metric.name, *(_cases(source, metric, since) for source in sources)))
    return found


@remembered
def _cases(source: Source, metric: Metric, since: int) -> Floats:
    counted = (source if metric.basis == "predictions" else source.mature).between(since, FOREVER)
    return readings_of([counted], metric).observed.totals(metric).count
