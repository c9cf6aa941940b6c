"""The report of one monitor, as a function of its ledger and the time."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from cohortwatch.counts.ledger import ARCHIVE, Ledger
from cohortwatch.decisions.findings import incidents_of
from cohortwatch.decisions.frame import Frame, Outage, frame_of, label_outages
from cohortwatch.decisions.history import History, counts_key
from cohortwatch.decisions.memo import Memo
from cohortwatch.decisions.paired import shadowed_buckets
from cohortwatch.decisions.watches import watches_of
from cohortwatch.instants import format_duration, to_datetime
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.metrics import Metric, catalogue, reported_metrics
from cohortwatch.monitor.rules import ComparisonRule
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report import blind_spots, plausibility
from cohortwatch.report.comparisons import Compared, compare
from cohortwatch.report.findings import open_findings
from cohortwatch.report.model import Comparison, Finding, MetricInfo, Report, Series, VersionInfo
from cohortwatch.report.rates import cohort_reports
from cohortwatch.report.series import charted_slots, series_of
from cohortwatch.report.words import window_of


class Reporter:
    """It remembers work that is still good, but a report never depends on the reports before it.

    `as_of` is None for a test set, and for a worker that is still reading history. `labels_complete` is the
    user's word that no label up to `as_of` is absent, so that the frame need not wait for the latest label.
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
        monitor = self._monitor
        view = _View(monitor, ledger, as_of, labels_complete, self._memo)
        compared, findings = self._decide(view)
        spots = [
            *view.doubts,
            *blind_spots.about_intake(monitor, ledger),
            *blind_spots.about_frame(monitor, ledger, view.frame, as_of),
            *map(blind_spots.outage_sentence, view.outages),
        ]
        cohorts, versions, series = [], [], []
        for history in view.histories:
            version, live = history.version, history in view.live
            describe = partial(cohort_reports, monitor, self._metrics, history, self._memo.part(version))
            rows = self._memo.get(("cohorts", history), describe)
            cohorts += rows
            versions.append(_version_info(monitor, history, rows[0].eligible, live))
            if live:
                spots += plausibility.about_model(monitor, rows)
                spots += blind_spots.about_version(monitor, rows)
                spots += blind_spots.about_changes(monitor, self._watches, history, as_of)
            series += self._series(history, live, findings)
        self._memo.turn()
        return Report(
            monitor=monitor.name,
            owner=monitor.owner,
            alpha=monitor.alpha,
            as_of=to_datetime(as_of) if as_of is not None and monitor.timed else None,
            maturity=monitor.maturity,
            bucket=format_duration(monitor.bucket_us) if monitor.timed else None,
            frame=window_of(view.frame.start, view.frame.end),
            latest_label=to_datetime(ledger.latest_label) if ledger.latest_label else None,
            metrics=self._metric_infos,
            versions=versions,
            cohorts=cohorts,
            comparisons=[each.comparison for each in compared],
            findings=findings,
            series=series,
            blind_spots=list(dict.fromkeys([*spots, *(s for each in compared for s in each.blind_spots)])),
            intake=ledger.intake,
        )

    def decisions(
        self, ledger: Ledger, as_of: int | None, *, labels_complete: bool = False
    ) -> tuple[list[Comparison], list[Finding]]:
        """The report's comparisons and findings, without the cost of the rest."""
        compared, findings = self._decide(_View(self._monitor, ledger, as_of, labels_complete, self._memo))
        self._memo.turn()
        return [each.comparison for each in compared], findings

    def _decide(self, view: "_View") -> tuple[list[Compared], list[Finding]]:
        compared = [self._compare(view, rule, metric) for rule, metric in self._comparisons]
        live = {history.version for history in view.live}
        findings = [finding for each in compared for finding in each.findings if finding.version in live]
        if view.as_of is not None or not self._monitor.timed:
            for history in view.live:
                findings += self._findings(view, history)
        distinct = {finding.id: finding for finding in findings}  # a rule may be listed twice
        return compared, sorted(distinct.values(), key=lambda f: f.certainty != "confirmed")

    def _findings(self, view: "_View", history: History) -> Iterator[Finding]:
        others = [other for other in view.histories if other is not history]
        for watch in self._watches:
            memo = self._memo.part((history.version, watch))
            incidents = incidents_of(
                self._monitor, watch, history, others, view.as_of or 0, view.outages, memo
            )
            unsound = bool(view.broken_feed) and watch.metric.basis == "labels"
            word = partial(open_findings, self._monitor, history.version, incidents, view.doubts, unsound)
            yield from self._memo.get((tuple(incidents), view.doubts), word)

    def _compare(self, view: "_View", rule: ComparisonRule, metric: Metric) -> Compared:
        versions = view.history(rule.incumbent), view.history(rule.challenger)
        names = rule.incumbent, rule.challenger
        tables = (
            *map(view.ledger.pairs.get, (names, names[::-1])),
            view.ledger.differences.get((metric.name, *names)),
        )
        pairs = tuple(
            self._memo.get(("key", t, view.frame), partial(counts_key, [t], ARCHIVE, view.frame.cutoff))
            for t in tables
            if t
        )
        counts = tuple(
            (history.mature_key, history.buckets[:1].tobytes(), history.end) for history in versions
        )
        if rule.design == "paired":  # pending pairs too can move its window
            pairs += (shadowed_buckets(rule, view.ledger, *versions).tobytes(),)
        key = (rule, counts, pairs, view.frame, view.doubts, tuple(view.outages), tuple(view.ledger.cases))
        work = partial(compare, self._monitor, rule, metric, view.ledger, versions, view.doubts, view.outages)
        return self._memo.get(key, work)

    def _series(self, history: History, live: bool, findings: Sequence[Finding]) -> list[Series]:
        if not self._monitor.timed:
            return []
        found = [self._slots[tuple(f.cohort.items())] for f in findings if f.version == history.version]
        slots = charted_slots(history, len(self._metrics), found) if live else (EVERYONE,)
        memo = self._memo.part(("series", history.version))
        work = partial(series_of, self._monitor, self._metrics, history, slots, memo)
        return self._memo.get((history.version, history.mature_key, history.frame, slots), work)


