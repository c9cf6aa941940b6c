"""Prometheus rules.

Model metrics come from whichever worker owns the evaluator, and vanish while it moves. The recording rules
drop the worker's identity and *hold* each finding until a fresh report no longer has it, so a restart or an
outage neither resolves an alert nor pages again.
"""

from typing import Any

from cohortwatch_streams.render.attention import EVALUATION_OVERDUE, READING_OVERDUE
from cohortwatch_streams.serve import names

Rule = dict[str, Any]

SEEN = "monitor:cohortwatch_last_seen_timestamp_seconds:max"
INTAKE = "monitor_tally:cohortwatch_intake_events:max"
JOINED = "monitor:cohortwatch_joined_labels:max"
FINDING = "finding:cohortwatch_finding:held"
VERSION = "finding_version:cohortwatch_finding:held"
EVIDENCE = "finding_field:cohortwatch_finding_evidence:held"

FORGET_SECONDS = 86_400  # a monitor that no worker has run for this long counts as retired
LEAST_SILENCE_SECONDS = 900
JOIN_WINDOW, LEAST_LABELS = "1h", 100
REJECT_WINDOW, LEAST_REJECTS = "15m", 10

_TO_THE_FINDING = "{{ with $labels.finding }}&finding={{ . }}{{ end }}"

# Spelt out where they are used: a scrape can land between two rules, but not within one.
ALIVE = f"({names.EVALUATED_AT} > time() - {EVALUATION_OVERDUE.seconds})"
CURRENT = f"({ALIVE} and {names.READING_HISTORY} == 0)"


def rule_groups(worker_url: str, runbook_url: str) -> list[dict[str, Any]]:
    alerts = [*_finding_alerts(), *_pipeline_alerts(), *_feed_alerts()]
    for alert in alerts:
        alert["annotations"]["runbook_url"] = f"{runbook_url}#{alert['alert'].lower()}"
        alert["annotations"]["status_url"] = (
            worker_url + "/{{ with $labels.monitor }}?monitor={{ . }}{{ end }}" + _TO_THE_FINDING
        )
    # One group, since its rules run in order and the alerts must see this round's recordings.
    return [{"name": "cohortwatch", "rules": [*_recordings(), *alerts]}]


def _recordings() -> list[Rule]:
    def held(name: str, fresh: str) -> str:
        return f"{fresh} or ({name} unless on (monitor) {CURRENT}) and on (monitor) {SEEN}"

    evidence = f"{names.FINDING}_(.+)"
    by_field = f'label_replace({{__name__=~"{evidence}"}}, "field", "$1", "__name__", "{evidence}")'
    # Without the version, so that one incident stays one alert, and stays silenced, through each release.
    about = "monitor, owner, finding, kind, certainty, metric, cohort, missing_labels"
    expressions = {
        # topk keeps one owner for each monitor when the monitor file names a new one.
        SEEN: f"topk by (monitor) (1, max by (monitor, owner) (timestamp({names.MONITOR}))"
        f" or last_over_time({SEEN}[{FORGET_SECONDS}s]) > time() - {FORGET_SECONDS})",
        INTAKE: f"max by (monitor, tally) ({names.INTAKE}) and on (monitor) {CURRENT}",
        JOINED: f"{_tally('labels')} - {_tally('orphan_labels')}",
        FINDING: held(FINDING, f"max by ({about}) ({names.FINDING})"),
        VERSION: held(VERSION, f"max by (monitor, finding, version, basis) ({names.FINDING})"),
        EVIDENCE: held(EVIDENCE, f"max by (monitor, finding, field) ({by_field})"),
    }
    return [{"record": name, "expr": expression} for name, expression in expressions.items()]


