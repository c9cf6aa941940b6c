"""The arguments that `audit`, `gate` and `backtest` share."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cohortwatch_streams.files.progress import Progress


def add_export_arguments(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    parser.add_argument(
        "predictions",
        metavar="PREDICTIONS",
        nargs=None if required else "?",
        help="a CSV, JSON Lines, Parquet or xlsx file, a folder of them, or a quoted glob",
    )
    parser.add_argument(
        "labels", metavar="LABELS", nargs="?", help="the same (default: read from PREDICTIONS)"
    )
    add_attributes_argument(parser)
    parser.add_argument("--config", metavar="FILE", help="the monitor file")
    parser.add_argument("--as-of", metavar="TIME", help="leave out later events (default: the latest event)")
    reading = parser.add_argument_group("reading files")
    reading.add_argument(
        "--skip-bad-rows", action="store_true", help="count a row that cannot be read as rejected, and go on"
    )
    add_dialect_arguments(reading)


def add_attributes_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--attributes",
        metavar="SOURCE",
        help="where the cohorts `from: attributes` are (default: PREDICTIONS)",
    )


def add_dialect_arguments(reading: argparse._ActionsContainer) -> None:
    reading.add_argument("--encoding", metavar="NAME", help="needed unless it is Unicode or Windows-1252")
    reading.add_argument("--delimiter", metavar="CHARACTER", help="needed unless it is , ; | or a tab")
    reading.add_argument("--sheet", metavar="NAME", help="needed when several sheets have the columns")


@contextmanager
def export_options(arguments: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """The keyword arguments of the Python API, with progress shown until the block ends."""
    from cohortwatch_streams.api import Options

    progress = Progress()
    names = {"predictions", "labels", *Options.__annotations__}
    try:
        yield {key: value for key, value in vars(arguments).items() if key in names} | {"progress": progress}
    finally:
        progress.clear()


def as_json(result: object) -> str:
    import msgspec

    return msgspec.json.format(msgspec.json.encode(result)).decode()


def show(text: str) -> None:
    """Results are UTF-8 whatever the locale, as JSON and the page both declare."""
    sys.stdout.buffer.write(f"{text}\n".encode())
    sys.stdout.flush()
