"""What a report says of the way in which cases were drawn for a label."""

from collections.abc import Iterator

import numpy as np

from cohortwatch.history.lineage import within
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.history.weighted import by_outcome
from cohortwatch.instants import WEEK
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.report.words import cohort_name, during, listing, plural, window_of

_FAR_MORE = 30  # times
_STRAYS = 0.01  # of a version's served cases


def about_design(snapshot: Snapshot) -> Iterator[str]:
    yield from _unfitting_chances(snapshot)
    by_chance, by_value = (snapshot.design.weights.get(role) for role in ("labels", "weighted labels"))
    if by_chance and by_chance.ledgers.usual * _FAR_MORE < 1:
        most, usual = by_chance.ledgers.most, by_chance.ledgers.most * by_chance.ledgers.usual
        yield (
            f"Some case had a chance of about 1 in {most:,.0f}, where 1 in {usual:,.0f} is usual. All "
            "intervals must allow for it, and so are far wider. Put a floor under the chances."
        )
    if by_value and not by_value.equal:
        every = by_chance.ledgers.weights if by_chance else snapshot.ledger
        weights, cases = (
            by_outcome(each, 2, by_value.since).sum() for each in (by_value.ledgers.weights, every)
        )
        if 0 < weights * _FAR_MORE**2 < cases:
            yield (
                f"`weight_cap` is {cases / weights:,.0f} times the mean weight. Weighted rates must allow "
                "for a case at the cap, and so have very wide intervals. Each weight is rounded to about a "
                "billionth of it."
            )


def _unfitting_chances(snapshot: Snapshot) -> Iterator[str]:
    weeks, slots = snapshot.design.unfitting
    if not len(weeks):
        return
    names = snapshot.monitor.cohort_slots.names
    where = (
        "" if EVERYONE in slots else f" in {listing([cohort_name(names[slot]) for slot in np.unique(slots)])}"
    )
    window = window_of(int(weeks[0]) * WEEK, int(weeks[-1] + 1) * WEEK)
    when = f", in {plural(len(set(weeks)), 'week')}{during(window)}" if snapshot.monitor.timed else ""
    yield (
        "The cases that were drawn, each standing for 1/chance, do not add up to the number that there "
        f"were{where}{when}, so those labels are not used. Either `observed_chance` is not the chance that "
        "was used, or some cases can never be drawn: log a chance of 0 for those."
    )


def doubts_about_served(snapshot: Snapshot) -> Iterator[str]:
    """Without `served`, the join takes an id's first prediction for it. The counts may show another."""
    if snapshot.monitor.predictions.served:
        return
    for (name, followed), overruled in snapshot.unserved.items():
        if version := snapshot.versions.get(name):
            rows = overruled.slot == EVERYONE
            for shadowing in version.shadowing:
                rows &= ~within(shadowing.spans, overruled.bucket)
            if (doubtful := overruled.count[rows].sum()) > _STRAYS * version.served.sizes[EVERYONE]:
                yield (
                    f"{name} and {followed} disagree on whether {plural(doubtful, 'case')} could get a "
                    f"label, and {followed} was followed though {name} seems to be served. "
                    "Map `predictions.served`."
                )
