"""`cohortwatch load`"""

import argparse

from cohortwatch.errors import BadInput
from cohortwatch_streams.cli.exports import add_attributes_argument, add_dialect_arguments, show
from cohortwatch_streams.files.progress import Progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("predictions", metavar="PREDICTIONS", help="an export, as for `audit`")
    add("labels", metavar="LABELS", nargs="?", help="the same (default: read from PREDICTIONS)")
    add_attributes_argument(parser)
    add("--config", required=True, metavar="FILE", help="the monitor file that the workers run, or will")
    add("--broker", required=True, metavar="HOST:PORT", help="Kafka bootstrap servers, separated by commas")
    add("--allow-fewer", action="store_true", help="count a closed period again even if it loses cases")
    add("--replication", type=int, metavar="N", help="of the topics it creates (default: up to 3)")
    add("--existing-topics", action="store_true", help="create no topics; only check them")
    reading = parser.add_argument_group("reading files")
    reading.add_argument("--skip-bad-rows", action="store_true", help="leave out a row that cannot be read")
    add_dialect_arguments(reading)


def run(arguments: argparse.Namespace) -> int:
    import asyncio

    from cohortwatch_streams.backfill.load import Loader
    from cohortwatch_streams.connections.kafka import silenced
    from cohortwatch_streams.files.export import Dialect, Export, exports_by_side
    from cohortwatch_streams.files.monitor import load_monitor

    monitor, progress = load_monitor(arguments.config), Progress()
    if monitor.predictions.id is None:
        raise BadInput("loading needs `predictions.id`, by which no case is counted twice")
    dialect = Dialect(arguments.encoding, arguments.delimiter, arguments.sheet)
    loader = Loader(
        monitor,
        exports_by_side(
            monitor, Export(arguments.predictions, dialect), arguments.labels, arguments.attributes
        ),
        skip_bad_rows=arguments.skip_bad_rows,
        allow_fewer=arguments.allow_fewer,
        progress=progress,
    )
    loading = loader.run(
        arguments.broker, replication=arguments.replication, create_topics=not arguments.existing_topics
    )
    try:
        with silenced():
            asyncio.run(loading)
    finally:
        progress.clear()
    read = loader.tallies
    skipped = f", and left out {read['rejected']:,} bad rows" if read["rejected"] else ""
    *others, last = (f"{read[side]:,} {side}" for side in monitor.sides)
    show(
        f"Read {', '.join(others)} and {last}{skipped}. "
        f"{read['new cases']:,} cases are new to {monitor.name}. They are stored in Kafka, and are in the "
        "report once a worker has run, which must be within 14 days."
    )
    return 0
