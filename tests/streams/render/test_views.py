"""Getting from the overview to a cohort, a finding and what to do about it."""

import json
import re
import shlex
from datetime import datetime
from functools import cache
from urllib.parse import parse_qs, urlsplit

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from cohortwatch import audit
from cohortwatch.monitor.parse import parse_monitor
from cohortwatch.report.model import FindingSpan, Past
from cohortwatch_streams.render.page.addresses import Links
from tests.streams.render.browsers import squeezed
from tests.streams.render.reports import MARKUP, NOW, claims, incident, lately

FNR = "false_negative_rate"
NORTH = "?view=cohort&cohort.region=north"


def budget_finding(report, region="north"):
    return next(f for f in report.findings if (f.kind, f.cohort) == ("budget", {"region": region}))


def test_links_lead_to_the_finding_its_cohort_the_runbook_and_the_index(reader):
    watched, report = incident()
    finding, page = budget_finding(report), reader.page
    reader.watch(watched, report)
    reader.follow("Evidence, and what to do")
    assert parse_qs(urlsplit(page.url).query) == {"monitor": ["claims"], "finding": [finding.id]}
    reader.sees(
        f"({finding.numerator} of {finding.denominator})",
        f"cohortwatch explain --broker HOST:PORT --config FILE --finding {finding.id}",
        "Did the meaning of the label",
        "The rest of this incident",
        *(metric.title for metric in report.metrics),
        "v2, last 30 days",
    )
    silence = urlsplit(page.locator("#silence").get_attribute("href"))
    path, _, query = silence.fragment.partition("?")
    assert (silence.netloc, path) == ("127.0.0.1:9093", "/silences/new")
    assert parse_qs(query) == {"filter": [f'{{monitor="claims",finding="{finding.id}"}}']}

    reader.follow("Open the cohort")
    expect(page.locator("h1")).to_have_text("region=north")
    page.go_back()
    reader.follow("runbook", "#what-now")
    expect(page.locator("#cohortwatchfindingconfirmed")).to_be_in_viewport()
    reader.follow("Monitors")
    expect(page.locator("h1")).to_contain_text("region north")


def test_the_command_and_the_silence_hold_any_id_as_one_word():
    links, awkward = Links('a"b', alertmanager="https://alerts.example/am/"), 'x\'; rm "$HOME" \\ &#'
    assert shlex.split(links.explain(awkward))[-2:] == ["--finding", awkward]
    (matchers,) = parse_qs(links.silence(awkward).partition("?")[2])["filter"]
    assert matchers == f'{{monitor="a\\"b",finding={json.dumps(awkward)}}}'


def test_a_recent_window_shows_what_all_history_hides(reader):
    watched, report = incident()
    reader.watch(watched, report)
    (row,) = (row for row in report.cohorts if (row.version, row.cohort) == ("v1", {"region": "north"}))
    whole = row.metrics[FNR]
    recent = lately(report, "north")
    assert whole.estimate < 0.2 < 0.4 < recent.estimate
    reader.sees(f"{whole.numerator} of {whole.denominator:,} {whole.estimate:.1%}")
    reader.follow("Last 30 days")
    reader.sees(
        f"{recent.numerator} of {recent.denominator} {recent.estimate:.1%}",
        but_not=[f"of {whole.denominator:,}"],
    )
    reader.open(NORTH)
    reader.sees(f"v1, last 30 days {recent.numerator} of", f"v1, all history {whole.numerator} of")


def test_a_cohort_has_its_forecast_scores_and_calibration(reader):
    watched, report = incident()
    reader.watch(watched, report, NORTH)
    (row,) = (row for row in report.cohorts if (row.version, row.cohort) == ("v1", {"region": "north"}))
    forecast, band = row.metrics[FNR].forecast, report.details.bands("v1", row.cohort)[-1]
    reader.sees(
        "v1, forecast from scores, not measured",
        f"{row.pending:,} recent cases {forecast.estimate:.1%}",
        "Dashed: forecast",
        "Scores of v2",
        f"{band.earlier_share:.1%} {band.earlier:,} {band.recent_share:.1%} {band.recent:,}",
        f"{band.labelled:,} {band.mean_score:.1%} {band.positive_share:.1%}",
    )


