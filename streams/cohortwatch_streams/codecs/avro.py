"""Avro bodies."""

import json
from collections.abc import Callable, Sequence
from io import BytesIO
from itertools import compress, count, repeat
from typing import Any

import fastavro
from fastavro import _read, _read_py

from cohortwatch import limits
from cohortwatch_streams.codecs.codec import Codec, Decoded, Unreadable, codec_of, collect
from cohortwatch_streams.codecs.shape import Shape
from cohortwatch_streams.connections.registry import Schema

_INVALID = "is not valid Avro for its schema"
_PRIMITIVES: dict[str, Callable[[BytesIO], Any]] = {
    name: getattr(_read, f"read_{'utf8' if name == 'string' else 'long' if name == 'int' else name}")
    for name in ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
}


def schema_codec(schema: Schema, shape: Shape) -> Codec:
    named: dict[str, Any] = {}
    for text in [*schema.imports.values(), schema.text]:
        parsed = fastavro.parse_schema(json.loads(text, object_hook=_simplified), named)
    # A recursive schema lets a message overflow the compiled reader's stack, which would end the process.
    bounded = _depth(parsed, named, {}) <= limits.NESTING
    if bounded and isinstance(parsed, dict) and parsed["type"] == "record":
        return _record_codec(parsed, shape)
    reader: Any = fastavro.schemaless_reader if bounded else _shallow_reader

    def read(body: bytes) -> Any:
        stream = BytesIO(body)
        document = reader(stream, parsed)
        if stream.read(1):
            raise ValueError("bytes are left over")
        return document

    return codec_of(read, shape, _INVALID)


def _record_codec(record: dict[str, Any], shape: Shape) -> Codec:
    """Reads one field of every message, then the next. This is twice as fast as message by message."""
    readers = {field["name"]: _field_reader(record, field["type"]) for field in record["fields"]}
    names = [name for name in readers if shape.names is None or name in shape.names]
    to_documents = codec_of(dict, shape, _INVALID)

    def invalid(position: int, error: Exception) -> None:
        raise Unreadable(_INVALID)

    def codec(bodies: Sequence[bytes]) -> Decoded:
        streams = list(map(BytesIO, bodies))
        columns: list[list[Any]] = []
        faults: dict[int, str] = {}
        for name, read in readers.items():
            values, failed = collect(map(read, streams), invalid)
            faults |= failed
            if name in names:
                columns.append(values)
        left_over = compress(count(), map(BytesIO.read, streams))
        faults |= dict.fromkeys(left_over, _INVALID)
        rows = zip(*columns, strict=True) if columns else repeat((), len(bodies))
        documents, misshapen = to_documents(map(zip, repeat(names), rows))  # type: ignore[arg-type]
        for position in faults:
            documents[position] = None
        return Decoded(documents, misshapen | faults)

    return codec


def _field_reader(record: dict[str, Any], kind: Any) -> Callable[[BytesIO], Any]:
    if isinstance(kind, list):
        branches = dict(enumerate(_field_reader(record, branch) for branch in kind))
        return lambda stream: branches[_PRIMITIVES["long"](stream)](stream)
    plain = kind["type"] if isinstance(kind, dict) and "logicalType" not in kind else kind
    if isinstance(plain, str) and plain in _PRIMITIVES:
        return _PRIMITIVES[plain]
    # As the record's only field, a type still finds the named types that it refers to.
    alone = record | {"fields": [{"name": "value", "type": kind}]}
    read: Any = fastavro.schemaless_reader
    return lambda stream: read(stream, alone)["value"]


def _simplified(node: dict[str, Any]) -> dict[str, Any]:
    """Keeps an odd value in a field that nobody maps from costing the whole event."""
    logical = str(node.get("logicalType"))
    if logical.startswith(("timestamp-", "time-")) or (logical, node.get("type")) == ("uuid", "string"):
        del node["logicalType"]  # the mapping reads an epoch count faster than a datetime is made
    items = node.get("items")
    if items == "null" or (isinstance(items, dict) and items.get("fields") == []):
        node["items"] = "boolean"  # else a few bytes could claim 2^60 items; an empty array reads the same
    return node


def _depth(node: Any, named: dict[str, Any], known: dict[str, float]) -> float:
    """How deep a value of a schema can be. Infinite if the schema contains itself."""
    if isinstance(node, list):
        return max((_depth(branch, named, known) for branch in node), default=0)
    if isinstance(node, str):
        if node in named and node not in known:
            known[node] = float("inf")
            known[node] = _depth(named[node], named, known)
        return known.get(node, 0)
    below = [field["type"] for field in node.get("fields", ())] + [
        node[k] for k in ("items", "values") if k in node
    ]
    return 1 + _depth(below, named, known) if below else 0


def _shallow_reader(stream: BytesIO, schema: Any) -> Any:
    document = _read_py.schemaless_reader(stream, schema)
    level: list[Any] = [document]
    for _ in range(limits.NESTING):
        inside = (
            one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list)
        )
        level = [value for values in inside for value in values]
    if any(isinstance(one, dict | list) for one in level):
        raise RecursionError
    return document
