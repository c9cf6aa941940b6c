"""When a shard closes cases: forgets their facts, and keeps their counts.

A closed case takes no label and cannot be told from its repeat. So `retention` is only the least that a case
stays open. Closing also waits while an input is silent, and while history is coming in.
"""

from msgspec import Struct

from cohortwatch.instants import HOUR, MINUTE, UNDATED
from cohortwatch.join.order import Events, among
from cohortwatch.monitor.inputs import Side
from cohortwatch.monitor.spec import Monitor

# Closing rewrites the whole shard, so it happens this many times per retention period.
SWEEPS = 8
# Fewer late events than this share are stragglers, and not history on its way in.
_HISTORY_SHARE = 0.01


def grace(monitor: Monitor) -> int:
    """How long the rest of a history, or of a producer's backlog, is waited for."""
    return max(monitor.retention_us // SWEEPS, 2 * MINUTE)


def patience(monitor: Monitor) -> int:
    """The longest that closing is put off, which is what bounds memory."""
    return max(2 * monitor.retention_us, HOUR)


class Closing(Struct, kw_only=True):
    swept: int = 0  # the cutoff of the last sweep
    heard: dict[Side, int] = {}  # `as_of` when each side last gave something new
    oldest_waiting: int | None = None  # the earliest event that came before there was an `as_of`
    waiting_since: int | None = None
    waiting_until: int = 0

    def note(self, monitor: Monitor, fresh: Events, known: Events, as_of: int | None) -> None:
        """`known` holds all the facts of the fresh facts' ids."""
        predictions, labels = fresh.predictions, fresh.labels
        # A label without a time is as good as new once it has met its prediction.
        if monitor.labels.time is None:
            labels = labels[(labels.time != UNDATED) | ~among(labels.key, known.predictions.key)]
        times = [facts.time for facts in (predictions, labels) if len(facts)]
        if as_of is None:
            earlier = [] if self.oldest_waiting is None else [self.oldest_waiting]
            self.oldest_waiting = min([*earlier, *(int(each.min()) for each in times)], default=None)
            return
        sides = [side for side, facts in fresh.sides if len(facts)]
        # A producer that is back from an outage may send its newest events ahead of its backlog.
        is_back = any(self.heard.get(side, as_of) < as_of - monitor.retention_us // 2 for side in sides)
        self.heard.update(dict.fromkeys(sides, as_of))
        late = sum(int((each < as_of - monitor.retention_us).sum()) for each in times)
        if late > _HISTORY_SHARE * fresh.size:
            self._postpone(monitor, as_of, grace(monitor))
        elif is_back:
            self._postpone(monitor, as_of, min(grace(monitor), monitor.retention_us))

    def _postpone(self, monitor: Monitor, as_of: int, wait: int) -> None:
        self.waiting_since = self.waiting_since or as_of
        until = max(as_of + wait, self.waiting_until)
        self.waiting_until = min(until, self.waiting_since + patience(monitor))

    def due(self, monitor: Monitor, as_of: int) -> int | None:
        """The cutoff of the sweep to make now, if any."""
        retention = monitor.retention_us
        if self.oldest_waiting is not None and self.oldest_waiting < as_of - retention:
            self._postpone(monitor, as_of, grace(monitor))
        self.oldest_waiting = None
        heard = min(self.heard.setdefault(side, as_of) for side in monitor.sides)
        watermark = max(heard, as_of - patience(monitor))
        if as_of < self.waiting_until:
            return None
        waited, self.waiting_since = self.waiting_since, None
        cutoff = (watermark - retention) // monitor.bucket_us * monitor.bucket_us
        if not waited and cutoff < self.swept + max(retention // SWEEPS, 1):
            return None
        self.swept = max(cutoff, self.swept)
        return cutoff
