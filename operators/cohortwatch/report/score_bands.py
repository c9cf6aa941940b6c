"""A version's scores in a few bands: how they are spread, lately and before, and what their labels were."""

import numpy as np

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.aggregates.rollup import detailed_since
from cohortwatch.aggregates.score_bins import BIN_OF_ONE, BINS, scores_at
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.forecast.calibration import groups_of
from cohortwatch.forecast.confusion import labels_of, summed
from cohortwatch.history.counts import History
from cohortwatch.history.fine_counts import parts_of
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.readings import Source, readings_of
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.instants import WEEK
from cohortwatch.memo import remembered
from cohortwatch.monitor.metrics import ACCURACY, labels_stand_for_all
from cohortwatch.report.model import Record, Window
from cohortwatch.report.words import window_of

_BANDS = 10
_RECENT = 4  # a week is recent, or else one part in so many of all that is in view


class ScoreBands(Record, frozen=True, kw_only=True):
    """Arrays are by slot and band, lowest first. Scores are those of the positive class."""

    edges: Floats  # the scores between the bands
    recent_window: Window
    recent: Floats  # cases, pending ones too
    earlier_window: Window
    earlier: Floats
    labelled_window: Window
    labelled: Floats  # mature cases with a label
    positive_share: Floats  # among those; NaN where there is none, or they are no fair sample
    mean_score: Floats  # of those, going by their bins; NaN also unless all scores are from 0 to 1


def score_bands(snapshot: Snapshot, version: str) -> ScoreBands | None:
    """Of the version's last few maturities."""
    if (table := snapshot.ledger.scores.get(version)) is None:
        return None
    monitor, source = snapshot.monitor, snapshot.source(version)
    if monitor.timed:
        end = min(source.history.end, snapshot.frame.cutoff)
        source = source.between(detailed_since(end, monitor.maturity_us), FOREVER)
    source = source.divided(table)
    return _bands(source, labels_stand_for_all(monitor)) if len(source.history.buckets) else None


@remembered
def _bands(source: Source, is_sample: bool) -> ScoreBands:
    history = source.history
    groups, (start, end) = groups_of(history, _BANDS), history.edges[[0, -1]].tolist()
    earlier = history.buckets[history.buckets <= end - min(WEEK, (end - start) // _RECENT)]
    lately = int(earlier.max(initial=start))
    observed, fair, _ = readings_of([source.mature], ACCURACY)
    known, bins = labels_of(fair) >= 0, parts_of(fair)
    labelled, positives, scores = (
        _by_band(fair, groups, each)
        for each in (known, labels_of(fair) == 1, known * scores_at(bins + 0.5).clip(0, 1))
    )
    are_chances = ((parts_of(history) >= 0) & (parts_of(history) <= BIN_OF_ONE)).all()
    return ScoreBands(
        edges=scores_at(np.flatnonzero(np.diff(groups)) + 1 + BINS.start),
        recent_window=window_of(lately, end if start else None),
        recent=_by_band(history.between(lately, FOREVER), groups),
        earlier_window=window_of(start, lately),
        earlier=_by_band(history.between(start, lately), groups),
        labelled_window=window_of(start, history.frame.end),
        labelled=_by_band(observed, groups, labels_of(observed) >= 0),
        positive_share=ratio(positives, labelled * is_sample, np.nan),
        mean_score=ratio(scores, labelled * is_sample * are_chances, np.nan),
    )


def _by_band(history: History, groups: Ints, values: np.ndarray | float = 1.0) -> Floats:
    bands = int(groups[-1]) + 1
    cells = history.cases.slot * bands + groups[parts_of(history) - BINS.start]
    return summed(cells, history.cases.count * values, (history.slots, bands))
