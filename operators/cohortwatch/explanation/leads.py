"""What `explain` says: the slices of a finding's cases that hold its excess."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from cohortwatch.aggregates.ledger import SILENT
from cohortwatch.explanation.cases import Behind
from cohortwatch.explanation.fields import restates
from cohortwatch.explanation.slices import Lead, Search
from cohortwatch.mapping.texts import Mask
from cohortwatch.report.model import Record


class Quotient(Record, frozen=True, kw_only=True):
    numerator: int | float
    denominator: int | float
    estimate: float | None  # weighted for logged chances and for uneven labels, as the report's are


class Slice(Quotient, frozen=True, kw_only=True):
    """Its own counts are of all its cases, and flatter it, since half of them chose it."""

    fields: dict[str, str | None]  # a value, a range such as "over 40", or None for a missing value
    measured: Quotient  # among the other half
    rest: Quotient  # the cases of that half outside it
    share_of_excess: float | None  # of that half, what would go if it did as well as the cases in no lead


def restating_fields(behind: Behind, fields: Mapping[str, pa.Array]) -> list[str]:
    """Those that are the score, the decision or the label by another name. They would explain every error."""
    facts, label = behind.cases.predictions, behind.cases.label
    outcome = np.where(label >= 0, behind.cases.value, SILENT).astype(np.float64)
    # If all cases have one label, the decision is the error itself, and what tells it is a true lead.
    if not len(outcome) or not np.ptp(outcome):
        return []
    known = np.maximum(outcome, 0) if (label == SILENT).any() else outcome
    outcomes = [known, facts.predicted.astype(np.float64), facts.score.astype(np.float64)]
    return [name for name, column in fields.items() if any(restates(column, each) for each in outcomes)]


def slices_of(behind: Behind, fields: Mapping[str, pa.Array]) -> list[Slice]:
    """The cases are in the order of their time. The slice that holds most of the excess comes first."""
    rows = np.flatnonzero(behind.counted)
    behind, fields = behind[rows], {name: column.take(rows) for name, column in fields.items()}
    weight, cluster = behind.weight * behind.stands_for, behind.cases.predictions.cluster
    search = Search(behind.harm, weight, fields, None if cluster is None else cluster.astype(np.int64))
    leads, half = list(search.leads()), search.measured
    elsewhere = half & ~np.any([lead.holds for lead in leads], axis=0)
    if not leads or not weight[elsewhere].any():
        return []
    usual = np.average(behind.harm[elsewhere], weights=weight[elsewhere])
    whole = float(weight[half] @ (behind.harm[half] - (behind.tolerated or 0)))

    def excess(lead: Lead) -> float:
        own = half & lead.holds
        return float(weight[own] @ (behind.harm[own] - usual))

    return [
        Slice(
            fields=lead.where,
            **_counts(behind, lead.holds),
            measured=Quotient(**_counts(behind, half & lead.holds)),
            rest=Quotient(**_counts(behind, half & ~lead.holds)),
            share_of_excess=min(excess(lead) / whole, 1.0)
            if behind.tolerated is not None and whole > 0
            else None,
        )
        for lead in sorted(leads, key=excess, reverse=True)
    ]


def quotient_of(behind: Behind) -> Quotient:
    return Quotient(**_counts(behind, behind.counted))


def _counts(behind: Behind, rows: Mask) -> dict[str, Any]:
    numerator, denominator = behind.quotient(rows)
    weight = (behind.weight * behind.stands_for)[rows]
    whole_numbers = not behind.metric.weighted
    return {
        "numerator": round(numerator) if whole_numbers and behind.metric.counts else numerator,
        "denominator": round(denominator) if whole_numbers else denominator,
        "estimate": float(np.average(behind.value[rows], weights=weight)) if weight.any() else None,
    }
