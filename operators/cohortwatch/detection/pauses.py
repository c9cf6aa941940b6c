"""When the next decision is due, so that a feed that has stopped can be told from a night or a weekend."""

import numpy as np

from cohortwatch.aggregates.ledger import ARCHIVE
from cohortwatch.history.counts import cases_by_period
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.instants import DAY, MINUTE, WEEK

_LOOK_BACK = 5 * WEEK
_LONG_WEEKEND = 3 * DAY
_LONGER = 1.5  # times the longest usual pause
_DUE = 12  # cases: a pause in which fewer were to be expected may be chance
_SHORTEST = 15 * MINUTE


def decision_due(snapshot: Snapshot) -> int | None:
    histories = [
        version.history.between(snapshot.newest - _LOOK_BACK, snapshot.newest)
        for version in snapshot.versions.values()
    ]
    starts = np.unique(np.concatenate([[ARCHIVE], *(history.buckets for history in histories)]))[1:]
    if not len(starts):
        return None
    span = snapshot.newest - int(starts[0])
    pauses = np.sort(np.append(0, starts[1:] - snapshot.frame.ends(starts[:-1])))
    # A pause that came only once in two weeks or more was an outage, and sets no standard.
    usual = int(pauses[-2 if span >= 2 * WEEK and len(pauses) > 2 else -1])
    cases = sum(
        cases_by_period(history.cases, np.array([ARCHIVE, snapshot.newest]))[0] for history in histories
    )
    patience = max(_LONGER * usual + snapshot.frame.bucket, _DUE * span / max(cases, 1), _SHORTEST)
    if span < WEEK + DAY:  # no weekend has shown itself yet
        patience = max(patience, min(_LONG_WEEKEND, max(3 * snapshot.monitor.maturity_us, span)))
    return snapshot.newest + int(patience)
