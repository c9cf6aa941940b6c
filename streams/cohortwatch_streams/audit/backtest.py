"""What a run of evaluations amounts to: each finding from when it was raised to when it was resolved."""

from datetime import datetime

from msgspec import Struct

from cohortwatch.report.model import Comparison, Finding


class RaisedFinding(Struct, kw_only=True):
    raised_at: datetime
    confirmed_at: datetime | None = None  # when it would have paged
    resolved_at: datetime | None = None  # None while it still holds at the end
    finding: Finding  # as it was first confirmed, or else first raised


class Turn(Struct, kw_only=True):
    """A comparison's verdict from one time on."""

    at: datetime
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
    findings: list[RaisedFinding] = []
    verdicts: list[Turn] = []
    blind_spots: list[str] = []  # at the end


class BacktestRecorder:
    def __init__(self, monitor: str) -> None:
        self.result = Backtest(monitor=monitor)
        self._ongoing: dict[str, RaisedFinding] = {}
        self._verdicts: dict[tuple[int | None, str], str] = {}

    def add(self, at: datetime, comparisons: list[Comparison], findings: list[Finding]) -> None:
        result, ongoing = self.result, self._ongoing
        result.start, result.end = result.start or at, at
        result.evaluations += 1
        for gone in ongoing.keys() - {finding.id for finding in findings}:
            ongoing.pop(gone).resolved_at = at
        for finding in findings:
            if finding.id not in ongoing:
                ongoing[finding.id] = RaisedFinding(raised_at=at, finding=finding)
                result.findings.append(ongoing[finding.id])
            episode = ongoing[finding.id]
            if finding.certainty == "confirmed" and episode.confirmed_at is None:
                episode.confirmed_at, episode.finding = at, finding
        for c in comparisons:
            if self._verdicts.get((c.rule, c.challenger)) != c.verdict:
                self._verdicts[c.rule, c.challenger] = c.verdict
                names = {"incumbent": c.incumbent, "challenger": c.challenger, "metric": c.metric}
                result.verdicts.append(Turn(at=at, verdict=c.verdict, reasons=c.reasons, **names))
