"""The bytes of an export."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from cohortwatch.errors import BadInput

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
# Other code pages cannot be told apart from the few accents in an export, so they must be named.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_BLOCK = 1 << 16
_LOOKED_AT = 32 << 20


def find_files(location: str | os.PathLike[str]) -> list[Path]:
    """A file, the files below a folder, or those that a glob matches, without markers such as _SUCCESS."""
    named = Path(location).expanduser()
    matches = [named] if os.path.exists(named) else map(Path, glob.glob(str(named), recursive=True))
    files = sorted({file for match in matches for file in _below(match)})
    if not files:
        raise BadInput(f"{location}: {'holds no files' if os.path.isdir(named) else 'no such file'}")
    for file in files:
        if not file.is_file():
            raise BadInput(
                f"{file}: is not a regular file; an export is read more than once, so save it first"
            )
    return files


def _below(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in path.iterdir():
        if not child.name.startswith((".", "_", "~$")):
            yield from _below(child)


def kind_of(path: Path) -> str:
    """The suffix that tells the format: .csv for both a.csv and a.CSV.gz."""
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSIONS else path).suffix.lower()


def open_bytes(path: Path) -> pa.NativeFile:
    return pa.input_stream(str(path), compression=_COMPRESSIONS.get(path.suffix.lower()))


def encoding_of(path: Path) -> str:
    with open_bytes(path) as stream:
        head = stream.read(_LOOKED_AT)
    if head.isascii() and b"\0" not in head[:4]:
        return "utf-8"  # the likeliest for what follows, and the only one in which a mistake shows
    import chardet

    # The first accent may be a long way down, and plain ASCII does not tell one encoding from another.
    start = next((at for at in range(0, len(head), _BLOCK) if not head[at : at + _BLOCK].isascii()), 0)
    start = 0 if b"\0" in head[:4] else start  # UTF-16 is told by its first bytes
    sample = head[start : start + 2 * _BLOCK]
    return str(chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8").lower()
