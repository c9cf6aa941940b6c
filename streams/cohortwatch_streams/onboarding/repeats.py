"""Ids that stand for more than one case."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from cohortwatch.monitor.inputs import path_of
from cohortwatch.monitor.spec import Monitor
from cohortwatch_streams.onboarding.feeds import Reading
from cohortwatch_streams.onboarding.joins import facts_column

# Of the different predictions or labels: from FEW the report mentions conflicts, and MANY spoil it.
FEW, MANY = 0.01, 0.2


@dataclass(frozen=True)
class Repeats:
    events: int  # different ones
    conflicts: int  # those of them that no count would use
    at_other_times: bool  # most conflicts are of one id at several times

    @property
    def share(self) -> float:
        return self.conflicts / max(self.events, 1)


def id_name(monitor: Monitor) -> str:
    return " with ".join(filter(None, map(path_of, monitor.id_fields("predictions"))))


def repeated_predictions(reading: Reading) -> Repeats:
    case = ["key", "version"]
    cases, times = _different(reading, case), _different(reading, [*case, "time"])
    events = _different(reading, [*case, "time", "predicted", "score", "cell"])
    return Repeats(events, events - cases, times - cases > events - times)


def repeated_labels(reading: Reading) -> Repeats:
    events = _different(reading, ["key", "time", "value"])
    return Repeats(events, events - _different(reading, ["key", "time"]), False)


def _different(reading: Reading, names: list[str]) -> int:
    table = pa.table({name: np.ascontiguousarray(facts_column(reading, name)) for name in names})
    return len(table.group_by(names, use_threads=False).aggregate([]))
