"""What a changed monitor file would do to the state that is stored under its name."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cohortwatch.errors import BadInput
from cohortwatch.instants import format_duration, format_instant
from cohortwatch.monitor.inputs import instant_of
from cohortwatch.monitor.spec import Monitor
from cohortwatch.schema.layout import Layout, Projection
from cohortwatch.schema.revisions import Revision, mixed_meanings, revised
from cohortwatch.state import format_1
from cohortwatch.state.shard import Shard

_THRESHOLDS = ("predictions.threshold", "predictions.thresholds", "predictions.threshold_changes")
_SAID_ELSEWHERE = ("cohorts", "intersections", "numeric metrics")
_LISTED = 8


@dataclass
class FileChange:
    """Give it every shard if it `needs_shards`, then ask what it refuses."""

    monitor: Monitor
    revisions: list[Revision]
    open_cases: int = 0
    overdue_cases: int = 0  # those that the file's retention would close at once
    closed_until: int = 0
    retention: int = 0  # as it has been
    thresholds: set[tuple[str, float]] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.wanted = revised(self.monitor, self.revisions)
        self.stored = self.revisions[-1] if self.revisions else self.wanted
        self.retention = self.stored.retention or 0

    @property
    def is_new(self) -> bool:
        return self.wanted.number == len(self.revisions)

    @property
    def needs_shards(self) -> bool:
        if not self.is_new or mixed_meanings(self.revisions, self.wanted):
            return False
        shorter = self.stored.retention is None or self.monitor.retention_us < self.retention
        return shorter or any(key in _THRESHOLDS for key in self._changed_keys())

    def look_at(self, shard: Shard) -> None:
        head = shard.head
        cutoff = (head.progress.as_of or 0) - self.monitor.retention_us
        self.open_cases += shard.state.open_cases
        self.overdue_cases += shard.state.cases_before(cutoff)
        self.closed_until = max(self.closed_until, head.past.closed_until)
        self.thresholds |= head.thresholds.items()
        if self.stored.retention is None:
            self.retention = max([self.retention, *(longer for longer, _ in head.past.longer_retentions)])

    def refuse_mixing(self) -> None:
        name, source = self.monitor.name, self.monitor.predictions
        if mixed := mixed_meanings(self.revisions, self.wanted):
            raise BadInput(
                f"monitor {name} has counts that were made with another {', '.join(mixed[:5])}, and they "
                f"cannot be mixed. Undo the change, or give the file a new name, such as {name}-2: it then "
                "rebuilds from the topics beside the running monitor"
            )
        used = sorted({v for v, at in self.thresholds if source.deciding_threshold(v) not in (at, None)})
        # Where workers have disagreed already, the file can only side with one of them.
        if moved := [v for v in used if (v, source.deciding_threshold(v)) not in self.thresholds]:
            raise BadInput(
                f"monitor {name} has counted version {', '.join(moved[:5])} by another threshold. Keep that "
                "one, and state the new one with its time in `predictions.threshold_changes`; or give the "
                "file a new name to count afresh"
            )
        before, now = (self._settled_changes(each) for each in (self.stored, self.wanted))
        if before != now:
            raise BadInput(
                f"monitor {name} has closed its cases up to {format_instant(self.closed_until)}, so "
                "`predictions.threshold_changes` can no longer change before that time"
            )

    @property
    def forgetting(self) -> str | None:
        """What a shorter retention would cost, if anything."""
        retention = self.monitor.retention_us
        if retention >= self.retention or not self.open_cases:
            return None
        was = "at least " * (self.stored.retention is None) + format_duration(self.retention)
        implied = "" if self.monitor.retention else ", twice `maturity`"
        return (
            f"monitor {self.monitor.name} would keep cases open for {format_duration(retention)}{implied}, "
            f"in place of {was}: {self.overdue_cases:,} of its {self.open_cases:,} open cases would take no "
            "more labels from now on, and the rest would stop sooner. Undo the change, or confirm it with "
            "--shorten-retention"
        )

    def effects(self) -> Iterator[str]:
        """One sentence for each thing that the change would do."""
        yield from self._on_cohorts()
        before, now = self.stored.settings, self.wanted.settings
        for name in sorted({*now["numeric metrics"]} - {*before["numeric metrics"]}):
            yield f"{name} will cover the open cases and later ones; `load` can give it the closed ones"
        unknown = format_1.UNSTORED if self.stored.retention is None else ()
        for key in self._changed_keys():
            if key.endswith(".topic"):
                yield _on_topics(before.get(key), now.get(key))
            elif key == "predictions.threshold_changes":
                yield "cases from the time of a threshold change are shown as a version of their own"
            elif key not in _SAID_ELSEWHERE and key.partition(".")[2] not in unknown:
                yield f"{key} changes for events that are read from now on; all counts stay"
        if self.stored.retention not in (None, self.wanted.retention):
            kept = format_duration(self.monitor.retention_us)
            yield f"cases will stay open for {kept}; closed ones stay closed, and joined labels joined"

    def _on_cohorts(self) -> Iterator[str]:
        stored, wanted = (
            Layout.of(each.encoding.axes, each.settings["intersections"], [])
            for each in (self.stored, self.wanted)
        )
        everywhere = np.zeros(stored.cohorts.size, np.int64)
        anew = np.flatnonzero(Projection(stored, wanted).doubts(everywhere) >= 0)
        if len(anew):
            cohorts = _listing([wanted.cohorts.names[slot] for slot in anew])
            yield f"counted from now on, unless `load` gives them their past: {cohorts}"
        kept = {frozenset(cohort.items()) for cohort in wanted.cohorts.names}
        if gone := [cohort for cohort in stored.cohorts.names if frozenset(cohort.items()) not in kept]:
            yield f"no longer shown, and if put back counted only from then: {_listing(gone)}"

    def _changed_keys(self) -> list[str]:
        before, now = self.stored.settings, self.wanted.settings
        return sorted(key for key in before | now if before.get(key) != now.get(key))

    def _settled_changes(self, revision: Revision) -> list[Any]:
        """The threshold changes that closed cases were counted under."""
        changes = revision.settings.get("predictions.threshold_changes", [])
        return [change for change in changes if instant_of(change["since"]) <= self.closed_until]


def _on_topics(before: str | None, now: str | None) -> str:
    if now is None:
        return f"{before} will be read no further"
    return f"{now} will be read from its start" + (f", and {before} no further" if before else "")


def _listing(cohorts: list[dict[str, str]]) -> str:
    more = f"; and {len(cohorts) - _LISTED:,} more" if len(cohorts) > _LISTED else ""
    return "; ".join(", ".join(map("=".join, cohort.items())) for cohort in cohorts[:_LISTED]) + more
