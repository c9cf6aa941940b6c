"""Every view on each screen, for a screen reader, on paper, and as a file."""

import json
import re
import subprocess
import sys
from datetime import timedelta
from functools import cache
from importlib.resources import files

import msgspec
import numpy as np
import pytest
from playwright.sync_api import expect

import cohortwatch
from cohortwatch_streams.render.page.evidence import evidence_file
from tests.services import install
from tests.streams.render.browsers import squeezed
from tests.streams.render.reports import NOW, claims, demo_report, empty_report, incident, lately, views
from tests.streams.serve.samples import monitor

AXE = "axe-core@4.14.1"


def test_every_view_fits_its_scheme_and_screen_and_has_no_serious_fault(screen):
    page, axe = screen.page, (install.npm_package(AXE) / "axe.min.js").read_text()
    screen.watch(*incident(), others=[monitor("new")])
    for query, heading in views().items():
        assert screen.open(query).status == (404 if heading == "Not found" else 200)
        screen.sees(heading)
        paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (int(re.search(r"\d+", paper)[0]) < 128) == (screen.scheme == "dark")
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        page.evaluate(axe)
        found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
        serious = [each for each in found if each["impact"] in ("serious", "critical")]
        assert [(query, each["id"], each["nodes"][0]["html"]) for each in serious] == []


def test_a_screen_reader_gets_cells_with_their_headers(screen):
    screen.watch(*incident(), "?view=cohorts")
    tree = screen.page.context.new_cdp_session(screen.page).send("Accessibility.getFullAXTree")["nodes"]
    roles = [node["role"]["value"] for node in tree if not node["ignored"]]
    assert [roles.count(role) for role in ("table", "row", "rowheader")] == [1, 8, 7]
    assert roles.count("cell") >= 7 * 3 and roles.count("columnheader") >= 4


@cache
def eighteen_findings():
    regions = [f"district {number}" for number in range(40)]
    watched, report = claims(lambda region, _: np.where(region < 17, 0.5, 0.05), regions, cases=16_000)
    assert len(report.findings) == 18
    return watched, report


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("evidence") / "report.html"
    eighteen_findings()[1].to_html(path)
    return path


@pytest.mark.parametrize("source", ["worker", "file"])
def test_paper_holds_every_finding_and_whole_rows(paper, file, source):
    watched, report = eighteen_findings()
    if source == "worker":
        paper.watch(watched, report)
    else:
        paper.page.goto(file.as_uri())
    assert paper.page.locator(".incident details[open]").count() == 0
    paper.sees(*(f"({finding.numerator:,} of {finding.denominator:,})" for finding in report.findings))

    sheets = [squeezed(sheet) for sheet in paper.pdf_text("-raw").split("\f")]
    rows = [squeezed(row) for row in paper.page.locator(".forest tbody tr").all_text_contents()]
    assert len(sheets) > 2 and len(rows) >= (2 * 41 if source == "file" else 12)
    assert [row for row in rows if not any(row in sheet for sheet in sheets)] == []
    boxes = paper.pdf_text("-bbox")
    width = float(re.search(r'<page width="([\d.]+)"', boxes)[1])
    assert max(map(float, re.findall(r'xMax="([\d.]+)"', boxes))) <= width


def test_a_file_has_every_view_with_no_network(screen, file):
    _, report = eighteen_findings()
    page = screen.page
    page.goto(file.as_uri())
    screen.sees("Snapshot made", "it does not update")
    screen.follow("Evidence, and what to do")
    expect(page.locator("#explain")).to_contain_text("cohortwatch explain PREDICTIONS LABELS --config FILE")
    expect(page.locator("#silence")).to_have_count(0)
    screen.follow("Cohorts", "header")
    page.get_by_label("Find a cohort").fill("district 3")
    page.get_by_label("Window").select_option("30d")
    page.get_by_label("Order").select_option("name")
    names = sorted(f"region=district {number}" for number in range(40) if "3" in str(number))
    expect(page.locator("tbody tr:visible th > a:first-child")).to_have_text(names)
    recent = lately(report, "district 33")
    expect(page.locator("tr", has_text="district 33")).to_contain_text(
        f"{recent.numerator} of {recent.denominator}"
    )
    page.reload()
    expect(page.get_by_role("status")).to_have_text(f"{len(names)} cohorts")
    screen.follow("region=district 33")
    expect(page.locator("h1")).to_have_text("region=district 33")
    expect(page.locator("canvas")).to_have_count(2)
    screen.follow("Overview")
    expect(page.locator(".incident canvas")).to_have_count(1)
    assert {url.partition("#")[0] for url in screen.requests} == {file.as_uri()}


def test_a_notebook_can_move_between_views_and_a_file_needs_no_script(desktop, browser, file):
    _, report = eighteen_findings()
    desktop.page.set_content(report._repr_html_())
    frame = desktop.page.frame_locator("iframe")
    frame.get_by_role("link", name="Evidence, and what to do").click()
    expect(frame.locator("#explain")).to_be_visible()
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(file.as_uri())
        page.locator("#metric-accuracy summary").click()
        expect(page.locator("#metric-accuracy details tbody tr:visible")).to_have_count(41)


def test_a_report_that_was_read_from_json_has_its_own_trends_and_says_how_old_it_is(desktop):
    report = msgspec.json.decode(msgspec.json.encode(demo_report()), type=cohortwatch.Report)
    desktop.page.set_content(evidence_file(report, None, NOW + timedelta(days=9)))
    desktop.sees("9 days before this snapshot", "for region north", "v2 must not replace v1")
    expect(desktop.page.locator(".incident canvas")).to_have_count(1)


@pytest.mark.parametrize(("as_of", "sentence"), [(None, "No results yet"), (NOW, "nothing can be said yet")])
def test_no_data_is_not_good_news(desktop, as_of, sentence):
    desktop.page.set_content(evidence_file(empty_report(as_of), None, NOW))
    desktop.sees(sentence, "not checked", but_not=["0.0%", "nothing found"])


def test_the_libraries_are_those_of_their_packages():
    vendor = files("cohortwatch_streams.render.page") / "vendor"
    compared = {"package.json"}
    for name, version in json.loads((vendor / "package.json").read_text())["dependencies"].items():
        package = install.npm_package(f"{name}@{version}")
        theirs = {f"{name}.LICENSE": package / "LICENSE"} | {
            path.name: path for path in package.glob("dist/*")
        }
        for ours in vendor.iterdir():
            if ours.name in theirs:
                assert ours.read_bytes() == theirs[ours.name].read_bytes()
                compared.add(ours.name)
    assert compared == {path.name for path in vendor.iterdir()}


def test_a_worker_loads_no_templates_until_it_shows_a_page():
    code = "import sys, cohortwatch_streams.serve.server; print({'jinja2', 'markdown_it'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
