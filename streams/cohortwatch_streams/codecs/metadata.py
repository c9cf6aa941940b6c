"""The parts of a Kafka record besides its payload: `$key`, `$header.NAME` and `$timestamp`."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from cohortwatch_streams.codecs.envelopes import Place
from cohortwatch_streams.codecs.formats import open_codec
from cohortwatch_streams.codecs.shape import WHOLE, Keys, pluck, shape_of

if TYPE_CHECKING:
    from cohortwatch_streams.connections.registry import Registry


class Record(Protocol):
    @property
    def value(self) -> bytes | None: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def headers(self) -> Sequence[tuple[str, bytes | None]]: ...
    @property
    def timestamp(self) -> int | None: ...


class KeyReader:
    """A key is text or JSON. Beside `format: registry` it may be framed too, as its first byte tells."""

    def __init__(self, wanted: list[Keys], format: str, registry: "Registry | None") -> None:
        shapes = {"whole": WHOLE, "fields": shape_of(wanted)} if wanted else {}
        self._json = {use: open_codec("json", shape, None) for use, shape in shapes.items()}
        self._framed = {
            use: open_codec(format, shape, registry) for use, shape in shapes.items() if format == "registry"
        }

    def whole(self, keys: list[bytes | None]) -> list[Any]:
        # Kafka Connect and JSON serialisers put quotes around a key that is a string.
        quoted = self._decoded(keys, keys, self._json["whole"], (b'"',))
        return self._decoded(keys, quoted, self._framed.get("whole"), (b"\0",))

    def records(self, keys: list[bytes | None]) -> list[Any]:
        documents = self._json["fields"]([key or b"{}" for key in keys]).documents
        return self._decoded(keys, documents, self._framed.get("fields"), (b"\0",))

    @staticmethod
    def _decoded(keys: list[bytes | None], values: list[Any], codec: Any, start: tuple[bytes]) -> list[Any]:
        """`values`, with the keys that begin with `start` decoded."""
        chosen = [at for at, key in enumerate(keys) if key and key.startswith(start)] if codec else []
        if chosen:
            values = list(values)
            for at, document in zip(chosen, codec([keys[at] for at in chosen]).documents, strict=True):
                values[at] = document
        return values


class Metadata:
    def __init__(self, records: Sequence[Record], count: int, keys: KeyReader) -> None:
        self._records, self._count, self._keys = records, count, keys

    def read(self, place: Place) -> list[Any]:
        if not self._records:
            return [None] * self._count
        if place.part == "timestamp":
            return [record.timestamp for record in self._records]
        if place.part == "header":
            name = place.keys[0].lower()
            return pluck([headers.get(name) for headers in self._headers], place.keys[1:])
        if place.keys:
            return pluck(self._key_records, place.keys)
        return self._keys.whole([record.key for record in self._records])

    @cached_property
    def _headers(self) -> list[dict[str, bytes | None]]:
        # Headers that began as HTTP's come in any case. Of a repeated one the last counts.
        return [{name.lower(): value for name, value in record.headers} for record in self._records]

    @cached_property
    def _key_records(self) -> list[Any]:
        return self._keys.records([record.key for record in self._records])
