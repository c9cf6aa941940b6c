"""The report of one monitor, as a function of its ledger and the time."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cohortwatch.aggregates.ledger import Ledger
from cohortwatch.comparison.matches import matches_of
from cohortwatch.detection.incidents import Incident, Incidents, incidents_of
from cohortwatch.detection.odd_ones import bystanders
from cohortwatch.detection.pauses import decision_due
from cohortwatch.detection.tracks import Track, tracks_of
from cohortwatch.detection.watches import Watch, watches_of
from cohortwatch.forecast.rates import outlook_of
from cohortwatch.history.clusters import WindowDispersion
from cohortwatch.history.lineage import Version
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.instants import format_duration, to_datetime
from cohortwatch.memo import Memo
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.metrics import Metric, catalogue, reported_metrics
from cohortwatch.monitor.rule_checks import slot_of_budget
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report import blind_spots, designs, label_feed, plausibility
from cohortwatch.report.caps import cap_of, capped_cases
from cohortwatch.report.cohorts import cohort_reports, dispersions_of
from cohortwatch.report.comparisons import Compared, compare
from cohortwatch.report.details import Details, details_of
from cohortwatch.report.early_findings import Signs, early_findings, signs_of
from cohortwatch.report.findings import open_findings
from cohortwatch.report.forecasts import records_of, with_forecasts
from cohortwatch.report.model import (
    CohortBudget,
    CohortReport,
    Comparison,
    Finding,
    MetricInfo,
    Report,
    Series,
    VersionInfo,
)
from cohortwatch.report.past_findings import past_findings
from cohortwatch.report.scope import rules_of, served_cases
from cohortwatch.report.score_spots import about_narrow_scores, about_ranks
from cohortwatch.report.series import charted_slots, series_of
from cohortwatch.report.words import window_of


class Reporter:
    """It remembers work that is still good, but a report never depends on the reports before it.

    `Snapshot` says what `as_of` and `labels_complete` mean.
    """

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._metrics = reported_metrics(monitor)
        self._watches = watches_of(monitor)
        named = catalogue(monitor)
        self._comparisons = [(rule, named[rule.metric][0]) for rule in monitor.comparisons]
        self._metric_infos = [_metric_info(monitor, metric, named) for metric in self._metrics]
        self._slots = {tuple(cohort.items()): slot for slot, cohort in enumerate(monitor.cohort_slots.names)}
        self._memo = Memo()

    def report(self, ledger: Ledger, as_of: int | None, *, labels_complete: bool = False) -> Report:
        return self.evaluate(ledger, as_of, labels_complete=labels_complete)[0]

    def evaluate(
        self, ledger: Ledger, as_of: int | None, *, labels_complete: bool = False
    ) -> tuple[Report, Details]:
        with self._memo.evaluation():
            snapshot = Snapshot(self._monitor, ledger, as_of, labels_complete)
            dispersions = dispersions_of(snapshot, self._metrics)
            return self._report(snapshot, dispersions), details_of(snapshot, self._metrics, dispersions)

    def decisions(
        self, ledger: Ledger, as_of: int | None, *, labels_complete: bool = False
    ) -> tuple[list[Comparison], list[Finding]]:
        """The report's comparisons and findings, without the cost of the rest."""
        with self._memo.evaluation():
            snapshot = Snapshot(self._monitor, ledger, as_of, labels_complete)
            incidents = self._incidents(snapshot)
            compared, findings = self._decide(snapshot, incidents, signs_of(snapshot, incidents))
        return [each.comparison for each in compared], findings

    def _report(self, snapshot: Snapshot, dispersions: dict[str, list[WindowDispersion]]) -> Report:
        monitor, ledger, as_of = self._monitor, snapshot.ledger, snapshot.as_of
        incidents = self._incidents(snapshot)
        signs = signs_of(snapshot, incidents)
        compared, findings = self._decide(snapshot, incidents, signs)
        names, since = sorted(snapshot.versions), snapshot.counted_since()
        cohorts = {
            name: cohort_reports(
                monitor,
                self._metrics,
                snapshot.source(name),
                dispersions[name],
                since,
                capped_cases(snapshot, self._metrics, name),
            )
            for name in names
        }
        pending = (name for name in names if snapshot.versions[name].history.end > snapshot.frame.cutoff)
        outlooks = {name: outlook for name in pending if (outlook := outlook_of(snapshot, name))}
        cohorts |= {name: with_forecasts(cohorts[name], self._slots, each) for name, each in outlooks.items()}
        due, warnings = decision_due(snapshot), list(dict.fromkeys(_warnings(snapshot, cohorts)))
        tracks = tracks_of(snapshot) if as_of is not None else []
        too_early = [each for t in tracks for each in blind_spots.about_changes(snapshot, self._watches, t)]
        spots = self._blind_spots(snapshot, cohorts, compared, [spot for _, spot in too_early])
        return Report(
            monitor=monitor.name,
            owner=monitor.owner,
            alpha=monitor.alpha,
            as_of=to_datetime(as_of) if as_of is not None and monitor.timed else None,
            maturity=monitor.maturity,
            bucket=format_duration(monitor.bucket_us) if monitor.timed else None,
            frame=window_of(snapshot.frame.start, snapshot.frame.end),
            latest_label=to_datetime(ledger.latest_label) if ledger.latest_label else None,
            decision_due=to_datetime(due) if due else None,
            metrics=[
                _with_since(info, snapshot.measured_since(metric))
                for metric, info in zip(self._metrics, self._metric_infos, strict=True)
            ],
            versions=[_version_info(snapshot, snapshot.versions[name]) for name in names],
            cohorts=[row for rows in cohorts.values() for row in rows],
            comparisons=[each.comparison for each in compared],
            findings=findings,
            series=[
                series
                for name in names
                for series in self._series(snapshot, name, findings, dispersions[name])
            ],
            forecast_records=[record for name, each in outlooks.items() for record in records_of(name, each)],
            history=past_findings(snapshot, incidents, signs.shown, findings),
            blind_spots=list(dict.fromkeys([*warnings, *spots, *signs.blind_spots])),
            warnings=warnings,
            rules=rules_of(monitor, self._watches, {watch for watch, _ in too_early}),
            served=served_cases(snapshot),
            intake=ledger.intake,
        )

    def _decide(
        self, snapshot: Snapshot, incidents: Incidents, signs: Signs
    ) -> tuple[list[Compared], list[Finding]]:
        doubts = _doubts(snapshot)
        compared = [
            compare(snapshot, number, rule, metric, match, doubts)
            for number, (rule, metric) in enumerate(self._comparisons, 1)
            for match in matches_of(rule, snapshot)
        ]
        findings = [f for each in compared for f in each.findings if snapshot.is_live(f.version)]
        for watch, by_track in incidents.items():
            findings += open_findings(snapshot, watch, by_track, doubts)
        distinct = {finding.id: finding for finding in findings}  # a rule may be listed twice
        for finding in early_findings(self._monitor, signs, doubts):
            distinct.setdefault(finding.id, finding)
        return compared, sorted(distinct.values(), key=lambda f: f.certainty != "confirmed")

    def _incidents(self, snapshot: Snapshot) -> Incidents:
        if snapshot.as_of is None and self._monitor.timed:
            return {}
        by_watch: dict[Watch, list[tuple[Track, list[Incident]]]] = {watch: [] for watch in self._watches}
        for track in tracks_of(snapshot):
            found = {watch: incidents_of(snapshot, watch, track) for watch in by_watch}
            left_out = bystanders([incident for incidents in found.values() for incident in incidents])
            for watch, incidents in found.items():
                by_watch[watch].append((track, [each for each in incidents if each not in left_out]))
        return by_watch

    def _blind_spots(
        self,
        snapshot: Snapshot,
        cohorts: dict[str, list[CohortReport]],
        compared: Sequence[Compared],
        too_early: Sequence[str],
    ) -> Iterator[str]:
        monitor = self._monitor
        for name, rows in cohorts.items():
            if snapshot.is_live(name):
                yield from label_feed.about_uneven_labels(monitor, rows[EVERYONE])
                has_flagged = bool(snapshot.versions[name].history.mature.cases.predicted.any())
                yield from blind_spots.about_version(monitor, rows, has_flagged)
                yield from about_ranks(snapshot.source(name))
                yield from about_narrow_scores(snapshot, name)
        yield from too_early
        for each in compared:
            if each.comparison.challenger in cohorts and snapshot.is_live(each.comparison.challenger):
                yield from each.blind_spots

    def _series(
        self,
        snapshot: Snapshot,
        version: str,
        findings: Sequence[Finding],
        dispersions: Sequence[WindowDispersion],
    ) -> list[Series]:
        if not self._monitor.timed:
            return []
        mature, slots = snapshot.source(version).mature, [EVERYONE]
        if snapshot.is_live(version):
            about = (f for f in findings if version in (f.version, *(each.version for each in f.versions)))
            found = [self._slots[tuple(finding.cohort.items())] for finding in about]
            slots = list(charted_slots(mature.history, len(self._metrics), found))
        return series_of(
            self._monitor, self._metrics, mature, slots, [each.at(slots) for each in dispersions]
        )


