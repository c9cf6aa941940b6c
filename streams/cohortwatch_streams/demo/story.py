"""What the demo says as reports come in. It speaks of a result only once a report holds it."""

from collections.abc import Iterator

from cohortwatch.report.model import Report
from cohortwatch_streams.demo import claims
from cohortwatch_streams.render.wording import Scale, cohort_name, metric_named, plural


class Story:
    def __init__(self) -> None:
        self._told: set[str] = set()

    @property
    def over(self) -> bool:
        return {"regression found", "challenger rejected"} <= self._told

    def news(self, report: Report | None, second: float) -> Iterator[str]:
        """`second` counts from the start of the simulation."""
        for chapter, text in _chapters(report, second):
            if chapter not in self._told:
                self._told.add(chapter)
                yield text


def _chapters(report: Report | None, second: float) -> Iterator[tuple[str, str]]:
    if report:
        yield from _results(report, second)
    if second >= claims.REGRESSION.start:
        yield (
            "regression",
            f"The simulator breaks v1 in the north: it now misses {claims.MISSES_IN_REGRESSION:.0%} of "
            f"genuine claims there, up from {claims.MISSES:.0%}. It also spoils v1's scores in the west. "
            "The monitor has not been told.",
        )


def _results(report: Report, second: float) -> Iterator[tuple[str, str]]:
    misses = metric_named(report, "false_negative_rate")
    for row in report.cohorts:
        if row.version == "v1" and not row.cohort and (rate := row.metrics[misses.name]).denominator:
            scale = Scale(misses)
            yield (
                "first report",
                f"In {plural(row.mature, 'mature case')}, v1 has missed {scale.value(rate.estimate)} of "
                f"genuine claims ({scale.interval(rate.lower, rate.upper)}). "
                f"Its budget is {scale.value(misses.budget_max)}.",
            )
        if row.version == "v1" and not row.cohort and (forecast := row.metrics[misses.name].forecast):
            scale = Scale(misses)
            yield (
                "first forecast",
                f"Going by their scores, it will miss {scale.value(forecast.estimate)} of those among the "
                f"{plural(row.pending, 'pending case')} ({scale.interval(forecast.lower, forecast.upper)}).",
            )
    for comparison in report.comparisons:
        better = [gain for gain in comparison.cohorts if not gain.cohort and gain.verdict == "better"]
        worse = [gain for gain in comparison.cohorts if gain.cohort and gain.verdict == "worse"]
        if comparison.verdict == "reject" and better and worse:
            scale = Scale(metric_named(report, comparison.metric), gain=True)
            overall, group = (scale.interval(g.worst_lower, g.worst_upper) for g in (better[0], worse[0]))
            yield (
                "challenger rejected",
                f"The gate rejects v2. It is more accurate overall ({overall}), "
                f"but less so for {cohort_name(worse[0].cohort)} ({group}).",
            )
    since = f"{second - claims.REGRESSION.start:.0f} s after the break"
    for finding in report.findings:
        if (finding.metric, finding.cohort) == ("score_distribution", {"region": "west"}):
            yield "shift found", f"Seen {since}, with no label: {finding.summary}"
        if (finding.basis, finding.cohort) == ("early_labels", {"region": "north"}):
            yield "regression suspected", f"Suspected {since}, before its cases are mature: {finding.summary}"
        if (finding.kind, finding.certainty, finding.cohort) == ("budget", "confirmed", {"region": "north"}):
            yield (
                "regression found",
                f"Found {since}, of which {report.maturity} "
                f"went on waiting for labels. This would page {finding.owner}: {finding.summary}",
            )
