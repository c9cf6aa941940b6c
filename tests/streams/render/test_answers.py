"""What the page says first, for each state of a monitor."""

import re
from datetime import timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from cohortwatch import audit
from cohortwatch.monitor.parse import parse_monitor
from cohortwatch_streams.demo.claims import MONITOR_FILE
from cohortwatch_streams.files.monitor import load_monitor
from tests.streams.render.reports import claims, demo_report, incident
from tests.streams.serve.samples import ago, monitor

FNR = "false_negative_rate"
BETTER = {"incumbent": "v1", "challenger": "v2", "metric": FNR, "tolerance": 0.1}


@cache
def world(name):
    if name == "one grave, four mild":
        regions, shares = ["a", "b", "c", "d", "grave"], [0.245] * 4 + [0.02]
        return claims(
            lambda region, _: np.where(region == 4, 0.95, 0.17), regions, shares=shares, cases=60_000
        )
    if name == "no rules":
        return claims(lambda region, _: np.where(region == 0, 0.9, 0.05), budgets=[])
    if name == "retired":
        return _with_a_retired_version()
    if name == "all rejected":
        watched, report = claims(cases=100)
        rows = pl.DataFrame(
            {"id": range(100), "time": "never", "version": "v1", "score": 0.5, "region": "north"}
        )
        labels = pl.DataFrame({"id": range(100), "time": report.as_of, "genuine": True})
        return watched, audit(rows, labels, config=watched, as_of=report.as_of, skip_bad_rows=True)
    return claims(
        **{
            "one missing": {"cases": 18_980, "labelled": 18_979 / 18_980, "days": 400},
            "most missing": {"labelled": 0.3},
            "promote": {
                "misses": lambda *_: 0.3,
                "versions": ("v1", "v2"),
                "budgets": [],
                "comparisons": [BETTER],
            },
            "hold": {"misses": lambda *_: 0.05, "versions": ("v1", "v2"), "comparisons": [BETTER]},
            "too early": {"days": 24, "changes": [{"metric": FNR}]},
        }[name]
    )


def _with_a_retired_version():
    watched, report = claims(cases=100)
    random, count = np.random.default_rng(0), 8000
    age, genuine = random.integers(1, 200, count), random.random(count) < 0.5
    rows = pl.DataFrame(
        {
            "id": np.arange(count),
            "time": [report.as_of - timedelta(int(days)) for days in age],
            "version": np.where(age > 150, "old", "new"),
            "score": (genuine & (random.random(count) > np.where(age > 150, 0.5, 0.03))).astype(float),
            "region": "north",
            "genuine": genuine,
        }
    )
    return watched, audit(rows, config=watched, as_of=report.as_of)


def test_the_gravest_finding_leads_its_one_card(reader):
    watched, report = world("one grave, four mild")
    assert [finding.cohort for finding in report.findings][:2] == [{}, {"region": "a"}]
    reader.watch(watched, report)
    expect(reader.page.locator("h1")).to_have_text(
        "False-negative rate is outside its budget for region grave."
    )
    expect(reader.page.locator(".incident")).to_have_count(1)
    grave, overall = report.findings[-1], report.findings[0]
    reader.sees(
        f"{grave.estimate:.1%} ({grave.numerator} of {grave.denominator}), against a budget of 12%",
        f"in the whole population too, at {overall.estimate:.1%}",
        "Start with region=grave",
        "1 incident, with 6 confirmed findings",
    )


def test_the_demo_still_leads_with_the_north_after_three_minutes(desktop):
    report = demo_report(180)
    assert any(finding.kind == "budget" and not finding.cohort for finding in report.findings)
    desktop.watch(load_monitor(MONITOR_FILE), report)
    expect(desktop.page.locator("h1")).to_contain_text("outside its budget for region north")
    expect(desktop.page.locator(".incident")).to_contain_text(
        ["region north", "worse than the incumbent", "Score distribution"]
    )


def test_the_owner_is_that_of_the_rule(reader):
    reader.watch(*incident())
    expect(reader.page.locator(".facts dd").first).to_have_text("fraud-desk")
    reader.sees("Owner fraud-desk", "also for claims-review")


@pytest.mark.parametrize(
    ("name", "tone", "phrases"),
    [
        ("no rules", "calm", ["No rate was checked against a rule", "has no budget, gap or change rule"]),
        (
            "retired",
            "calm",
            ["with the versions in use", "A retired version was outside it overall with old"],
        ),
        ("too early", "calm", ["1 of 2 rules found nothing wrong", "too little past to compare with"]),
        (
            "one missing",
            "calm",
            ["1 rule found nothing wrong in", "no label for 1 of", "is at most 12% in every cohort"],
        ),
        ("most missing", "doubtful", ["but there is doubt", "Missing labels could break it overall"]),
        ("all rejected", "broken", ["This monitor is broken: 100 of 200 events were rejected"]),
        (
            "promote",
            "calm",
            ["Judged by false-negative rate, v2 may replace v1", "worse in false-negative rate"],
        ),
        ("hold", "calm", ["Judged by false-negative rate, v2 may not yet replace v1", "hold"]),
    ],
)
def test_without_a_finding_it_says_what_was_checked_and_how_calm_to_be(reader, name, tone, phrases):
    reader.watch(*world(name))
    reader.sees(*phrases, but_not=["No findings"])
    assert reader.tone == tone


