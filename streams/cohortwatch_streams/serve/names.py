"""Every Prometheus metric. The exporter, the alerting rules and the dashboards take their names from here.

All are gauges. Even the intake tallies can fall, as when an orphan label meets its prediction.
"""

import json
import re
from dataclasses import dataclass

from cohortwatch.report.model import Cohort

EXPORTED_VERSIONS = 10
EVERYONE = "all"


@dataclass(frozen=True)
class Gauge:
    name: str
    help: str

    def __str__(self) -> str:
        return self.name


CATALOGUE: list[Gauge] = []


def _gauge(name: str, help: str) -> Gauge:
    CATALOGUE.append(Gauge(f"cohortwatch_{name}", help))
    return CATALOGUE[-1]


# From every worker.
MONITOR = _gauge("monitor_info", "1 for each monitor that this worker runs, with its owner.")
READY = _gauge("ready", "1 once this worker has joined the group and recovered its shards.")
FAILING = _gauge("monitor_failing", "1 while this worker cannot run a monitor, with the cause.")
REPLICAS_SHORT = _gauge("replicas_short", "How many replicas a monitor's topic has fewer than is safe.")
LAG = _gauge("lag_records", "Records not yet read, by topic and partition.")
OPEN_CASES = _gauge("open_cases", "Cases that a label can still change, by shard.")
STATE_BYTES = _gauge("state_bytes", "Memory that holds the cases, by shard.")
REDIS_UP = _gauge("redis_up", "1 if this worker's latest use of Redis worked.")

# The rest come from the worker that owns the monitor's evaluator.
EVALUATION_SECONDS = _gauge("evaluation_duration_seconds", "How long the latest evaluation took.")
EVALUATED_AT = _gauge("evaluation_timestamp_seconds", "When the latest evaluation ran.")
AS_OF = _gauge("as_of_timestamp_seconds", "The time up to which both topics have been read.")
AS_OF_AGE = _gauge("as_of_age_seconds", "How far as_of is behind the clock.")
READING_HISTORY = _gauge("reading_history", "1 until the history in the topics has been read.")
FRAME_START = _gauge("frame_start_timestamp_seconds", "The start of the decisions that the rates cover.")
FRAME_END = _gauge("frame_end_timestamp_seconds", "The end of the decisions that the rates cover.")
MATURITY = _gauge("maturity_seconds", "How long a label is given to arrive.")
LABEL_SILENCE = _gauge("label_silence_seconds", "How long decisions have gone on since the latest label.")
DECISION_OVERDUE = _gauge("decision_overdue_seconds", "How long decisions have paused beyond what is usual.")
INTAKE = _gauge("intake_events", "The report's intake tallies, by tally.")
BLIND_SPOTS = _gauge("blind_spots", "How many blind spots the report lists.")
OMITTED_VERSIONS = _gauge("omitted_versions", "Versions that are in the report but not in these metrics.")
OMITTED_ROWS = _gauge("omitted_rows", "Cohorts, gains or findings that there was no room for, by kind.")

CASES = _gauge("cases", "Cases of a cohort, by state: mature, pending, missing or passed_over.")
COUNTED_SINCE = _gauge("counted_since_timestamp_seconds", "When a cohort was added to the live monitor.")
DEFAULTED = _gauge("defaulted_cases", "Mature cases that the default labelled.")
OUTCOMES = _gauge("outcome_cases", "Mature cases of a binary task, by outcome.")
BUDGET_MIN = _gauge("budget_min", "The least that a metric's budget allows.")
BUDGET_MAX = _gauge("budget_max", "The most that a metric's budget allows.")

# These five are keyed by the report's field.
RATE = {
    "numerator": _gauge("metric_numerator", "The numerator of a metric in a cohort."),
    "denominator": _gauge(
        "metric_denominator", "The labelled cases, or their weight, that a metric rests on."
    ),
    "estimate": _gauge("metric_estimate", "A metric in a cohort, over the frame. Absent while undefined."),
    "lower": _gauge("metric_lower", "The lower edge of a metric, among labelled cases."),
    "upper": _gauge("metric_upper", "The upper edge of a metric, among labelled cases."),
    "worst_lower": _gauge("metric_worst_lower", "The lower edge, whatever the missing labels are."),
    "worst_upper": _gauge("metric_worst_upper", "The upper edge, whatever the missing labels are."),
}
FORECAST = {
    "estimate": _gauge("forecast_estimate", "What a rate will be among pending cases, going by scores."),
    "lower": _gauge("forecast_lower", "The lower edge of a forecast."),
    "upper": _gauge("forecast_upper", "The upper edge of a forecast."),
    "checks": _gauge("forecast_checks", "The earlier forecasts whose labels have matured."),
    "held": _gauge("forecast_checks_held", "Those whose interval held the outcome."),
    "error": _gauge("forecast_error", "Their mean absolute error."),
}
GAIN = {
    "denominator": _gauge("gain_denominator", "The labelled cases that a gain rests on."),
    "missing": _gauge("gain_missing_cases", "The cases of a comparison that lack a label."),
    "estimate": _gauge("gain_estimate", "The challenger's gain in a cohort; positive is better."),
    "lower": _gauge("gain_lower", "The lower edge of a gain, among labelled cases."),
    "upper": _gauge("gain_upper", "The upper edge of a gain, among labelled cases."),
    "worst_lower": _gauge("gain_worst_lower", "The lower edge of a gain, whatever the missing labels are."),
    "worst_upper": _gauge("gain_worst_upper", "The upper edge of a gain, whatever the missing labels are."),
}
EVIDENCE = {
    "numerator": _gauge("finding_numerator", "The numerator in a finding's window."),
    "denominator": _gauge("finding_denominator", "The labelled cases in a finding's window."),
    "missing": _gauge("finding_missing_cases", "The cases in a finding's window that lack a label."),
    "estimate": _gauge("finding_estimate", "The estimate that a finding rests on."),
    "lower": _gauge("finding_lower", "The lower edge of a finding's interval."),
    "upper": _gauge("finding_upper", "The upper edge of a finding's interval."),
    "limit": _gauge("finding_limit", "The budget, or the gap or change that is tolerated."),
}
REFERENCE = {
    "numerator": _gauge("finding_reference_numerator", "The numerator that a gap or change is set against."),
    "denominator": _gauge("finding_reference_denominator", "The cases that a gap or change is set against."),
    "estimate": _gauge("finding_reference_estimate", "The estimate that a gap or change is set against."),
}
GAIN_BLOCKS = _gauge("gain_blocks", "1 if this cohort blocks promotion.")
VERDICT = _gauge("comparison_verdict", "1 for a comparison's verdict and 0 for the other two.")
TOLERANCE = _gauge("comparison_tolerance", "The loss that a comparison tolerates in a cohort.")
FINDING = _gauge("finding", "1 for each finding that holds.")
FINDINGS = _gauge("findings", "How many findings hold, by certainty.")
WINDOW_START = _gauge("finding_start_timestamp_seconds", "The start of a finding's window.")
WINDOW_END = _gauge("finding_end_timestamp_seconds", "The end of a finding's window.")


def cohort_label(cohort: Cohort) -> str:
    """Text with a separator in it is quoted, so that no two cohorts share a label.

    >>> cohort_label({"region": "north", "age": "over_40"})
    'region=north, age=over_40'
    """
    return ", ".join(f"{_quoted(name)}={_quoted(value)}" for name, value in cohort.items()) or EVERYONE


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False) if re.search('[,="]', text) else text
