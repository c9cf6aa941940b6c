"""JSON Lines, or a .json file that is one list. Each document is read as a message on a topic would be."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from cohortwatch import limits
from cohortwatch.errors import BadInput
from cohortwatch.mapping.mapped import Refusal
from cohortwatch.monitor.inputs import Input
from cohortwatch_streams.codecs.extract import Extractor
from cohortwatch_streams.codecs.survey import survey
from cohortwatch_streams.files.streams import kind_of, open_bytes
from cohortwatch_streams.files.table import CHUNK_ROWS, Chunk

_SAMPLED = 1000


class Documents:
    def __init__(self, path: Path, encoding: str, source: Input) -> None:
        self._path, self._encoding = path, encoding
        self._source = msgspec.structs.replace(source, format="json")

    def paths(self) -> list[str]:
        return survey(next(self._batches(), [])[:_SAMPLED], self._source)

    def paths_throughout(self) -> Iterator[str]:
        """With repeats."""
        for lines in self._batches():
            yield from survey(lines[:: len(lines) // _SAMPLED + 1], self._source)

    def chunks(self, paths: Sequence[str]) -> Iterator[Chunk]:
        extractor, done = Extractor(self._source, paths), 0
        for lines in self._batches():
            numbers = np.arange(done + 1, done + 1 + len(lines))
            done += len(lines)
            if any(map(bytes.isspace, lines)):
                numbers = numbers[[not line.isspace() for line in lines]]
                lines = [line for line in lines if not line.isspace()]
            found = extractor.extract(lines)
            faults = [Refusal(int(numbers[at]), "the line", cause) for at, cause in found.faults.items()]
            yield Chunk(found.columns, numbers[found.origins], faults, len(found.ignored))

    def _batches(self) -> Iterator[list[bytes]]:
        with pa.transcoding_input_stream(open_bytes(self._path), self._encoding, "utf-8") as stream:
            block = stream.read(limits.EVENT_BYTES)
            if kind_of(self._path) == ".json" and block.lstrip().startswith(b"["):
                yield from _items(bytearray(block), stream)
                return
            done = 0
            while more := stream.read(limits.EVENT_BYTES):
                *lines, rest = block.splitlines(keepends=True)
                done += len(lines)
                if len(rest) > limits.EVENT_BYTES:
                    raise BadInput(f"row {done + 1} is longer than {limits.EVENT_BYTES >> 20} MiB")
                block = rest + more
                if lines:
                    yield lines
            if block:
                yield block.splitlines(keepends=True)


def _items(text: bytearray, stream: pa.NativeFile) -> Iterator[list[bytes]]:
    while more := stream.read(limits.EVENT_BYTES):
        text += more
        if len(text) > limits.WHOLE_FILE_BYTES:
            raise BadInput(f"is one list of more than {limits.WHOLE_FILE_BYTES >> 20} MiB; use JSON Lines")
    try:
        items = msgspec.json.decode(text, type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"is neither JSON Lines nor one JSON list: {error}") from None
    for start in range(0, len(items), CHUNK_ROWS):
        yield list(map(bytes, items[start : start + CHUNK_ROWS]))