def test_a_shadowed_case_counts_once_and_a_verdict_alone_is_the_headline(reader):
    watched, report = world("promote")
    reader.watch(watched, report)
    expect(reader.page.locator("h1")).to_contain_text("v2 may replace v1")
    counts = [int(text.replace(",", "")) for text in reader.page.locator(".facts dd").all_inner_texts()[1:4]]
    assert sum(counts) == 20_000
    reader.sees(f"Cases judged {report.cohorts[0].mature:,}")


def test_a_broken_monitor_comes_first_on_the_index(reader):
    named = {"quiet": "one missing", "paging": "one grave, four mild", "unreadable": "all rejected"}
    reader.watch(monitor("new"), others=[monitor(name) for name in (*named, "stopped")])
    for name, state in named.items():
        reader.site.publish(replace(world(state)[1], monitor=name, as_of=ago(0)))
    reader.site.vitals["stopped"].failed("the topic claims.labels does not exist")
    reader.open("")
    expect(reader.page.locator("h2 a")).to_have_text(["unreadable", "stopped", "paging", "new", "quiet"])
    reader.sees("This monitor is broken", "the topic claims.labels does not exist", "No report yet")
    reader.follow("stopped")
    reader.sees("This monitor is not running", "the topic claims.labels does not exist")
    assert reader.tone == "broken"


@pytest.mark.parametrize(
    ("late", "cause"),
    [({"evaluated_at": 200}, "computed 3 minutes ago"), ({"as_of": 1800}, "only up to 30 minutes ago")],
)
def test_a_stale_report_shows_the_verdict_of_the_gate(reader, late, cause):
    watched, report = world("promote")
    reader.watch(watched)
    reader.publish(report, **{field: ago(seconds) for field, seconds in late.items()})
    reader.open("")
    assert '"verdict":"hold"' in reader.site.get("/api/v1/monitors/claims/gate").text
    reader.sees(
        "This report is stale", cause, "v2 may not yet replace v1", but_not=["promote", "v2 may replace"]
    )


@cache
def errors_near(size):
    random = np.random.default_rng(0)
    rows = {"id": np.arange(3000), "y": np.zeros(3000), "g": np.array(["a", "b"])[np.arange(3000) % 2]}
    predictions = pl.concat(
        pl.DataFrame(rows).with_columns(v=pl.lit(name), p=random.exponential(size * factor, 3000))
        for name, factor in (("v1", 1), ("v2", 1.6))
    )
    watched = parse_monitor(
        {
            "name": "claims",
            "error_cap": 3 * size,
            "predictions": {"id": "id", "version": "v", "score": "p"},
            "labels": {"id": "id", "label": "y"},
            "cohorts": {"g": {"values": ["a", "b"]}},
            "budgets": [{"metric": "absolute_error", "max": 1.125 * size}],
            "comparisons": [{"incumbent": "v1", "challenger": "v2", "metric": "absolute_error"}],
        }
    )
    return watched, audit(predictions, pl.DataFrame(rows), config=watched)


@pytest.mark.parametrize(
    ("size", "budget", "cap", "digits"), [(20_000, "22,500", "60,000", 0), (0.0001, "0.0001125", "0.0003", 7)]
)
def test_figures_are_legible_at_any_scale(reader, size, budget, cap, digits):
    watched, report = errors_near(size)
    reader.watch(watched, report)
    error, capped = (
        report.cohorts[0].metrics["absolute_error"].estimate,
        report.cohorts[0].capped["absolute_error"],
    )
    assert 100 < capped.cases < 200  # e ** -3 of them
    reader.sees(
        f"{error:,.{digits}f}",
        f"at most {budget}",
        f"the cap of {cap}",
        f"{capped.cases} of 3,000 cases met the cap",
    )
    assert not re.search(r"\de[+-]\d", reader.page.locator("main").text_content())
    overflowing = "cells => cells.filter(cell => cell.scrollWidth > cell.clientWidth + 1).length"
    assert reader.page.locator(".forest :is(th, td):not(:last-child)").evaluate_all(overflowing) == 0


def test_a_weighted_rate_says_so_with_its_cap_and_how_few_cases_it_rests_on(desktop):
    fields = {"id": "id", "time": "time", "version": "version", "score": "score", "threshold": 0.5}
    watched, report = claims(
        regions=["large", "small"],
        shares=[0.98, 0.02],
        cases=2000,
        predictions=fields | {"weight": "age", "weight_cap": 80},
        metrics=[f"weighted_{FNR}"],
        budgets=[],
    )
    desktop.watch(watched, report, "?view=cohort&cohort.region=small")
    small = report.cohorts[2]
    rate, capped = small.metrics[f"weighted_{FNR}"], small.capped[f"weighted_{FNR}"]
    assert capped.of < 30 < rate.denominator
    desktop.sees(
        f"{rate.numerator:,.0f} of {rate.denominator:,.0f} by weight",
        "up to the cap of 80",
        f"{capped.cases} of {capped.of} cases met the cap",
        f"as sure as {rate.effective_cases} independent cases, too few",
    )


def test_a_limit_reads_as_it_was_typed(reader):
    reader.watch(*claims(cases=2000, budgets=[{"metric": FNR, "max": 0.0025}]))
    reader.sees("against a budget of 0.25%", "is at most 0.25% in every cohort", "Budget: at most 0.25%")
