"""The counting rules that decide which prediction and which label make a case.

Everything here is a function of all the facts of some ids, distinct and in order. A new fact is handled by
joining its id again, so there is no second, incremental form of any rule.
"""

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ages import ages_of, pattern_of
from cohortwatch.aggregates.declarations import Cases
from cohortwatch.aggregates.ledger import DISPUTED, LATE_CASES, SILENT, Ints
from cohortwatch.join.order import Events, Flags, Histories, follows_same, in_a_run
from cohortwatch.join.past import Past
from cohortwatch.mapping.facts import INELIGIBLE, WITHDRAWN, Labels, Predictions, Rows
from cohortwatch.monitor.spec import Monitor

_NEVER = np.iinfo(np.int64).max // 2


class LabelHistories(Histories):
    """The labels of each id, oldest first."""

    def __init__(self, labels: Labels) -> None:
        super().__init__(labels)
        self.labels = labels
        self.clashes: Flags = self.same_id & follows_same(labels.time)
        self.disputed = in_a_run(self.clashes)

    def corrections(self) -> tuple[Rows, Rows]:
        """The rows before and after each change of value. A dispute is no value, so it is passed over."""
        rows = np.flatnonzero(~self.disputed & np.repeat(self.lengths > 1, self.lengths))
        settled = self.labels[rows]
        changes = np.flatnonzero(follows_same(settled.key, settled.check) & ~follows_same(settled.value))
        return rows[changes - 1], rows[changes]

    def latest(self, histories: Rows, deadline: Ints) -> Rows:
        """The row of each history's last label up to its deadline, or -1."""
        first = self.starts[histories]
        rows = first + self.lengths[histories] - 1
        behind = np.flatnonzero(self.labels.time[rows] > deadline)
        while len(behind):
            rows[behind] = np.where(rows[behind] > first[behind], rows[behind] - 1, -1)
            behind = behind[(rows[behind] >= 0) & (self.labels.time[rows[behind]] > deadline[behind])]
        return rows

    def as_they_stood(
        self, label: NDArray[np.int16], histories: Rows, decided: Ints, ages: list[int]
    ) -> list[NDArray[np.int16]]:
        """For each age, the label of each history by then. `label` is that of each row."""
        first, revised = self.starts[histories], np.flatnonzero(self.lengths[histories] > 1)
        delay, first_label = self.labels.time[first] - decided, label[first]
        by_age = [np.where(delay <= age, first_label, SILENT) for age in ages]
        for age, stood in zip(ages, by_age, strict=True):
            rows = self.latest(histories[revised], decided[revised] + age)
            stood[revised] = np.where(rows >= 0, label[rows], SILENT)
        return by_age


def is_earliest_of_its_case(predictions: Predictions) -> Flags:
    return ~follows_same(predictions.key, predictions.check, predictions.version)


def _mapped_again(predictions: Predictions, past: Past) -> Flags:
    """The facts whose event was also read under a later monitor file, which may know more of its cohorts."""
    same_event = follows_same(
        predictions.key, predictions.check, predictions.version, predictions.time, predictions.predicted
    )
    if not same_event.any():
        return np.zeros(len(predictions), np.bool_)
    eligible = predictions.cell != INELIGIBLE
    encoding = np.where(eligible, past.encoding_numbers(predictions.cell), 0)
    latest = np.maximum.reduceat(encoding, np.flatnonzero(~same_event))[np.cumsum(~same_event) - 1]
    again: Flags = eligible & (encoding < latest)
    return again


def join(monitor: Monitor, events: Events, past: Past) -> tuple[Cases, dict[str, int], Ints]:
    """The cases, the tallies that describe the facts behind them, and the times of the orphan labels."""
    rivals = events.predictions
    if len(past.encodings) > 1:
        rivals = rivals[~_mapped_again(rivals, past)]
    predictions, labels = rivals[is_earliest_of_its_case(rivals)], events.labels
    silent, never = np.full(len(predictions), SILENT), np.zeros(len(predictions), np.int16)
    cases = Cases(predictions, silent, np.zeros_like(predictions.score), never)
    tallies = {
        "conflicts": len(rivals) - len(predictions),
        "duplicates": len(events.predictions) - len(rivals),
    }
    if not len(labels):
        return cases, tallies, labels.time

    maturity, retention = (monitor.maturity_us, monitor.retention_us) if monitor.timed else (_NEVER, _NEVER)
    histories = LabelHistories(labels)
    joined, history = histories.find(predictions)
    decided, predicted = predictions.time[joined], predictions.predicted[joined]
    rows = histories.latest(history, past.label_deadline(decided, retention))
    withdrawn = labels.value == WITHDRAWN
    value = np.where(withdrawn, 0, labels.value)
    label = np.zeros(len(labels), np.int16) if monitor.task == "numeric" else value.astype(np.int16)
    label[withdrawn] = SILENT
    label[histories.disputed] = DISPUTED
    if ages := ages_of(monitor):
        cases.by_age[joined] = pattern_of(histories.as_they_stood(label, history, decided, ages))
    joined, rows = joined[rows >= 0], rows[rows >= 0]
    cases.label[joined], cases.value[joined] = label[rows], value[rows]

    last_decided = np.full(len(histories.starts), -_NEVER - 1)
    np.maximum.at(last_decided, history, decided)
    delay = labels.time - np.repeat(last_decided, histories.lengths)
    orphan = labels.time > np.repeat(past.label_deadline(last_decided, retention), histories.lengths)
    tallies["conflicts"] += int(histories.clashes.sum())
    tallies["corrections"] = len(histories.corrections()[0])
    tallies["orphan_labels"] = int(orphan.sum())
    late = ~orphan & (delay > maturity)
    tallies["late_labels"] = int(late.sum())
    if late.any():
        by_class = np.bincount(predicted, late[histories.starts[history]])
        tallies |= {f"{LATE_CASES}{number}": int(amount) for number, amount in enumerate(by_class)}
    return cases, tallies, labels.time[orphan]
