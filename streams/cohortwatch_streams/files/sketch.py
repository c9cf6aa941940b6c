"""A monitor made from a few column names, for a first look without a monitor file."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, TypedDict

import numpy as np

from cohortwatch import limits
from cohortwatch.errors import BadInput
from cohortwatch.mapping.texts import distinct, plain
from cohortwatch.monitor.cohorts import UNKNOWN
from cohortwatch.monitor.inputs import Input
from cohortwatch.monitor.parse import parse_monitor
from cohortwatch.monitor.spec import Monitor
from cohortwatch.monitor.words import MISSING, NO, YES, fold
from cohortwatch_streams.files.export import Export
from cohortwatch_streams.files.sample import every_path
from cohortwatch_streams.files.table import loosely

Words = str | int | Sequence[str | int]

# NA and None may be real values, so they become cohorts that the reader can see and judge.
_NO_COHORT = MISSING - {"na", "n/a", "#n/a"}
_BANDS = re.compile(r"(.+):(-?[\d.]+(?:,-?[\d.]+)*)")


class Sketch(TypedDict, total=False):
    label: str
    prediction: str
    score: str
    score_for: str
    threshold: float
    by: str | Sequence[str]  # a column, or `column:EDGE,EDGE` for bands of a number
    id: str | Sequence[str]
    version: str
    time: str
    label_time: str
    time_format: str
    decimal: str
    maturity: str | timedelta
    error_cap: float
    positive: Words
    negative: Words
    classes: Words
    metrics: str | Sequence[str]


def sketched_monitor(sketch: Sketch, predictions: Export, attributes: Any = None) -> Monitor:
    if "label" not in sketch or not {"prediction", "score"} & sketch.keys():
        raise BadInput("give --config, or --label with either --prediction or --score and --threshold")
    given: Mapping[str, Any] = sketch
    both = {"id": _several(given.get("id")) or None, "decimal": given.get("decimal")}
    words = {key: given.get(key) for key in ("positive", "negative")}
    document = {
        "name": "audit",
        "maturity": given.get("maturity"),
        "error_cap": given.get("error_cap"),
        "predictions": {
            key: given.get(key)
            for key in ("prediction", "score", "score_for", "threshold", "version", "time")
        }
        | both
        | {"time_format": given.get("time_format")}
        | (words if "prediction" in given and _reverses(words) else {}),
        "labels": {"label": given["label"], "time": given.get("label_time")}
        | both
        | {"time_format": given.get("time_format") if "label_time" in given else None}
        | words,
        "classes": _several(given.get("classes")),
        "metrics": _several(given.get("metrics")),
    }
    parse_monitor(document)  # before a long read
    others = None if attributes is None else Export(attributes, predictions.dialect)
    cohorts = _cohorts(_several(given.get("by")), predictions, others)
    read = {"attributes": both} if any("from" in dimension for dimension in cohorts.values()) else {}
    return parse_monitor(document | read | {"cohorts": cohorts})


def _reverses(words: Mapping[str, Any]) -> bool:
    """Whether 0 is positive or 1 negative, which then holds for the predictions too."""
    positive, negative = ({fold(str(word)) for word in _several(words[key])} for key in words)
    return bool(positive & NO or negative & YES)


def _several(value: Any) -> list[Any]:
    return [] if value is None else [value] if np.isscalar(value) else list(value)


def _cohorts(by: list[str], predictions: Export, attributes: Export | None) -> dict[str, Any]:
    """A column is taken from the attributes if they have it."""
    cohorts: dict[str, dict[str, Any]] = {}
    for text in by:
        bands = _BANDS.fullmatch(text)
        cohorts[bands[1] if bands else text] = {"edges": bands[2].split(",")} if bands else {}
    listed = [path for path in cohorts if not cohorts[path]]
    values = {}
    if attributes:
        held = {*map(loosely, every_path(attributes, Input()))}
        for path in cohorts:
            cohorts[path] |= {"from": "attributes"} if loosely(path) in held else {}
        values = _values([path for path in listed if loosely(path) in held], attributes)
    values |= _values([path for path in listed if path not in values], predictions)
    return {
        path: each | ({"values": values[path]} if path in listed else {}) for path, each in cohorts.items()
    }


def _values(paths: list[str], export: Export) -> dict[str, list[str]]:
    seen: dict[str, Counter[str]] = {path: Counter() for path in paths}
    for _, chunk in export.chunks(Input(), paths) if paths else ():
        for path, counts in seen.items():
            words, indices = distinct(plain(chunk.columns[path]))
            counts.update(dict(zip(words, np.bincount(indices).tolist(), strict=True)))
            if len(counts) > limits.COHORTS:
                raise BadInput(
                    f"{path!r} has more than {limits.COHORTS:,} values; "
                    f"for a number, give bands: --by {path}:10,20"
                )
    return {path: cohort_values(counts) for path, counts in seen.items()}


def cohort_values(counts: Counter[str]) -> list[str]:
    """The values to declare for a column, each in its most common spelling."""
    rare_first = sorted(counts, key=lambda word: (counts[word], word))
    spellings = {fold(word): word.strip() for word in rare_first if fold(word) not in _NO_COHORT}
    return sorted(spellings.values(), key=_naturally) or [UNKNOWN]


def _naturally(word: str) -> tuple[float, str]:
    """Words first, then numbers and intervals such as (5, 10] by size."""
    number = re.fullmatch(r"(\d+)|[(\[](-?(?:\d+\.?\d*|inf)), .+[)\]]", word)
    return float(number[1] or number[2]) if number else -math.inf, word.casefold()
