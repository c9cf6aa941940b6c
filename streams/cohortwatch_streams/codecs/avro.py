"""Avro bodies."""

import json
from io import BytesIO
from typing import Any

import fastavro
from fastavro import _read_py

from cohortwatch import limits
from cohortwatch_streams.codecs.codec import Codec, codec_of
from cohortwatch_streams.codecs.shape import Shape
from cohortwatch_streams.connections.registry import Schema


def schema_codec(schema: Schema, shape: Shape) -> Codec:
    named: dict[str, Any] = {}
    for text in [*schema.imports.values(), schema.text]:
        parsed = fastavro.parse_schema(json.loads(text, object_hook=_simplified), named)
    # A recursive schema lets a message overflow the compiled reader's stack, which would end the process.
    bounded = _depth(parsed, named, {}) <= limits.NESTING
    reader: Any = fastavro.schemaless_reader if bounded else _shallow_reader

    def read(body: bytes) -> Any:
        stream = BytesIO(body)
        document = reader(stream, parsed)
        if stream.read(1):
            raise ValueError("bytes are left over")
        return document

    return codec_of(read, shape, "is not valid Avro for its schema")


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
