"""Reports and vitals as Prometheus samples."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from msgspec.structs import asdict, replace

from cohortwatch.instants import SECOND
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.model import (
    Cohort,
    Finding,
    Forecast,
    Gain,
    Rate,
    Reference,
    Report,
    newest_of_each_rule,
)
from cohortwatch_streams.serve import names
from cohortwatch_streams.serve.abridge import Rows, abridged, fair_shares, ranked_versions
from cohortwatch_streams.serve.exposition import Exposition, labels
from cohortwatch_streams.status.reports import ReportStore
from cohortwatch_streams.status.vitals import Vitals

_OUTCOMES = ("true_positives", "false_negatives", "false_positives", "true_negatives")
MOST_SERIES = Rows(cohorts=100_000, gains=40_000, findings=40_000)
_SERIES_PER_RATE = len(names.RATE) + 1  # a cohort's own counts take as many
_SERIES_PER_GAIN_AND_FINDING = len(names.GAIN) + 1, len(names.EVIDENCE) + len(names.REFERENCE) + 3
_CAUSE_CHARACTERS = 400


def worker_metrics(store: ReportStore, vitals: Mapping[str, Vitals], now: datetime) -> bytes:
    """What changes between evaluations. It is small, and reads state that the event loop owns."""
    out = Exposition()
    for name, state in vitals.items():
        # A file that cannot be read has vitals, and no monitor.
        own, monitor = labels(monitor=name), store.monitors.get(name)
        out.add(names.MONITOR, labels(monitor=name, owner=monitor.owner if monitor else "unassigned"), 1)
        if state.cause:
            out.add(names.FAILING, labels(monitor=name, cause=state.cause[:_CAUSE_CHARACTERS]), 1)
        for topic, short in state.replicas_short.items():
            out.add(names.REPLICAS_SHORT, labels(monitor=name, topic=topic), short)
        out.add(names.READY, own, int(state.ready))
        out.add(names.EVALUATION_SECONDS, own, state.evaluation_seconds)
        for (topic, partition), lag in state.lag.items():
            out.add(names.LAG, labels(monitor=name, topic=topic, partition=partition), lag)
        for gauge, by_shard in (names.OPEN_CASES, state.open_cases), (names.STATE_BYTES, state.state_bytes):
            for shard, value in by_shard.items():
                out.add(gauge, labels(monitor=name, shard=shard), value)
        if stamped := monitor and store.owned(name):
            if stamped.report.as_of:
                out.add(names.AS_OF_AGE, own, (now - stamped.report.as_of).total_seconds())
            if store.redis_up is not None:
                out.add(names.REDIS_UP, own, int(store.redis_up))
    return out.text()


def model_metrics(owned: Sequence[tuple[Monitor, Report]]) -> bytes:
    """The monitors share a bounded number of series."""
    out, reports = Exposition(), [_of_exported_versions(report) for _, report in owned]
    sizes = [Rows(_series_per_cohort(report), *_SERIES_PER_GAIN_AND_FINDING) for report in reports]
    wishes = [
        [rows * size for rows, size in zip(Rows.of(r), own, strict=True)]
        for r, own in zip(reports, sizes, strict=True)
    ]
    shares = [fair_shares([wish[kind] for wish in wishes], most) for kind, most in enumerate(MOST_SERIES)]
    for index, (monitor, whole) in enumerate(owned):
        room = Rows(*(share[index] // size for share, size in zip(shares, sizes[index], strict=True)))
        report, left_out = abridged(reports[index], room)
        own = labels(monitor=monitor.name)
        out.add(names.OMITTED_VERSIONS, own, max(len(whole.versions) - names.EXPORTED_VERSIONS, 0))
        for kind, rows in left_out._asdict().items():
            out.add(names.OMITTED_ROWS, own + b"," + labels(kind=kind), rows)
        for certainty in "confirmed", "suspected":
            held = sum(finding.certainty == certainty for finding in whole.findings)
            out.add(names.FINDINGS, own + b"," + labels(certainty=certainty), held)
        _add_progress(out, monitor, report)
        _add_cohorts(out, monitor, report)
        _add_comparisons(out, report)
        _add_findings(out, monitor, report)
    return out.text()


def _series_per_cohort(report: Report) -> int:
    foretold = {name for cohort in report.cohorts for name, rate in cohort.metrics.items() if rate.forecast}
    return _SERIES_PER_RATE * (len(report.metrics) + 1) + len(names.FORECAST) * len(foretold)


def _of_exported_versions(report: Report) -> Report:
    versions = set(ranked_versions(report)[: names.EXPORTED_VERSIONS])
    newest = newest_of_each_rule(report.comparisons)
    return replace(
        report,
        cohorts=[cohort for cohort in report.cohorts if cohort.version in versions],
        comparisons=[c for c in report.comparisons if c.challenger in versions or c in newest],
    )


def _add_progress(out: Exposition, monitor: Monitor, report: Report) -> None:
    own = labels(monitor=report.monitor)
    out.add(names.EVALUATED_AT, own, _seconds(report.evaluated_at))
    out.add(names.AS_OF, own, _seconds(report.as_of))
    out.add(names.READING_HISTORY, own, int(monitor.timed and report.as_of is None))
    out.add(names.FRAME_START, own, _seconds(report.frame.start))
    out.add(names.FRAME_END, own, _seconds(report.frame.end))
    out.add(names.MATURITY, own, monitor.maturity_us / SECOND if monitor.timed else None)
    out.add(names.LABEL_SILENCE, own, _label_silence(monitor, report))
    if report.as_of and report.decision_due:
        out.add(names.DECISION_OVERDUE, own, max((report.as_of - report.decision_due).total_seconds(), 0))
    out.add(names.BLIND_SPOTS, own, len(report.blind_spots))
    for tally, events in asdict(report.intake).items():
        out.add(names.INTAKE, labels(monitor=report.monitor, tally=tally), events)


def _label_silence(monitor: Monitor, report: Report) -> float | None:
    """Measured up to the latest decision, so that a model which is not in use owes no labels."""
    starts = [version.window.start for version in report.versions if version.window.start]
    ends = [version.window.end for version in report.versions if version.window.end]
    if report.as_of is None or not starts or not ends:
        return None
    since = report.latest_label or min(starts) + timedelta(microseconds=monitor.maturity_us)
    return max((min(max(ends), report.as_of) - since).total_seconds(), 0)


def _add_cohorts(out: Exposition, monitor: Monitor, report: Report) -> None:
    cohorts = report.cohorts
    places = [labels(monitor=report.monitor, version=c.version, **_cohort_labels(c.cohort)) for c in cohorts]

    def add_counts(gauge: names.Gauge, label: str, fields: Sequence[str]) -> None:
        for field in fields:
            tail = b"," + labels(**{label: field})
            out.add_column(gauge, [place + tail for place in places], [getattr(c, field) for c in cohorts])

    add_counts(names.CASES, "state", ("mature", "pending", "missing"))
    if monitor.predictions.observed_chance:
        add_counts(names.CASES, "state", ("passed_over",))
    add_counts(names.OUTCOMES, "outcome", _OUTCOMES)
    out.add_column(names.COUNTED_SINCE, places, [_seconds(cohort.since) for cohort in cohorts])
    if monitor.labels.default is not None:
        out.add_column(names.DEFAULTED, places, [cohort.defaulted for cohort in cohorts])
    for metric in report.metrics:
        own = labels(monitor=report.monitor, metric=metric.name)
        out.add(names.BUDGET_MIN, own, metric.budget_min)
        out.add(names.BUDGET_MAX, own, metric.budget_max)
        tail = b"," + labels(metric=metric.name)
        rates = {
            place + tail: cohort.metrics[metric.name]
            for place, cohort in zip(places, cohorts, strict=True)
            if metric.name in cohort.metrics
        }
        _add_intervals(out, names.RATE, rates)
        _add_intervals(out, names.FORECAST, {at: r.forecast for at, r in rates.items() if r.forecast})


def _add_comparisons(out: Exposition, report: Report) -> None:
    for c in report.comparisons:
        # The number tells apart two comparisons that differ only in design or tolerance.
        own = labels(
            monitor=report.monitor,
            comparison=c.rule,
            incumbent=c.incumbent,
            challenger=c.challenger,
            metric=c.metric,
        )
        out.add(names.TOLERANCE, own, c.tolerance)
        for verdict in "promote", "hold", "reject":
            out.add(names.VERDICT, own + b"," + labels(verdict=verdict), int(c.verdict == verdict))
        gains = {own + b"," + labels(**_cohort_labels(gain.cohort)): gain for gain in c.cohorts}
        _add_intervals(out, names.GAIN, gains)
        out.add_column(names.GAIN_BLOCKS, list(gains), [int(gain.blocks) for gain in gains.values()])


def _add_findings(out: Exposition, monitor: Monitor, report: Report) -> None:
    # A finding that takes missing labels at their worst stands even when the label feed breaks.
    missing_labels = "default" if monitor.labels.default is not None else monitor.labels.missing
    evidence = {}
    for finding in report.findings:
        own = labels(monitor=report.monitor, finding=finding.id)
        evidence[own] = finding
        about = labels(
            owner=finding.owner,
            kind=finding.kind,
            certainty=finding.certainty,
            basis=finding.basis,
            version=finding.version,
            metric=finding.metric,
            cohort=names.cohort_label(finding.cohort),
            missing_labels=missing_labels,
        )
        out.add(names.FINDING, own + b"," + about, 1)
        out.add(names.WINDOW_START, own, _seconds(finding.window.start))
        out.add(names.WINDOW_END, own, _seconds(finding.window.end))
    _add_intervals(out, names.EVIDENCE, evidence)
    _add_intervals(out, names.REFERENCE, {own: f.reference for own, f in evidence.items() if f.reference})


def _add_intervals(
    out: Exposition,
    gauges: Mapping[str, names.Gauge],
    rows: Mapping[bytes, Rate | Forecast | Gain | Finding | Reference],
) -> None:
    """What is undefined has no series."""
    for field, gauge in gauges.items():
        out.add_column(gauge, list(rows), [getattr(row, field) for row in rows.values()])


def _cohort_labels(cohort: Cohort) -> dict[str, str]:
    return {"grouping": ", ".join(cohort) or names.EVERYONE, "cohort": names.cohort_label(cohort)}


def _seconds(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None
