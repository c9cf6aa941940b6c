"""What a source wraps around an event's own fields."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from cohortwatch.mapping.events import CHANGED_AT, DELETED, LOGGED_AT
from cohortwatch.mapping.times import EARLIEST
from cohortwatch.monitor.inputs import Input, LabelInput
from cohortwatch_streams.codecs import embedded
from cohortwatch_streams.codecs.shape import Keys, pluck, spellings


class Place(NamedTuple):
    """One spot where a field may be. A case is the body itself, or an item of the list that `each` names."""

    part: Literal["case", "body", "message", "key", "header", "timestamp"]
    keys: Keys = ()


@dataclass
class Opened:
    """One entry for each document."""

    messages: list[Any]
    bodies: list[Any]
    columns: dict[str, pa.Array] = field(default_factory=dict)
    ignored: list[int] = field(default_factory=list)
    faults: dict[int, str] = field(default_factory=dict)


class Envelope:
    """No envelope: the message is the body."""

    # Where in a document the message and the body may be, and what `open` itself reads.
    message_at: list[Keys] = [()]
    body_at: list[Keys] = [()]
    reads: list[Keys] = []

    def __init__(self, source: Input) -> None:
        self.source = source

    def places(self, path: str) -> list[Place]:
        """Where to look for a path, in order."""
        head, _, rest = path.partition(".")
        below = spellings(rest) if rest else [()]
        match head:
            case "$timestamp":
                return [Place("timestamp")]
            case "$header":
                return _header_places(rest)
            case "$key":
                return [Place("key", keys) for keys in below]
            case "$message":
                return [Place("message", keys) for keys in below]
        return [Place("case", keys) for keys in spellings(path)]

    def open(self, documents: list[Any]) -> Opened:
        return Opened(documents, documents)


def _header_places(path: str) -> list[Place]:
    """A dot is part of the header's name, or else reaches into its value."""
    name, _, rest = path.partition(".")
    return [Place("header", (path,)), *(Place("header", (name, *keys)) for keys in spellings(rest) if rest)]


class CloudEvents(Envelope):
    """Attributes are in `ce_` headers or around `data`. The same paths reach them in both modes."""

    body_at = [(), ("data",), ("data_base64",)]
    reads = [("specversion",)]

    def places(self, path: str) -> list[Place]:
        for prefix in ("$message.", "$header.ce_"):
            if path.startswith(prefix):
                name = path.removeprefix(prefix)
                if name.startswith("data."):
                    return [Place("body", keys) for keys in spellings(name.removeprefix("data."))]
                return [*_header_places(f"ce_{name}"), *(Place("message", keys) for keys in spellings(name))]
        return super().places(path)

    def open(self, documents: list[Any]) -> Opened:
        structured = list(zip(documents, pluck(documents, ("specversion",)), strict=True))
        messages = [document if version else None for document, version in structured]
        plain, encoded = pluck(documents, ("data",)), pluck(documents, ("data_base64",))
        payloads = [coded if data is None else data for data, coded in zip(plain, encoded, strict=True)]
        # Opened here, a text is parsed once rather than once for each path.
        payloads = [embedded.opened(data) if type(data) is str else data for data in payloads]
        wrapped = zip(structured, payloads, strict=True)
        return Opened(messages, [data if version else document for (document, version), data in wrapped])


class Debezium(Envelope):
    """The body is the row after the change, or for a delete the row before it."""

    _CLOCKS = {("source", "ts_us"): 1, ("source", "ts_ms"): 1000, ("ts_ms",): 1000}

    message_at = [(), ("payload",)]
    body_at = [("after",), ("before",), ("payload", "after"), ("payload", "before")]
    reads = [("op",), *_CLOCKS]

    def places(self, path: str) -> list[Place]:
        places = super().places(path)
        return places + [Place("key", ("payload", *keys)) for part, keys in places if part == "key" and keys]

    def open(self, documents: list[Any]) -> Opened:
        messages = [
            inner or outer for inner, outer in zip(pluck(documents, ("payload",)), documents, strict=True)
        ]
        operations = pluck(messages, ("op",))
        deleted = [operation == "d" for operation in operations]
        rows = zip(deleted, pluck(messages, ("before",)), pluck(messages, ("after",)), strict=True)
        opened = Opened(messages, [before if gone else after for gone, before, after in rows])

        # A decision was made even if its row is deleted later. Truncates and messages name no row.
        ignored = ("t", "m") if isinstance(self.source, LabelInput) else ("t", "m", "d")
        logged = self._log_times(messages)
        changed: list[int | None] = [None] * len(messages)
        for position in [at for at, operation in enumerate(operations) if operation not in ("c", "r")]:
            if operations[position] in ignored:
                opened.ignored.append(position)
            elif operations[position] not in ("u", "d"):
                opened.faults[position] = "is not a Debezium change event: it has no known `op`"
            elif logged[position]:
                changed[position] = logged[position]
            else:
                opened.faults[position] = "is a Debezium change with no `ts_ms` to date it"
        opened.columns[DELETED] = pa.array(deleted, pa.bool_())
        opened.columns[CHANGED_AT] = pa.array(changed, pa.timestamp("us", "UTC"))
        opened.columns[LOGGED_AT] = pa.array(logged, pa.timestamp("us", "UTC"))
        return opened

    def _log_times(self, messages: list[Any]) -> list[int | None]:
        """By the first clock that each message has."""
        times: list[int | None] = [None] * len(messages)
        for keys, unit in self._CLOCKS.items():
            clock = [] if all(times) else pluck(messages, keys)
            if any(clock):
                times = [
                    time or (tick * unit if type(tick) is int and EARLIEST <= tick * unit < 2**62 else None)
                    for time, tick in zip(times, clock, strict=True)
                ]
        return times


ENVELOPES: dict[str | None, type[Envelope]] = {
    None: Envelope,
    "cloudevents": CloudEvents,
    "debezium": Debezium,
}
