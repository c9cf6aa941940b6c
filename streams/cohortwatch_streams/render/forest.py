"""Forest plots: a row of text for each cohort, and the numbers that the chart beside the rows draws.

Names stay in the rows, which are escaped HTML. The chart library, which would read them as markup, gets none.
"""

from dataclasses import dataclass
from typing import Any

from cohortwatch.report.model import Comparison, Gain, MetricInfo, Rate, Report
from cohortwatch_streams.render import wording
from cohortwatch_streams.render.wording import Scale

# Past this many rows, those that matter least are folded away.
OPEN_ROWS = 24
VERSION_COLOURS = 5


@dataclass(frozen=True)
class Row:
    cohort: str
    version: str
    colour: str  # a custom property of page.css
    counts: str
    tag: str
    values: Rate | Gain
    concern: tuple[int, float]  # rows that sort first stay open
    few: bool = False
    caveat: str = ""


@dataclass(frozen=True)
class Forest:
    scale: Scale
    rows: list[Row]
    folded: list[Row]
    limits: list[float]

    def chart(self, rows: list[Row]) -> dict[str, Any]:
        return {
            "kind": "forest",
            "factor": self.scale.factor,
            "unit": self.scale.unit,
            "limits": self.limits,
            "rows": [[row.colour, row.few, *map(_short, _numbers(row.values))] for row in rows],
        }


def version_colours(report: Report) -> dict[str, str]:
    return {version.name: f"version-{at % VERSION_COLOURS}" for at, version in enumerate(report.versions)}


def metric_forest(report: Report, metric: MetricInfo) -> Forest:
    scale, colours = Scale(metric), version_colours(report)
    retired = {version.name for version in report.versions if not version.live}
    found = {
        (finding.version, wording.cohort_name(finding.cohort)): finding.certainty
        for finding in sorted(report.findings, key=lambda finding: finding.certainty == "confirmed")
        if finding.metric == metric.name
    }
    by_cohort: dict[str, list[Row]] = {}
    for entry in report.cohorts:
        if (rate := entry.metrics.get(metric.name)) is None:
            continue
        name, few = wording.cohort_name(entry.cohort), wording.too_few(rate)
        certainty = found.get((entry.version, name), "")
        rank = 1 if certainty else 3 if entry.version in retired else 2 if entry.cohort else 0
        by_cohort.setdefault(name, []).append(
            Row(
                cohort=name,
                version=entry.version if len(colours) > 1 else "",
                colour=certainty or colours[entry.version],
                counts=scale.counts(rate.numerator, rate.denominator),
                tag=certainty,
                caveat=wording.caveat(entry, metric),
                values=rate,
                concern=(rank, _at_best(rate, lower_is_better=metric.better == "lower")),
                few=few,
            )
        )
    limits = [limit for limit in (metric.budget_min, metric.budget_max) if limit is not None]
    return _fold(scale, [row for rows in by_cohort.values() for row in rows], limits)


def gain_forest(report: Report, comparison: Comparison) -> Forest:
    rows = [
        Row(
            cohort=wording.cohort_name(gain.cohort),
            version="",
            colour=gain.verdict,
            counts=f"n = {gain.denominator:,}",
            tag="blocks" if gain.blocks and gain.verdict == "undecided" else gain.verdict,
            values=gain,
            concern=(
                0 if not gain.cohort else 1 if gain.verdict == "worse" else 2 if gain.blocks else 3,
                _at_best(gain, lower_is_better=False),
            ),
        )
        for gain in comparison.cohorts
    ]
    scale = Scale(wording.metric_named(report, comparison.metric), gain=True)
    return _fold(scale, rows, [-comparison.tolerance])


def _at_best(values: Rate | Gain, *, lower_is_better: bool) -> float:
    """How good a cohort could be. Ranking by this puts sure trouble ahead of a small cohort's noise."""
    if values.lower is None or values.upper is None:
        return float("inf")
    return -values.lower if lower_is_better else values.upper


def _fold(scale: Scale, rows: list[Row], limits: list[float]) -> Forest:
    if len(rows) <= OPEN_ROWS:
        return Forest(scale, rows, [], limits)
    ranked = sorted(rows, key=lambda row: row.concern)
    return Forest(scale, ranked[: OPEN_ROWS // 2], ranked[OPEN_ROWS // 2 :], limits)


def _numbers(values: Rate | Gain) -> tuple[float | None, ...]:
    return values.estimate, values.lower, values.upper, values.worst_lower, values.worst_upper


def _short(value: float | None) -> float | None:
    return None if value is None else round(value, 6)
