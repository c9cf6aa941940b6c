"""How one worker is doing for one monitor. The pipeline writes these; metrics and probes read them."""

from dataclasses import dataclass, field


@dataclass
class Vitals:
    ready: bool = False  # it is in the group and has recovered all its shards
    lag: dict[tuple[str, int], int] = field(default_factory=dict)  # unread records by topic and partition
    open_cases: dict[int, int] = field(default_factory=dict)  # by shard
    state_bytes: dict[int, int] = field(default_factory=dict)  # by shard
    evaluation_seconds: float | None = None  # of the latest evaluation; None unless it owns the evaluator
    replicas_short: dict[str, int] = field(default_factory=dict)  # by topic
    waiting: dict[str, str] = field(default_factory=dict)  # why an input topic is not being read
    failure: str | None = None  # why the monitor stopped, until it runs again
    has_run: bool = False

    @property
    def cause(self) -> str | None:
        """Why the monitor is not doing its work, if it is not."""
        return self.failure or next(iter(self.waiting.values()), None)

    def became_ready(self) -> None:
        self.ready = self.has_run = True

    def failed(self, cause: str) -> None:
        self.ready, self.failure, self.evaluation_seconds = False, cause, None
        self.lag, self.open_cases, self.state_bytes, self.waiting = {}, {}, {}, {}
