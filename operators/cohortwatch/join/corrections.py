"""The record that a changed label leaves."""

from datetime import datetime

from msgspec import Struct

from cohortwatch.instants import UNDATED, to_datetime
from cohortwatch.join.order import distinct
from cohortwatch.join.rules import LabelHistories
from cohortwatch.mapping.facts import WITHDRAWN, Labels
from cohortwatch.monitor.spec import Monitor


class Correction(Struct, frozen=True, kw_only=True):
    case: str  # the first 24 hex digits of the id's XXH3-128 hash
    before: str | float | None  # None: the label was withdrawn
    after: str | float | None
    labelled_at: datetime | None
    corrected_at: datetime | None


def corrections(monitor: Monitor, labels: Labels) -> list[Correction]:
    """Every change of value among these labels, given all the labels of their ids."""
    ordered = distinct(labels, presorted=True)[0]
    before, after = (ordered[rows] for rows in LabelHistories(ordered).corrections())
    columns = (after.key, after.check, before.value, after.value, before.time, after.time)
    return [
        Correction(
            case=f"{key:016x}{check:08x}",
            before=_spelled(monitor, old),
            after=_spelled(monitor, new),
            labelled_at=None if labelled == UNDATED else to_datetime(labelled),
            corrected_at=None if corrected == UNDATED else to_datetime(corrected),
        )
        for key, check, old, new, labelled, corrected in zip(*(c.tolist() for c in columns), strict=True)
    ]


def _spelled(monitor: Monitor, value: float) -> str | float | None:
    if value == WITHDRAWN:
        return None
    if monitor.task == "multiclass":
        return monitor.classes[int(value)]
    return int(value) if monitor.task == "binary" else value
