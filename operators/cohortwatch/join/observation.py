"""Whether a case could get a label. That follows from the prediction that was acted on, for all of its id."""

from dataclasses import replace

import numpy as np

from cohortwatch.aggregates.declarations import Cases
from cohortwatch.aggregates.ledger import PASSED_OVER, UNOBSERVED
from cohortwatch.join.order import follows_same
from cohortwatch.mapping.facts import Observation, Predictions, Rows, VersionCodes
from cohortwatch.monitor.spec import Monitor
from cohortwatch.monitor.words import natural_order


def as_observed(monitor: Monitor, cases: Cases, codes: VersionCodes) -> Cases:
    """The cases, which are ordered by id, with the served one's chance and without labels that cannot count.

    A label on a case that was not drawn, such as a complaint, is no part of the sample.
    """
    source, facts = monitor.predictions, cases.predictions
    if source.served and source.withheld_class is not None:
        withheld = np.where(facts.predicted == source.withheld_class, Observation.HIDDEN, 0)
        facts = replace(facts, observation=withheld.astype(np.uint8))
    if facts.observation is None:
        return cases
    served, own = _served_rows(monitor, facts, codes), facts.observation
    observation, chance = own[served], facts.column("chance")[served]
    unserved = facts.unserved
    if not source.served:
        # Kept so that a report can tell if the prediction that was followed was a shadow's.
        unserved = ((observation != own) | (chance != facts.column("chance"))) & (own < Observation.UNSAID)
    reasons = [observation & Observation.HIDDEN > 0, observation & Observation.PASSED_OVER > 0]
    label = np.select(reasons, [UNOBSERVED, PASSED_OVER], cases.label)
    chance[label == UNOBSERVED] = 0
    return replace(cases, predictions=replace(facts, chance=chance, unserved=unserved), label=label)


def _served_rows(monitor: Monitor, facts: Predictions, codes: VersionCodes) -> Rows:
    """For each case, the row of its id's served one. Only the id's own facts decide, whatever came first."""
    same_id = follows_same(facts.key, facts.check)
    if not same_id.any():
        return np.arange(len(facts))
    present, version = np.unique(facts.version, return_inverse=True)
    names = [codes.names[code] for code in present.tolist()]
    challengers = {rule.challenger for rule in monitor.comparisons}
    in_order = sorted(names, key=natural_order)
    ids = np.cumsum(~same_id) - 1
    signs = [
        ids,
        facts.column("unserved"),
        facts.column("observation") >= Observation.UNSAID,
        np.array([name in challengers for name in names])[version],
        facts.time,
        np.array([in_order.index(name) for name in names])[version],
    ]
    rows: Rows = np.lexsort(signs[::-1])[~same_id][ids]
    return rows
