"""One probability for each class, as `predict_proba` and most model servers give them."""

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortwatch.mapping.numbers import Floats
from cohortwatch.mapping.texts import plain

_decode = msgspec.json.Decoder(list[float]).decode


def read_vectors(column: pa.Array, width: int) -> Floats | None:
    """A row for each event, all NaN unless it holds `width` finite numbers. None if no event holds a list."""
    if column.type == pa.string() and pc.any(pc.starts_with(column, "[")).as_py():
        column = pa.array(map(_numbers, column.to_pylist()), pa.list_(pa.float64()))
    item = getattr(column.type, "value_type", pa.null())
    if not (pa.types.is_floating(item) or pa.types.is_integer(item)):
        return None
    whole = pc.list_value_length(column).fill_null(0).to_numpy() == width
    numbers = plain(pc.list_flatten(column.filter(whole))).to_numpy(zero_copy_only=False)
    vectors = np.full((len(column), width), np.nan)
    vectors[whole] = numbers.reshape(-1, width)
    vectors[~np.isfinite(vectors).all(axis=1)] = np.nan
    return vectors


def _numbers(text: str | None) -> list[float] | None:
    try:
        return _decode(text or "")
    except msgspec.DecodeError:
        return None
