"""Documents that hold only the wanted fields.

msgspec skips what a struct does not name, so unmapped fields cost little and are never held in memory.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, reduce
from operator import or_
from typing import Any, NamedTuple

import msgspec

from cohortwatch.errors import BadInput
from cohortwatch_streams.codecs.embedded import below

Keys = tuple[str, ...]
# The key that stands for every item of a list.
ITEM = "0"
# What msgspec does not allow in the name of a field.
UNSPELLABLE = re.compile(r'[\0-\x1f"\\]')
# What a path can go on into, besides the records of a `Shape`.
_PLAIN = {list, dict, str, bytes}


def spellings(path: str) -> list[Keys]:
    """A dot reaches into a record, or is part of a key.

    >>> spellings("a.b.c")
    [('a', 'b', 'c'), ('a', 'b.c'), ('a.b.c',)]
    """
    keys = path.split(".")
    return [(*keys[:depth], ".".join(keys[depth:])) for depth in reversed(range(len(keys)))]


class Shape(NamedTuple):
    type: Any  # of a document, for msgspec
    names: frozenset[str] | None  # every key that is wanted, at whatever depth


# Keeps every field, in dicts and lists.
WHOLE = Shape(Any, None)


def shape_of(wanted: list[Keys]) -> Shape:
    """A record with the wanted fields, or also a list if an item of the document itself is wanted."""
    names = frozenset(key for keys in wanted for key in keys)
    for name in filter(UNSPELLABLE.search, names):
        raise BadInput(
            f"field {name!r} cannot be read: its name holds a quote, a backslash or a control character"
        )
    record, items = _parts(wanted)
    return Shape(record | items if items else record, names)


def pluck(documents: list[Any], keys: Keys) -> list[Any]:
    """The value at `keys` in each document, or None."""
    for key in keys:
        name = _attribute(key)
        if not key.isdecimal():
            with suppress(AttributeError):
                documents = _getter(key)(documents)
                continue
        documents = [
            below(one, key) if type(one) in _PLAIN else getattr(one, name, None) for one in documents
        ]
    return documents


def _parts(wanted: Iterable[Keys]) -> tuple[Any, Any]:
    within: dict[str, list[Keys]] = defaultdict(list)
    for keys in filter(None, wanted):
        within[keys[0]].append(keys[1:])
    fields = [(_attribute(key), _value_type(rest), None) for key, rest in within.items()]
    record = msgspec.defstruct("Record", fields, rename={_attribute(key): key for key in within}, gc=False)
    in_items = [keys for key, rest in within.items() if key.isdecimal() for keys in rest]
    return record, list[_value_type(in_items)] if in_items else None  # type: ignore[misc]


def _value_type(wanted: list[Keys]) -> Any:
    if not any(wanted):
        return Any
    record, items = _parts(wanted)
    return reduce(or_, [record, items or list, str, int, float, bool, None])


def _attribute(key: str) -> str:
    """An identifier for any key, the same in every record type."""
    return f"f{key.encode().hex()}"


@cache
def _getter(key: str) -> Callable[[list[Any]], list[Any]]:
    # A comprehension reads a slot twice as fast as `attrgetter`. Only hexadecimal digits come from the key.
    return eval(f"lambda documents: [one.{_attribute(key)} for one in documents]")  # type: ignore[no-any-return]
