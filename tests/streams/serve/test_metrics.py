import subprocess
from datetime import timedelta
from pathlib import Path

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from cohortwatch.report.model import Forecast, Window
from cohortwatch_streams.serve import names
from cohortwatch_streams.serve.metrics import model_metrics
from cohortwatch_streams.status.vitals import Vitals
from tests.services.install import program
from tests.streams.serve import samples
from tests.streams.serve.samples import FRAME, cohort, comparison, finding, monitor, report, serving, version


def values(text, gauge, label):
    found = [s for f in text_string_to_metric_families(text) for s in f.samples if s.name == gauge.name]
    by_label = {sample.labels[label]: sample.value for sample in found}
    assert len(by_label) == len(found)
    return by_label


def exported(**fields):
    return model_metrics([(monitor(), report(**fields))]).decode()


def test_an_undefined_rate_has_its_counts_and_nothing_else():
    text = exported(cohorts=[cohort({}), cohort({"region": "unknown"}, numerator=0, denominator=0)])
    assert values(text, names.RATE["denominator"], "cohort") == {"all": 50, "region=unknown": 0}
    assert values(text, names.RATE["numerator"], "cohort") == {"all": 5, "region=unknown": 0}
    for field, value in {"estimate": 0.1, **samples.EDGES}.items():
        assert values(text, names.RATE[field], "cohort") == {"all": value}


def foretold(values):
    row = cohort(values)
    forecast = Forecast(estimate=0.3, lower=0.2, upper=0.4, checks=9, held=8, error=0.02)
    row.metrics[samples.METRIC] = msgspec.structs.replace(row.metrics[samples.METRIC], forecast=forecast)
    return row


def test_a_forecast_has_series_of_its_own():
    text = exported(cohorts=[foretold({}), cohort({"region": "north"})])
    assert values(text, names.FORECAST["estimate"], "cohort") == {"all": 0.3}
    assert values(text, names.FORECAST["held"], "cohort") == {"all": 8}
    assert values(text, names.RATE["estimate"], "cohort") == {"all": 0.1, "region=north": 0.1}


def test_findings_and_verdicts():
    text = exported(findings=[finding({"region": "north"})], comparisons=[comparison("hold")])
    assert values(text, names.VERDICT, "verdict") == {"promote": 0, "hold": 1, "reject": 0}
    assert values(text, names.FINDING, "cohort") == {"region=north": 1}
    assert values(text, names.FINDINGS, "certainty") == {"confirmed": 1, "suspected": 0}
    assert values(text, names.EVIDENCE["numerator"], "monitor") == {"claims": 61}
    assert values(text, names.CASES, "state") == {"mature": 500, "pending": 390, "missing": 10}


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.sets(st.tuples(*[st.text('ab,= "\\\n%{}é', max_size=5)] * 2), min_size=1, max_size=20))
def test_any_cohort_text_is_one_distinct_series(pairs):
    cohorts = [{"a": a, "b": b} for a, b in pairs | {("x, b=y", "z"), ("x", "y, b=z")}]
    text = exported(cohorts=[cohort(each, numerator=place) for place, each in enumerate(cohorts)])
    expected = {names.cohort_label(each): place for place, each in enumerate(cohorts)}
    assert values(text, names.RATE["numerator"], "cohort") == expected
    assert len(expected) == len(cohorts)


def test_stray_versions_push_out_no_real_one():
    later = Window(start=FRAME.end, end=FRAME.end + timedelta(days=1))
    old = Window(start=FRAME.start, end=FRAME.start + timedelta(days=1))
    versions = [version(f"stray-{n}", 1, later) for n in range(150)]
    versions += [version(f"retired-{n}", 10**6, old) for n in range(30)]
    versions += [version("v1", 10**6, old), version("v2", 3), version("current", 100)]
    cohorts = [cohort({}, each.name) for each in versions]
    text = exported(versions=versions, cohorts=cohorts, comparisons=[comparison("hold")])
    shown = values(text, names.RATE["estimate"], "version")
    assert {"v1", "v2", "current"} <= set(shown)
    assert len(shown) == names.EXPORTED_VERSIONS
    assert values(text, names.OMITTED_VERSIONS, "monitor") == {"claims": 173}


def test_label_silence_counts_only_while_decisions_go_on():
    def silence(**fields):
        return values(exported(**fields), names.LABEL_SILENCE, "monitor").get("claims")

    assert silence(latest_label=FRAME.end - timedelta(hours=2)) == 7200
    assert silence(latest_label=FRAME.end + timedelta(hours=2)) == 0
    assert silence(latest_label=None) == 0  # 29 days of decisions, and labels may take 30
    longer = Window(start=FRAME.start, end=FRAME.start + timedelta(days=31))
    assert silence(latest_label=None, versions=[version("v1", window=longer)]) == 86400
    assert silence(as_of=None) is None


def test_only_the_evaluators_owner_exports_the_model_and_promtool_agrees():
    with_default = monitor("fraud")
    labels = msgspec.structs.replace(with_default.labels, default="0")
    with serving(monitor(), msgspec.structs.replace(with_default, labels=labels)) as site:
        site.store.redis_up = True
        site.vitals["claims"] = Vitals(True, {("claims.labels", 0): 7}, {0: 12}, {0: 4096}, 0.02, {"t": 2})
        site.vitals["fraud"].failure = 'topic "x" does not exist'
        odd = {"region": '<b>"\\\n</b>'}
        for name in "claims", "fraud":
            full = report(
                name,
                cohorts=[msgspec.structs.replace(foretold(odd), since=samples.FRAME.start)],
                findings=[finding(odd)],
                comparisons=[comparison("hold")],
                decision_due=samples.FRAME.end,
            )
            full.metrics[0] = msgspec.structs.replace(full.metrics[0], budget_min=0.01)
            site.publish(full)
        text = site.get("/metrics").text
        check = subprocess.run(
            [program("promtool"), "check", "metrics"], input=text, text=True, capture_output=True
        )
        assert (check.returncode, check.stderr) == (0, "")
        families = {f.name for f in text_string_to_metric_families(text)}
        assert {name for name in families if not name.startswith("process_")} == set(
            map(str, names.CATALOGUE)
        )
        assert "process_resident_memory_bytes" in families

        site.store.withdraw("claims")
        text = site.get("/metrics").text
        assert set(values(text, names.RATE["estimate"], "monitor")) == {"fraud"}
        assert values(text, names.LAG, "topic") == {"claims.labels": 7}


def test_every_metric_is_documented():
    page = (Path(__file__).parents[3] / "docs/metrics.md").read_text(encoding="utf-8")
    assert [g.name for g in names.CATALOGUE if f"`{g.name.removeprefix('cohortwatch_')}`" not in page] == []
