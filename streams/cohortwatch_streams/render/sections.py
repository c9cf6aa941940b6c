"""The parts of a report that are plain tables, with the same content in the terminal and on the page."""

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


def intake(report: Report) -> dict[str, str]:
    return {name.replace("_", " "): f"{count:,}" for name, count in asdict(report.intake).items()}
