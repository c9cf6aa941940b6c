"""Whether the report of a sample would be useful, and could be true."""

from collections.abc import Mapping

from msgspec.structs import replace

from cohortwatch.errors import BadInput
from cohortwatch.join.census import take_census
from cohortwatch.monitor.inputs import Side
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.build import Reporter
from cohortwatch.report.model import Report
from cohortwatch.report.plausibility import about_model
from cohortwatch_streams.audit.review import end_of_export
from cohortwatch_streams.onboarding.feeds import Reading
from cohortwatch_streams.onboarding.joins import facts_column, roughly
from cohortwatch_streams.onboarding.remarks import Remarks
from cohortwatch_streams.onboarding.repeats import FEW, MANY, id_name, repeated_labels, repeated_predictions


def try_counting(
    monitor: Monitor, readings: Mapping[Side, Reading], now: int | None, remarks: Remarks
) -> None:
    """`now` is None for exports, which end with their latest event."""
    decided, labelled = readings["predictions"], readings["labels"]
    attributes = readings["attributes"].batches if "attributes" in readings else []
    decisions, labels = facts_column(decided, "time"), facts_column(labelled, "time")
    if not len(decisions):
        return
    remarks.heading("Counts")
    _judge_ids(monitor, decided, labelled, remarks)
    if monitor.classes:
        monitor = replace(monitor, metrics=["accuracy"])
    try:
        ledger = take_census(monitor, decided.batches, labelled.batches, None, attributes)
    except BadInput as error:
        remarks.problem(str(error))
        return
    end = now or end_of_export(monitor, int(max(decisions.max(), labels.max(initial=0))))
    report = eventual = Reporter(monitor).report(ledger, end if monitor.timed else None)
    if monitor.timed and _total(report, "pending"):
        later = end + monitor.maturity_us + monitor.bucket_us
        eventual = Reporter(monitor).report(ledger, later, labels_complete=True)

    tally = ", ".join(f"{_total(report, part):,} {part}" for part in ("mature", "pending", "missing"))
    if _total(report, "mature"):
        remarks.fine(f"cases: {tally}")
    elif not len(labels):
        remarks.note(f"cases: {tally}")
    else:
        # A topic goes on, so its cases need only wait. And a sample of one may just miss their labels.
        say = remarks.warn if now else remarks.problem
        say(f"no case is mature ({tally}): {_why_none(monitor, report, end - int(decisions.min()))}")
    for everyone in (row for row in eventual.cohorts if not row.cohort):
        for sentence in about_model(monitor, [everyone]):
            remarks.problem(sentence)


def _total(report: Report, part: str) -> int:
    return sum(getattr(row, part) for row in report.cohorts if not row.cohort)


def _why_none(monitor: Monitor, report: Report, oldest: int) -> str:
    if monitor.timed and monitor.labels.default is not None and not monitor.labels.time:
        return "`default` needs `labels.time`, or else `audit --as-of`, to tell silence from a dead feed"
    if _total(report, "pending") and not _total(report, "missing"):
        return (
            f"the oldest decision is only {roughly(oldest)} old, and `maturity` is {monitor.maturity}. "
            "Shorten it if labels come sooner; for an export that is complete, give `audit` a later --as-of"
        )
    if report.intake.conflicts > report.intake.orphan_labels:
        return "the labels of each id disagree"
    return "no label meets a prediction of its id within `retention`; check the ids, and both times"


def _judge_ids(monitor: Monitor, decided: Reading, labelled: Reading, remarks: Remarks) -> None:
    id = id_name(monitor)
    predictions, labels = repeated_predictions(decided), repeated_labels(labelled)
    if predictions.at_other_times or monitor.predictions.version:
        cause = f"{id} may name something that recurs, such as a customer, and not one decision"
    else:
        cause = f"either `predictions.version` is not mapped, or {id} is not unique to a case"
    undated = "map `labels.time` so that the latest counts, or " * (not monitor.labels.time)
    for repeats, text in (
        (predictions, f"predictions differ from an earlier one of their id, and are in no count: {cause}"),
        (labels, f"labels disagree with another of their id and time: {undated}check the id"),
    ):
        if repeats.share > FEW:
            say = remarks.problem if repeats.share > MANY else remarks.warn
            say(f"{repeats.conflicts:,} of {repeats.events:,} {text}")
