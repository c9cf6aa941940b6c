"""Where intake must start again for the changes of a database transaction to keep their order.

`LogOrder` holds that order in memory. So the offset that is committed stays at the first change of each
partition's last transaction. The next reader then numbers those changes alike, and shards skip them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cohortwatch import limits
from cohortwatch.mapping.mapped import Mapped
from cohortwatch.routing.router import Span


class LastTransactions:
    def __init__(self) -> None:
        self._last: dict[int, tuple[int, int]] = {}  # by partition: its time in the log, and its first offset

    def note(self, mapped: Mapped[Any], spans: Sequence[Span]) -> None:
        if mapped.logged is None:
            return
        changes = mapped.logged > 0
        rows, logged, first_row = mapped.rows[changes], mapped.logged[changes], 0
        for span in spans:
            own = slice(*np.searchsorted(rows, [first_row, first_row + len(span.offsets)]))
            if len(times := logged[own]) and self._last.get(span.partition, (0, 0))[0] != times[-1]:
                first = rows[own][np.argmax(times == times[-1])]
                self._last[span.partition] = int(times[-1]), int(span.offsets[first - first_row])
            first_row += len(span.offsets)

    def restart_at(self, partition: int, cursor: int) -> int:
        _, first = self._last.get(partition, (0, cursor))
        return min(max(first, cursor - limits.ROWS_PER_TRANSACTION), cursor)
