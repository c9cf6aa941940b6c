"""`load`: read the files, try them on a copy of every shard, and only then send them to the shards."""

import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from cohortwatch.aggregates.ledger import ARCHIVE
from cohortwatch.errors import BadInput, Failure
from cohortwatch.instants import format_instant
from cohortwatch.join.versions import MOST_VERSIONS
from cohortwatch.mapping.facts import Predictions, VersionCodes
from cohortwatch.monitor.inputs import Side
from cohortwatch.monitor.spec import Monitor
from cohortwatch.schema import records
from cohortwatch.state.loading import Shortfall, boundary_for, in_pieces, make_load
from cohortwatch_streams.backfill.spill import Spill
from cohortwatch_streams.connections.kafka import client_options, probe
from cohortwatch_streams.files.events import read_events
from cohortwatch_streams.files.export import Export
from cohortwatch_streams.kafka.metadata import Metadata
from cohortwatch_streams.kafka.stored import stored_shard
from cohortwatch_streams.kafka.topics import Topics
from cohortwatch_streams.worker.startup import Cluster, Prepared, input_topics, prepare


@dataclass
class Loader:
    monitor: Monitor
    exports: Mapping[Side, Export]
    skip_bad_rows: bool = False
    allow_fewer: bool = False
    progress: Callable[[str], None] = lambda text: None
    tallies: Counter[str] = field(default_factory=Counter)  # of rows read, and of the cases that were new
    _versions: VersionCodes = field(default_factory=VersionCodes)
    _decisions: list[int] = field(default_factory=list)  # the earliest and the latest
    _latest_event: int = 0

    async def run(self, broker: str, *, replication: int | None, create_topics: bool) -> None:
        input_topics(self.monitor)
        options = client_options(broker)
        await probe(broker)
        try:
            with tempfile.TemporaryDirectory(prefix="cohortwatch-load-") as scratch:
                spill = Spill(self.monitor, Path(scratch))
                self._read(spill)
                with closing(Metadata(options)) as metadata:
                    cluster = Cluster(options, metadata, replication, create_topics)
                    prepared = await prepare(self.monitor, cluster, [])
                loads = [Path(scratch, f"load-{number}") for number in range(self.monitor.shards)]
                await self._try_out(spill, cluster, prepared, loads)
                await self._send(cluster, prepared, loads)
        except (KafkaError, TimeoutError) as error:
            raise Failure(f"Kafka at {broker} failed: {error}; run the same command again") from None
        except OSError as error:
            raise Failure(f"cannot sort the files in {tempfile.gettempdir()}: {error}; set TMPDIR") from None

    def _read(self, spill: Spill) -> None:
        now = time.time_ns() // 1000
        for side, export in self.exports.items():
            for mapped in read_events(
                self.monitor, side, export, now=now, skip_bad_rows=self.skip_bad_rows, progress=self.progress
            ):
                facts = mapped.facts
                self.tallies.update({side: len(facts), "rejected": len(mapped.refusals)})
                if not len(facts):
                    continue
                self._latest_event = max(self._latest_event, min(int(facts.time.max()), now))
                if isinstance(facts, Predictions):
                    facts = self._versions.adopt(facts, mapped.versions)
                    times = [*self._decisions, int(facts.time.min()), int(facts.time.max())]
                    self._decisions = [min(times), max(times)]
                if len(self._versions.names) > MOST_VERSIONS:
                    raise BadInput(f"more than {MOST_VERSIONS:,} model versions; check `predictions.version`")
                spill.add(facts)
        spill.flush()
        if not self._decisions:
            raise BadInput(f"{self.exports['predictions'].name}: holds no predictions")

    async def _try_out(self, spill: Spill, cluster: Cluster, prepared: Prepared, loads: list[Path]) -> None:
        shortfalls: list[Shortfall] = []
        for number, path in enumerate(loads):
            self.progress(f"joining shard {number + 1} of {len(loads)}")
            shard = await stored_shard(self.monitor, cluster.client_options, number, prepared.first)
            load = make_load(
                self.monitor,
                prepared.revision.encoding,
                spill.pieces(number),
                self._versions.names,
                (self._decisions[0], self._decisions[1]),
                boundary_for(self.monitor, shard.state, self._latest_event),
                allow_fewer=self.allow_fewer,
            )
            path.write_bytes(records.pack(load))
            loaded = shard.load(load)
            shortfalls += loaded.shortfalls
            self.tallies["new cases"] += loaded.added_cases
        if shortfalls and not self.allow_fewer:
            raise BadInput(_refusal(shortfalls))

    async def _send(self, cluster: Cluster, prepared: Prepared, loads: list[Path]) -> None:
        topic, name = Topics.of(self.monitor).facts.name, uuid.uuid4().hex
        async with AIOKafkaProducer(**cluster.client_options, enable_idempotence=True) as producer:
            for number, path in enumerate(loads):
                self.progress(f"storing shard {number + 1} of {len(loads)}")
                for record in in_pieces(path.read_bytes(), name, prepared.clock.now()):
                    await producer.send_and_wait(topic, record, partition=number)


def _refusal(shortfalls: list[Shortfall]) -> str:
    buckets = sorted({each.bucket for each in shortfalls})
    first, last = ("the archive" if at == ARCHIVE else format_instant(at) for at in (buckets[0], buckets[-1]))
    where = f"the period of {first}" if first == last else f"{len(buckets):,} periods from {first} to {last}"
    cases, labels = (
        sum(each.amount for each in shortfalls if each.what == what) for what in ("cases", "labels")
    )
    loss = f"{cases:,} fewer cases and {labels:,} fewer labelled ones than the monitor has there"
    return (
        f"nothing was loaded: counting {where} again from these files would leave "
        f"{loss if cases or labels else 'out cases that lie before or after the files'}. Export those "
        "periods whole, with all their labels, or leave them out; or pass --allow-fewer"
    )
