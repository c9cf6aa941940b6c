"""`cohortwatch backtest`"""

import argparse
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from cohortwatch.errors import BadInput
from cohortwatch_streams.cli.exports import add_export_arguments, as_json, export_options, show

if TYPE_CHECKING:
    from cohortwatch_streams.audit.backtest import Backtest
    from cohortwatch_streams.audit.by_rows import RowBacktest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_export_arguments(parser)
    parser.add_argument("--format", choices=["table", "json"], default="table")
    parser.add_argument(
        "--every",
        metavar="STEP",
        help="how often to look: a duration (default: daily, or finer), or without times a number of rows",
    )


def run(arguments: argparse.Namespace) -> int:
    from cohortwatch_streams import api
    from cohortwatch_streams.render.table import printable

    if not arguments.config:
        raise BadInput("a backtest needs --config")
    with export_options(arguments) as options:
        result = api.backtest(**options, every=arguments.every)
    show(as_json(result) if arguments.format == "json" else "\n".join(map(printable, _lines(result))))
    return 0


def _lines(result: "Backtest | RowBacktest") -> Iterator[str]:
    from cohortwatch_streams.render.wording import plural

    confirmed = sum(episode.confirmed_at is not None for episode in result.findings)
    yield f"{result.monitor}: {plural(len(result.findings), 'finding')}, {confirmed:,} confirmed"
    yield f"{plural(result.evaluations, 'evaluation')} from {_when(result.start)} to {_when(result.end)}"
    for episode in result.findings:
        stages = [
            f"Raised {_when(episode.raised_at)}",
            f"confirmed {_when(episode.confirmed_at)}" if episode.confirmed_at else "only suspected",
            f"resolved {_when(episode.resolved_at)}" if episode.resolved_at else "still open",
        ]
        yield from ("", ", ".join(stages), f"  {episode.finding.summary}")
    if result.verdicts:
        yield from ("", "Verdicts")
    for turn in result.verdicts:
        pair = f"{turn.challenger} against {turn.incumbent}"
        yield f"  {_when(turn.at)}  {pair} on {turn.metric}: {turn.verdict}"
    if result.blind_spots:
        yield from ("", "Blind spots at the end", *(f"  - {spot}" for spot in result.blind_spots))


def _when(at: datetime | int | None) -> str:
    from cohortwatch_streams.render.wording import moment

    return f"row {at:,}" if isinstance(at, int) else moment(at)
