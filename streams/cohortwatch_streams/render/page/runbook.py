"""docs/runbook.md as HTML, whole or a section at a time."""

import re
from functools import cache
from importlib.resources import files

from markupsafe import Markup


@cache
def whole() -> Markup:
    """With the anchors that alerts link to."""
    from markdown_it import MarkdownIt

    html = MarkdownIt().enable("table").render(files(__package__).joinpath("runbook.md").read_text("utf-8"))
    html = re.sub(r"<h2>(\w+)</h2>", lambda title: f'<h2 id="{title[1].lower()}">{title[1]}</h2>', html)
    return Markup(html.replace("<table>", '<table class="list">'))


def section(alert: str, runbook: str) -> Markup:
    """Without its heading. Its links to other sections go to the address `runbook`."""
    body = str(whole()).partition(f">{alert}</h2>")[2].partition("<h2")[0]
    return Markup(body.replace('href="#', f'href="{runbook}#'))
