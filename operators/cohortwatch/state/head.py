"""The small part of a shard's state, which every commit holds whole."""

from msgspec import Struct, field

from cohortwatch.aggregates.summary import Summary
from cohortwatch.join.past import Past
from cohortwatch.state.closing import Closing
from cohortwatch.state.progress import Progress


class Head(Struct, kw_only=True):
    cursor: int = 0  # the offset of the next record of the facts topic
    progress: Progress = field(default_factory=Progress)
    closing: Closing = field(default_factory=Closing)
    summary: Summary = field(default_factory=Summary)
    past: Past = field(default_factory=Past)
    thresholds: dict[str, float] = {}  # by which each version was counted
    mixed_thresholds: list[str] = []
