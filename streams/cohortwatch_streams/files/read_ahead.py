"""Arrow's CSV reader, in a form that a script can leave at any point.

Arrow reads ahead on a thread of its own, which calls Python to decode, and to drop what it was lent. If the
interpreter shuts down meanwhile, the process aborts or hangs. So when reading is given up, or at the latest
on exit, this waits until Arrow has given back all that it was lent.
"""

import atexit
import codecs
import io
import time
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, ReadOptions, open_csv

from cohortwatch_streams.files.streams import open_bytes

_PATIENCE_SECONDS = 2


class _Borrowed(io.RawIOBase):
    def __init__(self, stream: pa.NativeFile) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return bytes(self._stream.read(size))


def csv_batches(
    path: Path,
    encoding: str,
    delimiter: str,
    on_ragged: Callable[[InvalidRow], str],
    reading: ReadOptions,
    converting: ConvertOptions,
) -> Iterator[pa.RecordBatch]:
    lent: list[weakref.ref[Any]] = []
    readers: list[Any] = []  # the only reference, so that `give_up` can drop it

    def lend(thing: Any) -> Any:
        lent.append(weakref.ref(thing))
        return thing

    def give_up() -> None:
        atexit.unregister(give_up)
        readers.clear()
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while any(ref() is not None for ref in lent) and time.monotonic() < deadline:
            time.sleep(0.001)

    text = open_bytes(path)
    is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
    if not is_utf8:
        text = pa.transcoding_input_stream(text, encoding, "utf-8")
    parsing = partial(ParseOptions, delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False)
    atexit.register(give_up)
    try:
        readers.append(
            open_csv(
                # The buffer copies each block, so that Arrow holds no bytes of Python's.
                text if is_utf8 else pa.input_stream(lend(_Borrowed(text)), buffer_size=1 << 16),
                reading,
                parsing(invalid_row_handler=lend(partial(on_ragged))),
                converting,
            )
        )
        while (batch := next(readers[0], None)) is not None:
            yield batch
    finally:
        give_up()
