"""A gap in a metric that has no better direction is between two cohorts, and names the odd one."""

from collections.abc import Sequence

import numpy as np

from cohortwatch.detection.incidents import Incident


def bystanders(incidents: Sequence[Incident]) -> set[Incident]:
    """Those whose cohort is like most, and differs only from an odd one that has its own at that time."""
    by_rule: dict[tuple[str, str, float], dict[Incident, float]] = {}
    for incident in incidents:
        watch = incident.watch
        if watch.across and watch.metric.better is None:
            rule = watch.metric.name, watch.across, watch.question.allowance.margin
            by_rule.setdefault(rule, {})[incident] = _distance_from_the_median(incident)
    return {
        incident
        for (_, _, allowed), distances in by_rule.items()
        for incident, distance in distances.items()
        if any(distance < far / 2 and _coincide(incident, other) for other, far in distances.items())
        and not 0 < allowed < distance
    }


def _coincide(incident: Incident, other: Incident) -> bool:
    if incident.episode.closed is None:
        return other.episode.closed is None
    return incident.window[0] < other.window[1] and other.window[0] < incident.window[1]


def _distance_from_the_median(incident: Incident) -> float:
    window = incident.counts.tallies.fair[:, incident.episode.start : incident.episode.end].summed()
    means = {
        slot: window.total[slot] / window.count[slot] for slot in incident.watch.slots if window.count[slot]
    }
    return float(abs(means[incident.slot] - np.median(list(means.values()))))
