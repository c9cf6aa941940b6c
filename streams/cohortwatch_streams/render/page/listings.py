"""Long tables: searched, sorted and paged by a worker, or whole in a file, whose script does that."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cohortwatch.confidence.wealth import Floats
from cohortwatch.report.model import Cohort
from cohortwatch_streams.render.page.addresses import Query, chosen
from cohortwatch_streams.render.page.forest import Row
from cohortwatch_streams.render.page.ordering import SORTS, matching, ordered, searched

PAGE_ROWS = 100


class Listing(NamedTuple):
    places: list[int]  # of the rows on this page
    matches: int
    page: int
    pages: int


def listed(cohorts: Sequence[Cohort], order: Sequence[int], query: Query, *, whole: bool) -> Listing:
    places = matching(cohorts, order, query.get("q", ""))
    size = max(len(places), 1) if whole else PAGE_ROWS
    pages, asked = max(-(-len(places) // size), 1), query.get("page", "1")[:9]
    page = min(max(int(asked), 1), pages) if asked.isdecimal() else 1
    return Listing(places[(page - 1) * size : page * size], len(places), page, pages)


def sorted_rows(
    cohorts: Sequence[Cohort],
    standings: tuple[Floats, Floats, Floats],
    rows_at: Callable[[Sequence[int]], list[Row]],
    query: Query,
    *,
    whole: bool,
) -> tuple[Listing, list[Row]]:
    """Only the rows of the page are worked out. In a `whole` listing each carries its rank in every order."""
    order = ordered(chosen(query, "sort", list(SORTS)), cohorts, *standings)
    listing = listed(cohorts, order, query, whole=whole)
    rows = rows_at(listing.places)
    if not whole:
        return listing, rows
    ranks = {name: np.argsort(ordered(name, cohorts, *standings)).tolist() for name in SORTS}
    return listing, [
        replace(row, ranks={"search": searched(cohorts[at])} | {name: ranks[name][at] for name in SORTS})
        for at, row in zip(listing.places, rows, strict=True)
    ]