def _warnings(snapshot: Snapshot, cohorts: dict[str, list[CohortReport]]) -> Iterator[str]:
    monitor, ledger = snapshot.monitor, snapshot.ledger
    yield from _doubts(snapshot)
    yield from blind_spots.about_intake(monitor, ledger)
    yield from plausibility.about_decisions(ledger.intake)
    yield from blind_spots.about_frame(monitor, ledger, snapshot.frame, snapshot.as_of)
    yield from designs.about_design(snapshot)
    yield from label_feed.about_silence(snapshot)
    for name, rows in cohorts.items():
        if snapshot.is_live(name):
            yield from plausibility.about_model(monitor, rows)


def _doubts(snapshot: Snapshot) -> list[str]:
    """Reasons to trust no count. They hold the gate."""
    unjoined = snapshot.monitor.default_label is not None and blind_spots.unjoined_labels(
        snapshot.ledger.intake
    )
    return [
        *snapshot.ledger.blind_spots,
        *([unjoined] if unjoined else []),
        *designs.doubts_about_served(snapshot),
    ]


def _metric_info(monitor: Monitor, metric: Metric, named: dict[str, list[Metric]]) -> MetricInfo:
    budgets = [rule for rule in monitor.budgets if metric in named[rule.metric]]
    general = [rule for rule in budgets if rule.cohort is None]
    return MetricInfo(
        name=metric.name,
        title=metric.title,
        better=metric.better,
        low=metric.low,
        high=metric.high,
        budget_min=max((rule.min for rule in general if rule.min is not None), default=None),
        budget_max=min((rule.max for rule in general if rule.max is not None), default=None),
        cohort_budgets=[
            CohortBudget(cohort=monitor.cohort_slots.names[slot], min=rule.min, max=rule.max)
            for rule in budgets
            if (slot := slot_of_budget(monitor, rule)) is not None
        ],
        weighted=metric.weighted,
        cap=cap_of(monitor, metric),
        numeric=metric.counts is None,
        counts_pending=metric.basis == "predictions",
    )


def _with_since(info: MetricInfo, since: int) -> MetricInfo:
    return replace(info, since=to_datetime(since)) if since else info


def _version_info(snapshot: Snapshot, version: Version) -> VersionInfo:
    history = version.history
    return VersionInfo(
        name=version.name,
        threshold=snapshot.monitor.predictions.threshold_of(version.name),
        eligible=int(history.sizes[EVERYONE]),
        window=window_of(int(history.buckets[0]), history.end if history.buckets[-1] else None),
        live=snapshot.is_live(version.name),
        shadow=version.is_shadow,
    )
