"""The report of one monitor, as a function of its ledger and the time."""

from cohortwatch.counts.ledger import Ledger
from cohortwatch.decisions.frame import frame_of
from cohortwatch.decisions.history import History
from cohortwatch.decisions.memo import Memo
from cohortwatch.instants import format_duration, to_datetime
from cohortwatch.monitor.metrics import reported_metrics
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report import blind_spots
from cohortwatch.report.model import MetricInfo, Report, VersionInfo
from cohortwatch.report.rates import cohort_reports
from cohortwatch.report.words import window_of


class Reporter:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._metrics = reported_metrics(monitor)
        self._memo = Memo()

    def report(self, ledger: Ledger, as_of: int | None, *, labels_complete: bool = False) -> Report:
        monitor = self._monitor
        frame = frame_of(monitor, ledger, as_of, labels_complete)
        histories = [History(monitor, ledger, v, frame) for v in sorted(ledger.cases)]
        histories = [h for h in histories if len(h.buckets)]
        spots = [
            *ledger.blind_spots,
            *blind_spots.about_intake(monitor, ledger),
            *blind_spots.about_frame(monitor, ledger, frame, as_of),
        ]
        cohorts, versions = [], []
        for h in histories:
            rows = cohort_reports(monitor, self._metrics, h, self._memo.part(h.version))
            cohorts += rows
            spots += blind_spots.about_version(monitor, rows)
            versions.append(
                VersionInfo(
                    name=h.version,
                    threshold=monitor.predictions.thresholds.get(h.version, monitor.predictions.threshold),
                    eligible=rows[0].eligible,
                    live=True,
                    window=window_of(
                        int(h.buckets[0]), int(frame.ends(h.buckets)[-1]) if monitor.timed else None
                    ),
                )
            )
        self._memo.turn()
        return Report(
            monitor=monitor.name,
            owner=monitor.owner,
            alpha=monitor.alpha,
            as_of=to_datetime(as_of) if as_of is not None and monitor.timed else None,
            maturity=monitor.maturity,
            bucket=format_duration(monitor.bucket_us) if monitor.timed else None,
            frame=window_of(frame.start, frame.end),
            latest_label=to_datetime(ledger.latest_label) if ledger.latest_label else None,
            metrics=[
                MetricInfo(name=m.name, title=m.title, better=m.better, low=m.low, high=m.high)
                for m in self._metrics
            ],
            versions=versions,
            cohorts=cohorts,
            comparisons=[],
            findings=[],
            blind_spots=spots,
            intake=ledger.intake,
        )
