"""What the numbers of a report cannot show, said in sentences."""

from collections.abc import Iterator, Sequence

from cohortwatch.aggregates.ledger import Intake, Ledger
from cohortwatch.detection.incidents import timeline_for
from cohortwatch.detection.lasting import SHORTEST_CHANGE, SHORTEST_PAST
from cohortwatch.detection.shifts import part_with_a_past
from cohortwatch.detection.tracks import Track
from cohortwatch.detection.watches import Watch
from cohortwatch.history.frame import Frame
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.instants import DAY
from cohortwatch.monitor.cohorts import OTHER, UNKNOWN
from cohortwatch.monitor.metrics import SCORE_DISTRIBUTION
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.model import CohortReport
from cohortwatch.report.words import cohort_name, listing, moment, plural


def unjoined_labels(intake: Intake) -> str | None:
    joined = intake.labels - intake.orphan_labels
    if not intake.labels or joined >= 0.1 * min(intake.labels, intake.predictions):
        return None
    return (
        f"LABELS DO NOT JOIN: {intake.orphan_labels:,} of {intake.labels:,} labels have no prediction with "
        "their id. Most likely `predictions.id` and `labels.id` name different things, or one side adds a "
        "prefix or padding; otherwise the two inputs cover different periods."
    )


def about_intake(monitor: Monitor, ledger: Ledger) -> Iterator[str]:
    intake = ledger.intake
    events = intake.predictions + intake.labels + intake.attributes + intake.rejected
    if unjoined := unjoined_labels(intake):
        yield unjoined
    elif monitor.default_label is not None and intake.orphan_labels > 0.05 * intake.labels:
        yield (
            f"{intake.orphan_labels:,} of {plural(intake.labels, 'label')} have no prediction. If that is "
            "because they came after `retention`, their cases count as the default, and only the worst case "
            "allows for that. Lengthen it or, if they are for other cases, filter them out."
        )
    elif intake.orphan_labels > 0.2 * intake.labels:
        yield (
            f"{intake.orphan_labels:,} of {plural(intake.labels, 'label')} have no prediction. Predictions "
            "may be lost or filtered out, or the labels may reach further back than they do."
        )
    if intake.rejected > 0.01 * events:
        yield f"{intake.rejected:,} of {plural(events, 'event')} were rejected and are in no count."
    if intake.expired > 0.01 * intake.predictions:
        yield f"{plural(intake.expired, 'prediction')} came after retention had passed and are in no count."
    if intake.conflicts > 0.01 * events:
        yield (
            f"{plural(intake.conflicts, 'event')} disagree with another of the same id. "
            "The id may not be unique to a case, or the version may not be mapped."
        )
    if intake.late_labels > 0.05 * intake.labels:
        yield (
            f"{intake.late_labels:,} of {plural(intake.labels, 'label')} came after maturity, so the newest "
            f"cases in the frame still lack theirs. A maturity of {monitor.maturity} may be too short."
        )
    if monitor.labels.final and intake.corrections:
        yield (
            f"Labels are declared final, yet {intake.corrections:,} changed. "
            "Findings before maturity rest on that declaration."
        )


def about_frame(monitor: Monitor, ledger: Ledger, frame: Frame, as_of: int | None) -> Iterator[str]:
    if not monitor.timed:
        return
    if as_of is None:
        if ledger.cases:
            yield "History is still being read, so every case is pending."
    elif frame.end is None:
        cause = "Labels have no time" if ledger.intake.labels else "No label has come"
        yield (
            f"{cause}, so silence cannot be told from a dead label feed and every case is pending. "
            "If an export is complete up to some time, give that time as --as-of."
        )
    elif frame.start == frame.end:
        yield f"No case is mature yet: a decision counts {monitor.maturity} after it was made."
    elif as_of - monitor.maturity_us - frame.end > frame.bucket + monitor.maturity_us // 10:
        yield (
            f"Labels stopped at about {moment(frame.end + monitor.maturity_us)}. The frame stops at "
            f"{moment(frame.end)}, so that a dead label feed does not turn into default labels."
        )


def about_changes(snapshot: Snapshot, watches: Sequence[Watch], track: Track) -> Iterator[tuple[Watch, str]]:
    """A `changes` rule that cannot fire yet must not look like one that found nothing."""
    needed = SHORTEST_PAST + SHORTEST_CHANGE
    if not (track.whole or track.apart) or not any(len(s.history.mature.buckets) for s in track.sources):
        return
    for watch in watches:
        part = part_with_a_past(snapshot, watch, track) if watch.metric is SCORE_DISTRIBUTION else track
        if watch.kind == "change" and (periods := timeline_for(snapshot, watch, part).periods - 1) < needed:
            finer = watch.daily and snapshot.monitor.bucket_us < DAY
            spot = (
                f"{track.sources[-1].version}: a change in {watch.metric.title} cannot be found yet. "
                f"That takes {needed} whole {'days' if watch.daily else 'buckets'} of decisions in the last "
                f"year, and there are {periods}.{' `per: bucket` uses shorter periods.' if finer else ''}"
            )
            yield watch, spot


def about_version(monitor: Monitor, cohorts: Sequence[CohortReport], has_flagged: bool) -> Iterator[str]:
    everyone = cohorts[0]
    version, due = everyone.version, everyone.mature + everyone.missing
    if everyone.missing:
        consequence = (
            "The monitor file declares them missing at random, so no interval allows for them."
            if monitor.labels.missing == "at_random" and monitor.default_label is None
            else "Only the worst-case intervals allow for them."
        )
        share = f"{everyone.missing:,} of {plural(due, 'case')}"
        yield f"{version}: no label for {share} in the frame. {consequence}"
        usual = everyone.missing / due
        thin = [
            cohort_name(c.cohort)
            for c in cohorts
            if c.missing >= 20 and c.missing / (c.mature + c.missing) > min(2 * usual + 0.02, usual + 0.2)
        ]
        if thin:
            yield f"{version}: labels are missing far more often in {listing(thin)}."
    if added := [f"{cohort_name(c.cohort)} since {c.since:%Y-%m-%d %H:%M}" for c in cohorts if c.since]:
        yield f"Cohorts that were added later cover only a part of the frame: {listing(added)}."
    if everyone.defaulted:
        yield (
            f"{version}: {everyone.defaulted:,} of {plural(everyone.mature, 'mature case')} had no label "
            f"and count as {monitor.labels.default}, the default."
        )
    if monitor.task == "binary" and not has_flagged and everyone.mature >= 30:
        yield (
            f"{version} flagged none of its {plural(everyone.mature, 'mature case')}. "
            "Check the threshold and which class is positive."
        )
    for cohort in cohorts:
        if len(cohort.cohort) == 1 and cohort.eligible > 0.05 * everyone.eligible:
            [(dimension, value)] = cohort.cohort.items()
            share = f"{version}: {cohort.eligible:,} of {plural(everyone.eligible, 'case')}"
            if value in monitor.cohorts[dimension].declared:
                continue
            if value == OTHER and monitor.cohorts[dimension].edges:
                yield f"{share} have a {dimension} that is not a number. A failing group can hide there."
            elif value == OTHER:
                yield f"{share} have an undeclared value of {dimension}. A failing group can hide there."
            elif value == UNKNOWN:
                yield f"{share} have no {dimension}. A failing group can hide there."
