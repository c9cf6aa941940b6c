"""What the label feed lets a report see, said in sentences."""

from collections.abc import Iterator, Sequence

from cohortwatch.history.lapses import Lapse
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.metrics import FALSE_OMISSION_RATE, LABEL_COVERAGE
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.model import CohortReport
from cohortwatch.report.words import amount, cohort_name, during, plural, window_of

_MOST_LAPSES = 6  # the latest
_STRAYS = 0.05  # labels for each missing one, in a class that gets next to none
_MANY_LATE = 0.05


def about_silence(snapshot: Snapshot) -> Iterator[str]:
    """Under `default`."""
    if snapshot.silence is None:
        return
    for lapse in _merged(snapshot.silence.lapses)[:_MOST_LAPSES]:
        yield lapse_sentence(snapshot, lapse)
    for predicted, share in snapshot.silence.late.items():
        if share > _MANY_LATE:
            yield (
                f"At least {share:.0%} of the labels of {_cases_of(snapshot.monitor, predicted)} come after "
                f"maturity, so the newest cases in the frame still lack theirs, and only the worst-case "
                f"intervals allow for that. A maturity of {snapshot.monitor.maturity} may be too short."
            )


def lapses_during(snapshot: Snapshot, start: int, end: int, slot: int | None = None) -> list[str]:
    """Those that touch this window and, if one is given, this cohort."""
    lapses = _merged(snapshot.silence.lapses) if snapshot.silence else []
    touching = (lapse for lapse in lapses if lapse.start < end and lapse.end > start)
    relevant = [lapse for lapse in touching if slot is None or lapse.slot in (EVERYONE, slot)]
    return [lapse_sentence(snapshot, lapse) for lapse in relevant[:_MOST_LAPSES]]


def lapse_sentence(snapshot: Snapshot, lapse: Lapse) -> str:
    monitor = snapshot.monitor
    cases = _cases_of(monitor, lapse.predicted)
    if lapse.slot != EVERYONE:
        cases += f" in {cohort_name(monitor.cohort_slots.names[lapse.slot])}"
    when = during(window_of(lapse.start, lapse.end)) if monitor.timed else ""
    feed = f" on {monitor.labels.topic}" if monitor.labels.topic else ""
    if lapse.kind == "fewer":
        shares = (
            f"{amount(LABEL_COVERAGE, lapse.share)} got one, against {amount(LABEL_COVERAGE, lapse.usual)}"
        )
        return (
            f"Labels of {cases} fell{feed}{when}: {shares} before. Either the label feed is losing them or "
            "the outcome has become rarer, so only what holds either way is confirmed."
        )
    what = (
        f"Labels of {cases} stopped{feed}{when}."
        if lapse.kind == "stopped"
        else f"{'Next to no' if lapse.share else 'No'} label came for {cases}{when}."
    )
    if lapse.slot != EVERYONE:
        effect = (
            " Estimates that need them leave that cohort out for that time, and the cohorts of "
            "another dimension have such estimates only if the two are declared as an intersection."
        )
        return f"{what} Their silence confirms nothing.{effect * lapse.leaves_unobserved}"
    cause = (
        "" if lapse.kind == "stopped" else " They may be blocked or never checked, or the feed may lack them."
    )
    effect = f"They are unobserved, not {monitor.labels.default}: rates that need them leave that time out."
    return f"{what}{cause} {effect}"


def about_uneven_labels(monitor: Monitor, everyone: CohortReport) -> Iterator[str]:
    rates = everyone.metrics.items()
    if undefined := [name for name, rate in rates if rate.estimate is None and everyone.missing]:
        if everyone.mature:
            yield (
                f"{everyone.version}: {', '.join(undefined)} cannot be known, for lack of labels on a whole "
                f"class of decisions.{_instead(monitor, everyone)}"
            )
    elif adjusted := [name for name, rate in rates if rate.adjusted and monitor.default_label is None]:
        yield (
            f"{everyone.version}: some decisions get a label more often than others, so the estimates of "
            f"{', '.join(adjusted)} are reweighted to the known number of each."
        )


def _instead(monitor: Monitor, everyone: CohortReport) -> str:
    tp, fn, fp, tn = (
        everyone.true_positives or 0,
        everyone.false_negatives or 0,
        everyone.false_positives or 0,
        everyone.true_negatives or 0,
    )
    if monitor.task != "binary" or min(tn + fn, tp + fp) > _STRAYS * everyone.missing:
        return ""
    if tp + fp > tn + fn:
        return " `precision` and `flag_rate` can be watched instead."
    share = f"{amount(FALSE_OMISSION_RATE, fn / (fn + tn))}, {fn:,} of {plural(fn + tn, 'case')}"
    return (
        f" What can be watched is the share of positives among the unflagged ({share}), as "
        f"`{FALSE_OMISSION_RATE.name}`, and `flag_rate`."
    )


def _cases_of(monitor: Monitor, predicted: int) -> str:
    if monitor.task == "binary":
        return ("unflagged cases", "flagged cases")[predicted]
    return f"cases predicted as {monitor.classes[predicted]}" if monitor.classes else "cases"


def _merged(lapses: Sequence[Lapse]) -> list[Lapse]:
    """A feed that dwindles has a run of lapses. It is told once, as it was at the end. Latest first."""
    runs: dict[tuple[int, int, str, int], Lapse] = {}
    for lapse in sorted(lapses, key=lambda lapse: lapse.start):
        earlier = runs.pop((lapse.slot, lapse.predicted, lapse.kind, lapse.start), None)
        merged = lapse._replace(start=earlier.start) if earlier else lapse
        runs[lapse.slot, lapse.predicted, lapse.kind, lapse.end] = merged
    return sorted(runs.values(), key=lambda lapse: (lapse.slot != EVERYONE, -lapse.end))
