"""Numbers, typed or spelled out."""

import math
import re
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohortwatch.mapping.batch import Batch
from cohortwatch.mapping.texts import Mask, cast_matching, interpreted, matches, texts
from cohortwatch.monitor.inputs import Field
from cohortwatch.monitor.words import MISSING, fold

Floats = NDArray[np.float64]

PLAIN = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
# One thousand and more, or one and a bit.
TWO_WAYS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"

_SPELLINGS = {
    mark: re.compile(
        rf"([+-]?)(\d*|[1-9]\d{{0,2}}(?:[{group} '\u2019\xa0\u202f]\d{{3}})+)(?:[{mark}](\d*))?"
        r"(?:e([+-]?\d{1,3}))?\s?(%?)"
    )
    for mark, group in (".,", ",.")
}
# A currency's sign, with the letters that some have before it, as in US$ and R$.
CURRENCY = r"(?:[a-zA-Z]{1,2}\$|[$¢£¤¥₠-₿฿])"
_AMOUNT = re.compile(rf"([+-]?){CURRENCY}\s?(.+)|(.+?)\s?{CURRENCY}")
_LONGEST = 400
# An id or a time: digits, and a letter that is neither an exponent's nor a currency's. It is never a number.
_DIGIT, _STRAY_LETTER = r"(?s).*\d.*", r"(?s).*[a-df-zA-DF-Z][^$]*"
# What `_number` answers where there is no number. A blank is NaN.
_UNREADABLE, _AMBIGUOUS = math.inf, -math.inf


class Numbers(NamedTuple):
    values: Floats  # 0 in the rows of the two masks
    blank: Mask
    unreadable: Mask


def read_numbers(batch: Batch, field: Field, decimal: str | None) -> Numbers:
    column = batch.read(field)
    if column.type == pa.float64() or pa.types.is_integer(column.type):
        values = np.asarray(column.to_numpy(zero_copy_only=False), np.float64)
    else:
        values, ambiguous = parsed(texts(column), decimal)
        batch.refuse(ambiguous, field, "has a comma that may mark decimals or thousands; set `decimal`")
    # Adding zero turns -0.0 into 0.0.
    return Numbers(np.where(np.isfinite(values), values, 0.0) + 0.0, np.isnan(values), np.isinf(values))


def parsed(column: pa.StringArray, decimal: str | None) -> tuple[Floats, Mask]:
    """The values, not finite where there is none, and the rows that can be read in two ways."""
    ambiguous = np.zeros(len(column), np.bool_)
    spelled = column
    if decimal == ",":
        # A point is then a thousands mark, which the cast must not accept.
        spelled = pc.replace_substring(pc.replace_substring(column, ".", "'"), ",", ".")
    usual, numbers = cast_matching(spelled, PLAIN, pa.float64())
    if usual.all():
        return numbers.to_numpy(), ambiguous
    values = np.full(len(column), _UNREADABLE)
    values[usual] = numbers.to_numpy()
    doubtful, rest = ~usual, column.filter(~usual)
    # Columns of ids are tried too, and `_number` would take long over so many different texts.
    doubtful[~usual] = ~(matches(rest, _STRAY_LETTER) & matches(rest, _DIGIT))
    values[doubtful] = read = interpreted(
        column.filter(doubtful), partial(_number, decimal=decimal), np.float64
    )
    ambiguous[doubtful] = read == _AMBIGUOUS
    return values, ambiguous


def _number(text: str, decimal: str | None) -> float:
    """
    >>> [_number(text, None) for text in ("0,5", "1,234.5", "1.234,5", "12%", "-$768.93", "($5)", "7,5 €")]
    [0.5, 1234.5, 1234.5, 0.12, -768.93, -5.0, 7.5]
    """
    text = text.strip().lower().replace("\u2212", "-")
    if fold(text) in MISSING or text == "none":
        return math.nan
    if len(text) > _LONGEST:
        return _UNREADABLE
    if text.startswith("(") and text.endswith(")"):  # how accounts show a negative amount
        text = f"-{text[1:-1]}"
    if amount := _AMOUNT.fullmatch(text):
        text = "".join(amount.groups(""))
    readings = []
    for mark in decimal or ".,":
        if found := _SPELLINGS[mark].fullmatch(text):
            sign, whole, fraction, exponent, percent = found.groups("")
            if whole or fraction:
                digits = "".join(filter(str.isdigit, whole))
                readings.append(float(f"{sign}0{digits}.{fraction}e{int(exponent or 0) - 2 * len(percent)}"))
    if not readings or math.isinf(readings[0]):
        return _UNREADABLE
    return _AMBIGUOUS if "," in text and len(set(readings)) > 1 else readings[0]