class _View:
    """A ledger as seen at one time."""

    def __init__(
        self, monitor: Monitor, ledger: Ledger, as_of: int | None, labels_complete: bool, memo: Memo
    ) -> None:
        self._monitor, self._memo = monitor, memo
        self.ledger, self.as_of = ledger, as_of
        self.frame: Frame = frame_of(monitor, ledger, as_of, labels_complete)
        self.histories = [h for h in map(self.history, sorted(ledger.cases)) if len(h.buckets)]
        # By the newest decision rather than the clock, so that a dead feed does not resolve every finding.
        newest = max((history.end for history in self.histories), default=0)
        self.live = [history for history in self.histories if history.end >= newest - monitor.retention_us]
        self.broken_feed = tuple(blind_spots.about_defaults(monitor, ledger, self.frame))
        self.doubts = (*ledger.blind_spots, *self.broken_feed)
        self.outages: list[Outage] = []
        if monitor.default_label is not None and self.histories:
            decisions = np.unique(np.concatenate([history.buckets for history in self.histories]))
            self.outages = label_outages(ledger, self.frame, decisions, monitor.maturity_us)

    def history(self, version: str) -> History:
        """The same object for as long as its tables are."""
        ledger = self.ledger
        tables = (
            ledger.cases.get(version),
            *(ledger.values.get((m, version)) for m in self._monitor.measures),
        )
        return self._memo.get(
            (version, self.frame, tables), partial(History, self._monitor, ledger, version, self.frame)
        )


def _metric_info(monitor: Monitor, metric: Metric, named: dict[str, list[Metric]]) -> MetricInfo:
    budgets = [rule for rule in monitor.budgets if metric.name in [m.name for m in named[rule.metric]]]
    return MetricInfo(
        name=metric.name,
        title=metric.title,
        better=metric.better,
        low=metric.low,
        high=metric.high,
        budget_min=max((rule.min for rule in budgets if rule.min is not None), default=None),
        budget_max=min((rule.max for rule in budgets if rule.max is not None), default=None),
        numeric=metric.counts is None,
        counts_pending=metric.basis == "predictions",
    )


def _version_info(monitor: Monitor, history: History, eligible: int, live: bool) -> VersionInfo:
    start = int(history.buckets[0])
    return VersionInfo(
        name=history.version,
        threshold=monitor.predictions.threshold_of(history.version),
        eligible=eligible,
        window=window_of(start, history.end if history.buckets[-1] else None),
        live=live,
    )
