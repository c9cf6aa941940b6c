"""What a run of reports amounts to: each finding from when it was raised to when it was resolved."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from cohortwatch.report.model import Finding, Report


class Episode(Struct, kw_only=True):
    raised_at: datetime | None
    confirmed_at: datetime | None = None  # when it would have paged
    resolved_at: datetime | None = None  # None while it still holds at the end
    finding: Finding  # as it was first confirmed, or else first raised


class Turn(Struct, kw_only=True):
    """A comparison's verdict from one time on."""

    at: datetime | None
    incumbent: str
    challenger: str
    metric: str
    verdict: str
    reasons: list[str]


class Backtest(Struct, kw_only=True):
    monitor: str
    start: datetime | None = None
    end: datetime | None = None
    evaluations: int = 0
    findings: list[Episode] = []
    verdicts: list[Turn] = []
    blind_spots: list[str] = []  # at the end


def summarise(monitor: str, reports: Iterable[Report]) -> Backtest:
    result = Backtest(monitor=monitor)
    ongoing: dict[str, Episode] = {}
    verdicts: dict[int, str] = {}
    for report in reports:
        at = result.end = report.as_of
        result.start = result.start or at
        result.evaluations += 1
        result.blind_spots = report.blind_spots
        for gone in ongoing.keys() - {finding.id for finding in report.findings}:
            ongoing.pop(gone).resolved_at = at
        for finding in report.findings:
            if finding.id not in ongoing:
                ongoing[finding.id] = Episode(raised_at=at, finding=finding)
                result.findings.append(ongoing[finding.id])
            episode = ongoing[finding.id]
            if finding.certainty == "confirmed" and episode.confirmed_at is None:
                episode.confirmed_at, episode.finding = at, finding
        for index, c in enumerate(report.comparisons):
            if verdicts.get(index) != c.verdict:
                verdicts[index] = c.verdict
                names = {"incumbent": c.incumbent, "challenger": c.challenger, "metric": c.metric}
                result.verdicts.append(Turn(at=at, verdict=c.verdict, reasons=c.reasons, **names))
    return result
