"""The runs of cases that rules are put to.

One track holds all served cases, so that rules run on through successive versions. A version that runs beside
another, as a shadow or a canary, has a track of its own too.
"""

from typing import NamedTuple

from cohortwatch.aggregates.ledger import ARCHIVE
from cohortwatch.history.readings import Source
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.instants import WEEK


class Track(NamedTuple):
    sources: list[Source]
    whole: bool = False  # it holds all the served cases
    # Findings on it are about this version alone. All others are about the model, whichever version serves.
    apart: str | None = None
    earlier: list[Source] = []  # what was served before it began


def tracks_of(snapshot: Snapshot) -> list[Track]:
    if not snapshot.monitor.timed:
        return [Track([snapshot.source(name)], apart=name) for name in snapshot.versions]
    tracks = [Track(snapshot.served, whole=True)] if snapshot.served else []
    # What a canary did stays in view for a week of mature decisions after its last.
    recent = min(snapshot.frame.cutoff, snapshot.newest) - WEEK
    for name, version in snapshot.versions.items():
        in_view = snapshot.is_live(name) and (version.is_shadow or version.history.end > recent)
        if in_view and name in snapshot.accompanied:
            first = int(version.history.buckets[0])
            earlier = [
                each.between(ARCHIVE, first) for each in snapshot.served if each.history.buckets[0] < first
            ]
            tracks.append(Track([snapshot.source(name)], False, name if version.is_shadow else None, earlier))
    return tracks
