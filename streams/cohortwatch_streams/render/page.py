"""The report as a web page: live from a worker, or as one file that needs no network."""

from base64 import b64encode
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import TYPE_CHECKING

import msgspec

from cohortwatch.report.model import Report
from cohortwatch_streams.render import attention, forest, sections, wording
from cohortwatch_streams.render.trends import Trends

if TYPE_CHECKING:
    from jinja2 import Environment


def render_page(report: Report, *, now: datetime, live: bool) -> str:
    """A live page refreshes itself, and expects `chart_library()` at `_charts.js` beside it."""
    return _render("report.html", live=live, report=report, now=now, trends=Trends(report))


def render_index(reports: Mapping[str, Report | None], *, now: datetime) -> str:
    """A worker's monitors, each with a link to `?monitor=NAME`."""
    return _render("index.html", live=True, reports=reports, now=now)


def render_waiting(name: str) -> str:
    """In place of the page of a monitor that has no report yet."""
    return _render("waiting.html", live=True, name=name)


@cache
def chart_library() -> str:
    from plotly.offline import get_plotlyjs  # type: ignore[import-untyped]

    return str(get_plotlyjs())


def _render(template: str, *, live: bool, **context: object) -> str:
    scripts, digests = _inline_scripts(live)
    return _templates().get_template(template).render(live=live, scripts=scripts, digests=digests, **context)


@cache
def _inline_scripts(live: bool) -> tuple[list[str], list[str]]:
    """The scripts and their digests. The page's security policy lets no other inline script run."""
    names = ["charts.js", "refresh.js"] if live else ["charts.js"]
    scripts = [] if live else [chart_library()]
    scripts += [(files(__package__) / "templates" / name).read_text("utf-8") for name in names]
    return scripts, [b64encode(sha256(script.encode()).digest()).decode() for script in scripts]


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.policies["json.dumps_function"] = lambda value, **_: msgspec.json.encode(value).decode()
    templates.globals.update(attention=attention, forest=forest, sections=sections, wording=wording)
    return templates
