"""The parts of a report that are plain tables, and what its tallies mean."""

from dataclasses import dataclass

from msgspec.structs import asdict

from cohortwatch.report.model import Report
from cohortwatch_streams.render import wording

_OUTCOMES = {
    "TP": "true_positives",
    "FN": "false_negatives",
    "FP": "false_positives",
    "TN": "true_negatives",
}


@dataclass(frozen=True)
class Grid:
    header: list[str]
    rows: list[list[str]]
    names: int  # how many columns at the left hold names; the rest hold figures


def cases(report: Report) -> Grid:
    rows = report.cohorts
    columns = {name.title(): name for name in ("eligible", "mature", "pending", "missing")}
    if any(row.defaulted for row in rows):
        columns["By default"] = "defaulted"
    if rows and all(row.true_positives is not None for row in rows):
        columns |= _OUTCOMES
    return Grid(
        ["Cohort", "Version", *columns],
        [
            [
                wording.cohort_name(row.cohort),
                row.version,
                *(f"{getattr(row, c):,}" for c in columns.values()),
            ]
            for row in rows
        ],
        names=2,
    )


def versions(report: Report) -> Grid:
    return Grid(
        ["Version", "Decisions", "Threshold", "Cases"],
        [
            [
                version.name + ("" if version.live else " (retired)"),
                wording.window(version.window),
                "none" if version.threshold is None else f"{version.threshold:g}",
                f"{version.eligible:,}",
            ]
            for version in report.versions
        ],
        names=2,
    )


# What became of the events that each tally counts.
TALLIES = {
    "predictions": "were read as predictions",
    "labels": "were read as labels",
    "empty_labels": "were label events with no label in them",
    "attributes": "were read as attributes",
    "filtered": "were left out by the monitor file's filter",
    "after_as_of": "are later than the time that was asked about",
    "rejected": "could not be read, and are in no count",
    "duplicates": "repeat another event, and count once",
    "conflicts": "disagree with another event about the same case",
    "corrections": "changed an earlier label",
    "late_labels": "came later than the monitor waits for a label",
    "orphan_labels": "are labels that match no prediction",
    "expired": "came after their period was closed, and are in no count",
    "ineligible": "are cases that the monitor file does not judge",
    "off_threshold": "logged a decision other than their score gives",
    "lost": "were deleted from Kafka before they were read",
}


def intake(report: Report) -> dict[str, str]:
    return {name.replace("_", " "): f"{count:,}" for name, count in asdict(report.intake).items()}