def test_a_mark_stands_where_its_figure_says(screen):
    screen.watch(*incident(), "?view=cohorts&window=30d")
    row = screen.page.locator("tbody tr").first
    expect(row).to_contain_text("region=north")

    def middle(locator):
        return locator.evaluate("mark => (box => box.x + box.width / 2)(mark.getBoundingClientRect())")

    at_20, at_40 = (middle(screen.page.locator("thead text", has_text=tick)) for tick in ("20%", "40%"))
    printed = float(row.locator("td").nth(1).inner_text().removesuffix("%"))
    for mark, value in ("circle", printed), (".limit", 12):
        assert 20 + 20 * (middle(row.locator(mark)) - at_20) / (at_40 - at_20) == pytest.approx(
            value, abs=0.3
        )


def test_an_alert_for_a_finding_that_has_resolved_still_opens_it(reader):
    watched, report = incident()
    span = next(
        s
        for s in report.history.findings
        if s.finding.cohort == {"region": "east"} and s.finding.kind == "budget"
    )
    reader.watch(watched, report, f"?monitor=claims&finding={span.finding.id}")
    reader.sees(
        "No longer holds",
        "region east",
        f"{span.resolved:%Y-%m-%d} 00:00 UTC",
        but_not=["Silence this", "From the runbook"],
    )
    reader.open("?view=history")
    reader.sees(f"{span.opened:%Y-%m-%d} 00:00 UTC", "outside its budget for region east", "not yet")
    served = json.loads(reader.site.get("/api/v1/monitors/claims/history").text)
    assert [each["finding"]["id"] for each in served["findings"]] == [
        s.finding.id for s in report.history.findings
    ]


@pytest.mark.parametrize("resolved", [False, True])
def test_a_finding_about_everyone_names_the_worst_cohort_over_the_same_decisions(desktop, resolved):
    watched, report = incident()
    spans = (span for span in report.history.findings if bool(span.resolved) == resolved)
    finding = next(
        span.finding for span in spans if span.finding.kind == "budget" and not span.finding.cohort
    )
    desktop.watch(watched)
    desktop.publish(
        report,
        findings=[] if resolved else [finding],
        history=Past(findings=[FindingSpan(opened=NOW, confirmed=None, resolved=NOW, finding=finding)]),
    )
    desktop.open(f"?finding={finding.id}")
    rows = desktop.page.locator("#within tbody tr")
    expect(rows.first).to_contain_text("region=east" if resolved else "region=north")
    misses = [
        int(row.locator("td").first.inner_text().split()[0].replace(",", ""))
        for row in rows.filter(has_text="age=").all()
    ]
    assert sum(misses) == finding.numerator


@cache
def districts():
    names = [f"district {number}" for number in range(300)]
    versions = tuple(f"v{number}" for number in range(1, 6))
    return claims(
        lambda region, _: np.where(region == 217, 0.7, 0.05), names, cases=45_000, versions=versions
    )


def test_any_of_300_cohorts_is_found_by_name_with_its_trends(reader):
    watched, report = districts()
    reader.watch(watched, report)
    page = reader.page
    assert page.locator("tbody tr").count() < 60
    page.get_by_label("Find a cohort").fill("DISTRICT 29")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("13 cohorts")
    page.get_by_label("Find a cohort").fill("t 298")
    expect(page.get_by_role("status")).to_have_text("1 cohort")
    reader.follow("region=district 298")
    expect(page.locator(".chart canvas")).to_have_count(len(report.metrics))
    reader.sees("region=district 298", "v5, all history")


