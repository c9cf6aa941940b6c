"""The monitor file as it has been over time, and which changes to it would mix two meanings.

Revisions are numbered. Of two with one number, the first in the log holds.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from cohortwatch.instants import format_duration
from cohortwatch.monitor.inputs import Source
from cohortwatch.monitor.spec import Monitor
from cohortwatch.monitor.words import STANDARD, binary_words, fold, listed
from cohortwatch.schema.layout import Encoding, encoding_of

# Stored keys and sums are built on these.
_FIXED = ("shards", "bucket", "error_cap", "labels.range", "predictions.score_for")
_TRANSLATED = ("predictions.version", "predictions.prediction", "labels.label")


class Revision(Struct, frozen=True, kw_only=True):
    number: int
    settings: dict[str, Any]  # see `settings_of`
    encoding: Encoding
    retention: int | None  # format 1 did not store it


def settings_of(monitor: Monitor) -> dict[str, Any]:
    """What bears on the counts. Keys at their default are left out, so a release may add keys."""
    settings: dict[str, Any] = {
        "shards": monitor.shards,
        "bucket": format_duration(monitor.bucket_us),
        "cohorts": [(name, _stated(dimension)) for name, dimension in monitor.cohorts.items()],
        "intersections": monitor.intersections,
        "classes": monitor.classes,
        "error_cap": monitor.error_cap,
        "numeric metrics": sorted(monitor.measures),
    }
    for side in monitor.sides:
        settings |= {f"{side}.{key}": value for key, value in _stated(monitor.input(side)).items()}
    as_stored: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(settings))
    return as_stored


def in_force(records: Iterable[Revision]) -> list[Revision]:
    revisions: list[Revision] = []
    for record in records:
        if record.number == len(revisions):
            revisions.append(record)
    return revisions


def revised(monitor: Monitor, revisions: list[Revision]) -> Revision:
    """The latest revision if the file agrees with it, and otherwise the one to add."""
    latest = revisions[-1] if revisions else None
    revision = Revision(
        number=latest.number if latest else 0,
        settings=settings_of(monitor),
        encoding=encoding_of(monitor, latest.encoding if latest else None),
        retention=monitor.retention_us,
    )
    return revision if revision == latest else msgspec.structs.replace(revision, number=len(revisions))


def mixed_meanings(revisions: list[Revision], wanted: Revision) -> list[str]:
    """The settings in which `wanted` contradicts what has been counted."""
    found = (key for stored in revisions for key in _contradictions(stored.settings, wanted.settings))
    return list(dict.fromkeys(found))


def _contradictions(stored: dict[str, Any], wanted: dict[str, Any]) -> Iterator[str]:
    yield from (key for key in _FIXED if stored.get(key) != wanted.get(key))
    before, now = ([fold(name) for name in each["classes"]] for each in (stored, wanted))
    if now[: len(before)] != before or bool(now) != bool(before):
        yield "classes"
    # The sums of a numeric metric hold what silent cases are worth. Other counts leave that to the reader.
    summed = set(stored["numeric metrics"]) & set(wanted["numeric metrics"])
    if summed and stored.get("labels.default") != wanted.get("labels.default"):
        yield "labels.default"
    if _regrouped(stored.get("predictions.id"), wanted.get("predictions.id")):
        yield "predictions.id"
    # Sums of weights are shares of the cap, and a sample cannot be read without its chances.
    if len({each.get("predictions.weight_cap") for each in (stored, wanted)} - {None}) > 1:
        yield "predictions.weight_cap"
    if stored.get("predictions.observed_chance") and not wanted.get("predictions.observed_chance"):
        yield "predictions.observed_chance"
    meanings = _meanings(wanted)
    for key, words in _meanings(stored).items():
        if any(meanings.get(key, {}).get(word, meaning) != meaning for word, meaning in words.items()):
            yield key


def _regrouped(*ids: Any) -> bool:
    """A field of the id may be renamed. With one more, or in another place, no open case could be found."""
    before, now = (fields if isinstance(fields, list) else [fields] for fields in ids)
    return len(before) != len(now) or any(
        field in before and field != before[at] for at, field in enumerate(now)
    )


def _meanings(settings: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """What each word stands for. Words may come and go, but none may change sides."""

    def words(side: str) -> dict[str, int]:
        return binary_words(*(listed(settings.get(f"{side}.{key}")) for key in ("positive", "negative")))

    meanings: dict[str, dict[str, Any]] = {"labels.positive": words("labels")}
    if settings.get("predictions.prediction"):
        own_words = settings.get("predictions.positive")
        meanings["predictions.positive"] = words("predictions") if own_words else STANDARD | words("labels")
    fields = {key: settings.get(key) for key in _TRANSLATED}
    fields |= {f"cohorts.{name}.field": dimension.get("field") for name, dimension in settings["cohorts"]}
    for key, field in fields.items():
        if isinstance(field, dict):
            translations = msgspec.convert(field, Source).translations
            meanings[f"{key}.map"] = {word: fold(meaning) for word, meaning in translations.items()}
    return meanings


def _stated(section: Struct) -> dict[str, Any]:
    defaults = {
        field.name: field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        for field in msgspec.structs.fields(section)
    }
    stated = {key: value for key, value in msgspec.structs.asdict(section).items() if value != defaults[key]}
    return {key: _stated(value) if isinstance(value, Struct) else value for key, value in stated.items()}
