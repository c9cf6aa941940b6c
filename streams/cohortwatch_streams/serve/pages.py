"""The HTML that a worker serves. Renderers are imported on first use: most workers never show a page."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.resources import files

from msgspec.structs import replace

from cohortwatch.report.model import Report
from cohortwatch_streams.serve.abridge import Rows, abridged

MOST_RATES, MOST_GAINS, MOST_FINDINGS = 15_000, 3_000, 300

_RUNBOOK = """<!doctype html><html lang="en"><meta charset="utf-8"><title>cohortwatch runbook</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<style>body{font:16px/1.5 system-ui,sans-serif;max-width:48rem;margin:2rem auto;padding:0 1rem}
h2{margin-top:2.5rem}td,th{text-align:left;padding:.2rem 1rem .2rem 0}pre{overflow-x:auto}</style>
"""


def status(name: str, report: Report | None) -> bytes:
    from cohortwatch_streams.render.page import render_page, render_waiting

    if report is None:
        return render_waiting(name).encode()
    room = Rows(MOST_RATES // (len(report.metrics) + 1), MOST_GAINS, MOST_FINDINGS)
    shown, left_out = abridged(report, room)
    kinds = zip(
        ("rows of cohorts", "rows of comparisons", "findings"), left_out, Rows.of(report), strict=True
    )
    if parts := [f"{absent:,} of {total:,} {kind}" for kind, absent, total in kinds if absent]:
        note = f"This page leaves out {' and '.join(parts)}. All are at /api/v1/monitors/{name}/report."
        shown = replace(shown, blind_spots=[note, *shown.blind_spots])
    return render_page(shown, now=datetime.now(UTC), live=True).encode()


def index(reports: Mapping[str, Report | None]) -> bytes:
    from cohortwatch_streams.render.page import render_index

    return render_index(reports, now=datetime.now(UTC)).encode()


def charts() -> bytes:
    from cohortwatch_streams.render.page import chart_library

    return chart_library().encode()


def runbook() -> bytes:
    """docs/runbook.md, with the anchors that the alerts link to."""
    from markdown_it import MarkdownIt

    html = MarkdownIt().enable("table").render(files(__package__).joinpath("runbook.md").read_text("utf-8"))
    html = re.sub(r"<h2>(\w+)</h2>", lambda title: f'<h2 id="{title[1].lower()}">{title[1]}</h2>', html)
    return (_RUNBOOK + html).encode()