def _finding_alerts() -> list[Rule]:
    def field(gauge: names.Gauge, style: str) -> str:
        name = gauge.name.removeprefix(f"{names.FINDING}_")
        return _lookup(f'{EVIDENCE}{{monitor=%q,finding=%q,field="{name}"}}', ["monitor", "finding"], style)

    def ratio(gauges: dict[str, names.Gauge]) -> str:
        counts = f"{field(gauges['numerator'], count)} / {field(gauges['denominator'], count)}"
        return f"{field(gauges['estimate'], number)} ({counts} cases)"

    count, number, moment = 'printf "%.12g"', 'printf "%.3g"', "humanizeTimestamp"
    of = names.EVIDENCE
    version = _lookup(f"{VERSION}{{monitor=%q,finding=%q}}", ["monitor", "finding"], "", 'label "version"')
    summary = (
        f"{{{{ $labels.monitor }}}}, version {version}: {{{{ $labels.metric }}}} "
        f'{{{{ if eq $labels.cohort "{names.EVERYONE}" }}}}overall'
        "{{ else }}in {{ $labels.cohort }}{{ end }} "
        '{{ if eq $labels.kind "budget" }}is outside its budget'
        '{{ else if eq $labels.metric "share_of_cases" }}has all but vanished'
        '{{ else if eq $labels.metric "score_distribution" }}has shifted'
        '{{ else if eq $labels.kind "gap" }}is worse than in another cohort by more than the allowed gap'
        '{{ else if eq $labels.kind "change" }}is worse than in its own past'
        "{{ else }}is worse than the incumbent's{{ end }}"
    )
    description = (
        '{{ if eq $labels.kind "comparison" }}Gain{{ else }}Estimate{{ end }} '
        f"{ratio(of)}, interval {field(of['lower'], number)} to {field(of['upper'], number)}. "
        f"Cases without a label: {field(of['missing'], count)}. "
        '{{ if eq $labels.kind "gap" "change" }}'
        f"Compared with {ratio(names.REFERENCE)}. {{{{ end }}}}"
        '{{ if eq $labels.kind "budget" }}Budget{{ else }}Tolerance{{ end }}: '
        f"{field(of['limit'], number)}. "
        f"Decisions from {field(names.WINDOW_START, moment)} to {field(names.WINDOW_END, moment)}."
    )
    return [
        _alert(
            "FindingConfirmed",
            f'{FINDING}{{certainty="confirmed"}}',
            scope="model",
            summary=summary,
            description=description,
        ),
        _alert(
            "FindingSuspected",
            f'{FINDING}{{certainty="suspected"}}',
            scope="model",
            severity="ticket",
            summary=summary,
            description=f"{description} {_what_could_overturn_it()}",
        ),
    ]


def _what_could_overturn_it() -> str:
    """The basis is no label of the alert, so that a finding stays one ticket as its cases mature."""
    query = f"printf `{VERSION}{{monitor=%q,finding=%q}}` $labels.monitor $labels.finding | query"
    return (
        '{{ $basis := "" }}'
        f'{{{{ with {query} }}}}{{{{ $basis = . | first | label "basis" }}}}{{{{ end }}}}'
        '{{ if eq $basis "forecast" }}This is a forecast from scores, and no measurement.'
        '{{ else if eq $basis "early_labels" }}This rests on early labels, and the rest could overturn it.'
        "{{ else }}The missing labels could overturn this.{{ end }}"
    )


def _pipeline_alerts() -> list[Rule]:
    first_steps = "Check that the workers run, that they reach Kafka, and that Prometheus can scrape them."
    absent = _alert(
        "Absent",
        f"absent({SEEN})",
        wait="2m",
        scope="pipeline",
        summary="Prometheus sees no cohortwatch worker",
        description=f"No model is being watched. {first_steps} A scrape needs the workers' token.",
    )
    absent["labels"]["owner"] = "platform"
    lag = _lookup(f"sum(max by (topic, partition) ({names.LAG}{{monitor=%q}}))", ["monitor"], 'printf "%.0f"')
    return [
        absent,
        _alert(
            "MonitorDown",
            f"{SEEN} unless on (monitor) {ALIVE}",
            wait="2m",
            scope="pipeline",
            summary="{{ $labels.monitor }} is not being evaluated",
            description="No worker has a fresh report, so new findings go unseen and old ones are held. "
            f"A worker was last scraped at {{{{ $value | humanizeTimestamp }}}}. {first_steps}",
        ),
        # Other workers may still run the monitor, so neither of these two mutes its findings.
        _alert(
            "MonitorFailing",
            _with_owner(f"max by (monitor, cause) ({names.FAILING})"),
            wait="2m",
            scope="serving",
            summary="A worker cannot run {{ $labels.monitor }}",
            description="It keeps trying, and its other monitors go on. The cause: {{ $labels.cause }}",
        ),
        _alert(
            "TooFewReplicas",
            _with_owner(f"count by (monitor) (max by (monitor, topic) ({names.REPLICAS_SHORT}) > 0)"),
            wait="15m",
            scope="serving",
            severity="ticket",
            summary="{{ $labels.monitor }} has topics with too few replicas",
            description="A broker's lost disk could lose its state. `cohortwatch check` names the topics.",
        ),
        _alert(
            "AsOfStalled",
            _with_owner(f"max by (monitor) ({names.AS_OF_AGE}) > {READING_OVERDUE.seconds}"),
            wait="5m",
            scope="pipeline",
            summary="{{ $labels.monitor }} is {{ $value | humanizeDuration }} behind its topics",
            description=f"Its reports describe the past, and its gate holds. Unread records: {lag}.",
        ),
        _alert(
            "StillReadingHistory",
            _with_owner(f"max by (monitor) ({names.READING_HISTORY}) == 1"),
            wait="1h",
            scope="pipeline",
            severity="ticket",
            summary="{{ $labels.monitor }} has been reading history for over an hour",
            description=f"It can raise no finding until it is done. Unread records: {lag}.",
        ),
        _alert(
            "ReportsNotShared",
            # Only the evaluator uses Redis all the time. Findings still page, so its scope mutes nothing.
            _with_owner(f"min by (monitor) ({names.REDIS_UP} and {ALIVE}) == 0"),
            wait="5m",
            scope="serving",
            severity="ticket",
            summary="{{ $labels.monitor }}: reports cannot be written to Redis",
            description="Every other worker serves a stale report or none, and its gate holds. "
            "`cohortwatch check --redis` names the cause.",
        ),
    ]


