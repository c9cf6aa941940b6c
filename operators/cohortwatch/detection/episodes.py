"""When a rule held: found by replaying the cohorts' counts period by period, so no state is kept.

An episode opens when the wealth of the windows that end at some period reaches its level, and closes on the
evidence of the periods after that. Earlier starts are then dropped. All rows' first episodes are found
together, then the second episodes of those that have recovered, and so on.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.excess import Sample
from cohortwatch.confidence.sums import periods_between
from cohortwatch.confidence.wealth import Bools, Floats
from cohortwatch.detection.opening import Search, first_excesses, shortest_window
from cohortwatch.detection.recovery import Trouble, recoveries
from cohortwatch.detection.timeline import NEVER, Spans, Timeline
from cohortwatch.detection.windows import Counts, Question, Sums, Windows
from cohortwatch.history.frame import FOREVER
from cohortwatch.instants import WEEK

_STILL_CLEAR = 0.8  # of the evidence that opened an episode

Span = tuple[int, int]


class RowCounts(NamedTuple):
    labelled: Counts
    worst: Counts | None  # with each unlabelled case at its least alarming; None if all have their label
    unknown: Sample  # the unlabelled cases that could be harmed, out of all cases

    def at(self, index: Any) -> "RowCounts":
        return RowCounts(self.labelled.at(index), self.worst and self.worst.at(index), self.unknown.at(index))


class Episode(NamedTuple):
    opened: int  # the end of the window that opened it
    confirmed: int | None  # and of the one that held whatever the missing labels are
    closed: int | None
    start: int  # the window that shows it best
    end: int
    masked: bool  # the labelled cases have recovered, but more labels are missing than before
    dispersion: float  # of that window
    incidents: tuple[Span, ...]  # earlier ones, which are no part of its past


@dataclass
class _Replayed:
    """How far one row has come."""

    origin: int
    earliest: int
    # An incident is not the standard for what comes after it. One that was only suspected may be false
    # without alpha having been spent, so it stays in the past that confirms.
    incidents: tuple[Span, ...] = ()
    proven: tuple[Span, ...] = ()
    troubled_since: int = -FOREVER
    quiet_since: int = -FOREVER

    def open(self, onset: int) -> None:
        """Trouble that is back within a week is the same trouble."""
        if onset > self.quiet_since + WEEK:
            self.troubled_since = onset

    def close(self, incident: Span, confirmed: bool, closed: int, quiet_since: int) -> None:
        self.incidents += (incident,)
        self.proven += (incident,) if confirmed else ()
        self.origin, self.quiet_since = closed, quiet_since


def replay(
    counts: RowCounts, question: Question, timeline: Timeline, search: Search, easy: Bools
) -> list[list[Episode]]:
    """The episodes of each row, in order. Only the last can still be open.

    Periods that are `easy`, such as good weekends, are no evidence of a recovery.
    """
    episodes: list[list[Episode]] = [[] for _ in search.levels]
    states = list(map(_Replayed, search.origins.tolist(), search.earliest.tolist()))
    rows = np.flatnonzero(search.earliest != NEVER)
    while len(rows):
        so_far = [states[row] for row in rows]
        found = dict(_next_episodes(counts.at(rows), question, timeline, search.levels[rows], so_far, easy))
        for place, episode in found.items():
            episodes[rows[place]].append(episode)
        rows = rows[[place for place, episode in found.items() if episode.closed]]
    return episodes


def _next_episodes(
    counts: RowCounts,
    question: Question,
    timeline: Timeline,
    levels: Floats,
    states: list[_Replayed],
    easy: Bools,
) -> Iterator[tuple[int, Episode]]:
    """Of the rows that have one. Moves their states past it."""
    origins, earliest = np.array([(state.origin, state.earliest) for state in states]).T
    search = Search(levels, origins, earliest)
    labelled = Sums(_without(counts.labelled, question, [state.incidents for state in states]), question)
    worst = Sums(_without(counts.worst or counts.labelled, question, [s.proven for s in states]), question)
    # Before maturity the labelled cases are not a fair sample, so only the worst case may speak.
    suspected = first_excesses(labelled, timeline, search, timeline.mature if counts.worst else 0)
    confirmed = first_excesses(worst, timeline, search, timeline.periods)
    opening = suspected.where(suspected.ends <= confirmed.ends, confirmed)
    rows = np.flatnonzero(opening.ends != NEVER)
    if not len(rows):
        return

    for row in rows.tolist():
        states[row].open(int(timeline.starts[opening.starts[row]]))
    trouble = Trouble(*opening, np.array([state.troubled_since for state in states]))
    judged = _judged(labelled, worst, opening, ~easy)
    recovery, masked = recoveries(judged, counts.unknown.scaled(~easy), timeline, trouble)

    last = np.minimum(recovery.ends, timeline.periods)
    is_confirmed, shown = confirmed.ends <= last, Spans.none(len(states))
    for sums, first, until, chosen in (
        (worst, confirmed, last, rows[is_confirmed[rows]]),
        (labelled, opening, np.minimum(last, timeline.mature), rows[~is_confirmed[rows]]),
    ):
        if len(chosen):
            shown.set_first(
                chosen, *_clearest(sums, timeline, chosen, origins[chosen], first.at(chosen), until[chosen])
            )
    dispersions = Windows(labelled, rows, *shown.at(rows)).dispersion.tolist()

    for row, dispersion in zip(rows.tolist(), dispersions, strict=True):
        state, closed = states[row], None if recovery.ends[row] == NEVER else int(recovery.ends[row])
        yield (
            row,
            Episode(
                opened=int(opening.ends[row]),
                confirmed=int(confirmed.ends[row]) if is_confirmed[row] else None,
                closed=closed,
                start=int(shown.starts[row]),
                end=int(shown.ends[row]),
                masked=bool(masked[row]),
                dispersion=dispersion,
                incidents=state.proven if is_confirmed[row] else state.incidents,
            ),
        )
        if closed:
            incident = int(opening.starts[row]), int(recovery.starts[row])
            state.close(incident, bool(is_confirmed[row]), closed, int(timeline.starts[incident[1]]))


def _without(counts: Counts, question: Question, incidents: list[tuple[Span, ...]]) -> Counts:
    if question.against != "past" or not any(incidents):
        return counts
    kept = np.ones(counts.dispersion.shape, bool)
    for row, spans in enumerate(incidents):
        for start, end in spans:
            kept[row, start:end] = False
    return counts.with_reference_in(kept)


def _judged(labelled: Sums, worst: Sums, opening: Spans, periods: Bools) -> Sums:
    """The counts that must recover, in the periods that are evidence of it.

    Where only a bound can be known, as when flagged cases are blocked, that bound must recover.
    """
    rows, ends = np.arange(len(opening.ends)), np.minimum(opening.ends, labelled.periods)
    has_labels = Windows(labelled, rows, opening.starts, ends).subjects.size[:, None] > 0

    def chosen(own: Sample, bound: Sample) -> Sample:
        return Sample(*np.where(has_labels, own, bound)).scaled(periods)

    own, bound = labelled.counts, worst.counts
    reference = own.reference and bound.reference and chosen(own.reference, bound.reference)
    return Sums(
        own._replace(subject=chosen(own.subject, bound.subject), reference=reference), labelled.question
    )


def _clearest(sums: Sums, timeline: Timeline, rows: Ints, origins: Ints, opening: Spans, last: Ints) -> Spans:
    """Up to the last period, unless the evidence has since fallen below what opened the episode."""
    onsets, opened = opening
    later = periods_between(opened, last)
    strength = _at_face_value(Windows(sums, rows[:, None], onsets[:, None], later))
    ends = np.where(strength[:, -1] >= _STILL_CLEAR * strength[:, 0], last, opened + strength.argmax(axis=1))
    if sums.question.stop:
        return Spans(onsets, ends)
    starts = periods_between(origins, np.maximum(onsets, ends - shortest_window(sums.question)))
    evidence = _at_face_value(Windows(sums, rows[:, None], starts, ends[:, None]))
    strength = np.where(evidence > 0, evidence + timeline.log_weights[starts], -np.inf)
    return Spans(starts[np.arange(len(rows)), strength.argmax(axis=1)], ends)


def _at_face_value(windows: Windows) -> Floats:
    return windows.best * windows.dispersion
