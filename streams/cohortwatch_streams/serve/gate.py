"""One answer for a rollout tool, from a worker's latest report."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from cohortwatch.report.model import Comparison, Report, newest_of_each_rule
from cohortwatch_streams.render.attention import staleness

Verdict = Literal["promote", "hold", "reject"]
SELECTORS = ("incumbent", "challenger", "metric")


class Decision(Struct, frozen=True, kw_only=True):
    verdict: Verdict
    reasons: list[str]
    as_of: datetime | None = None
    comparisons: list[Comparison] = []


def decide(report: Report | None, now: datetime, **wanted: str) -> Decision:
    """Promote only when the report is fresh and every comparison that matches `wanted` promotes."""
    if report is None:
        return Decision(verdict="hold", reasons=["There is no report yet."])
    if reason := why_all_hold(report, now):
        return Decision(verdict="hold", reasons=[reason], as_of=report.as_of)
    return verdict_of(report, **wanted)


def why_all_hold(report: Report, now: datetime) -> str | None:
    if stale := staleness(report, now):
        return f"The report is stale. {stale}"
    return "The workers are still reading history." if report.maturity and report.as_of is None else None


def verdict_of(report: Report, **wanted: str) -> Decision:
    """The most cautious verdict of the comparisons that match `wanted`, whatever the report's age.

    A rule that names no challenger speaks for the newest one that matches.
    """
    matching = (c for c in report.comparisons if all(getattr(c, key) == text for key, text in wanted.items()))
    chosen = newest_of_each_rule(matching)
    if not chosen:
        which = "".join(f", {key} {text!r}" for key, text in wanted.items()).replace(",", " with", 1)
        reason = (
            f"There is no comparison{which}: the monitor file has none, or no such version has been seen."
        )
        return Decision(verdict="hold", reasons=[reason], as_of=report.as_of)
    verdict = max((c.verdict for c in chosen), key=["promote", "hold", "reject"].index)
    reasons = [reason for c in chosen if c.verdict == verdict for reason in c.reasons]
    return Decision(verdict=verdict, reasons=reasons, as_of=report.as_of, comparisons=chosen)
