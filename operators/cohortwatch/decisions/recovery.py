"""When an incident is over. This only withdraws findings, so it has no share of alpha."""

import numpy as np
from numpy.typing import NDArray

from cohortwatch.confidence.excess import divergence
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.decisions.timeline import Timeline
from cohortwatch.decisions.windows import CASES, COULD_BE_1, Windows, lengths_from, running
from cohortwatch.instants import DAY

_RECOVERY_EVIDENCE = 8.0  # a log likelihood ratio of 3,000 to 1
_SHORTEST_RECOVERY = 3  # periods


def recovery_of(
    windows: Windows, timeline: Timeline, onset: int, opened: int
) -> tuple[tuple[int, int] | None, bool]:
    """The first window that is within the limit and unlike the incident, and whether one is masked."""
    ends = np.arange(opened + _SHORTEST_RECOVERY, timeline.mature + 1)[:, None]
    if not len(ends):
        return None, False
    starts = np.maximum(ends - lengths_from(_SHORTEST_RECOVERY, timeline.mature), opened)
    onsets = np.full_like(starts, onset)
    ended, began = timeline.ends[ends - 1], timeline.starts[starts]
    doubts = running(timeline.doubted)
    usable = doubts[ends] == doubts[starts]
    usable &= ended - began >= np.minimum((began - timeline.starts[onset]) // 4, 3 * DAY)

    now, incident = windows.subjects(starts, ends), windows.subjects(onsets, starts)
    incident_limit = windows.limits(onsets, starts)
    limit, weight = incident_limit, now.size
    if windows.question.against == "peer" and (peers := windows.references(starts, ends)):
        limit, weight = windows.limits(starts, ends), ratio(now.size * peers.size, now.size + peers.size)
    # A grave incident is taken as a mild one, of twice the limit's odds: half a fix must not close it.
    mild = np.maximum(2 * limit / (1 + limit), incident.mean / 10)
    unlike = np.minimum(limit + np.maximum(incident.mean - incident_limit, 0.0), mild)

    def recovered(mean: Floats) -> NDArray[np.bool_]:
        return np.asarray(
            usable & (mean <= limit) & (weight * divergence(mean, unlike) >= _RECOVERY_EVIDENCE)
        )

    # Cases that lack a label beyond the share that did during the incident count as harmed.
    unknown, cases = (running(windows.counts[plane]) for plane in (COULD_BE_1, CASES))
    usual = ratio(unknown[starts] - unknown[onset], cases[starts] - cases[onset])
    hidden = np.maximum(unknown[ends] - unknown[starts] - usual * (cases[ends] - cases[starts]), 0.0)
    closing = np.argwhere(recovered(ratio(now.total + hidden, now.size + hidden)))
    if not len(closing):
        return None, bool(recovered(now.mean)[-1].any())
    row, column = closing[0]
    return (int(starts[row, column]), int(ends[row, 0])), False
