"""When a report is too old to act on."""

from datetime import datetime, timedelta

from cohortwatch.report.model import Report

EVALUATION_AGE = timedelta(minutes=1)
AS_OF_AGE = timedelta(minutes=5)


def staleness(report: Report, now: datetime) -> str | None:
    """Why a worker's report no longer describes the present, or None while it does."""
    if report.evaluated_at is None:
        return "the report does not say when it was evaluated"
    if now - report.evaluated_at > EVALUATION_AGE:
        return (
            f"the report is stale: it was evaluated {(now - report.evaluated_at).total_seconds():.0f} s ago"
        )
    if report.as_of is None:
        # A monitor without maturity has no as_of at any time.
        return "the workers are still reading history" if report.maturity else None
    if now - report.as_of > AS_OF_AGE:
        return f"the report is stale: the topics are read only up to {report.as_of:%Y-%m-%d %H:%M:%S} UTC"
    return None
