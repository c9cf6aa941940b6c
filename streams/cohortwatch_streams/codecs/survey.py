"""Which fields a sample of messages has, before there is a monitor to name them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from cohortwatch import limits
from cohortwatch.monitor.inputs import Input
from cohortwatch_streams.codecs.embedded import json_in, opened
from cohortwatch_streams.codecs.envelopes import ENVELOPES
from cohortwatch_streams.codecs.formats import open_codec
from cohortwatch_streams.codecs.metadata import Record
from cohortwatch_streams.codecs.shape import ITEM, UNSPELLABLE, WHOLE, Keys

if TYPE_CHECKING:
    from cohortwatch_streams.connections.registry import Registry

# Records that are really maps can have a new key in every message.
MOST_PATHS = 500
_SURVEYED = 2000
_MOST_HEADERS = 30


def survey(payloads: Sequence[bytes], source: Input, registry: "Registry | None" = None) -> list[str]:
    """The path of each single value, as a monitor with this source would name it."""
    documents = open_codec(source.format, WHOLE, registry)(payloads).documents
    leaves = dict.fromkeys(keys for document in documents for keys in islice(_leaves(document), MOST_PATHS))
    body_at = ENVELOPES[source.envelope].body_at
    if source.envelope == "cloudevents" and ("specversion",) in leaves:
        body_at = [keys for keys in body_at if keys]
    paths = dict.fromkeys(filter(None, (_path(keys, source, body_at) for keys in leaves)))
    # A field that is null in some messages and a record in others is no single value.
    parents = {path[:at] for path in paths for at, mark in enumerate(path) if mark == "."}
    return [path for path in paths if path not in parents and not UNSPELLABLE.search(path)][:MOST_PATHS]


def survey_records(records: Sequence[Record], source: Input, registry: "Registry | None") -> list[str]:
    """The same for some of a topic's records, with their commonest headers."""
    some = [record for record in records[:: len(records) // _SURVEYED + 1] if record.value]
    headers: dict[str, list[bytes | None]] = defaultdict(list)
    for name, value in (header for record in some for header in record.headers):
        headers[f"$header.{name.lower()}"].append(value)
    paths = survey([record.value for record in some if record.value], source, registry)
    for header in sorted(headers, key=lambda path: -len(headers[path]))[:_MOST_HEADERS]:
        paths += paths_within(header, headers[header])
    if source.envelope == "cloudevents":
        return [path.replace("$header.ce_", "$message.") for path in paths]
    return paths


def paths_within(path: str, texts: Iterable[str | bytes | None]) -> list[str]:
    """The paths into a column or a header whose values are JSON, or else its own."""
    documents = (json_in(t.decode(errors="replace") if isinstance(t, bytes) else t) for t in texts if t)
    leaves = dict.fromkeys(
        keys for one in documents if one for keys in islice(_leaves(one, (path,)), MOST_PATHS)
    )
    found = [".".join(keys) for keys in leaves if not UNSPELLABLE.search("".join(keys[1:]))]
    return found[:MOST_PATHS] or [path]


def _leaves(value: Any, keys: Keys = ()) -> Iterator[Keys]:
    if len(keys) > limits.NESTING:
        return
    if isinstance(value, str):
        value = json_in(value) or value
    if isinstance(value, dict):
        for key, inner in value.items():
            # Any text would pass for CSV, so it takes SageMaker's `encoding` beside it to say that it is.
            if key == "data" and "encoding" in value and isinstance(inner, str) and not json_in(inner):
                yield from ((*keys, key, str(cell)) for cell in range(len(opened(inner) or ())))
            else:
                yield from _leaves(inner, (*keys, key))
    elif isinstance(value, list):
        # The second number of a list may be the probability of the positive class.
        for index, item in enumerate(value[: 2 if keys and _numbers(value) else 1]):
            yield from _leaves(item, (*keys, str(index)))
    else:
        yield keys


def _numbers(items: list[Any]) -> bool:
    return all(isinstance(item, int | float) for item in items[:2])


def _path(keys: Keys, source: Input, body_at: list[Keys]) -> str | None:
    in_message = "$message." + ".".join(_below(keys, ENVELOPES[source.envelope].message_at) or ())
    body = _below(keys, body_at)
    if not keys or (source.envelope == "debezium" and keys[0] == "schema"):
        return None
    if body is not None and source.each:
        each = [key for key in source.each.split(".") if key != "$message"]
        body = _below(body, [(*each, ITEM)])
    return ".".join(body) if body else in_message


def _below(keys: Keys, starts: Iterable[Keys]) -> Keys | None:
    """What is left of `keys` after the longest of the starts that it has."""
    return min((keys[len(start) :] for start in starts if keys[: len(start)] == start), key=len, default=None)
