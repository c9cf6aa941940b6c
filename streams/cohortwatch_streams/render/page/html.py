"""Templates, and the scripts and styles that a document needs."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import TYPE_CHECKING

import msgspec
from markupsafe import Markup

from cohortwatch_streams.render import attention, incidents, sections, wording
from cohortwatch_streams.render.page import addresses, answers, bands, ordering, prose, runbook

if TYPE_CHECKING:
    from jinja2 import Environment

# Each is served as one file. The charts are apart, so that the page updates even if they fail to load.
ASSETS = {
    "page.css": ["vendor/uPlot.min.css", "static/page.css"],
    "live.js": ["vendor/idiomorph.min.js", "static/live.js"],
    "file.js": ["static/file.js"],
    "charts.js": ["vendor/uPlot.iife.min.js", "static/charts.js"],
}


@cache
def asset(name: str) -> str:
    parts = [(files(__package__) / path).read_text("utf-8") for path in ASSETS[name]]
    if name == "charts.js":  # its licence asks to go with every copy
        parts.insert(0, f"/*! uPlot\n{(files(__package__) / 'vendor/uplot.LICENSE').read_text('utf-8')}*/")
    return "\n".join(parts)


@cache
def digest(name: str) -> str:
    return b64encode(sha256(asset(name).encode()).digest()).decode()


def fragment(template: str, **context: object) -> str:
    return _templates().get_template(f"{template}.html").render(**context)


def document(view: str, *, packed: dict[str, str] | None = None) -> str:
    """A worker's page, or with the other views `packed` into it, a file."""
    title = view.partition('data-title="')[2].partition('"')[0]
    return fragment("document", view=Markup(view), title=Markup(title), packed=packed)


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
    modules = addresses, answers, bands, attention, incidents, ordering, prose, runbook, sections, wording
    templates.globals.update({module.__name__.rpartition(".")[2]: module for module in modules})
    templates.globals.update(asset=asset, digest=digest, term=prose.term, plural=wording.plural)
    filters = (
        prose.name,
        prose.cohort_name,
        prose.plain,
        prose.explained,
        prose.time,
        prose.span,
        wording.capitalised,
    )
    templates.filters.update({function.__name__: function for function in filters})
    return templates
