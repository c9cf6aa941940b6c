"""From messages to one column for each wanted path, with one row a case. Topics and JSON Lines share this."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, compress, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from cohortwatch import limits
from cohortwatch.mapping.batch import Batch
from cohortwatch.mapping.facts import F, Rows
from cohortwatch.mapping.mapped import Mapped, Refusal
from cohortwatch.mapping.texts import Mask
from cohortwatch.monitor.inputs import Input
from cohortwatch_streams.codecs.columns import column_of, joined
from cohortwatch_streams.codecs.embedded import json_in
from cohortwatch_streams.codecs.envelopes import ENVELOPES, Opened, Place
from cohortwatch_streams.codecs.formats import open_codec
from cohortwatch_streams.codecs.metadata import KeyReader, Metadata, Record
from cohortwatch_streams.codecs.shape import ITEM, Keys, pluck, shape_of

if TYPE_CHECKING:
    from cohortwatch_streams.connections.registry import Registry

# The `field` of a refusal that concerns a whole message.
MESSAGE = "message"
# Each bad item of a list becomes a record in the rejects topic, and can be as small as one byte.
_TOO_MANY = f"holds more than {limits.CASES_PER_MESSAGE:,} cases"
# So many messages are Python objects at a time: few enough to stay in the processor's cache.
AT_ONCE = 1_500


@dataclass(frozen=True)
class Extracted:
    columns: dict[str, pa.Array]
    origins: Rows  # the message that each row came from
    faults: dict[int, str]  # messages that cannot be read
    ignored: list[int]  # messages that hold no case: tombstones, empty lists, truncates
    messages: int

    @classmethod
    def concatenate(cls, pieces: Sequence["Extracted"]) -> "Extracted":
        if len(pieces) == 1:
            return pieces[0]
        *firsts, messages = accumulate((piece.messages for piece in pieces), initial=0)
        placed = list(zip(firsts, pieces, strict=True))
        return cls(
            {path: joined([piece.columns[path] for piece in pieces]) for path in pieces[0].columns},
            np.concatenate([first + piece.origins for first, piece in placed]),
            {first + at: cause for first, piece in placed for at, cause in piece.faults.items()},
            [first + at for first, piece in placed for at in piece.ignored],
            messages,
        )

    @property
    def rows(self) -> int:
        return len(self.origins)

    def settle(self, mapped: Mapped[F]) -> Mapped[F]:
        """What was mapped from `columns`, numbered by message, with the messages that gave no row."""
        origins = self.origins
        refusals = [refusal._replace(row=int(origins[refusal.row])) for refusal in mapped.refusals]
        refusals += [Refusal(position, MESSAGE, cause) for position, cause in self.faults.items()]
        return replace(
            mapped,
            rows=origins[mapped.rows],
            refusals=sorted(refusals, key=lambda refusal: refusal.row),
            filtered=np.sort(np.concatenate([origins[mapped.filtered], np.array(self.ignored, np.intp)])),
            empty=origins[mapped.empty],
        )


class Extractor:
    def __init__(self, source: Input, paths: Iterable[str], registry: "Registry | None" = None) -> None:
        self._source = source
        self._envelope = ENVELOPES[source.envelope](source)
        self._places = {path: self._envelope.places(path) for path in paths}
        self._each = self._envelope.places(source.each) if source.each else []
        self._each = [
            Place("body", keys) if part == "case" else Place(part, keys) for part, keys in self._each
        ]
        self._decode = open_codec(source.format, shape_of(self._wanted()), registry)
        self._keys = KeyReader(self._keys_in("key"), source.format, registry)
        parts = {place.part for places in (*self._places.values(), self._each) for place in places}
        self.needs_records = not parts <= {"case", "body", "message"}

    def extract(self, payloads: Sequence[bytes | None], records: Sequence[Record] = ()) -> Extracted:
        """`records` give each payload its key, headers and time. Without them, those are null."""
        return Extracted.concatenate(self.in_pieces(payloads, records))

    def in_pieces(self, payloads: Sequence[bytes | None], records: Sequence[Record]) -> list[Extracted]:
        pieces = max(round(len(payloads) / AT_ONCE), 1)
        cuts = pairwise(len(payloads) * piece // pieces for piece in range(pieces + 1))
        return [self._extract(payloads[start:end], records[start:end]) for start, end in cuts]

    def _extract(self, payloads: Sequence[bytes | None], records: Sequence[Record]) -> Extracted:
        tombstones = [] if all(payloads) else [at for at, payload in enumerate(payloads) if payload is None]
        documents, faults = self._decode([p or b"" for p in payloads] if tombstones else payloads)  # type: ignore[arg-type]
        opened = self._envelope.open(documents)
        metadata = Metadata(records, len(payloads), self._keys)

        faults = opened.faults | faults
        ignored = {*tombstones, *opened.ignored, *self._unwanted(list(faults), metadata)}
        faults = {position: cause for position, cause in faults.items() if position not in ignored}
        kept = np.ones(len(payloads), np.bool_)
        kept[[*faults, *ignored]] = False

        if self._each:
            cases, counts = self._listed_cases(opened, metadata, kept)
            faults |= dict.fromkeys((counts > limits.CASES_PER_MESSAGE).nonzero()[0].tolist(), _TOO_MANY)
            ignored.update((kept & (counts == 0)).nonzero()[0].tolist())
            counts[counts > limits.CASES_PER_MESSAGE] = 0
        else:
            cases = opened.bodies if kept.all() else list(compress(opened.bodies, kept.tobytes()))
            counts = kept.astype(np.intp)
        origins = np.arange(len(payloads)).repeat(counts)
        one_each = not (self._each or faults or ignored)

        def column(places: list[Place]) -> pa.Array:
            if places[0].part == "case":
                return column_of(_first(pluck(cases, keys) for _, keys in places))
            values = column_of(self._of_messages(places, opened, metadata))
            if places[0].part == "timestamp":
                values = values.cast(pa.timestamp("ms", "UTC"))
            return values if one_each else values.take(origins)

        columns = {path: column(places) for path, places in self._places.items()}
        columns |= {name: values.take(origins) for name, values in opened.columns.items()}
        return Extracted(columns, origins, faults, sorted(ignored), len(payloads))

    def _listed_cases(self, opened: Opened, metadata: Metadata, kept: Mask) -> tuple[list[Any], Rows]:
        """The cases of all messages within the limit, and how many each message holds."""
        counts = np.zeros(len(kept), np.intp)
        # Anything but a list is one case, so that `where` or a missing id decides what becomes of it.
        found = compress(self._of_messages(self._each, opened, metadata), kept.tobytes())
        values = (json_in(value) if type(value) is str else value for value in found)
        lists = [value if type(value) is list else [value] for value in values]
        counts[kept] = list(map(len, lists))
        return list(chain.from_iterable(one for one in lists if len(one) <= limits.CASES_PER_MESSAGE)), counts

    def _of_messages(self, places: list[Place], opened: Opened, metadata: Metadata) -> list[Any]:
        documents = {"message": opened.messages, "body": opened.bodies}
        return _first(
            pluck(documents[place.part], place.keys) if place.part in documents else metadata.read(place)
            for place in places
        )

    def _unwanted(self, unreadable: list[int], metadata: Metadata) -> Iterable[int]:
        """A message that `where` leaves out by a header or its key is no fault, whatever its payload is."""
        for path, wanted in self._source.where.items() if unreadable else ():
            place = self._envelope.places(path)[0]
            if place.part in ("header", "key") and path in self._places:
                values = column_of(metadata.read(place)).take(unreadable)
                failing = ~Batch({path: values}, len(values)).passing({path: wanted})
                yield from compress(unreadable, failing & values.is_valid().to_numpy(zero_copy_only=False))

    def _keys_in(self, part: str) -> list[Keys]:
        return [keys for places in self._places.values() for found, keys in places if found == part]

    def _wanted(self) -> list[Keys]:
        """Every spot in a document that is read."""
        wanted = {"message": self._keys_in("message") + self._envelope.reads, "body": self._keys_in("body")}
        for part, keys in self._each or [Place("body")]:
            starts = [keys, (*keys, ITEM)] if self._each else [keys]
            wanted.get(part, []).extend(
                starts + [at + case for at in starts for case in self._keys_in("case")]
            )
        return [
            *(at + keys for at in self._envelope.message_at for keys in wanted["message"]),
            *(at + keys for at in self._envelope.body_at for keys in [(), *wanted["body"]]),
        ]


def _first(candidates: Iterable[list[Any]]) -> list[Any]:
    """For each row, the first value that is not None."""
    lists = iter(candidates)
    values = next(lists)
    for others in lists:
        if others.count(None) < len(others):
            values = [other if value is None else value for value, other in zip(values, others, strict=True)]
    return values
