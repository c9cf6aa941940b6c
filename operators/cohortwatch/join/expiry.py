"""Which facts a worker still needs."""

from dataclasses import replace

import numpy as np

from cohortwatch.join.order import Events, Flags, among, follows_same, union
from cohortwatch.join.rules import LabelHistories, is_earliest_of_its_case
from cohortwatch.mapping.facts import Labels


def with_waits_noted(events: Events, cutoff: int) -> Events:
    """Attributes that have no prediction wait for one from now on. Their own time says little of when they
    came: they may have none, or that of an application which is scored much later."""
    attributes = events.attributes
    since = attributes.column("waiting_since")
    begins = (since == 0) & ~among(attributes.key, events.predictions.key)
    if not begins.any():
        return events
    return events._replace(attributes=replace(attributes, waiting_since=np.where(begins, cutoff, since)))


def still_needed(events: Events, cutoff: int, retention: int) -> tuple[Flags, Flags, Flags]:
    """Flags for the ordered predictions, labels and attributes.

    An id stays while it has a case, or is an orphan with a label, since `cutoff`. One that each new version
    scores stays for good, so it sheds what is a further `retention` older and can pair with nothing more.
    """
    predictions, labels, attributes = events
    first = is_earliest_of_its_case(predictions)
    decided = predictions.time[first][np.cumsum(first) - 1]
    recent_labels = labels.key[labels.time >= cutoff]
    kept = union(predictions.key[decided >= cutoff], recent_labels[~among(recent_labels, predictions.key)])
    waiting = ~among(attributes.key, predictions.key) & (
        attributes.column("waiting_since") > cutoff - retention
    )
    return (
        among(predictions.key, kept) & (decided >= cutoff - retention),
        among(labels.key, kept) & ~_superseded(labels, cutoff - retention),
        among(attributes.key, kept) | waiting,
    )


def _superseded(labels: Labels, before: int) -> Flags:
    settled = (labels.time < before) & ~LabelHistories(labels).disputed
    superseded = np.zeros(len(labels), np.bool_)
    superseded[:-1] = settled[:-1] & settled[1:] & follows_same(labels.key, labels.check)[1:]
    return superseded
