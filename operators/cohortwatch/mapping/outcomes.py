"""What a model said, and what turned out to be true."""

import math
import re
import unicodedata
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohortwatch import limits
from cohortwatch.mapping.batch import Batch
from cohortwatch.mapping.ids import NESTED, NOT_SINGLE
from cohortwatch.mapping.numbers import Floats, read_numbers
from cohortwatch.mapping.texts import Mask, distinct, interpreted
from cohortwatch.mapping.vectors import read_vectors
from cohortwatch.monitor.inputs import Field, PredictionInput
from cohortwatch.monitor.measures import OF_PROBABILITIES
from cohortwatch.monitor.spec import Monitor
from cohortwatch.monitor.words import MISSING, fold

DEFAULT_VERSION = "default"

_BLANK, _UNKNOWN_WORD = -1, -2
_NOT_FINITE = "is not a finite number"
_ROUNDING = 0.011  # of the sum of two probabilities that were written with two decimals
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
    """The predicted class and the score. A score is returned as that of the positive class."""
    source = monitor.predictions
    scored = source.score or (source.prediction if monitor.task == "numeric" else None)
    score = np.zeros(batch.rows) if scored is None else _scores(batch, scored, monitor)
    if monitor.task == "numeric":
        return np.zeros(batch.rows, np.uint8), score

    predicted: NDArray[np.integer] | Mask
    if field := source.prediction or (source.score if monitor.classes else None):
        predicted = _predicted_classes(batch, field, monitor)
    else:
        thresholds = np.array([_threshold(source, name) for name in versions])
        if source.version is not None:
            batch.refuse(np.isnan(thresholds)[version_of_row], source.version, "has no entry in `thresholds`")
        single = scored is not None and batch.stored_as(scored, pa.float32())
        reached = _reaches(score, thresholds, version_of_row, single)
        predicted = reached if source.score_for == "positive" else ~reached
    return predicted, score if source.score_for == "positive" else 1 - score


def off_threshold(
    monitor: Monitor, version: str, predicted: NDArray[np.integer], score: NDArray[np.floating]
) -> Mask:
    """The facts of one version whose logged decision is not the one that its threshold would give."""
    source = monitor.predictions
    threshold = source.threshold_of(version)
    if source.prediction is None or threshold is None:
        return np.zeros(len(score), np.bool_)
    with np.errstate(over="ignore"):  # facts keep a score in single precision
        kept = np.float32(threshold if source.score_for == "positive" else 1 - threshold)
    wrong: Mask = (predicted == 1) != (score >= kept if source.score_for == "positive" else score > kept)
    return wrong


def _reaches(score: Floats, thresholds: Floats, version_of_row: NDArray[np.int32], single: bool) -> Mask:
    """At or above the threshold. `single` says that the scores were stored in single precision.

    Such a number has two spellings: 0.3, and widened, 0.30000001192. Either is on a threshold of the other.
    """
    with np.errstate(over="ignore"):
        narrowed = thresholds.astype(np.float32)
    shortest = np.where(
        single | (narrowed == thresholds), narrowed.astype(str).astype(np.float64), thresholds
    )
    reached: Mask = score >= np.minimum(thresholds, shortest)[version_of_row]
    reached |= score == narrowed[version_of_row]
    return reached


def _scores(batch: Batch, field: Field, monitor: Monitor) -> Floats:
    score, blank, unreadable = read_numbers(batch, field, monitor.predictions.decimal)
    if unreadable.any() and monitor.task != "numeric":
        vectors = read_vectors(batch.read(field), monitor.class_count)
        if vectors is not None:
            listed = ~np.isnan(vectors[:, 0])
            chosen = (
                vectors.max(axis=1) if monitor.classes else _of_scored_class(batch, field, monitor, vectors)
            )
            score, unreadable = np.where(listed, chosen, score), unreadable & ~listed
    one_each = " or one for each of `classes`" * bool(monitor.classes)
    batch.refuse(blank | unreadable, field, _NOT_FINITE + one_each)
    for name in (name for name in OF_PROBABILITIES if name in monitor.measures):
        batch.refuse((score < 0) | (score > 1), field, f"is outside 0 to 1, which {name} needs")
    return score


def _of_scored_class(batch: Batch, field: Field, monitor: Monitor, pairs: Floats) -> Floats:
    """Two numbers that add up to 1 are the probabilities of the classes 0 and 1. Words have no such order."""
    meanings = [monitor.label_words.get(word) for word in "01"]
    ordered = meanings in ([0, 1], [1, 0])
    unclear = np.abs(pairs.sum(axis=1) - 1) > _ROUNDING if ordered else ~np.isnan(pairs[:, 0])
    batch.refuse(unclear, field, "is a list; end the path with the place of the score, as in .0 or .1")
    return pairs[:, meanings.index(monitor.predictions.score_for == "positive") if ordered else 0]


def _predicted_classes(batch: Batch, field: Field, monitor: Monitor) -> NDArray[np.int16]:
    """With `classes`, a list of one number for each predicts the first of its largest."""
    column = batch.read(field)
    vectors = read_vectors(column, monitor.class_count) if monitor.classes else None
    if vectors is None:
        classes = _meanings(column, monitor.prediction_words)
    else:
        classes, others = vectors.argmax(axis=1).astype(np.int16), np.isnan(vectors[:, 0])
        classes[others] = _meanings(column.filter(others), monitor.prediction_words)
    if monitor.predictions.prediction is None:
        batch.refuse(
            batch.open if vectors is None else others,
            field,
            "is not one number for each of `classes`; map `prediction`",
        )
    _refuse_unknown(batch, field, classes, monitor)
    batch.refuse(classes == _BLANK, field, "is missing")
    return classes


def _threshold(source: PredictionInput, version: str) -> float:
    threshold = source.threshold_of(version)
    return math.nan if threshold is None else threshold


def read_labels(batch: Batch, monitor: Monitor) -> tuple[Floats, Mask]:
    """The value of each label, and the rows that hold none yet."""
    source = monitor.labels
    if monitor.task != "numeric":
        classes = _meanings(batch.read(source.label), monitor.label_words)
        _refuse_unknown(batch, source.label, classes, monitor)
        return classes.astype(np.float64), classes == _BLANK
    values, blank, unreadable = read_numbers(batch, source.label, source.decimal)
    batch.refuse(unreadable, source.label, _NOT_FINITE)
    if source.range is not None:
        low, high = source.range
        batch.refuse(~blank & ((values < low) | (values > high)), source.label, "is outside `range`")
    return values, blank


def _meanings(column: pa.Array, words: Mapping[str, int]) -> NDArray[np.int16]:
    def meaning(text: str) -> int:
        word = fold(text)
        return words.get(word, _BLANK if word in MISSING else _UNKNOWN_WORD)

    return interpreted(column, meaning, np.int16)


def _refuse_unknown(batch: Batch, field: Field, classes: NDArray[np.int16], monitor: Monitor) -> None:
    cause = "is not one of `classes`" if monitor.classes else "is not a `positive` or a `negative` word"
    batch.refuse(classes == _UNKNOWN_WORD, field, cause)
