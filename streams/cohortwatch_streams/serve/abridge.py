"""A report cut down to what a scrape can carry. The report API always gives all of it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from cohortwatch.report.model import Report, newest_of_each_rule

# Fewer cases than this may be a field that is unique per event, mapped as the version by mistake.
_CASES_OF_A_REAL_VERSION = 30

T = TypeVar("T")


class Rows(NamedTuple):
    """How many of each kind: a report has, there is room for, or were left out."""

    cohorts: int  # one for each cohort and version
    gains: int  # one for each cohort and comparison
    findings: int

    @classmethod
    def of(cls, report: Report) -> "Rows":
        gains = sum(len(comparison.cohorts) for comparison in report.comparisons)
        return cls(len(report.cohorts), gains, len(report.findings))


def ranked_versions(report: Report) -> list[str]:
    """Those under comparison first, then the most recently used of those that have real traffic."""
    compared = {name for c in newest_of_each_rule(report.comparisons) for name in (c.incumbent, c.challenger)}
    ranked = sorted(
        report.versions,
        key=lambda v: (
            v.name in compared,
            v.eligible >= _CASES_OF_A_REAL_VERSION,
            v.window.end.timestamp() if v.window.end else 0,
            v.eligible,
        ),
        reverse=True,
    )
    return [version.name for version in ranked]


def abridged(report: Report, room: Rows) -> tuple[Report, Rows]:
    """Keeps first the whole population, then cohorts with a finding or that block promotion, then the widest
    groupings of the first-ranked versions. Also returns what it left out."""
    rank = {name: place for place, name in enumerate(ranked_versions(report))}
    findings = _first(report.findings, room.findings, lambda finding: finding.certainty != "confirmed")
    found = {(finding.version, *finding.cohort.items()) for finding in findings}
    cohorts = _first(
        report.cohorts,
        room.cohorts,
        lambda row: (
            bool(row.cohort),
            (row.version, *row.cohort.items()) not in found,
            len(row.cohort),
            rank.get(row.version, 0),
            -row.eligible,
        ),
    )
    gains = max(room.gains // max(len(report.comparisons), 1), 1)
    comparisons = [
        replace(c, cohorts=_first(c.cohorts, gains, lambda g: (bool(g.cohort), not g.blocks, len(g.cohort))))
        for c in report.comparisons
    ]
    shorter = replace(report, cohorts=cohorts, comparisons=comparisons, findings=findings)
    return shorter, Rows(*(had - has for had, has in zip(Rows.of(report), Rows.of(shorter), strict=True)))


def fair_shares(wishes: Sequence[int], room: int) -> list[int]:
    """Equal shares, where what one does not need goes to the others.

    >>> fair_shares([90, 10, 50], 100)
    [45, 10, 45]
    """
    shares = [0] * len(wishes)
    for served, index in enumerate(sorted(range(len(wishes)), key=wishes.__getitem__)):
        shares[index] = min(wishes[index], room // (len(wishes) - served))
        room -= shares[index]
    return shares


def _first(rows: list[T], room: int, order: Callable[[T], Any]) -> list[T]:
    """In their own order."""
    if len(rows) <= room:
        return rows
    return [rows[index] for index in sorted(sorted(range(len(rows)), key=lambda i: order(rows[i]))[:room])]
