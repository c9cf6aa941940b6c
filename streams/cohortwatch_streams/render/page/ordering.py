"""Searching and sorting cohorts. The scores here decide an order, and are never shown."""

from collections.abc import Collection, Sequence

import numpy as np

from cohortwatch.confidence.wealth import Floats
from cohortwatch.report.model import Cohort, MetricInfo

SORTS = {
    "concern": "Most concern first",
    "highest": "Highest first",
    "lowest": "Lowest first",
    "cases": "Most cases first",
    "name": "By name",
}


def searched(cohort: Cohort) -> str:
    """The text in which each word of a search is looked for."""
    return " ".join(f"{dimension}={value}" for dimension, value in cohort.items()).lower() or "everyone"


def matching(cohorts: Sequence[Cohort], order: Sequence[int], search: str) -> list[int]:
    words = search.lower().split()
    if not words:
        return list(order)
    texts = list(map(searched, cohorts))
    return [place for place in order if all(word in texts[place] for word in words)]


def ordered(
    sort: str, cohorts: Sequence[Cohort], cases: Floats, estimates: Floats, concern: Floats
) -> list[int]:
    """Undefined estimates come last either way."""
    if sort == "name":
        return sorted(range(len(cohorts)), key=lambda place: (bool(cohorts[place]), searched(cohorts[place])))
    score = {"concern": -concern, "highest": -estimates, "lowest": estimates, "cases": -cases}[sort]
    order: list[int] = np.argsort(score, kind="stable").tolist()
    return order


def concern_of(metric: MetricInfo, cases: Floats, estimates: Floats, found: Collection[int]) -> Floats:
    """Cohorts with a finding, and then how bad each is at best, so that a small one's noise ranks low.

    The first row is the whole population. Where no direction is better, it is bad to differ from that.
    """
    share = (estimates - metric.low) / (metric.high - metric.low)
    harm = {"lower": share, "higher": 1 - share, None: np.abs(share - share[0])}[metric.better]
    size = np.maximum(cases, 1)
    concern: Floats = harm - 3 * np.sqrt((np.abs(share * (1 - share)) + 1 / size) / size)
    concern[list(found)] = 2 + np.nan_to_num(concern[list(found)])
    return concern
