"""When an incident is over. This only withdraws findings, so it has no share of alpha."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.excess import Sample, divergence
from cohortwatch.confidence.sums import lengths_from, running
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.detection.timeline import Timeline
from cohortwatch.detection.windows import Windows
from cohortwatch.instants import DAY, WEEK

_RECOVERY_EVIDENCE = 8.0  # a log likelihood ratio of 3,000 to 1
_RELAPSE_EVIDENCE = 4.0
_SHORTEST_RECOVERY = 3  # periods
_PART_OF_A_CYCLE = 8  # trouble that has lasted an eighth of a day or week may be back with the next


class Recovery(NamedTuple):
    window: tuple[int, int] | None
    masked: bool = False  # the labelled cases have recovered, but more labels are missing than before


def recovery_of(
    windows: Windows, unknown: Sample, timeline: Timeline, onset: int, opened: int, troubled_since: int
) -> Recovery:
    """The first window that is within the limit and unlike the incident.

    `unknown` is the cases that could be harmed but have no label, out of all cases.
    """
    ends = np.arange(opened + _SHORTEST_RECOVERY, timeline.mature + 1)[:, None]
    if not len(ends):
        return Recovery(None)
    starts = np.maximum(ends - lengths_from(_SHORTEST_RECOVERY, timeline.mature), opened)
    ended, began = timeline.ends[ends - 1], timeline.starts[starts]
    usable = ended - began >= _shortest(began - troubled_since, seasonal=not windows.question.stop)
    onsets = np.full_like(starts, onset)
    usable &= starts > _latest_relapse(windows, opened, ends)

    now, incident = windows.subjects(starts, ends), windows.subjects(onsets, starts)
    incident_limit = windows.limits(onsets, starts)
    limit, weight = incident_limit, now.size
    if windows.question.against == "peer" and (peers := windows.references(starts, ends)):
        limit, weight = windows.limits(starts, ends), ratio(now.size * peers.size, now.size + peers.size)
    # A grave incident is taken as a mild one, of twice the limit's odds: half a fix must not close it.
    mild = np.maximum(2 * limit / (1 + limit), incident.mean / 10)
    unlike = np.minimum(limit + np.maximum(incident.mean - incident_limit, 0.0), mild)

    def recovered(mean: Floats) -> NDArray[np.bool_]:
        evidence = weight * divergence(mean, unlike) / windows.dispersion(ends)
        return np.asarray(usable & (mean <= limit) & (evidence >= _RECOVERY_EVIDENCE))

    # Cases that lack a label beyond the share that did when it was found count as harmed.
    lacking, cases = map(running, unknown)
    usual = ratio(lacking[opened] - lacking[onset], np.asarray(cases[opened] - cases[onset]))
    hidden = np.maximum(lacking[ends] - lacking[starts] - usual * (cases[ends] - cases[starts]), 0.0)
    closing = np.argwhere(recovered(ratio(now.total + hidden, now.size + hidden)))
    if not len(closing):
        return Recovery(None, bool(recovered(now.mean)[-1].any()))
    row, column = closing[0]
    return Recovery((int(starts[row, column]), int(ends[row, 0])))


def _shortest(trouble: Ints, *, seasonal: bool) -> Ints:
    """How long a recovery must last after so much trouble. A good night or weekend is no recovery."""
    shortest: Ints = np.minimum(trouble // 4, 3 * DAY)
    for cycle in (DAY, WEEK) if seasonal else ():
        shortest = np.where(trouble * _PART_OF_A_CYCLE >= cycle, np.maximum(shortest, cycle), shortest)
    return shortest


def _latest_relapse(windows: Windows, opened: int, ends: Ints) -> Ints:
    """For each end, the latest start of a stretch since `opened` that was clearly beyond the limit again.

    Bad weekends are not made good by the weekdays around them.
    """
    ends_so_far = np.arange(opened + 1, ends[-1, 0] + 1)[:, None]
    starts = np.maximum(ends_so_far - lengths_from(1, len(ends_so_far)), opened)
    relapses = np.where(
        windows.best(*np.broadcast_arrays(starts, ends_so_far)) >= _RELAPSE_EVIDENCE, starts, -1
    )
    latest: Ints = np.maximum.accumulate(relapses.max(axis=1))[ends - opened - 1]
    return latest
