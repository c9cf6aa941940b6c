"""From the Kafka records of one side of a monitor to facts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from cohortwatch.mapping.events import mapper, paths
from cohortwatch.mapping.mapped import Mapped
from cohortwatch.monitor.inputs import Side
from cohortwatch.monitor.spec import Monitor
from cohortwatch_streams.codecs.extract import Extracted, Extractor
from cohortwatch_streams.codecs.metadata import Record

if TYPE_CHECKING:
    from cohortwatch_streams.connections.registry import Registry


class EventReader:
    """Row numbers in a result are positions in the input, repeated where a message holds several cases."""

    def __init__(self, monitor: Monitor, side: Side, registry: "Registry | None" = None) -> None:
        self._monitor, self._side = monitor, side
        self._map = mapper(side)
        self.extractor = Extractor(monitor.input(side), paths(monitor, side), registry)

    def start_over(self) -> None:
        """Forget the earlier records, since some of them will be read again."""
        self._map = mapper(self._side)

    def read(self, records: Sequence[Record], now: int) -> Mapped[Any]:
        """Raises only `RegistryUnavailable`, after which the same records can be read again."""
        return self.map(self.extractor.extract([record.value for record in records], records), now)

    def map(self, found: Extracted, now: int) -> Mapped[Any]:
        return found.settle(self._map(self._monitor, found.columns, found.rows, now))
