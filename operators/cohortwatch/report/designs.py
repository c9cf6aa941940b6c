"""What a report says of the way in which cases were drawn for a label."""

from collections.abc import Iterator

from cohortwatch.history.lineage import within
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.instants import WEEK
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.report.words import during, plural, window_of

_STRAYS = 0.01  # of a version's served cases


def about_chances(snapshot: Snapshot) -> Iterator[str]:
    if len(weeks := snapshot.design.unfitting_weeks):
        window = window_of(int(weeks[0]) * WEEK, int(weeks[-1] + 1) * WEEK)
        when = f" in {plural(len(weeks), 'week')}{during(window)}" if snapshot.monitor.timed else ""
        yield (
            "The cases that were drawn, each standing for 1/chance, do not add up to the number that there "
            f"were{when}, so those "
            "labels are not used. Either `observed_chance` is not the chance that was used, or some cases "
            "can never be drawn: log a chance of 0 for those."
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
