"""How one worker is doing for one monitor. The pipeline writes these; metrics and probes read them."""

from dataclasses import dataclass, field


@dataclass
class Vitals:
    ready: bool = False  # it is in the group and has recovered all its shards
    lag: dict[tuple[str, int], int] = field(default_factory=dict)  # unread records by topic and partition
    open_cases: dict[int, int] = field(default_factory=dict)  # by shard
    state_bytes: dict[int, int] = field(default_factory=dict)  # by shard
    evaluation_seconds: float | None = None  # of the latest evaluation; None unless it owns the evaluator
