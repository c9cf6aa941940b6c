"""Schema Registry's wire format: a zero byte, a schema id of four bytes, then the body.

Each message is read with the schema that it was written with, so schemas may change within a topic.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module

from cohortwatch_streams.codecs.codec import Codec, Decoded, Unreadable
from cohortwatch_streams.codecs.shape import Shape
from cohortwatch_streams.connections.registry import Registry, RegistryUnavailable

# For each type of schema, the module whose `schema_codec(schema, shape)` reads its bodies.
SCHEMA_CODECS = {
    "AVRO": "cohortwatch_streams.codecs.avro",
    "PROTOBUF": "cohortwatch_streams.codecs.protobuf",
    "JSON": "cohortwatch_streams.codecs.json",
}
_HEAD = 5


class FramedCodec:
    def __init__(self, shape: Shape, registry: Registry) -> None:
        self._shape, self._registry = shape, registry
        # An unknown id raises and so is not cached: a replica of the registry may only be lagging.
        self._codec = lru_cache(1000)(self._open)

    def __call__(self, payloads: Sequence[bytes]) -> Decoded:
        heads, bodies = [each[:_HEAD] for each in payloads], [each[_HEAD:] for each in payloads]
        if heads and heads.count(heads[0]) == len(heads):
            return self._decode(heads[0], bodies)
        by_head: dict[bytes, list[int]] = defaultdict(list)
        for position, head in enumerate(heads):
            by_head[head].append(position)

        decoded = Decoded([None] * len(payloads), {})
        for head, positions in by_head.items():
            documents, faults = self._decode(head, [bodies[at] for at in positions])
            for position, document in zip(positions, documents, strict=True):
                decoded.documents[position] = document
            decoded.faults.update({positions[index]: cause for index, cause in faults.items()})
        return decoded

    def _decode(self, head: bytes, bodies: list[bytes]) -> Decoded:
        try:
            return self._codec(head)(bodies)
        except Unreadable as cause:
            return Decoded([None] * len(bodies), dict.fromkeys(range(len(bodies)), str(cause)))

    def _open(self, head: bytes) -> Codec:
        if len(head) < _HEAD or head[0] != 0:
            raise Unreadable("does not begin with Schema Registry's zero byte and schema id")
        schema_id = int.from_bytes(head[1:], signed=True)
        schema = self._registry.schema(schema_id) if schema_id > 0 else None
        if schema is None:
            raise Unreadable("names a schema that the registry does not have")
        if schema.type not in SCHEMA_CODECS:
            raise Unreadable(f"has a schema that is none of {', '.join(SCHEMA_CODECS)}")
        module = import_module(SCHEMA_CODECS[schema.type])
        try:
            codec: Codec = module.schema_codec(schema, self._shape)
        except RegistryUnavailable:
            raise
        except Exception:  # parsers of schemas raise every kind of error
            raise Unreadable(f"has a schema that is not valid {schema.type}") from None
        return codec
