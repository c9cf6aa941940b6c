"""A page that is left open: it follows the worker, moves nothing, and says why when it cannot."""

import gzip
import json
from http.client import HTTPConnection

import pytest
from playwright.sync_api import expect

from tests.streams.render.reports import incident
from tests.streams.serve.samples import monitor, serving


def top_of(locator):
    return locator.evaluate("node => node.getBoundingClientRect().top")


def test_nothing_moves_under_the_reader(screen):
    watched, report = incident()
    page = screen.page
    screen.watch(watched)
    screen.publish(report, findings=[], blind_spots=[], owner="before")
    screen.open("")
    page.get_by_label("Find a cohort").fill("nor")
    link = page.locator("#metric-accuracy").get_by_role("link", name="region=west").first
    link.focus()
    before = top_of(link)

    screen.publish(report)
    screen.refresh()
    expect(page.locator(".incident canvas")).to_have_count(1)
    expect(link).to_be_focused()
    assert top_of(link) == pytest.approx(before, abs=1)
    expect(page.get_by_label("Find a cohort")).to_have_value("nor")

    page.locator(".incident summary").click()
    chart = page.locator(".incident .chart")
    chart.get_by_role("button", name="Zoom in").click()
    chart.locator(".u-over").hover()
    expect(chart.locator(".readout")).to_contain_text("From 20")
    zoomed, readout, before = (
        chart.get_attribute("data-from"),
        chart.locator(".readout").inner_text(),
        top_of(chart),
    )
    screen.publish(report, blind_spots=["Something new."])
    screen.refresh()
    expect(page.locator("#spots")).to_have_text("Something new.")
    assert (chart.get_attribute("data-from"), chart.locator(".readout").inner_text()) == (zoomed, readout)
    assert top_of(chart) == pytest.approx(before, abs=1)
    expect(page.locator(".incident details")).to_have_attribute("open", "")


def test_a_restart_keeps_the_place_and_no_verdict_is_trusted_meanwhile(screen):
    watched, report = incident()
    page, warning = screen.page, screen.page.locator("#warning")
    with serving(watched) as screen.site:
        screen.open("")
        expect(page.locator("h1")).to_have_text("No report yet.")
        screen.publish(report)
        expect(page.locator(".verdict")).to_have_text("promote")  # by the page's own timer
        page.locator("#metric-precision").scroll_into_view_if_needed()
        place = page.evaluate("scrollY")
    screen.refresh()
    expect(warning).to_contain_text("The worker cannot be reached")
    expect(warning).to_be_in_viewport()
    expect(page.locator(".verdict")).to_have_css("text-decoration-line", "line-through")
    with serving(watched, port=screen.site.port) as screen.site:
        screen.refresh()
        expect(warning).to_contain_text("No report yet")
        assert page.evaluate("scrollY") == place
        screen.publish(report)
        screen.refresh()
        expect(warning).to_be_hidden()
        assert page.evaluate("scrollY") == pytest.approx(place, abs=1)


def test_a_refusal_names_its_true_cause(reader, monkeypatch):
    watched, report = incident()
    warning = reader.page.locator("#warning")
    with serving(watched) as reader.site:
        reader.publish(report)
        reader.open("?monitor=claims")
    with serving(monitor("another"), port=reader.site.port):
        reader.refresh()
        expect(warning).to_contain_text("runs no monitor named 'claims'")
    monkeypatch.setenv("COHORTWATCH_TOKEN", "changed")
    with serving(watched, port=reader.site.port):
        reader.refresh()
        expect(warning).to_contain_text("refused the token (401)")
        reader.sees("refused the token", "do not act on its verdicts", but_not=["cannot be reached"])


def test_a_page_that_was_opened_with_the_token_keeps_updating(desktop, monkeypatch, cleanup):
    watched, report = incident()
    monkeypatch.setenv("COHORTWATCH_TOKEN", "secret")
    desktop.site = cleanup.enter_context(serving(watched))
    desktop.page.goto(f"http://anyone:secret@127.0.0.1:{desktop.site.port}/")
    desktop.publish(report)
    desktop.refresh()
    expect(desktop.page.locator("h1")).to_contain_text("region north")


def test_updates_go_on_when_the_charts_fail_to_load_and_then_load_them(screen):
    watched, report = incident()
    screen.page.route(lambda url: "charts.js" in url, lambda route: route.abort(), times=1)
    screen.watch(watched, report)
    screen.publish(report, blind_spots=["Something new."])
    screen.refresh()
    expect(screen.page.locator("#spots")).to_have_text("Something new.")
    expect(screen.page.locator("canvas")).to_have_count(1)
    assert sum("charts.js" in url for url in screen.requests) >= 2


def test_pages_are_compressed_and_scripts_cached(screen):
    screen.watch(*incident())
    sizes = """performance.getEntries().filter(entry => entry.decodedBodySize)
        .map(entry => [entry.transferSize, entry.decodedBodySize])"""
    first = screen.page.evaluate(sizes)
    assert len(first) == 4 and all(sent < size / 2 for sent, size in first)
    assert sum(sent for sent, _ in first) < 60_000
    screen.follow("History")
    assert [sent for sent, _ in screen.page.evaluate(sizes)[1:]] == [0, 0, 0]


def test_only_a_client_that_takes_gzip_gets_it_and_only_the_right_script_is_kept():
    with serving(monitor()) as site:
        connection = HTTPConnection("127.0.0.1", site.port)
        connection.request("GET", "/runbook", headers={"Accept-Encoding": "gzip"})
        assert gzip.decompress(connection.getresponse().read()).decode() == site.get("/runbook").text
        connection.close()
        assert site.get("/_static/live.js?v=another").headers["Cache-Control"] == "no-store"
        assert site.get("/_static/runbook.md").status == 404
        assert json.loads(site.get("/api/v1/monitors/claims/history").text) == {
            "error": "there is no report yet"
        }
