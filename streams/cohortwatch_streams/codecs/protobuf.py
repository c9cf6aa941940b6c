"""Protobuf bodies: the place of the message's type within its schema, then the message."""

from collections.abc import Callable
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any

# Importing it also puts the files that schemas import without a reference into the default pool.
from confluent_kafka.schema_registry.protobuf import protobuf_to_decimal
from google.protobuf import descriptor_pool, json_format, message_factory

from cohortwatch import limits
from cohortwatch_streams.codecs.codec import Codec, codec_of
from cohortwatch_streams.codecs.proto_files import described, load_file
from cohortwatch_streams.codecs.shape import Shape
from cohortwatch_streams.connections.registry import Schema

Read = Callable[[Any], Any]

_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
# Messages that stand for one value.
_VALUES: dict[str, Read] = {
    "google.protobuf.Timestamp": lambda time: time.seconds * 1_000_000 + time.nanos // 1000,
    "confluent.type.Decimal": protobuf_to_decimal,
    **{f"google.protobuf.{name}Value": attrgetter("value") for name in _WRAPPED},
    **{f"google.protobuf.{name}": json_format.MessageToDict for name in ("Struct", "Value", "ListValue")},
}


def schema_codec(schema: Schema, shape: Shape) -> Codec:
    file = load_file(
        descriptor_pool.DescriptorPool(), "event.proto", schema.imports | {"event.proto": schema.text}
    )
    types = [file.message_types_by_name[one.name] for one in described(file).message_type]

    @lru_cache(100)
    def parser(indexes: tuple[int, ...]) -> Read:
        found = types[indexes[0]]
        for index in indexes[1:]:
            found = found.nested_types[index]
        parse: Read = message_factory.GetMessageClass(found).FromString
        return parse

    @cache
    def fields(descriptor: Any) -> tuple[list[tuple[str, str]], list[tuple[str, Any]]]:
        """The wanted ones: those that are read as they stand, with their attributes; and the others.

        They go by the name in the schema, or the one that Protobuf's JSON form gives it.
        """
        plain, others = [], []
        for field in descriptor.fields:
            for name in [field.name] if shape.names is None else {field.name, field.json_name} & shape.names:
                # A plain proto3 field is left off the wire when it is 0 or false, which is still a value.
                if field.has_presence or field.is_repeated or field.enum_type:
                    others.append((name, field))
                else:
                    plain.append((name, field.name))
        return plain, others

    def record(message: Any, depth: int) -> Any:
        if depth > limits.NESTING:
            raise RecursionError
        descriptor = message.DESCRIPTOR
        if special := _VALUES.get(descriptor.full_name):
            return special(message)
        plain, others = fields(descriptor)
        document = {name: getattr(message, attribute) for name, attribute in plain}
        for name, field in others:
            if not field.has_presence or message.HasField(field.name):
                document[name] = value(getattr(message, field.name), field, depth)
        return document

    def value(held: Any, field: Any, depth: int) -> Any:
        if not field.is_repeated:
            return item(held, field, depth)
        if field.message_type and field.message_type.GetOptions().map_entry:
            entry = field.message_type.fields_by_name["value"]
            return {str(key): item(held[key], entry, depth + 1) for key in held}
        return [item(one, field, depth + 1) for one in held]

    def item(held: Any, field: Any, depth: int) -> Any:
        if field.message_type:
            return record(held, depth + 1)
        if field.enum_type and (named := field.enum_type.values_by_number.get(held)):
            return named.name
        return held

    def read(body: bytes) -> Any:
        indexes, start = _indexes(body)
        return record(parser(indexes)(body[start:]), 1)

    return codec_of(read, shape, "is not valid Protobuf for its schema")


def _indexes(body: bytes) -> tuple[tuple[int, ...], int]:
    """A count and that many indexes, as zigzag varints, and where they end. A count of 0 means index 0."""
    if body[0] == 0:
        return (0,), 1
    numbers: list[int] = []
    number = shift = 0
    for end, byte in enumerate(body[: 2 * limits.NESTING], 1):
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            if number & 1:
                break
            numbers.append(number >> 1)
            number = shift = 0
            if len(numbers) > numbers[0]:
                return tuple(numbers[1:]), end
    raise ValueError("the message indexes are broken")
