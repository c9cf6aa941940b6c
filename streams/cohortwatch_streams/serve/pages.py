"""The HTML that a worker serves."""

import gzip
import os
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import urlsplit

from msgspec.structs import replace

from cohortwatch.errors import BadInput
from cohortwatch.report.details import Details
from cohortwatch.report.model import Report
from cohortwatch_streams.render import attention
from cohortwatch_streams.render.attention import Headline
from cohortwatch_streams.render.checks import checks
from cohortwatch_streams.render.incidents import incidents
from cohortwatch_streams.render.page import html
from cohortwatch_streams.render.page.addresses import Links, NotFound
from cohortwatch_streams.render.page.views import Views
from cohortwatch_streams.serve.gate import why_all_hold

ALERTMANAGER = "COHORTWATCH_ALERTMANAGER_URL"


class Page(NamedTuple):
    status: int
    gzipped: bytes

    @classmethod
    def of(cls, text: str, status: int = 200) -> "Page":
        return cls(status, gzip.compress(text.encode(), 5, mtime=0))


class State(NamedTuple):
    """What this worker knows of a monitor."""

    report: Report | None
    cause: str | None  # why it cannot run it


def alertmanager_url() -> str:
    """Where people reach Alertmanager. It goes into links, and is never asked for anything."""
    url = os.environ.get(ALERTMANAGER, "").strip() or "http://127.0.0.1:9093"
    if urlsplit(url).scheme not in ("http", "https"):
        raise BadInput(f"{ALERTMANAGER} must start with http:// or https://")
    return url


def view(links: Links, state: State, details: Details | None, query: Mapping[str, str]) -> Page:
    if state.report is None:
        if state.cause:
            return _notice("This monitor is not running.", state.cause, links, tone="broken")
        waiting = (
            "The worker is joining its group and recovering its state, or another evaluates this monitor."
        )
        return _notice("No report yet.", waiting, links)
    now = datetime.now(UTC)
    views = Views(_as_gated(state.report, now), details, links, now, trouble=_trouble(state, now))
    try:
        return Page.of(html.document(views.at(query)))
    except NotFound as error:
        return _notice("Not found.", str(error), links, status=404)


def unknown_monitor(name: str) -> Page:
    return _notice("Not found.", f"This worker runs no monitor named {name!r}.", None, status=404)


def index(states: Mapping[str, State]) -> Page:
    now = datetime.now(UTC)
    headlines = {name: _headline(state, now) for name, state in states.items()}
    ranked = sorted(headlines.items(), key=lambda each: attention.TONES.index(each[1].tone))
    return Page.of(
        html.document(html.fragment("index", monitors=[(Links(name), top) for name, top in ranked]))
    )


def runbook() -> Page:
    return Page.of(html.document(html.fragment("runbook", links=None, views=None, view="runbook")))


def asset(name: str) -> Page:
    return Page.of(html.asset(name))


def _as_gated(report: Report, now: datetime) -> Report:
    """With the verdicts that the gate would give."""
    if reason := why_all_hold(report, now):
        return replace(
            report, comparisons=[replace(c, verdict="hold", reasons=[reason]) for c in report.comparisons]
        )
    return report


def _trouble(state: State, now: datetime) -> str | None:
    stale = attention.staleness(state.report, now) if state.report else None
    causes = [
        stale and f"This report is stale. {stale}",
        state.cause and f"This worker cannot run the monitor: {state.cause}",
    ]
    return " ".join(filter(None, causes)) or None


def _headline(state: State, now: datetime) -> Headline:
    report, trouble = state.report, _trouble(state, now)
    if trouble:
        return Headline("broken", "This monitor is not up to date.", trouble, report.owner if report else "")
    if report is None:
        return Headline("calm", "No report yet.", "", "")
    return attention.headline(_as_gated(report, now), incidents(report), checks(report))


def _notice(title: str, text: str, links: Links | None, *, status: int = 200, tone: str = "calm") -> Page:
    return Page.of(
        html.document(html.fragment("notice", title=title, text=text, links=links, tone=tone)), status
    )