def test_cohorts_are_sorted_and_paged(desktop):
    watched, report = districts()
    desktop.watch(watched, report, "?view=cohorts")
    page, names = desktop.page, desktop.page.locator("tbody th > a:first-child")
    expect(names.first).to_have_text("region=district 217")
    page.get_by_label("Version").select_option("v3")
    page.get_by_label("Order").select_option("highest")
    rows = sorted(
        (row for row in report.cohorts if row.version == "v3"), key=lambda row: -row.metrics[FNR].estimate
    )
    expected = [f"region={row.cohort['region']}" if row.cohort else "Everyone" for row in rows]
    expect(names).to_have_text(expected[:100])
    desktop.follow("Next")
    expect(names).to_have_text(expected[100:200])


@cache
def ten_classes():
    classes, random = [f"class {letter}" for letter in "abcdefghij"], np.random.default_rng(0)
    truth = random.integers(0, 10, 5000)
    guess = np.where(random.random(5000) < 0.1, 0, truth)
    watched = parse_monitor(
        {"name": "claims", "classes": classes, "predictions": {"prediction": "p"}, "labels": {"label": "y"}}
    )
    return watched, audit(
        pl.DataFrame({"y": np.array(classes)[truth], "p": np.array(classes)[guess]}), config=watched
    )


def test_each_of_22_metrics_is_in_an_index(reader):
    reader.watch(*ten_classes())
    expect(reader.page.get_by_role("navigation", name="Every metric").get_by_role("link")).to_have_count(22)
    reader.follow("Precision of class j")
    reader.sees("Precision of class j by cohort", "Of the cases that were predicted as class j")


@cache
def long_ago():
    """Every region changed 150 days ago. One has two cases a day."""
    return claims(
        lambda _, age: np.where(age < 150, 0.4, 0.05),
        ["large", "small"],
        shares=[0.99, 0.01],
        cases=70_000,
        days=330,
    )


def days_in_view(chart):
    start, end = (datetime.fromisoformat(chart.get_attribute(f"data-{edge}")[:16]) for edge in ("from", "to"))
    return (end - start).days


def test_a_chart_shows_before_and_after_at_a_period_that_suits_and_zooms(reader):
    watched, report = long_ago()
    reader.watch(watched, report, f"?finding={budget_finding(report, 'small').id}")
    chart = reader.page.locator("#trend")
    (line,) = json.loads(chart.get_attribute("data-chart"))["levels"][-1]["lines"]
    assert max(line["estimate"][1:4]) < 0.25 < min(line["estimate"][-4:-1])
    assert days_in_view(chart) >= 300
    reader.sees("each point is 28 days")

    reader.open(f"?finding={budget_finding(report, 'large').id}")
    assert days_in_view(chart) >= 300
    expect(chart).to_contain_text("each point is 1 week")
    area = chart.locator(".u-over")
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    reader.page.mouse.move(box["x"] + 0.85 * box["width"], box["y"] + 50)
    reader.page.mouse.down()
    reader.page.mouse.move(box["x"] + 0.99 * box["width"], box["y"] + 50, steps=3)
    reader.page.mouse.up()
    assert 35 < days_in_view(chart) < 55
    reader.sees("each point is 1 day")
    chart.get_by_role("button", name="Zoom out").press("Enter")
    assert 75 < days_in_view(chart) < 105
    chart.get_by_role("button", name="All").click()
    assert days_in_view(chart) >= 300


HEBREW, ARABIC = "תל אביב", "القاهرة"
LONG = "Autonomous Community of the Very Long Name, northern coastal and insular districts, "


