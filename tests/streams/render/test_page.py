"""The page in headless Chromium, with no network."""

import shutil
import subprocess
import sys
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect, sync_playwright

from cohortwatch_streams.render.page import chart_library, render_index, render_page, render_waiting
from tests.streams.render.reports import MARKUP, NOW, demo_report, empty_report, regions_report

DESKTOP, PHONE = 1280, 360
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": DESKTOP, "height": 900})
    errors = []
    page.on("pageerror", lambda error: errors.append(error.message))
    page.on("console", lambda line: errors.append(line.text) if "Security Policy" in line.text else None)
    yield page
    page.close()
    assert not errors


@pytest.fixture
def open_file(page, tmp_path):
    file, requests = tmp_path / "report.html", []
    page.context.set_offline(True)
    page.on("request", lambda request: requests.append(request.url))

    def open_file(report, width=DESKTOP, now=NOW):
        file.write_text(render_page(report, now=now, live=False), "utf-8")
        page.set_viewport_size({"width": width, "height": 900})
        page.goto(file.as_uri())

    yield open_file
    assert set(requests) == {file.as_uri()}


@pytest.fixture
def site():
    """Serves whatever its `html` holds, and answers like a proxy without a backend while that is None."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            script = self.path == "/_charts.js"
            self.send_response(200 if server.html else 502)
            self.send_header("Content-Type", "text/javascript" if script else "text/html")
            self.end_headers()
            self.wfile.write((chart_library() if script else server.html or "Bad gateway").encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def centre(locator, axis):
    box = locator.bounding_box()
    return box[axis] + box["width" if axis == "x" else "height"] / 2


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_a_regression_comes_first_and_is_drawn_in_its_own_row(page, open_file, width):
    report = demo_report()
    open_file(report, width)
    expect(page.locator("h1")).to_have_text(
        "False-negative rate of v1 is outside its budget for region north."
    )
    expect(page.locator(".comparison h2 mark")).to_have_text("reject")
    expect(page.locator(".comparison .row:has(mark.worse)")).to_contain_text("age=over_65")
    expect(page.locator("header")).to_contain_text("Snapshot made 2026-03-01 12:00:00 UTC")

    plot = page.locator("#metric-1 .plot")
    plot.scroll_into_view_if_needed()
    (north,) = (c for c in report.cohorts if (c.version, c.cohort) == ("v1", {"region": "north"}))
    rate = north.metrics["false_negative_rate"]
    row = plot.locator(".row:has(mark.confirmed)")
    expect(row).to_contain_text(f"{rate.numerator:,} of {rate.denominator:,}{rate.estimate:.1%}")

    dot = plot.locator('.point[style*="fill: rgb(194, 47, 47)"]')
    top = row.bounding_box()
    assert top["y"] < centre(dot, "y") < top["y"] + top["height"]
    at_10, at_15 = (centre(plot.locator(".xtick text", has_text=tick), "x") for tick in ("10%", "15%"))

    def value_at(mark):
        return 0.10 + 0.05 * (centre(mark, "x") - at_10) / (at_15 - at_10)

    expect(page.locator("#metric-3 .forest .point")).to_have_count(
        len(report.cohorts)
    )  # far below the screen
    assert value_at(dot) == pytest.approx(rate.estimate, abs=0.002)
    assert value_at(plot.locator(".shapelayer path")) == pytest.approx(0.12, abs=0.002)
    assert fits(page)


def test_markup_in_names_stays_text(page, open_file):
    names = [*MARKUP, "long" * 40, "empty"]
    open_file(regions_report(names, 1500, versions=(MARKUP[1], MARKUP[2]), owner=MARKUP[0]), PHONE)
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator(".chart:not(:has(svg))").count() == 0
    expect(page.locator("h1")).to_contain_text(MARKUP[0])
    assert {f"region={name}" for name in names} <= set(page.locator("#metric-1 .row bdi").all_text_contents())
    assert page.locator("main img, main a, main script:not([type='application/json'])").count() == 0
    assert page.evaluate("window.ran") is None
    assert fits(page)


def test_undefined_and_too_few_are_shown_as_such(page, open_file):
    open_file(regions_report(["a", "b", "empty"], 100))
    rows = page.locator("#metric-1 .row")
    expect(rows.filter(has_text="region=empty").first).to_have_text("region=emptyv10 of 0undefined")
    expect(rows.filter(has_text="region=b").first).to_contain_text("too few")
    page.locator("#metric-1 .plot").scroll_into_view_if_needed()
    expect(page.locator("#metric-1 .forest .point")).to_have_count(6)  # everyone, a and b, in two versions


@pytest.mark.parametrize(("as_of", "sentence"), [(None, "No results yet"), (NOW, "nothing can be said yet")])
def test_no_data_is_not_good_news(page, open_file, as_of, sentence):
    open_file(empty_report(as_of))
    expect(page.locator("h1")).to_contain_text(sentence)
    expect(page.locator(".headline")).to_contain_text("no decision is mature yet")
    assert "0.0%" not in page.locator("main").inner_text()


def test_of_500_cohorts_the_one_in_trouble_is_in_view_and_all_can_be_reached(page, open_file):
    names = [f"district {number}" for number in range(500)]
    open_file(regions_report([names[317], *names[:317], *names[318:]], 30_000))
    expect(page.locator("h1")).to_contain_text("district 317")
    metric = page.locator("#metric-1")
    metric.scroll_into_view_if_needed()
    expect(metric.locator(".row:has(mark.confirmed)")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollHeight") < 6000
    assert page.locator("#rates-1 svg").count() == 0

    page.locator("#rates-1 summary").click()
    expect(metric.locator(".forest .point")).to_have_count(2 * 500)  # everyone, and the 499 that have cases
    assert set(metric.locator(".row bdi").all_text_contents()) == {
        "Everyone",
        *(f"region={n}" for n in names),
    }


def test_a_snapshot_of_old_data_says_how_old(page, open_file):
    open_file(demo_report(), now=NOW + timedelta(days=9))
    expect(page.locator(".headline")).to_contain_text("9 days before this snapshot")


@pytest.mark.parametrize(
    ("evaluated", "later", "warning"),
    [(0, 0, None), (0, 3, "computed 3 minutes ago"), (30, 30, "read only up to 30 minutes ago")],
)
def test_a_stale_report_says_so(page, site, evaluated, later, warning):
    report = replace(demo_report(), evaluated_at=NOW + timedelta(minutes=evaluated))
    now = NOW + timedelta(minutes=later)
    for site.html in (render_page(report, now=now, live=True), render_index({"claims": report}, now=now)):
        page.goto(site.url)
        expect(page.locator(".stale:visible")).to_contain_text([warning] if warning else [])


def test_a_live_page_follows_the_worker_and_says_when_it_cannot(page, site):
    page.clock.install()
    site.html = render_waiting("claims-triage")
    page.goto(site.url)
    expect(page.locator("h1")).to_have_text("No report yet.")

    site.html = render_page(demo_report(0), now=NOW, live=True)
    page.clock.fast_forward(5000)
    expect(page.locator("h1")).to_contain_text("of v2")
    page.locator("#trends-2 summary").click()

    site.html = None
    page.clock.fast_forward(5000)
    expect(page.locator("#unreachable")).to_be_in_viewport()

    site.html = render_page(demo_report(), now=NOW, live=True)
    page.clock.fast_forward(5000)
    expect(page.locator("h1")).to_contain_text("north")
    expect(page.locator("#unreachable")).to_be_hidden()
    page.locator("#trends-2").scroll_into_view_if_needed()
    expect(page.locator("#trends-2 svg").first).to_be_visible()


def test_the_index_links_to_each_monitor(page, site):
    site.html = render_index({"claims-triage": demo_report(), "new": None}, now=NOW)
    page.goto(site.url)
    expect(page.locator("section")).to_contain_text(["region north", "No report yet"])
    page.get_by_role("link", name="new").click()
    expect(page).to_have_url(f"{site.url}?monitor=new")


def test_importing_the_renderer_loads_neither_templates_nor_charts():
    code = "import sys, cohortwatch_streams.render.page; print({'jinja2', 'plotly'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