def _feed_alerts() -> list[Rule]:
    labels, joined = _recent(_tally("labels"), JOIN_WINDOW), _recent(JOINED, JOIN_WINDOW)
    usual_join_rate = f"{JOINED} / {_tally('labels')}"
    read = _tally("predictions|labels|attributes|rejected")
    rejected, recently_read = _recent(_tally("rejected"), REJECT_WINDOW), _recent(read, REJECT_WINDOW)
    usual_reject_rate = f"{_tally('rejected')} / {read}"
    lost = _tally("lost")
    patience = f"clamp_min(max by (monitor) ({names.MATURITY}) / 4, {LEAST_SILENCE_SECONDS})"

    def count(expression: str) -> str:
        return _lookup(f"{expression} and on (monitor) {SEEN}{{monitor=%q}}", ["monitor"], 'printf "%.0f"')

    return [
        _alert(
            "PredictionsStopped",
            _with_owner(f"max by (monitor) ({names.DECISION_OVERDUE}) > 0"),
            wait="5m",
            scope="serving",  # what was found before they stopped still holds, so this mutes nothing
            summary="{{ $labels.monitor }} gets no predictions",
            description="The pause is {{ $value | humanizeDuration }} longer than nights and weekends "
            "explain. If the model is still in use, nothing is watching it.",
        ),
        _alert(
            "LabelsSilent",
            _with_owner(f"max by (monitor) ({names.LABEL_SILENCE}) > {patience}"),
            wait="5m",
            scope="feed",
            summary="{{ $labels.monitor }} has had no label for {{ $value | humanizeDuration }}",
            description="Decisions went on all that time, and will be missing unless their labels come. "
            f"So far: {count(_tally('predictions'))} predictions and {count(_tally('labels'))} labels.",
        ),
        _alert(
            "JoinRateCollapsed",
            _with_owner(
                f"clamp_min({joined}, 0) / ({labels} >= {LEAST_LABELS})"
                f" < clamp_min({usual_join_rate} / 2, 0.01)"
            ),
            wait="15m",
            scope="feed",
            summary="{{ $labels.monitor }}: only {{ $value | humanizePercentage }} of labels join",
            description=f"{count(joined)} of {count(labels)} labels in the last {JOIN_WINDOW}, "
            f"against {count(JOINED)} of {count(_tally('labels'))} in all.",
        ),
        _alert(
            "RejectsRising",
            _with_owner(
                f"({rejected} >= {LEAST_REJECTS}) / {recently_read}"
                f" > clamp(2 * {usual_reject_rate}, 0.01, 0.1)"
            ),
            wait="5m",
            scope="feed",
            summary="{{ $labels.monitor }} rejects {{ $value | humanizePercentage }} of its events",
            description=f"{count(rejected)} of {count(recently_read)} events in the last {REJECT_WINDOW}. "
            "The causes are in the topic cohortwatch.{{ $labels.monitor }}.rejects.",
        ),
        _alert(
            "InputLost",
            # Loss tends to follow an outage, when there is no earlier sample to compare with.
            _with_owner(f"{lost} > 0 unless {lost} <= max_over_time({lost}[1d:5m] offset 1h)"),
            scope="feed",
            summary="{{ $labels.monitor }}: Kafka deleted input before it was read",
            description='Records lost so far: {{ $value | printf "%.0f" }}. The gate holds.',
        ),
    ]


def _alert(
    name: str, expression: str, *, scope: str, severity: str = "page", wait: str = "0s", **annotations: str
) -> Rule:
    labels = {"severity": severity, "scope": scope, "service": "cohortwatch"}
    return {
        "alert": f"Cohortwatch{name}",
        "expr": expression,
        "for": wait,
        "labels": labels,
        "annotations": annotations,
    }


def _with_owner(expression: str) -> str:
    return f"({expression}) * on (monitor) group_left (owner) group by (monitor, owner) ({SEEN})"


def _tally(pattern: str) -> str:
    return f'sum by (monitor) ({INTAKE}{{tally=~"{pattern}"}})'


def _recent(expression: str, window: str) -> str:
    """How much a tally grew. Unlike `offset`, this works across a gap and in a monitor's first hour."""
    # Prometheus 3 leaves out a sample at the very start of a range, unlike 2; hence the extra second.
    return f"({expression} - min_over_time({expression}[{window}1s:1m]))"


def _lookup(query: str, labels: list[str], style: str, part: str = "value") -> str:
    """Template text for one `part` of a series. `%q` in the query stands for each label, safely quoted."""
    arguments = " ".join(f"$labels.{label}" for label in labels)
    shown = f"{part} | {style}" if style else part
    return (
        f"{{{{ with printf `{query}` {arguments} | query }}}}{{{{ . | first | {shown} }}}}"
        "{{ else }}unknown{{ end }}"
    )