@cache
def odd_names():
    regions = [HEBREW, ARABIC, f"{LONG}first", f"{LONG}second", "long" * 40, "\u202eesrever", *MARKUP]
    cohorts = {"region": {"values": regions}, "age": {"edges": [65]}}
    return claims(
        lambda region, _: np.where((region < 4) | (region > 5), 0.5, 0.05),
        regions,
        cases=9000,
        versions=(MARKUP[1], MARKUP[2]),
        owner=MARKUP[0],
        cohorts=cohorts,
        intersections=[["region", "age"]],
        comparisons=[{"incumbent": MARKUP[2], "challenger": MARKUP[1], "metric": FNR}],
    )


LEFT_EDGES = """(node, words) => words.map(word => {
    const walker = document.createTreeWalker(node, NodeFilter.SHOW_TEXT), range = new Range();
    while (!walker.nextNode().data.includes(word));
    range.setStart(walker.currentNode, walker.currentNode.data.indexOf(word));
    range.setEnd(walker.currentNode, range.startOffset + word.length);
    const { top, left } = range.getClientRects()[0];
    return [Math.round(top / 8), left];
})"""


def test_names_wrap_stay_text_and_reorder_nothing(reader):
    watched, report = odd_names()
    page = reader.page
    reader.watch(watched, report, "?view=cohorts&sort=name")
    reader.sees(
        f"region={LONG}first, age=", f"region={LONG}second, age=", "long" * 40, r"\u202eesrever", *MARKUP
    )

    # Unisolated, the figure after a right-to-left name is drawn before it.
    spot = f"Labels fell in region={HEBREW}: 1,234 of them."
    reader.publish(report, blind_spots=[spot])
    reader.open("?window=all")
    page.set_viewport_size({"width": 700, "height": 900})
    places = page.locator("#spots li").evaluate(LEFT_EDGES, ["region", HEBREW, "1,234", "them"])
    assert [left for _, left in places] == sorted(left for _, left in places)

    for query in "", "?view=findings", f"?finding={budget_finding(report, MARKUP[1]).id}":
        reader.open(query)
        reader.sees(MARKUP[1])
        assert page.locator("main img, main script, main a[href='#link']").count() == 0
        assert page.evaluate("window.ran") is None


def test_words_are_plain_and_times_have_one_form(reader):
    watched, report = incident()
    reader.watch(watched, report)
    page = reader.page
    for query in (
        "",
        f"?finding={budget_finding(report).id}",
        "?view=history",
        "?view=comparison&rule=1&challenger=v2",
    ):
        reader.open(query)
        page.evaluate("document.querySelectorAll('.runbook').forEach(part => part.remove())")
        text = page.locator("#view").text_content()
        assert {
            re.sub(r"\d", "0", time)
            for time in re.findall(r"\d{4}-\d\d-\d\d(?:[ T][\d:]+ ?(?:UTC|Z)?)?", text)
        } <= {
            "0000-00-00 00:00 UTC",
            "0000-00-00 00:00:00 UTC",
        }
        assert not re.search(r"\b(TP|FN|paired|blocks)\b|UTC to 2", text)
        jargon = page.locator("#view :is(p, li, dd, th, td)", has_text=re.compile(r"\b(frame|mature)\b"))
        expect(jargon.filter(has_not=page.locator(".term"))).to_have_count(0)
    reader.open("")
    meaning = "The decisions that are old enough for their labels to have come"
    assert (squeezed(meaning) in reader.text()) == reader.on_paper
    page.locator("#spots").get_by_role("button", name="frame").first.click()
    reader.sees(
        meaning,
        "until just before",
        "Both versions scored the same cases",
        "confirmed: lately outside budget",
        "The rule is broken by more than chance can explain",
        "were read as labels",
    )


def test_equal_ranges_are_shown_once_and_undefined_is_not_zero(reader):
    reader.watch(*claims(regions=["a", "b", "empty"], shares=[0.97, 0.03, 0], cases=1000))
    reader.sees("region=empty 0 of 0 undefined", "region=b too few")
    expect(reader.page.locator(".forest td small")).to_have_count(0)
    expect(reader.page.locator("tr", has_text="region=empty").locator("circle")).to_have_count(0)
