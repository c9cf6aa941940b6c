"""`cohortwatch init`"""

import argparse
import sys
import time
from dataclasses import fields
from pathlib import Path

from cohortwatch.errors import BadInput
from cohortwatch_streams.cli.exports import show
from cohortwatch_streams.cli.sampling import add_sample_arguments, open_feeds
from cohortwatch_streams.files.progress import Progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("predictions", metavar="PREDICTIONS", help="an export, or with --broker a topic")
    parser.add_argument("labels", metavar="LABELS", nargs="?", help="the same (default: PREDICTIONS)")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="a new file (default: standard output)"
    )
    add_sample_arguments(parser)
    add = parser.add_argument_group("what you already know; the rest is guessed").add_argument
    for role in ("id", "label-id", "attribute-id"):
        add(
            f"--{role}",
            action="append",
            default=[],
            metavar="FIELD",
            help="repeat for an id of several fields",
        )
    for role in ("time", "label-time", "version", "score", "prediction", "label"):
        add(f"--{role}", metavar="FIELD")
    add("--threshold", type=float, metavar="NUMBER")
    add("--positive", action="append", default=[], metavar="WORD", help="needed unless labels are yes or no")
    add("--by", action="append", default=[], metavar="FIELD", help="a field to form cohorts by; repeatable")
    add("--time-format", metavar="PATTERN", help="such as '%%d/%%m/%%Y'")
    add("--maturity", metavar="DURATION")
    add("--name", help="of the monitor")


def run(arguments: argparse.Namespace) -> int:
    from cohortwatch.monitor.inputs import Side
    from cohortwatch_streams.onboarding.draft import draft
    from cohortwatch_streams.onboarding.guesses import Told

    output = arguments.output
    if output and output.exists():
        raise BadInput(f"{output} exists already, and init overwrites nothing")
    told = Told(**{field.name: getattr(arguments, field.name) for field in fields(Told)})
    names: dict[Side, str] = {
        "predictions": arguments.predictions,
        "labels": arguments.labels or arguments.predictions,
    }
    if arguments.attributes:
        names["attributes"] = arguments.attributes
    progress = Progress()
    try:
        text = draft(open_feeds(arguments, names, progress), told, time.time_ns() // 1000)
    finally:
        progress.clear()
    if not output:
        show(text.rstrip())
        return 0
    try:
        with output.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise BadInput(f"{output}: {error.strerror}") from None
    print(f"Wrote {output}. Look over its lines marked CHECK, then run `cohortwatch check`.", file=sys.stderr)
    return 0
