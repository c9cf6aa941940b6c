"""Which rules ran and on how many cases, so that "nothing was found" can be told from "nothing was asked"."""

from collections.abc import Container, Sequence

from cohortwatch.detection.watches import Watch
from cohortwatch.history.counts import History
from cohortwatch.history.readings import readings_of
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.history.tally import Tally
from cohortwatch.memo import remembered
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.metrics import ACCURACY
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.model import Rule, Served


def rules_of(monitor: Monitor, watches: Sequence[Watch], lacking_past: Container[Watch]) -> list[Rule]:
    names = monitor.cohort_slots.names
    return [
        Rule(
            kind=watch.kind,
            metric=watch.metric.name,
            rising=watch.rising,
            limit=watch.limit,
            across=watch.across,
            cohort=names[watch.slots[0]] if watch.kind == "budget" and len(watch.slots) == 1 else None,
            owner=watch.owner,
            lacks_past=watch in lacking_past,
        )
        for watch in watches
    ]


def served_cases(snapshot: Snapshot) -> Served:
    mature = missing = passed_over = pending = 0.0
    for source in snapshot.served:
        tally = _whole_population(readings_of([source.mature._replace(weighted=())], ACCURACY).observed)
        mature, missing = mature + tally.count[EVERYONE], missing + tally.missing[EVERYONE]
        passed_over += (tally.cases - tally.count - tally.missing)[EVERYONE]
        pending += source.history.sizes[EVERYONE] - tally.cases[EVERYONE]
    return Served(
        mature=round(mature), missing=round(missing), pending=round(pending), passed_over=round(passed_over)
    )


@remembered
def _whole_population(history: History) -> Tally:
    return history.only([EVERYONE]).totals(ACCURACY)
