"""What a model said, and what turned out to be true."""

import math
import re
import unicodedata
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from cohortwatch import limits
from cohortwatch.mapping.batch import Batch
from cohortwatch.mapping.ids import NESTED, NOT_SINGLE
from cohortwatch.mapping.numbers import Floats, read_numbers
from cohortwatch.mapping.texts import Mask, distinct, interpreted
from cohortwatch.monitor.inputs import Field, PredictionInput
from cohortwatch.monitor.spec import Monitor
from cohortwatch.monitor.words import MISSING, fold

DEFAULT_VERSION = "default"

_BLANK, _UNKNOWN_WORD = -1, -2
_NOT_FINITE = "is not a finite number"
_NESTED = re.compile(NESTED)


def read_versions(batch: Batch, field: Field | None) -> tuple[list[str], NDArray[np.int32]]:
    """The versions in the batch, and which of them each row has."""
    if field is None:
        return [DEFAULT_VERSION], np.zeros(batch.rows, np.int32)
    words, indices = distinct(batch.read(field))
    names = [unicodedata.normalize("NFC", word.strip()) for word in words]
    for cause, flawed in {
        "is missing": [not name for name in names],
        NOT_SINGLE: [bool(_NESTED.match(name)) for name in names],
        f"is longer than {limits.VERSION_CHARACTERS} characters": [
            len(name) > limits.VERSION_CHARACTERS for name in names
        ],
    }.items():
        if any(flawed):
            batch.refuse(np.array(flawed)[indices], field, cause)
    return names, indices


def read_decisions(
    batch: Batch, monitor: Monitor, versions: list[str], version_of_row: NDArray[np.int32]
) -> tuple[NDArray[np.integer] | Mask, Floats]:
    """The predicted class and the score."""
    source = monitor.predictions
    scored = source.score or (source.prediction if monitor.task == "numeric" else None)
    score = np.zeros(batch.rows)
    if scored is not None:
        score, blank, unreadable = read_numbers(batch, scored, source.decimal)
        batch.refuse(blank | unreadable, scored, _NOT_FINITE)
        if "brier_score" in monitor.measures:
            batch.refuse((score < 0) | (score > 1), scored, "is outside 0 to 1, which brier_score needs")
    if monitor.task == "numeric":
        return np.zeros(batch.rows, np.uint8), score
    if source.prediction is not None:
        classes = _classes(batch, source.prediction, monitor.prediction_words, monitor)
        batch.refuse(classes == _BLANK, source.prediction, "is missing")
        return classes, score
    thresholds = np.array([_threshold(source, name) for name in versions])
    # Avro and Protobuf widen a single-precision 0.7 to 0.699999988, which is still on a threshold of 0.7.
    with np.errstate(over="ignore"):
        widened = thresholds.astype(np.float32)[version_of_row]
    thresholds = thresholds[version_of_row]
    if source.version is not None:
        batch.refuse(np.isnan(thresholds), source.version, "has no entry in `thresholds`")
    return (score >= thresholds) | (score == widened), score


def _threshold(source: PredictionInput, version: str) -> float:
    threshold = source.threshold_of(version)
    return math.nan if threshold is None else threshold


def read_labels(batch: Batch, monitor: Monitor) -> tuple[Floats, Mask]:
    """The value of each label, and the rows that hold none yet."""
    source = monitor.labels
    if monitor.task != "numeric":
        classes = _classes(batch, source.label, monitor.label_words, monitor)
        return classes.astype(np.float64), classes == _BLANK
    values, blank, unreadable = read_numbers(batch, source.label, source.decimal)
    batch.refuse(unreadable, source.label, _NOT_FINITE)
    if source.range is not None:
        low, high = source.range
        batch.refuse(~blank & ((values < low) | (values > high)), source.label, "is outside `range`")
    return values, blank


def _classes(batch: Batch, field: Field, words: Mapping[str, int], monitor: Monitor) -> NDArray[np.int16]:
    def meaning(text: str) -> int:
        word = fold(text)
        return words.get(word, _BLANK if word in MISSING else _UNKNOWN_WORD)

    classes = interpreted(batch.read(field), meaning, np.int16)
    cause = "is not one of `classes`" if monitor.classes else "is not a `positive` or a `negative` word"
    batch.refuse(classes == _UNKNOWN_WORD, field, cause)
    return classes
