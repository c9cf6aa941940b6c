"""The arguments that `init` and `check` share."""

import argparse
from collections.abc import Mapping
from typing import TYPE_CHECKING

from cohortwatch.errors import BadInput
from cohortwatch_streams.cli.exports import add_attributes_argument, add_dialect_arguments
from cohortwatch_streams.files.progress import Progress

if TYPE_CHECKING:
    from cohortwatch.monitor.inputs import Side
    from cohortwatch_streams.onboarding.feeds import Feed


def add_sample_arguments(parser: argparse.ArgumentParser) -> None:
    add_attributes_argument(parser)
    parser.add_argument(
        "--broker", metavar="HOST:PORT", help="read topics from this Kafka cluster, not files"
    )
    parser.add_argument(
        "--sample",
        type=int,
        default=50_000,
        metavar="N",
        help="messages from each topic (default: %(default)s)",
    )
    add_dialect_arguments(parser.add_argument_group("reading files"))


def open_feeds(
    arguments: argparse.Namespace, names: "Mapping[Side, str]", progress: Progress
) -> "dict[Side, Feed]":
    """From topics or from files. Sides that have one name share one feed."""
    different = list(dict.fromkeys(names.values()))
    if arguments.broker:
        from cohortwatch_streams.onboarding.topics import topic_feeds

        if arguments.sample < 1:
            raise BadInput("--sample must be at least 1")
        feeds = topic_feeds(arguments.broker, different, arguments.sample)
    else:
        from cohortwatch_streams.files.export import Dialect
        from cohortwatch_streams.onboarding.feeds import FileFeed

        dialect = Dialect(arguments.encoding, arguments.delimiter, arguments.sheet)
        feeds = [FileFeed(name, dialect, progress) for name in different]
    return {side: feeds[different.index(name)] for side, name in names.items()}
